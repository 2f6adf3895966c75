package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var ctx = context.Background()

func addresses() []string { return strings.Split(*address, ",") }

func connect(options ...kgo.Opt) *kgo.Client {
	common := []kgo.Opt{kgo.SeedBrokers(addresses()...), kgo.DisableClientMetrics(), kgo.MetadataMinAge(50 * time.Millisecond)}
	return must(kgo.NewClient(append(common, options...)...))
}

// awaitAnswer returns the time, in seconds since the epoch, of the first answer to ApiVersions.
func awaitAnswer() any {
	request := new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 0)
	fmt.Println("waiting")
	for ; ; time.Sleep(200 * time.Microsecond) {
		if connection, err := net.Dial("tcp", *address); err == nil {
			must(connection.Write(request))
			must(io.ReadFull(connection, make([]byte, 8)))
			return epochSeconds()
		}
	}
}

func createTopic() any {
	wanted := kmsg.CreateTopicsRequestTopic{Topic: *topic, NumPartitions: int32(*partitions), ReplicationFactor: int16(*replicas)}
	if *segmentBytes != "" {
		wanted.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "internal.segment.bytes", Value: segmentBytes}}
	}
	request := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}, TimeoutMillis: 120_000}
	client := connect()
	check(kerr.ErrorForCode(must(request.RequestWith(ctx, client)).Topics[0].ErrorCode))
	for *replicas > 1 && !isServed(client) {
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}

// isServed tells whether each partition's leader answers. In a cluster that comes after the controller's reply.
func isServed(client *kgo.Client) bool {
	asked := kmsg.ListOffsetsRequestTopic{Topic: *topic}
	for index := range int32(*partitions) {
		latest := kmsg.ListOffsetsRequestTopicPartition{Partition: index, Timestamp: -1, CurrentLeaderEpoch: -1}
		asked.Partitions = append(asked.Partitions, latest)
	}
	request := kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{asked}}
	response, err := request.RequestWith(ctx, client)
	isRefused := func(it kmsg.ListOffsetsResponseTopicPartition) bool { return it.ErrorCode != 0 }
	return err == nil && len(response.Topics) == 1 && !slices.ContainsFunc(response.Topics[0].Partitions, isRefused)
}

func deleteTopic() any {
	request := kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: topic}}, TimeoutMillis: 120_000}
	check(kerr.ErrorForCode(must(request.RequestWith(ctx, connect())).Topics[0].ErrorCode))
	return nil
}
