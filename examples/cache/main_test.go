//go:build cgo && linux

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weft-fabric/weft/examples/internal/demotest"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/sdktest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestTheProgramRuns(t *testing.T) {
	demotest.Prints(t, []string{"tcp", "shm"}, "the server read 4194304 bytes and wrote 4194304; equal: true")
}

func TestFaultsReachTheClientAndSpoilNothing(t *testing.T) {
	demotest.NeedLibfabric(t)
	cache, stop, err := start(sdktest.Node(t), sdktest.Node(t))
	require.NoError(t, err)
	defer stop()
	ctx := t.Context()
	require.NoError(t, cache.put(ctx, "key", []byte("value")))
	require.NoError(t, cache.put(ctx, "empty", nil))

	_, err = cache.get(ctx, "other", make([]byte, 8))
	assert.Equal(t, codes.NotFound, status.Code(err), err)
	_, err = cache.get(ctx, "key", make([]byte, 2))
	assert.Equal(t, codes.OutOfRange, status.Code(err), err)
	_, err = cache.lend(ctx, "Put", request{Key: "key", CRC: sdk.Checksum([]byte("meant"))}, []byte("garbled"), sdk.ReadOnly)
	assert.Equal(t, codes.DataLoss, status.Code(err), err)

	for key, want := range map[string]string{"key": "value", "empty": ""} {
		got, err := cache.get(ctx, key, make([]byte, 8))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}
