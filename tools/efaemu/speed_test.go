//go:build linux && cgo

package efaemu_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/efaemu"
)

// BenchmarkRig measures what the emulation costs a suite. It says nothing about EFA.
func BenchmarkRig(b *testing.B) {
	if efaemu.Current() == nil {
		b.Skip("run it under the efaemu command")
	}
	near, peer := connect(b, setup{}, setup{})
	far := open(b, setup{})
	inProcess, otherProcess := peer.register(b, targetSize, anyAccess), startTarget(b, far).memory

	stream := func(name string, n *node, kind opKind, size, window int, target remote) {
		o := op{kind: kind, local: n.register(b, size, anyAccess).whole(), remote: target}
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(size))
			for i := range b.N + window {
				if i >= window {
					require.Zero(b, n.next(b).errno)
				}
				if i < b.N {
					n.mustPost(b, o)
				}
			}
		})
	}
	for name, c := range map[string]struct {
		*node
		remote
	}{"one process": {near, inProcess.at(0)}, "two processes": {far, otherProcess}} {
		stream(name+"/write 4 MiB", c.node, write, 4<<20, 4, c.remote)
		stream(name+"/read 4 MiB", c.node, read, 4<<20, 4, c.remote)
		stream(name+"/64 B, 64 at a time", c.node, write, 64, 64, c.remote)
		stream(name+"/64 B, one at a time", c.node, write, 64, 1, c.remote)
	}
}
