package main

// Each of these commands returns the milliseconds of the step or the work that it is named after.

import (
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const repeats = 41

func fetchRequest(partitions []kmsg.FetchRequestTopicPartition) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis, request.IsolationLevel = 12, 1, 10_000, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: *topic, Partitions: partitions}}
	return request
}

func fetchedFrom(partition int, offset int64, maxBytes int32) kmsg.FetchRequestTopicPartition {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = int32(partition), offset, maxBytes
	return wanted
}

// reachSession times a record on its way to a reader whose fetch session holds every partition.
func reachSession() any {
	reader, writer, all := dial(), dial(), make([]kmsg.FetchRequestTopicPartition, *partitions)
	for partition := range all {
		all[partition] = fetchedFrom(partition, 0, 1<<20)
	}
	opening := fetchRequest(all)
	opening.SessionEpoch, opening.MaxWaitMillis = 0, 0
	session := call[*kmsg.FetchResponse](reader, opening).SessionID
	write := produceRequest(0, batchOf(wordyValues(1), false))
	return medianMilliseconds(repeats, func(number int) float64 {
		next := fetchRequest([]kmsg.FetchRequestTopicPartition{fetchedFrom(0, int64(number), 1<<20)})
		next.SessionID, next.SessionEpoch = session, int32(number+1)
		return milliseconds(func() {
			reader.send(next)
			succeed(produceCode(call[*kmsg.ProduceResponse](writer, write)))
			if len(receive[*kmsg.FetchResponse](reader, next).Topics[0].Partitions[0].RecordBatches) == 0 {
				log.Fatal("the record did not reach the reader")
			}
		})
	})
}

func create(connection wire, names ...string) {
	request := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 120_000}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1})
	}
	for _, created := range call[*kmsg.CreateTopicsResponse](connection, request).Topics {
		succeed(created.ErrorCode)
	}
}

func createBesideTopics() any {
	const perRequest = 100
	connection := dial()
	for first := 0; first < *count; first += perRequest {
		var names []string
		for number := first; number < min(first+perRequest, *count); number++ {
			names = append(names, fmt.Sprint("other_", number))
		}
		create(connection, names...)
	}
	return medianMilliseconds(repeats, func(number int) float64 {
		return milliseconds(func() { create(connection, fmt.Sprint("new.", number)) })
	})
}

func createBesideACLs() any {
	connection, made := dial(), 0
	add := func(count int) {
		request := &kmsg.CreateACLsRequest{Version: 3}
		for range count {
			made++
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: fmt.Sprint("guarded-", made),
				ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:reader", Host: "*",
				Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
		succeed(call[*kmsg.CreateACLsResponse](connection, request).Results[0].ErrorCode)
	}
	for made < *count {
		add(min(500, *count-made))
	}
	return medianMilliseconds(repeats, func(int) float64 { return milliseconds(func() { add(1) }) })
}

func abortOnce(client *kgo.Client, producer int) {
	check(client.BeginTransaction())
	check(client.ProduceSync(ctx, numbered(producer, 0, 0, smallRecordBytes)).FirstErr())
	check(client.EndTransaction(ctx, kgo.TryAbort))
}

func transactional(name any) *kgo.Client {
	id := fmt.Sprint(*topic, "-", name)
	return newProducer(kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute), kgo.ProducerLinger(0))
}

// fetchBeforeAborts times a small read_committed fetch near the start of a transaction that outlasted many aborts.
func fetchBeforeAborts() any {
	long := transactional("long")
	check(long.BeginTransaction())
	check(long.ProduceSync(ctx, numbered(0, 0, 0, smallRecordBytes)).FirstErr())
	var done sync.WaitGroup
	for producer := range *producers {
		done.Go(func() {
			client := transactional(producer)
			for range *count / *producers {
				abortOnce(client, producer)
			}
		})
	}
	done.Wait()
	check(long.EndTransaction(ctx, kgo.TryCommit))
	reader := dial()
	return medianMilliseconds(repeats, func(number int) float64 {
		request := fetchRequest([]kmsg.FetchRequestTopicPartition{fetchedFrom(0, int64(number), 16<<10)})
		return milliseconds(func() {
			if len(call[*kmsg.FetchResponse](reader, request).Topics[0].Partitions[0].AbortedTransactions) == 0 {
				log.Fatal("the reply names no aborted transaction")
			}
		})
	})
}

// holdTransaction writes to every partition, and leaves the transaction open.
func holdTransaction() any {
	client := transactional("held")
	check(client.BeginTransaction())
	for partition := range *partitions {
		client.Produce(ctx, numbered(0, partition, 0, smallRecordBytes), failOnError)
	}
	return milliseconds(func() { check(client.Flush(ctx)) })
}

// writeBatches makes so many batches of one record, over all partitions in turn.
func writeBatches() any {
	batch := batchOf([][]byte{make([]byte, *batchBytes)}, false)
	request := func(number int) kmsg.Request { return produceRequest(number%*partitions, batch) }
	return milliseconds(func() { callAll(dial(), *count, request, produceCode) })
}
