// Package verbs is rdma-core's libibverbs in Go, generated from infiniband/verbs.h,
// with the inline data path. It follows the conventions of package sys: names lose
// "ibv_", the library is opened on first use, and the rules of the C manual apply.
//
// Errors are [syscall.Errno] values. A function that the installed library is too
// old to have returns a [sys.MissingError], which names the release that it needs.
//
// Work requests and scatter lists may be in Go's memory, and posting them
// allocates nothing. Registered memory must be outside Go's heap, or stay pinned
// for as long as it is registered.
package verbs

import (
	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/rdmacore"
)

// Load opens libibverbs, and returns the path of its file. If the process has one
// already, as with DPDK or UCX, that one is shared, along with its open devices.
// Otherwise libfabric is loaded first, if it is installed, because it may need a
// newer libibverbs than the loader's path has. Only the first call does anything,
// and the functions that need the library call it themselves.
func Load() (path string, err error) { return rdmacore.Path(rdmacore.Verbs()) }

func find(c *call.Frame, s *call.Symbol) call.Func { return c.Find(s, rdmacore.Verbs) }
