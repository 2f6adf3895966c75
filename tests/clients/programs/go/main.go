// Command client is franz-go under the contract in catalog.py.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

const recordsPerPoll = 500

var (
	background = context.Background()
	input      = bufio.NewScanner(os.Stdin)
	codecs     = map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
)

func main() {
	switch arguments := os.Args[2:]; os.Args[1] {
	case "produce":
		produce(arguments[0], arguments[1], arguments[2])
	case "consume":
		consume(arguments[0], arguments[1], arguments[2])
	case "copy":
		copyTopic(arguments[0], arguments[1], arguments[2], arguments[3])
	default:
		log.Fatalf("unknown command: %s", os.Args[1])
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func connecting(address string, more ...kgo.Opt) []kgo.Opt {
	if trusted := os.Getenv("TRUSTED"); trusted != "" {
		certificates, err := os.ReadFile(trusted)
		check(err)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(certificates)
		login := scram.Auth{User: os.Getenv("SCRAM_USER"), Pass: os.Getenv("SCRAM_PASSWORD")}
		more = append(more, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}), kgo.SASL(login.AsSha512Mechanism()))
	}
	return append(more, kgo.SeedBrokers(strings.Split(address, ",")...))
}

func member(address, topic, group string, more ...kgo.Opt) []kgo.Opt {
	if os.Getenv("GROUP_PROTOCOL") == "consumer" {
		more = append(more, kgo.ServerSideBalancer())
	}
	return append(connecting(address, more...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.DisableAutoCommit(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(500*time.Millisecond),
		kgo.SessionTimeout(6*time.Second),
		kgo.HeartbeatInterval(500*time.Millisecond),
	)
}

func pollUntilStopped(poll func(context.Context, int) kgo.Fetches, handle func([]*kgo.Record)) {
	running, cancel := signal.NotifyContext(background, syscall.SIGTERM)
	defer cancel()
	for {
		fetches := poll(running, recordsPerPoll)
		if running.Err() != nil {
			return
		}
		check(fetches.Err())
		if records := fetches.Records(); len(records) > 0 {
			handle(records)
		}
	}
}

func produce(address, topic, codec string) {
	client, err := kgo.NewClient(connecting(address, kgo.ProducerBatchCompression(codecs[codec]))...)
	check(err)
	defer client.Close()
	for input.Scan() {
		key, value, _ := strings.Cut(input.Text(), " ")
		record := &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value)}
		client.Produce(background, record, func(_ *kgo.Record, err error) { check(err) })
	}
	check(input.Err())
	check(client.Flush(background))
}

func consume(address, topic, group string) {
	client, err := kgo.NewClient(member(address, topic, group)...)
	check(err)
	defer client.Close()
	output := bufio.NewWriter(os.Stdout)
	pollUntilStopped(client.PollRecords, func(records []*kgo.Record) {
		for _, record := range records {
			fmt.Fprintf(output, "%d %d %s %s\n", record.Partition, record.Offset, record.Key, record.Value)
		}
		check(output.Flush())
		check(client.CommitRecords(background, records...))
	})
}

func copyTopic(address, source, group, target string) {
	session, err := kgo.NewGroupTransactSession(member(address, source, group,
		kgo.TransactionalID(group),
		kgo.TransactionTimeout(30*time.Second),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)...)
	check(err)
	defer session.Close()
	// Fences an earlier run now; otherwise its pending offsets hold the consumer up until they time out.
	_, _, err = session.Client().ProducerID(background)
	check(err)
	pollUntilStopped(session.PollRecords, func(records []*kgo.Record) {
		check(session.Begin())
		copies := make([]*kgo.Record, len(records))
		for i, record := range records {
			copies[i] = &kgo.Record{Topic: target, Partition: record.Partition, Key: record.Key, Value: record.Value}
		}
		check(session.ProduceSync(background, copies...).FirstErr())
		fmt.Println("pending")
		input.Scan()
		// After a rebalance the session aborts instead, and rewinds to the committed offsets.
		_, err := session.End(background, kgo.TryCommit)
		check(err)
	})
}
