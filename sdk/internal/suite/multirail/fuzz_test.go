package multirail

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk"
)

func FuzzParseForeignWindow(f *testing.F) {
	for _, seed := range []string{"01007fffab 42 139638282147448", " AB\t0 18446744073709551615\n", "abc 1 2", "ab -1 2", "ab 1", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		window, err := sdk.ParseForeignWindow(text)
		if err != nil {
			require.ErrorIs(t, err, sdk.ErrInvalid)
			return
		}
		require.NotEmpty(t, window.Address)
		canonical, err := window.MarshalText()
		require.NoError(t, err)
		var again sdk.ForeignWindow
		require.NoError(t, again.UnmarshalText(canonical))
		require.Equal(t, window, again)
	})
}
