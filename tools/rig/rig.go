// Package rig is what Weft's own tests stand on: real child processes, private
// network namespaces, and one rule for a test whose prerequisite is absent.
//
// It is for tests only. It touches nothing but the processes and namespaces
// that it made and the download cache, and it imports no other part of Weft.
// Processes and namespaces need Linux.
//
// It promises nothing to other programs: any release may change or remove it.
package rig

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// Missing ends a test that lacks a library, tool or right. It skips the test,
// except under CI=true, where everything is installed and a skip would hide a
// fault. why should name what is absent and how to get it.
func Missing(t testing.TB, why string) {
	t.Helper()
	if ci, _ := strconv.ParseBool(os.Getenv("CI")); ci {
		t.Fatalf("missing in CI: %s", why)
	}
	t.Skipf("missing: %s", why)
}

// Root returns the checkout's top folder, from any of its modules.
func Root(t testing.TB) string {
	t.Helper()
	start, err := os.Getwd()
	if err != nil {
		t.Fatalf("find the checkout: %v", err)
	}
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "tools", "rig")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("find the checkout: no tools/rig in %s or above it", start)
		}
	}
}

// Cache returns the folder for downloads and for what is built from them, the
// same one that tools/setup uses. It may not exist yet.
func Cache(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("WEFT_CACHE"); dir != "" {
		return dir
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		t.Fatalf("find the cache: %v; set WEFT_CACHE", err)
	}
	return filepath.Join(dir, "weft")
}

// Libfabric26 returns the path of libfabric 2.6, a value for WEFT_LIBFABRIC.
// The test is [Missing] it if it has not been installed.
func Libfabric26(t testing.TB) string {
	t.Helper()
	path := filepath.Join(Cache(t), "libfabric-2.6", "lib", "libfabric.so.1")
	if _, err := os.Stat(path); err != nil {
		Missing(t, "libfabric 2.6; run tools/setup/deps.sh libfabric-2.6")
	}
	return path
}
