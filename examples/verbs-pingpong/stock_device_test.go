//go:build verbsvm

package main

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

// The size spans several packets, and is no multiple of one.
var ours = options{device: "rxe0", gidIndex: 1, size: 5000, iterations: 50}

func startStock(t *testing.T, size, port int, server ...string) *rig.Child {
	return rig.Exec(t, "ibv_rc_pingpong", rig.Args("-d", "rxe0", "-g", "1", "-e", "-n", "50",
		"-s", strconv.Itoa(size), "-p", strconv.Itoa(port)), rig.Args(server...))
}

func listen(t *testing.T) (net.Listener, int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func TestClientOfTheStockServer(t *testing.T) {
	listener, port := listen(t)
	require.NoError(t, listener.Close())
	stock := startStock(t, ours.size, port)

	// The stock server gives no sign that it is listening.
	var out strings.Builder
	err := error(syscall.ECONNREFUSED)
	for deadline := time.Now().Add(patience); errors.Is(err, syscall.ECONNREFUSED) && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		err = dial(ours, listener.Addr().String(), &out)
	}
	require.NoError(t, err)
	assert.NoError(t, stock.Wait())
	assert.Contains(t, out.String(), "50 round trips of 5000 bytes")
}

func TestServerOfTheStockClient(t *testing.T) {
	listener, port := listen(t)
	stock := startStock(t, ours.size, port, "127.0.0.1")
	require.NoError(t, serve(ours, listener, io.Discard))
	assert.NoError(t, stock.Wait())
}

func TestBothSidesInGo(t *testing.T) {
	listener, _ := listen(t)
	served := make(chan error, 1)
	go func() { served <- serve(ours, listener, io.Discard) }()
	require.NoError(t, dial(ours, listener.Addr().String(), io.Discard))
	assert.NoError(t, <-served)
}

func TestMistakesAreExplained(t *testing.T) {
	assert.ErrorContains(t, dial(options{device: "mlx5_9", size: 1}, "127.0.0.1:1", io.Discard), `no RDMA device "mlx5_9"; this host has ["rxe0"`)
	assert.ErrorContains(t, dial(options{gidIndex: -1, size: 1}, "127.0.0.1:1", io.Discard), "choose a GID with -g")

	listener, port := listen(t)
	startStock(t, 100, port, "127.0.0.1")
	assert.ErrorContains(t, serve(ours, listener, io.Discard), "the peer sent 100 bytes, not 5000")
}
