package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// wire is a connection with no client around it, so that no client's own costs are measured.
type wire struct {
	net.Conn
	replies *bufio.Reader
}

func dial() wire {
	connection := must(net.Dial("tcp", *address))
	return wire{connection, bufio.NewReader(connection)}
}

func frameOf(request kmsg.Request) []byte {
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, 0)
}

func (w wire) send(request kmsg.Request) { must(w.Write(frameOf(request))) }

// receive reads the reply to a request of this kind and version.
func receive[Response kmsg.Response](w wire, request kmsg.Request) Response {
	var size int32
	check(binary.Read(w.replies, binary.BigEndian, &size))
	frame := make([]byte, size)
	must(io.ReadFull(w.replies, frame))
	response, headerBytes := request.ResponseKind(), 4
	if request.IsFlexible() {
		headerBytes++
	}
	check(response.ReadFrom(frame[headerBytes:]))
	return response.(Response)
}

func call[Response kmsg.Response](w wire, request kmsg.Request) Response {
	w.send(request)
	return receive[Response](w, request)
}

// callAll keeps a few requests in flight, for the filling of a broker.
func callAll[Response kmsg.Response](w wire, count int, request func(int) kmsg.Request, code func(Response) int16) {
	go func() {
		for number := range count {
			w.send(request(number))
		}
	}()
	for number := range count {
		succeed(code(receive[Response](w, request(number))))
	}
}

func succeed(code int16) { check(kerr.ErrorForCode(code)) }

// batchOf makes a batch with one record for each value.
func batchOf(values [][]byte, isCompressed bool) []byte {
	var records []byte
	for index, value := range values {
		record := kmsg.Record{OffsetDelta: int32(index), Value: value}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		records = record.AppendTo(records)
	}
	now, count := time.Now().UnixMilli(), int32(len(values))
	batch := kmsg.RecordBatch{
		Magic: 2, NumRecords: count, LastOffsetDelta: count - 1, FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: records,
	}
	if isCompressed {
		var compressed bytes.Buffer
		writer := gzip.NewWriter(&compressed)
		must(writer.Write(records))
		check(writer.Close())
		batch.Attributes, batch.Records = 1, compressed.Bytes()
	}
	const lengthEnd, checksumStart, checksumEnd = 12, 17, 21
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthEnd-4:], uint32(len(encoded)-lengthEnd))
	binary.BigEndian.PutUint32(encoded[checksumStart:], crc32.Checksum(encoded[checksumEnd:], castagnoli))
	return encoded
}

func produceRequest(partition int, batch []byte) *kmsg.ProduceRequest {
	data := []kmsg.ProduceRequestTopicPartition{{Partition: int32(partition), Records: batch}}
	topics := []kmsg.ProduceRequestTopic{{Topic: *topic, Partitions: data}}
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 120_000, Topics: topics}
}

func produceCode(response *kmsg.ProduceResponse) int16 {
	return response.Topics[0].Partitions[0].ErrorCode
}

func milliseconds(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds() * 1000
}

// medianMilliseconds times a step that is done again and again.
func medianMilliseconds(count int, step func(number int) float64) float64 {
	times := make([]float64, count)
	for number := range times {
		times[number] = step(number)
	}
	slices.Sort(times)
	return times[count/2]
}
