package memory

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzMaps(f *testing.F) {
	f.Add("1000-2000 rw-p 00000000 00:00 0\n2000-3000 r--p 00000000 00:00 0 /a b\n", uint16(0x1800), uint16(0x1000))
	f.Fuzz(func(t *testing.T, maps string, first, length uint16) {
		whole := protectionIn(strings.NewReader(maps), uintptr(first), uintptr(first)+uintptr(length))
		start := protectionIn(strings.NewReader(maps), uintptr(first), uintptr(first))
		holdsMemory(maps, "00:1a")
		require.LessOrEqual(t, whole, start, "a range allows no more than its first byte")
		if whole == readWrite {
			require.Contains(t, maps, " rw")
		}
	})
}
