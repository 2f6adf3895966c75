package main

import (
	"hash/crc32"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// connected returns both ends of a loopback connection. They block, so that nothing but the system calls is measured.
func connected() (near, far *os.File) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	blocking := func(connection net.Conn) *os.File {
		socket := must(connection.(*net.TCPConn).File())
		check(syscall.SetNonblock(int(socket.Fd()), false))
		return socket
	}
	return blocking(must(net.Dial("tcp", listener.Addr().String()))), blocking(must(listener.Accept()))
}

// bare runs `serve` on a file of this name, and returns its thread's CPU seconds.
func bare(name string, serve func(file *os.File)) float64 {
	file := must(os.OpenFile(filepath.Join(*directory, name), os.O_RDWR|os.O_CREATE, 0o600))
	runtime.LockOSThread()
	before := threadSeconds()
	serve(file)
	return threadSeconds() - before
}

func threadSeconds() float64 {
	const thisThread = 1
	var usage syscall.Rusage
	check(syscall.Getrusage(thisThread, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func batches() int { return *records * bulkRecordBytes / *batchBytes }

// receiveAll reads each batch, checks its CRC, appends it, and passes it on. Unlike a broker it sends no reply.
func receiveAll(socket, file *os.File, followers ...*os.File) {
	received := make([]byte, *batchBytes)
	checksum := crc32.Checksum(received, castagnoli)
	for number := range batches() {
		must(io.ReadFull(socket, received))
		if crc32.Checksum(received, castagnoli) != checksum {
			log.Fatal("a batch was damaged on its way")
		}
		must(file.Write(received))
		for _, follower := range followers {
			sendBatch(follower, file, number)
		}
	}
}

func sendBatch(socket, file *os.File, number int) {
	position := int64(number * *batchBytes)
	for end := position + int64(*batchBytes); position < end; {
		if must(syscall.Sendfile(int(socket.Fd()), int(file.Fd()), &position, int(end-position))) == 0 {
			log.Fatal("the file is too short")
		}
	}
}

// produced returns a socket on which the batches arrive.
func produced() *os.File {
	client, socket := connected()
	go func() {
		sent := make([]byte, *batchBytes)
		for range batches() {
			must(client.Write(sent))
		}
	}()
	return socket
}

func receiveBare() any {
	socket := produced()
	return bare("floor", func(file *os.File) { receiveAll(socket, file) })
}

// replicateBare is a leader and two followers, each on a thread of its own.
func replicateBare() any {
	seconds := make(chan float64)
	var followers []*os.File
	for _, name := range []string{"floor-2", "floor-3"} {
		toFollower, fromLeader := connected()
		followers = append(followers, toFollower)
		go func() { seconds <- bare(name, func(file *os.File) { receiveAll(fromLeader, file) }) }()
	}
	socket := produced()
	return bare("floor-1", func(file *os.File) { receiveAll(socket, file, followers...) }) + <-seconds + <-seconds
}

// sendBare sends the file that receiveBare wrote.
func sendBare() any {
	socket, client := connected()
	go func() {
		for buffer := make([]byte, *batchBytes); ; {
			must(client.Read(buffer))
		}
	}()
	return bare("floor", func(file *os.File) {
		for number := range batches() {
			sendBatch(socket, file, number)
		}
	})
}
