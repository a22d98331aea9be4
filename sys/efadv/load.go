// Package efadv is the direct verbs of AWS's EFA device in Go, generated from
// rdma-core's infiniband/efadv.h. It follows the conventions of package verbs,
// and names lose "efadv_". Where a function takes inlen, pass the unsafe.Sizeof of its struct.
package efadv

import (
	"github.com/weft-fabric/weft/sys/internal/call"
	"github.com/weft-fabric/weft/sys/internal/rdmacore"
)

// Load opens libibverbs as [verbs.Load] does, then the libefa that goes with it,
// and returns the path of its file. The functions that need it call Load themselves.
func Load() (path string, err error) { return rdmacore.Path(rdmacore.EFA()) }

func find(c *call.Frame, s *call.Symbol) call.Func { return c.Find(s, rdmacore.EFA) }
