package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// diverted is a connection whose writes can be sent elsewhere.
type diverted struct {
	net.Conn
	out io.Writer
}

func (d *diverted) Write(bytes []byte) (int, error) { return d.out.Write(bytes) }

// floodOverTLS encrypts each connection's requests into a file before the clock starts, and then has the kernel send
// that. A client that encrypts as it goes needs as much of a core as the broker does to decrypt.
func floodOverTLS() any {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(*trusted)))
	config := &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", DynamicRecordSizingDisabled: true}
	values := wordyValues(*batchBytes)
	batch, start := batchOf(values, false), make(chan struct{})
	var done sync.WaitGroup
	for producer := range *producers {
		socket, request := must(net.Dial("tcp", *address)), produceRequest(producer%*partitions, batch)
		transport := &diverted{socket, socket}
		connection := tls.Client(transport, config)
		check(connection.Handshake())
		file, frame := must(os.CreateTemp(*directory, "encrypted")), frameOf(request)
		check(os.Remove(file.Name()))
		transport.out = file
		for range *count {
			must(connection.Write(frame))
		}
		must(file.Seek(0, io.SeekStart))
		done.Go(func() {
			<-start
			must(io.Copy(socket, file))
		})
		done.Go(func() {
			replies := wire{connection, bufio.NewReader(connection)}
			for range *count {
				succeed(produceCode(receive[*kmsg.ProduceResponse](replies, request)))
			}
		})
	}
	began := time.Now()
	close(start)
	done.Wait()
	rounds := *producers * *count
	return result{Records: rounds * len(values), Rounds: rounds, Rate: float64(rounds) / time.Since(began).Seconds()}
}
