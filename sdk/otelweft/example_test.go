package otelweft_test

import (
	"context"
	"log"

	"go.opentelemetry.io/otel"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/otelweft"
)

func Example() {
	provider := otel.GetMeterProvider()
	latency, err := otelweft.Latency(provider)
	if err != nil {
		log.Fatal(err)
	}
	node, err := sdk.Open(context.Background(), config.Default(), sdk.WithObserver(latency))
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	registration, err := otelweft.Register(provider, node)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = registration.Unregister() }()
}
