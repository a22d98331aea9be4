package model

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzParseRelease(f *testing.F) {
	for _, seed := range []string{"2.1", "2.1.0\n", "65", "0.9", "32768.65536", "."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		release, err := ParseRelease(text)
		if err != nil {
			require.Zero(t, release)
			return
		}
		require.Positive(t, release.Major())
		again, err := ParseRelease(release.String())
		require.NoError(t, err)
		require.Equal(t, release, again)
	})
}
