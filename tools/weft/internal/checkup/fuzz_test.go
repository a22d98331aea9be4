package checkup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzProviderFilter(f *testing.F) {
	f.Add("tcp,EFA;verbs", "efa")
	f.Fuzz(func(t *testing.T, list, name string) {
		if list != "" && !strings.HasPrefix(list, "^") {
			require.NotEqual(t, hides(list, name), hides("^"+list, name))
		}
	})
}
