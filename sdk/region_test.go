package sdk_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

func TestAllocGivesZeroedPagesOfAnySize(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		for _, size := range []int{0, 1, 4097, 3 * mib} {
			region := c.alloc(d.b, size)
			require.Equal(c, size, region.Len())
			c.allAre(0, region.Bytes())
			if size > 0 {
				assert.Zero(c, uintptr(unsafe.Pointer(&region.Bytes()[0]))%uintptr(os.Getpagesize()))
			}
			remote := c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token())
			require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, size)), 0))
			c.same(noise(1, size), region.Bytes())
			require.NoError(c, region.Close())
			c.refused(errorOf(region.Expose(0, size, sdk.ReadOnly)), sdk.ErrClosed)
			c.refused(d.toA.SendSpan(c.ctx, 1, region.All()), sdk.ErrClosed)
		}
		c.refused(errorOf(d.a.Alloc(-1)), sdk.ErrInvalid)
		require.Error(c, errorOf(d.a.Alloc(1<<62)))
	})
}

func TestRegisterUsesTheCallersOwnMemory(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 70*kib + 1
		d := c.duo()
		for kind, memory := range map[string]func() []byte{
			"slice":   func() []byte { return make([]byte, size+5)[5:] },
			"mapping": func() []byte { return c.mmap(size) },
		} {
			ours, theirs := memory(), memory()
			local, target := c.keepRegion(d.a.Register(ours)), c.keepRegion(d.b.Register(theirs))
			c.aliases(ours, local.Bytes())
			remote := c.attach(d.toB, c.expose(target, sdk.ReadWrite).Token())
			runtime.GC()

			copy(ours, noise(1, size))
			require.NoError(c, remote.Write(c.ctx, local.All(), 0))
			c.same(noise(1, size), theirs, "writing from a %s", kind)
			copy(theirs, noise(2, size))
			require.NoError(c, remote.Read(c.ctx, local.All(), 0))
			require.NoError(c, local.Close())
			c.same(noise(2, size), ours, "reading into a %s", kind)
		}
	})
}

func TestAReadOnlyMappingCanBeSentButNotChanged(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d, data, path := c.duo(), noise(1, pulled), filepath.Join(c.TempDir(), "weights")
		require.NoError(c, os.WriteFile(path, data, 0o400))
		file, err := os.Open(path)
		require.NoError(c, err)
		defer file.Close()
		register := func(flags int) (*sdk.Region, error) {
			memory, err := unix.Mmap(int(file.Fd()), 0, len(data), unix.PROT_READ, flags)
			require.NoError(c, err)
			c.resources = append(c.resources, mapping(memory))
			return d.a.Register(memory)
		}
		region, err := register(unix.MAP_SHARED)
		if c.provider == config.Verbs && errors.Is(err, unix.EFAULT) {
			// Some kernels, the guest's among them, refuse to pin it. The error's advice must work.
			require.ErrorContains(c, err, "MAP_PRIVATE")
			region, err = register(unix.MAP_PRIVATE)
		}
		c.keepRegion(region, err)

		window, remote := c.share(d, len(data))
		require.NoError(c, remote.Write(c.ctx, region.All(), 0))
		c.same(data, window.Bytes())
		send := c.start(func() error { return d.toB.SendSpan(c.ctx, 1, region.All()) })
		c.expect(d.toA, 1, data)
		require.NoError(c, send())

		got, exposed := make([]byte, len(data)), c.attach(d.toA, c.expose(region, sdk.ReadOnly).Token())
		require.NoError(c, exposed.Read(c.ctx, sdk.Bytes(got), 0))
		c.same(data, got)
		assert.Equal(c, wordAt(data, 8), c.load(exposed.Word64(8)))

		c.refused(remote.Read(c.ctx, region.All(), 0), sdk.ErrReadOnly)
		c.refused(errorOf(d.toB.RecvSpan(c.ctx, 1, region.All())), sdk.ErrReadOnly)
		c.refused(errorOf(region.Expose(0, 8, sdk.ReadWrite)), sdk.ErrReadOnly)
	})
}

func TestRegisteringInsideALiveRegionCostsNothing(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		window, remote := c.share(d, 8*kib)
		outer := c.holding(d.a, noise(1, mib))
		before := d.a.Stats()
		var inner *sdk.Region
		for i := range 100 {
			inner = c.keepRegion(d.a.Register(outer.Bytes()[i*1001:][:8*kib]))
		}
		after := d.a.Stats()
		assert.LessOrEqual(c, after.Registrations, before.Registrations)
		assert.LessOrEqual(c, after.RegisteredBytes, before.RegisteredBytes)

		require.NoError(c, outer.Close())
		require.NoError(c, remote.Write(c.ctx, inner.All(), 0), "the inner region outlives the outer")
		c.same(noise(1, mib)[99*1001:][:8*kib], window.Bytes())
	})
}

func TestClosedRegionsAndWindowsLeaveNoRegistration(t *testing.T) {
	conformAlways(t, func(c *trial) {
		d := c.duo()
		cycle := func() {
			source, target := c.alloc(d.a, pulled), c.alloc(d.b, pulled)
			remote := c.attach(d.toB, c.expose(target, sdk.ReadWrite).Token())
			require.NoError(c, remote.Write(c.ctx, source.All(), 0))
			send := c.start(func() error { return d.toB.SendSpan(c.ctx, 1, source.All()) })
			require.NoError(c, errorOf(d.toA.RecvSpan(c.ctx, 1, target.All())))
			require.NoError(c, send())
			require.NoError(c, source.Close())
			require.NoError(c, target.Close())
		}
		registrations := func() int { return d.a.Stats().Registrations + d.b.Stats().Registrations }
		cycle()
		before := registrations()
		for range 10 {
			cycle()
		}
		c.until("the registrations are gone", func() bool { return registrations() <= before })
	})
}

func TestAThousandConcurrentRegionsGetDistinctKeys(t *testing.T) {
	conform(t, func(c *trial) {
		const count, size = 1000, 64
		d := c.duo()
		regions, tokens, keys := make([]*sdk.Region, count), make([]sdk.Token, count), make([]sdk.ForeignKey, count)
		c.together(count, func(i int) (err error) {
			if regions[i], err = d.b.Register(numbered(i, size)); err != nil {
				return err
			}
			window, err := regions[i].Expose(0, size, sdk.ReadOnly)
			if err != nil {
				return err
			}
			if tokens[i], keys[i] = window.Token(), sdk.ForeignKey(i); !c.takesForeignPeers() {
				return nil
			}
			exported, done, err := window.Export()
			if keys[i] = exported.Key; err == nil {
				done()
			}
			return err
		})
		distinct := make(map[sdk.ForeignKey]bool)
		for _, key := range keys {
			distinct[key] = true
		}
		assert.Equal(c, count, len(distinct))
		assert.GreaterOrEqual(c, d.b.Stats().Registrations, count)

		// Where keys cannot be exported, this shows that each opens its own memory.
		c.together(count, func(i int) error {
			got := make([]byte, size)
			remote, err := d.toB.Attach(c.ctx, tokens[i])
			if err == nil {
				err = remote.Read(c.ctx, sdk.Bytes(got), 0)
			}
			if err != nil {
				return err
			}
			return difference(numbered(i, size), got)
		})
		c.together(count, func(i int) error { return regions[i].Close() })
	})
}

func TestMemoryMappedAgainAtOneAddressMovesItsNewBytes(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const size = 256 * kib
		d := c.duo()
		ours, theirs := c.mmap(size), c.mmap(size)
		for round := range 3 {
			copy(ours, noise(round, size))
			local, target := c.keepRegion(d.a.Register(ours)), c.keepRegion(d.b.Register(theirs))
			remote := c.attach(d.toB, c.expose(target, sdk.ReadWrite).Token())
			require.NoError(c, remote.Write(c.ctx, local.All(), 0))
			c.same(noise(round, size), theirs, "write in round %d", round)
			copy(theirs, noise(round+10, size))
			require.NoError(c, remote.Read(c.ctx, local.All(), 0))
			c.same(noise(round+10, size), ours, "read in round %d", round)

			require.NoError(c, local.Close())
			require.NoError(c, target.Close())
			for _, memory := range [][]byte{ours, theirs} {
				// MAP_FIXED unmaps and maps in one step, so that nothing else can take the address.
				require.NoError(c, errorOf(unix.MmapPtr(-1, 0, unsafe.Pointer(&memory[0]), size,
					unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)))
			}
		}
	})
}

func TestAPoolLendsZeroedBuffersAndRegistersNoMore(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 1000
		d := c.duo()
		window, remote := c.share(d, size)
		c.refused(errorOf(d.a.NewPool(0, 1)), sdk.ErrInvalid)
		c.refused(errorOf(d.a.NewPool(1<<40, 1<<40)), sdk.ErrInvalid)
		pool, err := d.a.NewPool(size, 2)
		require.NoError(c, err)
		c.resources = append(c.resources, pool)

		before := d.a.Stats()
		first, second := c.keepRegion(pool.Get(c.ctx)), c.keepRegion(pool.Get(c.ctx))
		assert.LessOrEqual(c, d.a.Stats().Registrations, before.Registrations)
		assert.LessOrEqual(c, d.a.Stats().RegisteredBytes, before.RegisteredBytes)
		c.refused(errorOf(pool.Get(c.briefly())), context.DeadlineExceeded)
		paint(first.Bytes(), 1)
		paint(second.Bytes(), 2)
		lent := c.attach(d.toA, c.expose(first, sdk.ReadWrite).Token())
		c.allAre(1, first.Bytes())

		closing := c.start(first.Close)
		third := c.keepRegion(pool.Get(c.ctx))
		require.NoError(c, closing())
		c.refused(lent.Write(c.ctx, sdk.Bytes([]byte{9}), 0), sdk.ErrRevoked)
		c.same(make([]byte, size), third.Bytes())

		get := c.start(func() error { return errorOf(pool.Get(c.ctx)) })
		require.NoError(c, pool.Close())
		c.refused(get(), sdk.ErrClosed)
		require.NoError(c, remote.Write(c.ctx, second.All(), 0), "a lent buffer outlives its pool")
		c.allAre(2, window.Bytes())
	})
}

func TestRegisterRefusesMemoryThatCannotBeRead(t *testing.T) {
	conformAlways(t, func(c *trial) {
		node, page := c.open(), os.Getpagesize()
		for _, pages := range []int{3, 1000} {
			for _, bad := range []int{0, pages / 2, pages - 1} {
				memory, err := unix.Mmap(-1, 0, pages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
				require.NoError(c, err)
				require.NoError(c, unix.Mprotect(memory[bad*page:][:page], unix.PROT_NONE))
				c.refused(errorOf(node.Register(memory)), sdk.ErrInvalid)

				require.NoError(c, unix.Mprotect(memory[bad*page:][:page], unix.PROT_READ))
				region, err := node.Register(memory)
				require.NoError(c, err)
				c.refused(errorOf(region.Expose(0, 1, sdk.ReadWrite)), sdk.ErrReadOnly)
				require.NoError(c, region.Close())
				require.NoError(c, unix.Munmap(memory))
			}
		}

		file, err := os.Create(filepath.Join(c.TempDir(), "short"))
		require.NoError(c, err)
		defer file.Close()
		require.NoError(c, file.Truncate(int64(page)))
		pastTheEnd, err := unix.Mmap(int(file.Fd()), 0, 100*page, unix.PROT_READ, unix.MAP_SHARED)
		require.NoError(c, err)
		c.refused(errorOf(node.Register(pastTheEnd)), sdk.ErrInvalid)
		require.NoError(c, unix.Munmap(pastTheEnd))
	})
}
