// The benchmark's client, on franz-go. It also holds two of the things measured: kfake, and the bare loops.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
	"time"
)

var (
	address      = flag.String("address", "", "the broker, as HOST:PORT, or several with commas between")
	topic        = flag.String("topic", "", "the topic")
	partitions   = flag.Int("partitions", 1, "its partitions")
	producers    = flag.Int("producers", 1, "producers at work at once")
	duration     = flag.Duration("duration", time.Second, "how long they work")
	records      = flag.Int("records", 0, "records to write or to expect")
	batchBytes   = flag.Int("batch-bytes", 1000<<10, "the size of a batch")
	directory    = flag.String("directory", "", "where to store data")
	replicas     = flag.Int("replicas", 1, "of each partition")
	segmentBytes = flag.String("segment-bytes", "", "the size of its segments, which may be below Kafka's least")
	count        = flag.Int("count", 0, "how many topics, groups, members, batches or aborts to make")
	inFlight     = flag.Int("in-flight", 4, "requests that a flood leaves unanswered on one connection")
	compressed   = flag.Bool("gzip", false, "have a flood compress its batch")
	trusted      = flag.String("trust", "", "the certificate to trust")
	writes       = flag.Bool("writes", false, "have the bystander write a record, in place of asking for an offset")
	syncWrites   = flag.Bool("sync", false, "have kfake sync every batch")
)

// Each returns what is then printed as JSON.
var commands = map[string]func() any{
	"await":                   awaitAnswer,
	"await-cluster":           awaitCluster,
	"steadily":                produceSteadily,
	"create":                  createTopic,
	"delete":                  deleteTopic,
	"transactions":            runTransactions,
	"singly":                  produceSingly,
	"bulk":                    produceInBulk,
	"read":                    readBack,
	"kfake":                   serveKfake,
	"floor-receive":           receiveBare,
	"floor-send":              sendBare,
	"floor-replicate":         replicateBare,
	"flood":                   flood,
	"flood-tls":               floodOverTLS,
	"stand-by":                standBy,
	"reach-session":           reachSession,
	"create-beside-topics":    createBesideTopics,
	"create-beside-acls":      createBesideACLs,
	"fetch-before-aborts":     fetchBeforeAborts,
	"hold-transaction":        holdTransaction,
	"write-batches":           writeBatches,
	"join-consumer-group":     joinConsumerGroup,
	"rebalance-classic-group": rebalanceClassicGroup,
	"commit-for-groups":       commitForGroups,
	"delete-beside-groups":    deleteBesideGroups,
}

func main() {
	flag.Parse()
	command, known := commands[flag.Arg(0)]
	if !known {
		log.Fatalf("unknown command %q", flag.Arg(0))
	}
	// A broker runs for as long as the whole benchmark.
	if flag.Arg(0) != "kfake" {
		time.AfterFunc(20*time.Minute, func() { log.Fatal("the broker is stuck") })
	}
	check(json.NewEncoder(os.Stdout).Encode(command()))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
