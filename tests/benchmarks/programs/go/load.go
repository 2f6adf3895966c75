package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	smallRecordBytes = 100
	bulkRecordBytes  = 1000
)

type result struct {
	// Every record that was written, and the rounds that wrote them, the untimed ones too.
	Records int `json:"records"`
	Rounds  int `json:"rounds"`
	// Of the timed rounds.
	Rate  float64 `json:"rate"`
	P50Ms float64 `json:"p50_ms"`
	P99Ms float64 `json:"p99_ms"`
}

func newProducer(options ...kgo.Opt) *kgo.Client {
	return connect(append([]kgo.Opt{
		kgo.DefaultProduceTopic(*topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Kafka makes a topic's partitions after it has answered.
		kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}, options...)...)
}

// numbered makes a record that says who wrote it, and how many of theirs precede it in its partition.
func numbered(producer, partition, number, size int) *kgo.Record {
	value := make([]byte, size)
	binary.BigEndian.PutUint32(value, uint32(producer))
	binary.BigEndian.PutUint32(value[4:], uint32(number))
	return &kgo.Record{Partition: int32(partition), Value: value}
}

func failOnError(_ *kgo.Record, err error) { check(err) }

// timeRounds has every producer do round after round. Its first, which connects, is not timed.
func timeRounds(newRound func(producer int) func(number int)) result {
	var ready, done sync.WaitGroup
	latencies, rates := make([][]time.Duration, *producers), make([]float64, *producers)
	ready.Add(*producers)
	for producer := range *producers {
		done.Go(func() {
			round := newRound(producer)
			round(0)
			ready.Done()
			ready.Wait()
			began := time.Now()
			for last := began; last.Sub(began) < *duration; {
				round(len(latencies[producer]) + 1)
				now := time.Now()
				latencies[producer] = append(latencies[producer], now.Sub(last))
				last = now
			}
			rates[producer] = float64(len(latencies[producer])) / time.Since(began).Seconds()
		})
	}
	done.Wait()
	all := slices.Concat(latencies...)
	slices.Sort(all)
	percentile := func(percent int) float64 { return all[len(all)*percent/100].Seconds() * 1000 }
	measured := result{Rounds: len(all) + *producers, P50Ms: percentile(50), P99Ms: percentile(99)}
	measured.Records = measured.Rounds * *partitions
	for _, rate := range rates {
		measured.Rate += rate
	}
	return measured
}

func runTransactions() any {
	return timeRounds(func(producer int) func(int) {
		client := newProducer(kgo.TransactionalID(fmt.Sprint(*topic, "-", producer)), kgo.ManualFlushing())
		return func(number int) {
			check(client.BeginTransaction())
			for partition := range *partitions {
				client.Produce(ctx, numbered(producer, partition, number, smallRecordBytes), failOnError)
			}
			check(client.Flush(ctx))
			check(client.EndTransaction(ctx, kgo.TryCommit))
		}
	})
}

func produceSingly() any {
	return timeRounds(func(producer int) func(int) {
		client := newProducer(kgo.ProducerLinger(0))
		return func(number int) {
			check(client.ProduceSync(ctx, numbered(producer, 0, number, smallRecordBytes)).FirstErr())
		}
	})
}

// produceInBulk lingers for so long that every batch but the last is full.
func produceInBulk() any {
	client := newProducer(kgo.ProducerBatchMaxBytes(int32(*batchBytes)), kgo.ProducerLinger(time.Second))
	began := time.Now()
	for number := range *records {
		client.Produce(ctx, numbered(0, number%*partitions, number / *partitions, bulkRecordBytes), failOnError)
	}
	check(client.Flush(ctx))
	return result{Records: *records, Rate: float64(*records) / time.Since(began).Seconds()}
}

// readBack fails unless each producer's records are committed, once and in order.
func readBack() any {
	client := connect(kgo.ConsumeTopics(*topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	next := make([]uint32, *producers**partitions)
	began, count := time.Now(), 0
	for count < *records {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			producer, number := binary.BigEndian.Uint32(record.Value), binary.BigEndian.Uint32(record.Value[4:])
			expected := &next[int(producer)**partitions+int(record.Partition)]
			if count++; number != *expected || count > *records {
				log.Fatalf("offset %d of partition %d is out of place", record.Offset, record.Partition)
			}
			*expected++
		})
	}
	return result{Records: count, Rate: float64(count) / time.Since(began).Seconds()}
}
