package list

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFIFOKeepsItsOrderAsItWrapsAndGrows(t *testing.T) {
	var q FIFO[int]
	pushed, popped := 0, 0
	for round := range 40 {
		for range 3 {
			slot := q.Push()
			require.Zero(t, *slot)
			pushed++
			*slot = pushed
		}
		require.Equal(t, pushed, *q.At(q.Len() - 1))
		for range round % 4 {
			popped++
			require.Equal(t, popped, q.Pop())
		}
		require.Equal(t, pushed-popped, q.Len())
	}
}
