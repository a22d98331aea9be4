package cluster_test

import (
	"context"
	"errors"
	"log"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/cluster"
)

func Example() {
	ctx := context.Background()
	node, err := sdk.Open(ctx, config.Config{Bind: "127.0.0.1"})
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	address, err := node.Address()
	if err != nil {
		log.Fatal(err)
	}
	client, err := clientv3.NewFromURL("127.0.0.1:2379")
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	c := cluster.New(client, "/weft/training")
	membership, err := c.Join(ctx, cluster.Member{Name: "worker-1", Address: address})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = membership.Leave(ctx) }()
	for event, err := range c.Watch(ctx) {
		switch {
		case errors.Is(err, cluster.ErrFormat):
			log.Print(err)
		case err != nil:
			log.Fatal(err)
		default:
			log.Print(event.Member.Name, " ", event.Kind)
		}
	}
}
