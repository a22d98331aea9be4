//go:build boot

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func boot(t *testing.T, args ...string) (output string, status int, err error) {
	t.Helper()
	r, err := parseRequest(args, io.Discard)
	require.NoError(t, err)
	var out strings.Builder
	status, err = r.execute(t.Context(), &out)
	return out.String(), status, err
}

func TestGuestIsAsAskedAndReportsItsStatus(t *testing.T) {
	file := filepath.Join(t.TempDir(), "note")
	require.NoError(t, os.WriteFile(file, []byte("from the host\n"), 0o600))
	output, status, err := boot(t, "run", "-devices=2", "-memlock=4096", "-env=WORD=it's so", "-file="+file, "--", "sh", "-c", `
		id -u; ulimit -l; echo "$WORD $WEFT_TEST_BIND"; cat "$0"
		rping -s -a 10.77.1.1 -C 1 >/dev/null 2>&1 &
		until rping -c -I 10.77.0.1 -a 10.77.1.1 -C 1 -v 2>/dev/null | grep -o rdma-ping-0; do sleep 0.1; done
		exit 3`, file)
	require.NoError(t, err)
	assert.Equal(t, 3, status)
	assert.Equal(t, "1000\n4096\nit's so 10.77.0.1\nfrom the host\nrdma-ping-0\n", output)
}

func TestFailingTestBinaryFailsTheRun(t *testing.T) {
	output, status, err := boot(t, "test", "-count=many", ".")
	require.NoError(t, err)
	assert.Equal(t, 1, status)
	assert.Contains(t, output, "FAIL "+modulePath+"/tools/verbsvm")
}

func TestGuestThatRunsTooLongIsStopped(t *testing.T) {
	_, _, err := boot(t, "run", "-timeout=1s", "sleep", "1000")
	assert.ErrorIs(t, err, errTimedOut)
}
