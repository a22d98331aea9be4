package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
)

// requireSound checks what holds for any input: a refusal is short and safe to
// print, and an accepted config is valid and survives being printed.
func requireSound(t *testing.T, c config.Config, err error) {
	if err != nil {
		require.Less(t, len(err.Error()), 8<<10)
		require.NotRegexp(t, `[\x00-\x09\x0b-\x1f\x7f]`, err.Error())
		return
	}
	require.NoError(t, c.Validate())
	again, err := config.Parse("printed.toml", []byte(c.TOML()))
	require.NoError(t, err)
	require.Equal(t, c.WithDefaults(), again.WithDefaults())
}

func FuzzFile(f *testing.F) {
	for _, content := range spellingsOfFull {
		f.Add([]byte(content))
	}
	for _, c := range refusals {
		f.Add([]byte(c.content[:min(len(c.content), 500)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, name := range []string{"weft.toml", "weft.json"} {
			c, err := config.Parse(name, data)
			requireSound(t, c, err)
		}
	})
}

func FuzzVariable(f *testing.F) {
	f.Add("PROVIDERS", `["shm", 'other:cxi']`)
	f.Add("INTERFACES", "eth0, ib0")
	f.Add("BIND", "[fe80::1%lo]:7000")
	f.Add("MAX_IN_FLIGHT", "0x80")
	f.Add("PEER_TIMEOUT", "1 min 2.5s")
	f.Fuzz(func(t *testing.T, suffix, text string) {
		var c config.Config
		err := config.SetFromVariable(&c, suffix, text)
		requireSound(t, c, err)
	})
}

// An application's own decoder hands a duration over without Load's checks.
func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"1 min 2.5s", `"250 MS"`, `{"secs": 2, "nanos": 5}`, `{"secs": 9223372036}`, "null", "30"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var d, again config.Duration
		if d.UnmarshalText(data) != nil && d.UnmarshalJSON(data) != nil {
			require.Zero(t, d)
			return
		}
		require.NoError(t, again.UnmarshalText([]byte(d.String())))
		require.Equal(t, d, again)
	})
}
