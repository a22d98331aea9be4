//go:build !linux || !cgo

package ofi

import "github.com/weft-fabric/weft/sys"

// run is never reached: without cgo libfabric does not load, so no Device opens.
func run(*cBatch) int { return -int(sys.FI_ENOSYS) }
