package sdk_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// export opens one of b's windows to a as if a were not Weft.
func (c *trial) export(d duo, window *sdk.Window) (sdk.ForeignWindow, func()) {
	c.Helper()
	address, err := d.a.FabricAddress()
	require.NoError(c, err)
	c.keepPeer(d.b.AddForeignPeer(address))
	exported, done, err := window.Export()
	require.NoError(c, err)
	return exported, done
}

func (c *trial) attachForeign(node *sdk.Node, window sdk.ForeignWindow, length int) *sdk.Remote {
	c.Helper()
	remote, err := node.AttachForeign(window, int64(length))
	require.NoError(c, err)
	c.keepPeer(remote.Peer(), nil)
	return remote
}

func (c *trial) foreignProgram() string {
	if c.provider != config.TCP || !c.takesForeignPeers() {
		c.Skip("the C program uses tcp with an RDM endpoint")
	}
	return rig.Foreign(c.T)
}

func TestAForeignWindowIsThreeTextFields(t *testing.T) {
	const text = "01007fffab 42 139638282147448"
	window, err := sdk.ParseForeignWindow(" " + text + "\n")
	require.NoError(t, err)
	assert.Equal(t, sdk.ForeignWindow{Address: sdk.FabricAddress{1, 0, 0x7f, 0xff, 0xab}, Key: 42, Base: 139638282147448}, window)
	again, _ := window.MarshalText()
	assert.Equal(t, text, string(again))
	assert.NotContains(t, fmt.Sprintf("%v %#v", window, window), "42")
	for _, bad := range []string{"", "01 42", text + " 7", "0 1 2", "zz 1 2", "01 -1 2", "01 0x2a 2", "01 1 18446744073709551616", strings.Repeat("00", 1<<16) + " 1 2"} {
		assert.ErrorIs(t, errorOf(sdk.ParseForeignWindow(bad)), sdk.ErrInvalid, "%.40q", bad)
	}
}

func TestWeftReadsAndWritesACProgram(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 3*mib + 1
		target := rig.Exec(c.T, c.foreignProgram(), rig.Args("target", strconv.Itoa(size)))
		window, err := sdk.ParseForeignWindow(target.Line())
		require.NoError(c, err)
		node := c.open()
		remote, local := c.attachForeign(node, window, size), c.alloc(node, size)
		require.NoError(c, remote.Read(c.ctx, local.All(), 0))
		c.same(rig.ForeignTargetBytes(size), local.Bytes())

		wrong := window
		wrong.Key++
		require.Error(c, c.attachForeign(node, wrong, size).Write(c.ctx, sdk.Bytes([]byte{0}), 0))
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, size-7)), 7))
		target.Send("crc")
		assert.Equal(c, fmt.Sprintf("%08x", castagnoli(slices.Concat(local.Bytes()[:7], noise(1, size-7)))), target.Line())
	})
}

func TestACProgramReadsAndWritesWeft(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 3*mib + 1
		program := c.foreignProgram()
		window, err := c.holding(c.open(), noise(1, size+5)).Expose(5, size, sdk.ReadWrite)
		require.NoError(c, err)
		exported, done, err := window.Export()
		require.NoError(c, err)
		defer done()
		text, _ := exported.MarshalText()
		run := func(verb string) *rig.Child {
			return rig.Exec(c.T, program, rig.Args(verb), rig.Args(strings.Fields(string(text))...), rig.Args(strconv.Itoa(size)))
		}
		assert.Equal(c, fmt.Sprintf("%08x", castagnoli(window.Bytes())), run("read").Line())
		require.NoError(c, run("write").Wait())
		c.same(rig.ForeignWriteBytes(size), window.Bytes())

		done()
		require.NoError(c, window.Revoke(c.ctx))
		clear(window.Bytes())
		require.Error(c, run("write").Wait())
		c.allAre(0, window.Bytes())
	})
}

func TestTheProviderItselfRefusesAWrongKeyRangeOrRight(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 4 * kib
		if !c.takesForeignPeers() {
			node := c.open()
			c.refused(errorOf(node.FabricAddress()), errors.ErrUnsupported)
			c.refused(errorOf(node.AttachForeign(sdk.ForeignWindow{Address: make([]byte, 16)}, 1)), errors.ErrUnsupported)
			return
		}
		if efaemu.LacksRDMAWrite() {
			c.Skip("libfabric's writes in software answer a wrong key with silence, or a crash")
		}
		d := duo{a: c.open(), b: c.open()}
		region := c.holding(d.b, repeated(canary, 3*size))
		exported := make(map[sdk.Rights]sdk.ForeignWindow)
		for i, rights := range []sdk.Rights{sdk.ReadWrite, sdk.ReadOnly} {
			window, err := region.Expose(i*size, size, rights)
			require.NoError(c, err)
			description, done := c.export(d, window)
			defer done()
			exported[rights] = description
		}
		wrongKey, pastTheEnd := exported[sdk.ReadWrite], exported[sdk.ReadWrite]
		wrongKey.Key ^= 0x550055
		pastTheEnd.Base += size - 4

		for i, bad := range []sdk.ForeignWindow{wrongKey, pastTheEnd, exported[sdk.ReadOnly]} {
			before := slices.Clone(region.Bytes())
			err := c.attachForeign(d.a, bad, 8).Write(c.ctx, sdk.Bytes(repeated(0xff, 8)), 0)
			var failure *sdk.OpError
			require.ErrorAs(c, err, &failure, "fault %d", i)
			assert.Equal(c, "write", failure.Op)
			assert.NotZero(c, failure.Errno, "fault %d: %v", i, err)
			c.same(before, region.Bytes(), "fault %d", i)

			good := c.attachForeign(d.a, exported[sdk.ReadWrite], size)
			require.NoError(c, good.Write(c.ctx, sdk.Bytes(noise(i, size)), 0), "after fault %d", i)
			c.same(slices.Concat(noise(i, size), before[size:]), region.Bytes(), "after fault %d", i)
		}
	})
}

func TestAForeignPeerTakesOnlyReadsAndWrites(t *testing.T) {
	conform(t, func(c *trial) {
		if !c.takesForeignPeers() {
			c.Skip("this fabric takes no foreign peers")
		}
		d := duo{a: c.open(), b: c.open()}
		exported, done := c.export(d, c.expose(c.alloc(d.b, 8), sdk.ReadWrite))
		defer done()
		remote := c.attachForeign(d.a, exported, 8)
		c.refused(remote.Peer().Send(c.ctx, 1, nil), errors.ErrUnsupported)
		c.refused(errorOf(remote.Peer().Recv(c.ctx, 1, nil)), errors.ErrUnsupported)
		c.refused(remote.Write(c.ctx, sdk.Span{}, 0, sdk.Notify(1)), errors.ErrUnsupported)
		c.refused(remote.Flush(c.ctx, 0, 8), errors.ErrUnsupported)
		c.refused(errorOf(remote.Word64(0).Load(c.ctx)), errors.ErrUnsupported)
		assert.Equal(c, sdk.AtomicUnavailable, remote.Word64(0).Method(sdk.AtomicAdd))
		require.NoError(c, remote.Read(c.ctx, sdk.Bytes(make([]byte, 8)), 0))
		assert.Zero(c, d.b.Stats().Dropped, "it was sent a packet")

		c.refused(errorOf(d.a.AttachForeign(exported, -1)), sdk.ErrOutOfRange)
		whole := exported.Address
		for _, address := range [][]byte{nil, whole[:5], whole[:len(whole)-1], slices.Concat(whole, whole, whole), []byte("fi_shm://1234:0:0\x00")} {
			c.refused(errorOf(d.a.AddForeignPeer(address)), sdk.ErrInvalid)
		}
	})
}
