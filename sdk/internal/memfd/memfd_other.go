//go:build !linux

package memfd

// Share leaves the memory private: only Linux has sealed files.
func Share([]byte, int, Policy) {}

// Release has nothing to release.
func Release(data []byte) { take(data) }

// Forget has nothing to forget.
func Forget([]byte) {}
