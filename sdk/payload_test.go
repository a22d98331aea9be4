package sdk_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	// pulled is a message size that no provider sends in packets.
	pulled = 100 * kib
	// canary fills memory that nothing may touch.
	canary = 0xca
)

// edgeSizes lie around each size at which a provider or the SDK changes its method.
func edgeSizes() []int {
	usual := []int{0, 1, 7, 63, 3*mib + 5}
	for _, edge := range []int{64, 128, 4 * kib, 8 * kib, 16 * kib, 64 * kib, 256 * kib, mib} {
		usual = append(usual, edge-33, edge-1, edge, edge+1)
	}
	slices.Sort(usual)
	usual = slices.Compact(usual)
	return scaled([]int{0, 1, 129, 8 * kib, 64 * kib, 64*kib + 1, mib + 1}, usual, append(usual, 70*mib+3))
}

// noise returns bytes that depend on the seed and never repeat, so that a chunk
// in the wrong place shows.
func noise(seed, size int) []byte {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], uint64(seed))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(data)
	return data
}

func repeated(value byte, size int) []byte { return bytes.Repeat([]byte{value}, size) }

func paint(data []byte, value byte) { copy(data, repeated(value, len(data))) }

// numbered returns a payload of at least 8 bytes that starts with its number.
func numbered(number, size int) []byte {
	data := repeated(byte(number), max(size, 8))
	binary.LittleEndian.PutUint64(data, uint64(number))
	return data
}

// difference says where two slices part, without printing megabytes.
func difference(want, got []byte) error {
	if bytes.Equal(want, got) {
		return nil
	}
	at := 0
	for at < min(len(want), len(got)) && want[at] == got[at] {
		at++
	}
	return fmt.Errorf("want %d bytes and have %d; from offset %d, want %x and have %x",
		len(want), len(got), at, want[at:min(at+16, len(want))], got[at:min(at+16, len(got))])
}

func (c *trial) same(want, got []byte, context ...any) {
	c.Helper()
	require.NoError(c, difference(want, got), context...)
}

func (c *trial) allAre(value byte, got []byte, context ...any) {
	c.Helper()
	c.same(repeated(value, len(got)), got, context...)
}

type mapping []byte

func (m mapping) Close() error { return unix.Munmap(m) }

// mmap returns anonymous memory, which the race detector does not watch. It is
// unmapped after the regions that are made later have closed.
func (c *trial) mmap(size int) []byte {
	c.Helper()
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(c, err)
	c.resources = append(c.resources, mapping(data))
	return data
}

func (c *trial) aliases(a, b []byte) {
	c.Helper()
	assert.True(c, len(a) == len(b) && &a[0] == &b[0], "the memory was copied")
}
