//go:build cgo && linux

package otelweft_test

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/otelweft"
	"github.com/weft-fabric/weft/sdk/sdktest"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// serve runs a Prometheus exporter on loopback. scrape returns its samples by series.
func serve(t *testing.T) (provider *metric.MeterProvider, scrape func() map[string]float64) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	require.NoError(t, err)
	provider = metric.NewMeterProvider(metric.WithReader(reader))
	t.Cleanup(func() { assert.NoError(t, provider.Shutdown(context.Background())) })
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	t.Cleanup(server.Close)
	return provider, func() map[string]float64 {
		response, err := server.Client().Get(server.URL)
		require.NoError(t, err)
		defer response.Body.Close()
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(response.Body)
		require.NoError(t, err)
		series := make(map[string]float64)
		for _, family := range families {
			samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
			require.NoError(t, err)
			for _, sample := range samples {
				series[strings.NewReplacer(`"`, "", " ", "").Replace(sample.Metric.String())] = float64(sample.Value)
			}
		}
		return series
	}
}

func TestPrometheusSeesWhatTheNodesDid(t *testing.T) {
	if err := sys.Load(); err != nil {
		rig.Missing(t, err.Error())
	}
	ctx := t.Context()
	provider, scrape := serve(t)
	latency, err := otelweft.Latency(provider, attribute.String("node", "a"))
	require.NoError(t, err)
	a, b := sdktest.Node(t, sdktest.WithOptions(sdk.WithObserver(latency))), sdktest.Node(t)
	_, err = otelweft.Register(provider, a, attribute.String("node", "a"))
	require.NoError(t, err)
	ofB, err := otelweft.Register(provider, b, attribute.String("node", "b"))
	require.NoError(t, err)
	toB, toA := sdktest.Connect(t, a, b)

	region, err := b.Alloc(64 << 20)
	require.NoError(t, err)
	defer region.Close()
	window, err := region.Expose(0, 4096, sdk.ReadWrite)
	require.NoError(t, err)
	remote, err := toB.Attach(ctx, window.Token())
	require.NoError(t, err)
	for range 3 {
		require.NoError(t, toB.Send(ctx, 1, []byte("hello")))
	}
	require.NoError(t, toB.Send(ctx, 2, nil))
	_, err = toA.Recv(ctx, 2, nil)
	require.NoError(t, err)
	require.NoError(t, remote.Write(ctx, sdk.Bytes(make([]byte, 1000)), 0))
	require.NoError(t, remote.Read(ctx, sdk.Bytes(make([]byte, 200)), 0))
	require.ErrorIs(t, remote.Read(ctx, sdk.Bytes(make([]byte, 200)), 4000), sdk.ErrOutOfRange)

	series := scrape()
	assert.Subset(t, series, map[string]float64{
		"weft_operations_total{node=a,operation=send,outcome=ok}":                    4,
		"weft_operations_total{node=a,operation=read,outcome=ok}":                    1,
		"weft_operations_total{node=a,operation=read,outcome=error}":                 1,
		"weft_operations_total{node=b,operation=recv,outcome=ok}":                    1,
		"weft_io_bytes_total{node=a,operation=send}":                                 15,
		"weft_io_bytes_total{node=a,operation=write}":                                1000,
		"weft_device_io_bytes_total{device=lo,endpoint=msg,node=a,provider=tcp}":     1200,
		"weft_operation_duration_seconds_count{node=a,operation=send,outcome=ok}":    4,
		"weft_operation_duration_seconds_count{node=a,operation=read,outcome=error}": 1,
		"weft_retries_total{kind=rma,node=a}":                                        0,
		"weft_peers{node=a}":                                                         1,
		"weft_messages_held{node=b}":                                                 3,
		"weft_regions{node=b}":                                                       1,
		"weft_windows{node=b}":                                                       1,
		"weft_memory_pinned_bytes{node=b}":                                           0,
	})
	assert.GreaterOrEqual(t, series["weft_memory_registered_bytes{node=b}"], float64(64<<20))
	assert.Positive(t, series["weft_operation_duration_seconds_sum{node=a,operation=write,outcome=ok}"])

	require.NoError(t, ofB.Unregister())
	require.NoError(t, b.Close())
	<-toB.Done()
	series = scrape()
	assert.Subset(t, series, map[string]float64{"weft_peers{node=a}": 0, "weft_peers_lost_total{node=a}": 1})
	assert.NotContains(t, series, "weft_peers{node=b}")
}

func TestRecordingALatencyAllocatesNothing(t *testing.T) {
	provider, _ := serve(t)
	latency, err := otelweft.Latency(provider, attribute.String("node", "a"))
	require.NoError(t, err)
	assert.Zero(t, testing.AllocsPerRun(100, func() { latency(sdk.Observation{Kind: sdk.OpSend, Duration: 1000}) }))
}

func TestNilIsRefused(t *testing.T) {
	provider, _ := serve(t)
	_, err := otelweft.Register(provider, nil)
	assert.ErrorContains(t, err, "a node")
	_, err = otelweft.Latency(nil)
	assert.ErrorContains(t, err, "a meter provider")
}
