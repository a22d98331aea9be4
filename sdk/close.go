package sdk

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"
)

// stuckLimit is how long closing waits for a provider that makes no headway.
const stuckLimit = 5 * time.Second

var errStuck = fmt.Errorf("%w: the provider is stuck, so its memory and threads are left behind", ErrQuarantined)

// Shutdown refuses new operations, waits for those under way and for peers to
// acknowledge every message, and then closes the node. Receives that nothing
// has matched are not waited for. A large message is acknowledged only when the
// peer receives it.
//
// The node is closed even if ctx ends first. Shutdown returns [ErrPeerLost] if
// a peer was lost with messages unacknowledged, unless the application has
// since closed that peer.
func (n *Node) Shutdown(ctx context.Context) error {
	n.closeListeners()
	n.mu.Lock()
	n.closing = true
	peers := slices.Collect(maps.Values(n.peers))
	for _, p := range peers {
		p.beginLeaving()
		p.dropHeld() // nothing can receive them now, and their sender may be waiting too
	}
	n.unlockLater()

	err := n.waitUntil(ctx, func() bool {
		peers = slices.DeleteFunc(peers, (*Peer).drained)
		return len(peers) == 0
	})
	n.mu.Lock()
	if err = explainWait(err, peers...); err == nil && n.cutShort {
		err = errCutShort
	}
	if err == nil && n.undelivered > 0 {
		err = fmt.Errorf("%w: %d of the node's peers ended with messages unacknowledged", ErrPeerLost, n.undelivered)
	}
	n.mu.Unlock()
	if err != nil {
		err = opError("shutdown", "", err)
	}
	return errors.Join(err, n.Close())
}

// Close ends the node promptly: every operation under way fails with
// [ErrClosed], and messages not yet acknowledged may be lost. Regions stay
// mapped until each is closed, so their bytes remain safe to use. Close may be
// called more than once.
func (n *Node) Close() error {
	n.closeOnce.Do(func() {
		if err := n.close(); err != nil {
			n.closeErr = opError("close", "", err)
		}
	})
	return n.closeErr
}

func (n *Node) close() error {
	n.closeListeners()
	n.mu.Lock()
	n.closing = true
	for n.anyOps.Len() > 0 {
		n.anyOps.Back().Value.end(ErrClosed)
	}
	peers := slices.Collect(maps.Values(n.peers))
	for _, p := range peers {
		p.abort()
		n.cutShort = n.cutShort || p.cutShort
	}
	for p := range n.quarantine.awaited {
		n.quarantine.dismiss(p)
	}
	for q := range n.queues {
		q.close()
	}
	for _, w := range n.windows {
		w.notices.fail(n, ErrClosed)
	}
	n.unlockLater()

	n.part(peers)
	close(n.stop)
	n.ticking.Wait()

	// A peer that was killed can leave shm spinning inside the library for
	// good, so whatever enters the provider runs where it can be abandoned.
	released := n.waitReleased()
	finished := make(chan error, 1)
	go func() { finished <- n.closeDevices() }()
	devices := max(bits.OnesCount64(n.opened.Load()), 1)
	limit := time.NewTimer(time.Duration(devices)*stuckLimit + time.Duration(n.memory.Bytes()>>30)*time.Second)
	defer limit.Stop()
	if !released {
		limit.Reset(0)
	}
	select {
	case err := <-finished:
		n.drainLibraryLog()
		return err
	case <-limit.C:
		return errStuck
	}
}

func (n *Node) closeListeners() {
	n.mu.Lock()
	listeners := slices.Collect(maps.Keys(n.listeners))
	n.mu.Unlock()
	for _, l := range listeners {
		l.stop()
	}
}

// waitReleased waits for ended peers to give up their links, for as long as
// they keep doing so.
func (n *Node) waitReleased() bool {
	for left, before := -1, 0; left != 0; before = left {
		if !n.waitAtMost(stuckLimit, func() bool { left = len(n.ending); return left == 0 || left != before }) {
			return false
		}
	}
	return true
}

// abandoned keeps alive the nodes whose memory a peer may still touch.
var abandoned struct {
	sync.Mutex
	nodes []*Node
}

func (n *Node) closeDevices() error {
	n.setup.Lock()
	defer n.setup.Unlock()
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()

	var err error
	reachable := false
	for d := range n.each(n.allDevices()) {
		err = errors.Join(err, d.close())
		reachable = reachable || d.orphans > 0
	}
	n.crc.Close()

	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.changed()
	if reachable {
		abandoned.Lock()
		defer abandoned.Unlock()
		abandoned.nodes = append(abandoned.nodes, n)
		return err
	}
	n.unreachable = true
	n.quarantine.empty()
	n.packets.Close()
	n.staging.Close()
	n.scraps.Close()
	return err
}
