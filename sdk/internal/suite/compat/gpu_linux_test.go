//go:build cgo

package compat

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// Under `make test-gpu-direct` the window must work. On tcp it bounces, which a released peer cannot use.
func TestAReleasedPeerReachesGPUMemoryOrIsToldWhyNot(t *testing.T) {
	const size, helloTag, echoTag, replyTag, notice = 1 << 20, 1, 2, 3, 7 // as in testdata/peer
	cudaemu.Use(t)
	direct, providers := os.Getenv("WEFT_TEST_GPU_PATH") == "direct", []config.Provider{config.TCP}
	if direct {
		providers = []config.Provider{config.EFADirect, config.EFA}
	}
	program := buildReleased(t)
	for _, provider := range providers {
		t.Run(string(provider), func(t *testing.T) {
			ctx, cfg := t.Context(), config.Config{Providers: []config.Provider{provider}, Bind: "127.0.0.1"}
			file := fmt.Sprintf("/dev/shm/weft-compat-%d", os.Getpid()) // a device writes only to a file in memory
			defer func() { require.NoError(t, os.Remove(file)) }()
			released := rig.Exec(t, program, rig.Spec(cfg), rig.Args(file), rig.Env("FI_HMEM=system"))
			var card struct {
				Listen string
				Token  sdk.Token
			}
			require.NoError(t, json.Unmarshal([]byte(released.Line()), &card))
			cfg.GPUMemory = config.CUDA
			node, err := sdk.Open(ctx, cfg)
			require.NoError(t, err)
			peer, err := node.Dial(ctx, card.Listen, sdk.WithSecret([]byte("sixteen bytes or more")))
			require.NoError(t, err)
			region, err := node.AllocGPU(0, 2*size)
			require.NoError(t, err)
			want, out, in := make([]byte, size), region.Span(0, size), region.Span(size, size)
			renew := func() {
				_, _ = rand.Read(want)
				_, err := region.WriteAt(want, 0)
				require.NoError(t, err)
			}
			check := func(err error) {
				t.Helper()
				require.NoError(t, err)
				got, err := io.ReadAll(io.NewSectionReader(region, size, size))
				require.NoError(t, err)
				require.True(t, bytes.Equal(want, got))
				renew()
			}
			renew()

			// GPU memory that is local asks nothing of the peer.
			remote, err := peer.Attach(ctx, card.Token)
			require.NoError(t, err)
			check(errors.Join(remote.Write(ctx, out, 0), remote.Read(ctx, in, 0)))

			if err := peer.SendSpan(ctx, echoTag, out); direct {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, errors.ErrUnsupported)
				require.ErrorContains(t, err, "needs the direct path to the GPU")
				require.NoError(t, peer.Send(ctx, echoTag, want))
			}
			_, err = peer.RecvSpan(ctx, replyTag, in)
			check(err)

			window, err := region.Expose(0, 2*size, sdk.ReadWrite)
			require.NoError(t, err)
			card.Token = window.Token()
			own, _ := json.Marshal(card)
			require.NoError(t, peer.Send(ctx, helloTag, nil))
			released.Send("mirror %s", own)
			if outcome := released.Expect("mirrored"); direct {
				require.Equal(t, "<nil>", outcome)
				check(window.Wait(ctx, notice, 1))
			} else {
				require.Contains(t, outcome, "needs the direct path to the GPU")
			}
			released.Expect("ok")
			require.NoError(t, errors.Join(region.Close(), node.Close(), released.Wait()))
		})
	}
}
