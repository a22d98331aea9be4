package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// Headers returns the include folder of a release that tools/setup/headers.sh
// knows, such as "libfabric-2.1". The test is [Missing] it if it has not been fetched.
func Headers(t testing.TB, release string) string {
	t.Helper()
	folder := filepath.Join(Cache(t), "headers", release, "include")
	if _, err := os.Stat(folder); err != nil {
		Missing(t, "the headers of "+release+"; run tools/setup/headers.sh "+release)
	}
	return folder
}
