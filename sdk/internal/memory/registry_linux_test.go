package memory

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func end(c *Claim) {
	c.Unlist()
	c.Release()
}

func TestABlockIsSharedWhileListedAndFreedWithItsLastClaim(t *testing.T) {
	var r Registry
	outer, err := r.Alloc(8192)
	require.NoError(t, err)
	inner, err := r.Register(outer.Data[100:200])
	require.NoError(t, err)
	assert.Same(t, outer.block, inner.block)

	outer.Unlist()
	other, err := r.Register(outer.Data[4096:])
	require.NoError(t, err)
	assert.NotSame(t, outer.block, other.block, "an unlisted claim is about to be unmapped")
	end(other)

	outer.Release()
	inner.Data[0] = 1 // still mapped
	assert.EqualValues(t, 8192, r.Bytes())
	end(inner)
	assert.Zero(t, r.Bytes())
}

func TestRegisterTellsReadOnlyMemoryAndChangesNone(t *testing.T) {
	var r Registry
	for protection, want := range map[int]bool{unix.PROT_READ: false, unix.PROT_READ | unix.PROT_WRITE: true} {
		data, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		require.NoError(t, err)
		copy(data, "abcdefgh")
		require.NoError(t, unix.Mprotect(data, protection))
		c, err := r.Register(data[1:6])
		require.NoError(t, err)
		assert.Equal(t, want, c.Writable())
		assert.Equal(t, "abcdefgh", string(data[:8]))
		end(c)
		require.NoError(t, unix.Munmap(data))
	}
}

func TestMapAlignsLargeMappingsForHugePages(t *testing.T) {
	for size, alignment := range map[int]int{1: os.Getpagesize(), hugePage / 2: os.Getpagesize(), hugePage: hugePage, 3*hugePage + 1: hugePage} {
		m, err := Map(size)
		require.NoError(t, err)
		assert.Equal(t, [2]int{size, size}, [2]int{len(m.Data), cap(m.Data)})
		assert.Zero(t, address(m.Data)%uintptr(alignment), "%d bytes", size)
		m.Data[size-1] = 1
		m.Close()
	}
}

func TestMapFileExtendsTheFileAndKeepsItsBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte("kept"), 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	var r Registry
	c, err := r.MapFile(file, 10_000)
	require.NoError(t, err)
	copy(c.Data[9997:], "end")
	require.NoError(t, c.Sync(c.Data[9997:]))
	c.Discard()
	end(c)

	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "kept"+string(make([]byte, 9993))+"end", string(stored))
}

func TestAPoolsBuffersNeverOverlap(t *testing.T) {
	var r Registry
	pool := r.NewPool(100, 4, nil)
	var taken []*Buffer
	for range 10 {
		b, err := pool.Get()
		require.NoError(t, err)
		for _, other := range taken {
			require.False(t, overlap(b.Data[:cap(b.Data)], other.Data))
		}
		taken = append(taken, b)
	}
	pool.Close()
	assert.Zero(t, r.Bytes())
}

func TestTrimFreesOnlyBuffersThatWentUnused(t *testing.T) {
	var r Registry
	pool := r.NewPool(4096, 1, nil)
	defer pool.Close()
	cycle := func(count int) {
		for range count {
			b, err := pool.Get()
			require.NoError(t, err)
			defer b.Release()
		}
	}
	cycle(3)
	three := r.Bytes()
	require.Nil(t, pool.Trim(0))
	cycle(1)
	pool.Trim(0)()
	assert.Equal(t, three/3, r.Bytes())
	cycle(1)
	assert.Equal(t, three/3, r.Bytes())
}

func TestTrimLeavesASlabWithABufferInUseAndThoseItIsToKeep(t *testing.T) {
	var r Registry
	pool := r.NewPool(4096, 4, nil)
	defer pool.Close()
	var buffers []*Buffer
	for range 16 {
		b, err := pool.Get()
		require.NoError(t, err)
		buffers = append(buffers, b)
	}
	slab := r.Bytes() / 4
	for _, b := range buffers[1:] {
		b.Release()
	}
	require.Nil(t, pool.Trim(0))
	pool.Trim(3)()
	assert.Equal(t, 3*slab, r.Bytes())
	pool.Trim(0)()
	assert.Equal(t, slab, r.Bytes())
	buffers[0].Data[0] = 1
	assert.Len(t, pool.free, 3)
}
