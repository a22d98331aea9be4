package memory

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

const (
	// minStringMove is the size from which the string instruction repays its start.
	minStringMove = 64 << 10
	cacheLine     = 64
)

// Move is copy for large slices that do not overlap. Go keeps the string instruction to Intel's processors,
// though on AMD's too it is the fastest where both slices start at the same place in a cache line.
func Move(to, from []byte) {
	n := min(len(to), len(from))
	if n < minStringMove || !cpu.X86.HasERMS || (uintptr(unsafe.Pointer(&to[0]))^uintptr(unsafe.Pointer(&from[0])))%cacheLine != 0 {
		copy(to, from)
		return
	}
	moveString(&to[0], &from[0], n)
}

//go:noescape
func moveString(to, from *byte, n int)
