// Command member is a user's program on the nested modules: one node finds another
// through the etcd at the URL given, reads its memory, and reports the metrics.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/cluster"
	"github.com/weft-fabric/weft/sdk/otelweft"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	cfg := config.Config{Bind: "127.0.0.1"}
	owner, reader := must(sdk.Open(ctx, cfg)), must(sdk.Open(ctx, cfg))
	defer owner.Close()
	defer reader.Close()
	meters := metric.NewManualReader()
	must(otelweft.Register(metric.NewMeterProvider(metric.WithReader(meters)), reader))

	text := []byte("found and woven")
	token := must(must(owner.Register(text)).Expose(0, len(text), sdk.ReadOnly)).Token()
	members := cluster.New(must(clientv3.NewFromURL(os.Args[1])), "/app")
	membership := must(members.Join(ctx, cluster.Member{Name: "owner", Address: must(owner.Address()), Tokens: map[string]sdk.Token{"text": token}}))
	defer membership.Leave(ctx)

	found := must(members.Resolve(ctx, "owner", "text"))
	got := make([]byte, len(text))
	check(must(must(reader.AddPeer(ctx, found.Address)).Attach(ctx, found.Tokens["text"])).Read(ctx, sdk.Bytes(got), 0))
	var metrics metricdata.ResourceMetrics
	check(meters.Collect(ctx, &metrics))
	fmt.Printf("%s, measured by %s\n", got, metrics.ScopeMetrics[0].Scope.Name)
}
