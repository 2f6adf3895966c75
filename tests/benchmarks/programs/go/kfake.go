package main

import (
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
)

// serveKfake runs one broker until SIGTERM.
func serveKfake() any {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	port := int(netip.MustParseAddrPort(*address).Port())
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.Ports(port), kfake.DataDir(*directory)}
	if *syncWrites {
		options = append(options, kfake.SyncWrites())
	}
	cluster := must(kfake.NewCluster(options...))
	fmt.Println("ready")
	<-stop
	cluster.Close()
	return nil
}
