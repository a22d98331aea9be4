package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/peer"
	"github.com/weft-fabric/weft/sdk/internal/sched"
)

var (
	errStuck    = fmt.Errorf("%w: the provider is stuck, so its memory and threads are left behind", op.ErrQuarantined)
	errCutShort = fmt.Errorf("%w, and the node is %w; Shutdown waits for them for longer", op.ErrUndelivered, op.ErrClosed)
)

// Shutdown drains the node and closes it. It returns what was lost, and what went wrong in closing.
func (n *Node) Shutdown(ctx context.Context) (lost, fault error) {
	n.StopListening()
	n.BeginClosing()
	lost = n.Drain(ctx)
	switch peers, cutShort := n.Undelivered(); {
	case lost != nil:
	case cutShort:
		lost = errCutShort
	case peers > 0:
		lost = fmt.Errorf("%w: %d of the node's peers ended while %w", op.ErrPeerLost, peers, op.ErrUndelivered)
	}
	n.closeOnce.Do(n.Scheduler, func() { n.close(0) })
	return lost, n.closeErr
}

// Close is Shutdown that does not drain. Only the first call reports what was lost.
func (n *Node) Close() (lost, fault error) {
	n.closeOnce.Do(n.Scheduler, func() {
		n.close(peer.Linger)
		if _, cutShort := n.Undelivered(); cutShort {
			lost = errCutShort
		}
	})
	return lost, n.closeErr
}

func (n *Node) close(linger time.Duration) {
	n.BeginClosing()
	n.StopListening()
	n.Matcher.Lock()
	n.Matcher.EndAll(op.ErrClosed)
	n.Matcher.Unlock()
	endPeers := n.Abort()
	n.mu.Lock()
	queues := n.queues.Values()
	n.mu.Unlock()
	for _, q := range queues {
		q.Close()
	}
	n.Windows.FailWaits(op.ErrClosed)

	endPeers(linger)
	n.endLife()
	n.ticking.Wait(n.Scheduler, sched.Forever)
	n.closeErr = n.release()
	n.GPUs.Close()
	n.Node.Close()
}

// release closes the devices of a node whose peers have ended. A provider can get stuck
// for good, so whatever enters one runs where it can be abandoned.
func (n *Node) release() error {
	limit := time.Duration(max(n.Rails.Len(), 1))*op.StuckLimit + time.Duration(n.registry.Bytes()>>30)*time.Second
	if !n.AwaitReleased() {
		limit = 0
	}
	var closing sched.Group
	var err error
	closing.Go(n.Scheduler, func() { err = n.closeDevices() })
	if !closing.Wait(n.Scheduler, limit) {
		return errStuck
	}
	n.drainLibraryLog()
	return err
}

// abandoned keeps alive the nodes whose memory a peer may still touch.
var abandoned sync.Map

func (n *Node) closeDevices() error {
	reachable, err := n.CloseRails()
	if n.Transfers.Checksums.Close(); reachable {
		abandoned.Store(n, nil)
		return err
	}
	n.Quarantine.Lift()
	n.registry.StopSharing()
	n.Packets.Close()
	return err
}
