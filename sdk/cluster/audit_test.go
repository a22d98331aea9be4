//go:build cgo && linux

package cluster_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/weft-fabric/weft/sdk/cluster"
)

// allocated returns how many bytes the server has ever allocated.
func (e *etcd) allocated() float64 {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return e.dial(ctx, address)
	}}}
	request, err := http.NewRequestWithContext(bounded(e.t), http.MethodGet, "http://127.0.0.1:2379/metrics", nil)
	require.NoError(e.t, err)
	response, err := client.Do(request)
	require.NoError(e.t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(e.t, err)
	match := regexp.MustCompile(`(?m)^go_memstats_alloc_bytes_total (\S+)`).FindSubmatch(metrics)
	require.NotNil(e.t, match)
	bytes, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(e.t, err)
	return bytes
}

func TestAQuietWatchDoesNotMakeEtcdLoadEveryEntry(t *testing.T) {
	const entries, size = 64, 256 << 10
	e, ctx := newEtcd(t), bounded(t)
	for i := range entries {
		_, err := e.client.Put(ctx, fmt.Sprintf("%s/members/%d", prefix, i), strings.Repeat(" ", size))
		require.NoError(t, err)
	}
	// Each call waits here before and after it is made.
	gate := make(chan struct{})
	pass := func() {
		select {
		case gate <- struct{}{}:
		case <-ctx.Done():
		}
	}
	client := e.newClient(grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
			pass()
			defer pass()
			return call(context.WithoutCancel(ctx), method, request, reply, conn, options...)
		}))
	go func() {
		for range cluster.New(client, prefix).Watch(ctx) { // Only the calls matter.
		}
	}()
	<-gate
	<-gate // The first reading is over.
	before := e.allocated()
	<-gate
	<-gate // So is an audit.
	assert.Less(t, e.allocated()-before, float64(entries*size/2))
}
