package handshake

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
)

// fuzzSide lets a side hear any bytes, and any three steps with their lengths
// put right. It must end with checked terms or a printable error, and with a
// secret it must admit no one, since the input cannot know the nonce.
func fuzzSide(f *testing.F, other *side, run func(secret string, said [][]byte) *side) {
	f.Add(other.said[0], string(other.said[1][4:]), string(other.said[2][4:]), string(other.said[3][4:]))
	f.Add(slices.Concat(other.said...), "", `{"refusal":"no"}`, "")
	f.Fuzz(func(t *testing.T, start []byte, first, second, third string) {
		said := [][]byte{start, framed(first), framed(second), framed(third)}
		require.Error(t, run("a shared secret", said).err)
		s := run("", said)
		if s.err != nil {
			require.False(t, strings.ContainsFunc(s.err.Error(), unicode.IsControl), "%q", s.err)
			return
		}
		require.Less(t, uint(s.chosen), uint(len(s.transports)))
		require.NoError(t, s.theirs.Validate())
		require.NotEmpty(t, s.theirs.Names)
	})
}

func FuzzListener(f *testing.F) {
	d, l := newSides("")
	converse(d, l)
	fuzzSide(f, d, func(secret string, said [][]byte) *side {
		_, l := newSides(secret)
		l.listen(scripted(said...))
		for _, p := range l.pairs {
			_, _ = l.theirs.Names[p[0]], l.party.Names[p[1]] // a link to no device panics
		}
		return l
	})
}

func FuzzDialer(f *testing.F) {
	d, l := newSides("")
	converse(d, l)
	fuzzSide(f, l, func(secret string, said [][]byte) *side {
		d, _ := newSides(secret)
		d.dial(scripted(said...))
		return d
	})
}
