package shm

import "runtime/debug"

// guarded runs copies whose memory may be a file's, and so may have lost a page.
func guarded(copies func()) (v verdict) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			v = badPage
		default:
			panic(fault)
		}
	}()
	copies()
	return carriedOut
}
