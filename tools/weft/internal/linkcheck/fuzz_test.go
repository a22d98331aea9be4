package linkcheck

import (
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
)

// FuzzNote has a listener with no round open act on whatever passes for a note. It offers no provider, and so opens none.
func FuzzNote(f *testing.F) {
	for _, rest := range []string{
		`"step":"print","finding":{"verdict":"ok","subject":"a","text":"b\nc","fix":"d"}`, `"step":"fill","seed":1`,
		`"step":"open","round":{"provider":"tcp","device":"lo","size":1048576}`, `"step":"greet","host":{}`,
	} {
		f.Add([]byte(`{"protocol":"` + protocol + `",` + rest + `}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		n, err := parseNote(data)
		if err != nil {
			return
		}
		_, err = json.Marshal(n)
		require.NoError(t, err)
		s := server{Side: &Side{Report: checkup.NewReport(io.Discard)}}
		_, err = s.carryOut(t.Context(), n)
		require.Equal(t, n.Step == stepPrint || n.Step == stepClose, err == nil, err)
	})
}
