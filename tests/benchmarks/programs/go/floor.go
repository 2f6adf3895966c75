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

// bare runs `serve` on one end of a loopback connection and returns its thread's CPU seconds.
// The socket blocks, so that nothing but the system calls is measured.
func bare(client func(net.Conn), serve func(socket, file *os.File)) any {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { client(must(net.Dial("tcp", listener.Addr().String()))) }()
	socket := must(must(listener.Accept()).(*net.TCPConn).File())
	check(syscall.SetNonblock(int(socket.Fd()), false))
	file := must(os.OpenFile(filepath.Join(*directory, "floor"), os.O_RDWR|os.O_CREATE, 0o600))

	runtime.LockOSThread()
	before := threadSeconds()
	serve(socket, file)
	return threadSeconds() - before
}

func threadSeconds() float64 {
	const thisThread = 1
	var usage syscall.Rusage
	check(syscall.Getrusage(thisThread, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

func batches() int { return *records * bulkRecordBytes / *batchBytes }

// receiveBare reads each batch, checks its CRC and appends it. Unlike a broker it sends no reply.
func receiveBare() any {
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	sent, received := make([]byte, *batchBytes), make([]byte, *batchBytes)
	checksum := crc32.Checksum(sent, castagnoli)
	client := func(connection net.Conn) {
		for range batches() {
			must(connection.Write(sent))
		}
	}
	return bare(client, func(socket, file *os.File) {
		for range batches() {
			must(io.ReadFull(socket, received))
			if crc32.Checksum(received, castagnoli) != checksum {
				log.Fatal("a batch was damaged on its way")
			}
			must(file.Write(received))
		}
	})
}

// sendBare sends the file that receiveBare wrote.
func sendBare() any {
	client := func(connection net.Conn) {
		for buffer := make([]byte, *batchBytes); ; {
			must(connection.Read(buffer))
		}
	}
	return bare(client, func(socket, file *os.File) {
		for position := int64(0); position < int64(batches()**batchBytes); {
			if must(syscall.Sendfile(int(socket.Fd()), int(file.Fd()), &position, *batchBytes)) == 0 {
				log.Fatal("the file is too short")
			}
		}
	})
}
