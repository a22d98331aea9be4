package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/memory"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/session"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Between the GPU memory of two processes on one host, the driver copies. Attach asks the window's owner for
// a handle, which is mapped here until the window is given up. A handle opens the whole allocation, so a node
// that has no GPU memory yet leaves that to its first transfer that has.

// maxMappedCopy bounds the time for which a transfer cannot be cancelled.
const maxMappedCopy = 64 << 20

// sharing is what is known of a target's handle.
type sharing struct {
	imported *memory.Import
	refusal  string // why there is none to be had
}

func (m *Mover) mayShare(window *Target) bool {
	return window.OnGPU && m.Traits.HostLocal && m.Has(wire.GPUSharing) && window.sharing.refusal == ""
}

// WantsHandle reports whether the Attach of a window is to go on with a Share.
func (m *Mover) WantsHandle(window *Target) bool {
	return m.mayShare(window) && !window.Imported() && m.common.GPUs.InUse()
}

// MapHandle maps a window that is Imported for the node's GPUs, and then calls done under the lock.
func (m *Mover) MapHandle(window *Target, done func()) {
	imported := window.sharing.imported
	m.Common.Scheduler.Go(func() {
		refusal := imported.MapForAll(m.common.GPUs)
		m.Lock()
		defer m.UnlockAndPost()
		window.sharing.noteMapping(refusal)
		done()
	})
}

func (s *sharing) noteMapping(refusal error) {
	if refusal != nil {
		s.refusal = refusal.Error()
	}
}

// mayMap reports whether the transfer is to go by a handle, if the owner gives one.
func (t *Transfer) mayMap() bool {
	return t.Local.Kind() == memory.GPU && t.Kind != op.Recv && t.Total > 0 && !t.Sum && t.Mover.mayShare(t.Target)
}

func (t *Transfer) moveMapped() {
	imported := t.Target.sharing.imported
	if imported == nil {
		t.Ask(wire.Request{Verb: wire.Share, Window: t.Target.Source.Window})
		return
	}
	on := t.Local.GPU()
	if base := imported.Base(on); base != 0 {
		t.copyMapped(base)
		return
	}
	var refusal error
	t.Aside(func() error { refusal = imported.Map(on); return nil }, func() {
		t.Target.sharing.noteMapping(refusal)
		t.moveAgain()
	})
}

// receiveHandle follows the answer to a Share.
func (t *Transfer) receiveHandle(reply *wire.Reply) {
	if err := t.Target.TakeHandle(reply); err != nil {
		t.End(err)
	} else {
		t.Move()
	}
}

// TakeHandle notes the answer to a Share. It fails only if the window is gone.
func (t *Target) TakeHandle(reply *wire.Reply) error {
	s := &t.sharing
	switch handle, err := wire.ParseHandle(reply.Grants); {
	case reply.Status == wire.NoWindow:
		return session.ReplyError(reply)
	case reply.Status != wire.OK:
		s.refusal = reply.Text
	case err != nil:
		s.refusal = err.Error()
	case s.imported == nil:
		s.imported = memory.NewImport(handle, int(reply.Value))
	}
	if s.imported == nil && s.refusal == "" {
		s.refusal = "its owner gives no handle"
	}
	return nil
}

func (t *Transfer) copyMapped(base gpu.Pointer) {
	on, size := t.Local.GPU(), min(t.Total-t.issued, maxMappedCopy)
	copies := t.pages.copies(t, size, func(part op.Page, _ int) gpu.Pointer { return base.Add(int(part.Remote)) })
	t.issued += size
	t.Affect(op.Partial)
	t.Mover.Copying++
	t.Aside(func() error { return on.Copy(copies) }, func() {
		t.Mover.Copying--
		if moved := &t.Mover.moved; t.Kind == op.Write {
			moved.written += uint64(size)
		} else {
			moved.read += uint64(size)
		}
		if !t.Ended() && t.issued < t.Total {
			t.copyMapped(base)
		}
		t.holdEnded()
	})
}

// Imported reports whether the target has a handle.
func (t *Target) Imported() bool { return t.sharing.imported != nil }

// TakeImport returns the target's mapping for the caller to close, or nil. No transfer may be under way.
func (t *Target) TakeImport() *memory.Import {
	imported := t.sharing.imported
	t.sharing.imported = nil
	return imported
}
