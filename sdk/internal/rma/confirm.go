package rma

import (
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// An owner that has diverted a key to blank memory cannot tell a reader so through its provider.
// While it has, each read by RMA counts only once the owner has confirmed it.

// ReceiveVerify says whether the peer wants each read confirmed.
func (m *Mover) ReceiveVerify(asked bool) { m.verifying = asked }

// mustConfirm reports whether a transfer that has landed does not count yet.
func (t *Transfer) mustConfirm() bool {
	return t.Mover.verifying && t.Kind == op.Read && t.path == byRMA && !t.Target.lent
}

func (t *Transfer) confirm() {
	t.Ask(wire.Request{Verb: wire.Confirm, Window: t.Target.Source.Window})
}

func (t *Transfer) receiveConfirmation(err error) {
	if err != nil {
		t.End(err)
	} else {
		t.client.Transferred()
	}
}
