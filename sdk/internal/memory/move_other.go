//go:build !amd64

package memory

// Move is copy for large slices that do not overlap.
func Move(to, from []byte) { copy(to, from) }
