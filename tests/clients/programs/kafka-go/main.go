// Command client is segmentio's kafka-go with the consume command of the contract in catalog.py.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go"
)

func main() {
	if len(os.Args) != 5 || os.Args[1] != "consume" {
		log.Fatal("usage: consume ADDRESS TOPIC GROUP")
	}
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:        []string{os.Args[2]},
		Topic:          os.Args[3],
		GroupID:        os.Args[4],
		MaxWait:        500 * time.Millisecond,
		CommitInterval: 100 * time.Millisecond,
		ErrorLogger:    log.Default(),
	})
	defer reader.Close()
	running, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	for {
		record, err := reader.ReadMessage(running)
		if running.Err() != nil {
			return
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %d %s %s\n", record.Partition, record.Offset, record.Key, record.Value)
	}
}
