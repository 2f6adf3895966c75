package main

import (
	"fmt"
	"io"
	"math/rand"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// wordyValues are like lines of a log, which gzip shrinks to about a fifth.
func wordyValues(totalBytes int) (values [][]byte) {
	random := rand.New(rand.NewSource(1))
	for size := 0; size < totalBytes; size += len(values[len(values)-1]) {
		line := `{"order":%d,"customer":%d,"state":"accepted","items":%d,"warehouse":"north-%d"}`
		values = append(values, fmt.Appendf(nil, line, random.Int31(), random.Intn(1e5), random.Intn(9), random.Intn(40)))
	}
	return values
}

// flood sends one encoded request again and again, without waiting for replies, and so costs almost nothing itself.
func flood() any {
	values := wordyValues(*batchBytes)
	batch := batchOf(values, *compressed)
	var written atomic.Int64
	var done sync.WaitGroup
	began := time.Now()
	for producer := range *producers {
		done.Go(func() {
			connection, request := dial(), produceRequest(producer%*partitions, batch)
			frame, sent := frameOf(request), make(chan struct{}, *inFlight)
			go func() {
				defer close(sent)
				for time.Since(began) < *duration {
					must(connection.Write(frame))
					sent <- struct{}{}
				}
			}()
			for range sent {
				succeed(produceCode(receive[*kmsg.ProduceResponse](connection, request)))
				written.Add(1)
			}
		})
	}
	done.Wait()
	rounds := int(written.Load())
	return result{Records: rounds * len(values), Rounds: rounds, Rate: float64(rounds) / time.Since(began).Seconds()}
}

// standBy asks a partition for its end every millisecond until its input ends, and returns the longest wait.
func standBy() any {
	var hasEnded atomic.Bool
	go func() {
		must(io.Copy(io.Discard, os.Stdin))
		hasEnded.Store(true)
	}()
	latest := []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: -1, CurrentLeaderEpoch: -1}}
	asked := []kmsg.ListOffsetsRequestTopic{{Topic: *topic, Partitions: latest}}
	ask := func(connection wire) {
		request := &kmsg.ListOffsetsRequest{Version: 6, ReplicaID: -1, Topics: asked}
		succeed(call[*kmsg.ListOffsetsResponse](connection, request).Topics[0].Partitions[0].ErrorCode)
	}
	if *writes {
		request := produceRequest(0, batchOf(wordyValues(1), false))
		ask = func(connection wire) { succeed(produceCode(call[*kmsg.ProduceResponse](connection, request))) }
	}
	connection, longest := dial(), 0.0
	ask(connection)
	fmt.Println("waiting")
	for ; !hasEnded.Load(); time.Sleep(time.Millisecond) {
		longest = max(longest, milliseconds(func() { ask(connection) }))
	}
	return longest
}
