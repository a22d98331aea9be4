package window

import (
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/rma"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Lender returns a window that the guest has attached, for its Put and Get frames, or nil.
// A revocation ends every attachment before it waits for the copies that have begun.
func (g *Guest) Lender(id wire.WindowID) rma.Lender {
	if a := g.attached[id]; a != nil {
		return a.window
	}
	return nil
}

// Lent implements [rma.Lender].
func (w *Window) Lent() (s memory.Segment, writable bool) { return w.Memory, w.Writable }

// BeginCopy implements [rma.Lender].
func (w *Window) BeginCopy() { w.busy.Add() }

// EndCopy implements [rma.Lender].
func (w *Window) EndCopy(error) { w.busy.Done() }
