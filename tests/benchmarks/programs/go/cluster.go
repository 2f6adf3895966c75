package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	writeInterval = 10 * time.Millisecond
	retryInterval = 50 * time.Millisecond
)

func epochSeconds() float64 { return float64(time.Now().UnixMicro()) / 1e6 }

// awaitCluster returns the time by which each broker has named all of them in an answer to Metadata.
func awaitCluster() any {
	fmt.Println("waiting")
	for _, broker := range addresses() {
		for brokersKnownTo(broker) < len(addresses()) {
			time.Sleep(time.Millisecond)
		}
	}
	return epochSeconds()
}

func brokersKnownTo(broker string) int {
	connection, err := net.Dial("tcp", broker)
	if err != nil {
		return 0
	}
	defer connection.Close()
	request := kmsg.MetadataRequest{Version: 1}
	must(connection.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &request, 0)))
	var header struct{ Size, CorrelationID int32 }
	check(binary.Read(connection, binary.BigEndian, &header))
	body := make([]byte, header.Size-4)
	must(io.ReadFull(connection, body))
	reply := kmsg.MetadataResponse{Version: request.Version}
	check(reply.ReadFrom(body))
	return len(reply.Brokers)
}

// produceSteadily writes to every partition until its input ends. For each acknowledged record it prints the
// partition, and when the record was handed to the client and acknowledged.
func produceSteadily() any {
	// The default backoff grows to seconds, and would be measured in place of the cluster.
	client := newProducer(kgo.ProducerLinger(0), kgo.RetryBackoffFn(func(int) time.Duration { return retryInterval }))
	ended := make(chan struct{})
	go func() {
		must(io.Copy(io.Discard, os.Stdin))
		close(ended)
	}()
	for number := 0; ; number++ {
		for partition := range *partitions {
			sent := epochSeconds()
			client.Produce(ctx, numbered(0, partition, number, smallRecordBytes), func(_ *kgo.Record, err error) {
				check(err)
				fmt.Printf("%d %f %f\n", partition, sent, epochSeconds())
			})
		}
		select {
		case <-ended:
			check(client.Flush(ctx))
			return result{Records: (number + 1) * *partitions}
		case <-time.After(writeInterval):
		}
	}
}
