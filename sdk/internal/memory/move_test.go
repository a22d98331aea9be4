package memory

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMoveDoesWhatCopyDoes(t *testing.T) {
	source := make([]byte, 256<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for _, size := range []int{0, 1, 64<<10 - 1, 64 << 10, 128<<10 + 3} {
		for _, c := range []struct{ toAt, fromAt, toMore, fromMore int }{{0, 0, 0, 0}, {69, 5, 9, 0}, {64, 0, 0, 9}, {1, 0, 0, 0}} {
			got, want, from := make([]byte, len(source)), make([]byte, len(source)), source[c.fromAt:][:size+c.fromMore]
			Move(got[c.toAt:][:size+c.toMore], from)
			copy(want[c.toAt:][:size+c.toMore], from)
			require.True(t, bytes.Equal(want, got), "%d bytes, %+v", size, c)
		}
	}
}
