// Package otelweft reports a node's metrics through OpenTelemetry.
//
// [Register] reports what [sdk.Node.Stats] has, and costs nothing between
// collections. [Latency] adds a histogram, at the price of timing every
// operation. docs/observability.md lists the metrics.
//
// The package uses only OpenTelemetry's API: the application chooses the SDK and
// the exporter.
package otelweft

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weft-fabric/weft/sdk"
)

const scope = "github.com/weft-fabric/weft/sdk/otelweft"

// Register reports the node's counters and gauges until the result is
// unregistered. The attributes go on every measurement; nodes that share a
// provider need different ones.
func Register(provider metric.MeterProvider, node *sdk.Node, attributes ...attribute.KeyValue) (metric.Registration, error) {
	if provider == nil || node == nil {
		return nil, errors.New("otelweft: Register needs a meter provider and a node")
	}
	meter := provider.Meter(scope)
	instruments := make([]metric.Int64Observable, len(statistics))
	observables := make([]metric.Observable, len(statistics))
	for i, s := range statistics {
		var err error
		unit, description := metric.WithUnit(s.unit), metric.WithDescription(s.description)
		if s.grows {
			instruments[i], err = meter.Int64ObservableCounter(s.name, unit, description)
		} else {
			instruments[i], err = meter.Int64ObservableUpDownCounter(s.name, unit, description)
		}
		if err != nil {
			return nil, fmt.Errorf("otelweft: %s: %w", s.name, err)
		}
		observables[i] = instruments[i]
	}
	attributes = slices.Clone(attributes)
	return meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		stats := snapshotOf(node)
		for i, s := range statistics {
			s.read(stats, func(value int64, own ...attribute.KeyValue) {
				observer.ObserveInt64(instruments[i], value, metric.WithAttributes(slices.Concat(attributes, own)...))
			})
		}
		return nil
	}, observables...)
}

// Latency returns a function for [sdk.WithObserver] that records how long each
// operation took. That of a receive includes the wait for its message.
func Latency(provider metric.MeterProvider, attributes ...attribute.KeyValue) (func(sdk.Observation), error) {
	if provider == nil {
		return nil, errors.New("otelweft: Latency needs a meter provider")
	}
	histogram, err := provider.Meter(scope).Float64Histogram("weft.operation.duration",
		metric.WithUnit("s"), metric.WithDescription("Time from the start of an operation to its end."),
		metric.WithExplicitBucketBoundaries(1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 1e-2, 0.1, 1, 10))
	if err != nil {
		return nil, fmt.Errorf("otelweft: %w", err)
	}
	// Made once, so that recording allocates nothing.
	options := make(map[sdk.OpKind]*[2][]metric.RecordOption)
	for kind := range ofNode(new(snapshot)) {
		options[kind] = new([2][]metric.RecordOption)
		for i, outcome := range [...]attribute.KeyValue{succeeded, failed} {
			options[kind][i] = []metric.RecordOption{metric.WithAttributes(append(slices.Clip(attributes), kindOf(kind), outcome)...)}
		}
	}
	return func(o sdk.Observation) {
		outcome := 0
		if o.Err != nil {
			outcome = 1
		}
		if known := options[o.Kind]; known != nil {
			histogram.Record(context.Background(), o.Duration.Seconds(), known[outcome]...)
		}
	}, nil
}
