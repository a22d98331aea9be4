// Package rdmacm is rdma-core's librdmacm in Go, generated from rdma/rdma_cma.h.
// It follows the conventions of package verbs, and names lose "rdma_".
// [sys.NewSockaddr] makes the socket addresses that it takes.
package rdmacm

import (
	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/rdmacore"
)

// Load opens libibverbs as [verbs.Load] does, then the librdmacm that goes with it,
// and returns the path of its file. The functions that need it call Load themselves.
func Load() (path string, err error) { return rdmacore.Path(rdmacore.CM()) }

func find(c *call.Frame, s *call.Symbol) call.Func { return c.Find(s, rdmacore.CM) }
