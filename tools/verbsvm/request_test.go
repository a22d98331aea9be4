package main

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadCommandLinesAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"":                        "name a subcommand",
		"boot true":               "name a subcommand",
		"run":                     "nothing to run",
		"run -run X true":         "not defined: -run",
		"run -devices 9 true":     "from 1 to 8",
		"run -timeout 0s true":    "positive -timeout",
		"run -env =x true":        "want NAME=value",
		"run -memlock lots true":  "-memlock",
		"run -libfabric 1.0 true": "want system or 2.6",
		"test ./sdk -v":           "put -v before the packages",
	} {
		_, err := parseRequest(strings.Fields(line), io.Discard)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestFlagsOfGoTestArePassedOn(t *testing.T) {
	r, err := parseRequest(strings.Fields("test -short -run A|B ./x ./y"), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []string{"-test.short=true", "-test.run=A|B"}, r.testFlags)
	assert.Equal(t, []string{"./x", "./y"}, r.packages)
}

func TestQuotedWordsSurviveTheShell(t *testing.T) {
	words := []string{"", "a b", "it's", "$HOME `id` \\ \"*\""}
	got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '%s\n' "+quote(words...)).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(words, "\n")+"\n", string(got))
}
