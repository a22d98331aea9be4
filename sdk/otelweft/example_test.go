//go:build cgo && linux

package otelweft_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/otelweft"
)

func Example() {
	ctx, cfg := context.Background(), config.Config{Bind: "127.0.0.1"}
	reader := metric.NewManualReader() // or an exporter, such as Prometheus's
	provider := metric.NewMeterProvider(metric.WithReader(reader))

	latency := must(otelweft.Latency(provider))
	node := must(sdk.Open(ctx, cfg, sdk.WithObserver(latency)))
	defer node.Close()
	registration := must(otelweft.Register(provider, node))
	defer func() { check(registration.Unregister()) }()

	defer must(node.Alloc(4096)).Close()
	var collected metricdata.ResourceMetrics
	check(reader.Collect(ctx, &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "weft.regions" {
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		}
	}
	// Output: weft.regions 1
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
