package wire

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBothNodesDrawTheSameConclusionFromTheirCounts(t *testing.T) {
	for name, test := range map[string]struct {
		one, other []Count
		reset      LinkSet
		agreed     bool
	}{
		"each link by itself":      {[]Count{Live, Quiet, Quiet}, []Count{Live, Quiet, Kept}, 0b010, true},
		"one side has yet to drop": {[]Count{Quiet, Live}, []Count{Quiet, Quiet}, 0, false},
		"one side cannot say":      {[]Count{Kept}, []Count{Busy}, 0, false},
		"neither can say":          {[]Count{Busy}, []Count{Busy}, 0, false},
		"a word that is unknown":   {[]Count{Quiet}, []Count{"later"}, 0, false},
	} {
		for _, sides := range [][2][]Count{{test.one, test.other}, {test.other, test.one}} {
			reset, agreed := CompareCounts(sides[0], sides[1])
			assert.Equal(t, test.reset, reset, name)
			assert.Equal(t, test.agreed, agreed, name)
		}
	}
}
