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

var errCutShort = fmt.Errorf("%w, and the node is %w; Shutdown waits for them for longer", ErrUndelivered, ErrClosed)

// Shutdown refuses new operations, and waits for those under way, for peers to
// acknowledge every message, and for their reads and writes that are under way. Then
// it closes the node. Receives that nothing has matched are not waited for. A large
// message is acknowledged only when the peer receives it.
//
// The node is closed even if ctx ends first. Shutdown returns [ErrUndelivered], with
// [ErrPeerLost], if a peer was lost with messages unacknowledged, unless the
// application has since closed that peer.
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

	err := n.drain(ctx, peers)
	n.mu.Lock()
	switch {
	case err != nil:
	case n.cutShort:
		err = errCutShort
	case n.undelivered > 0:
		err = fmt.Errorf("%w: %d of the node's peers ended while %w", ErrPeerLost, n.undelivered, ErrUndelivered)
	}
	n.mu.Unlock()
	if err != nil {
		err = opError("shutdown", "", err)
	}
	n.closeOnce.Do(func() { n.close(0) })
	return errors.Join(err, n.closeErr)
}

// Close ends the node. Every operation under way fails with [ErrClosed] at once.
// Messages that Send has accepted get up to a second to arrive, which for a large one
// means to be received; if any may not have, Close returns [ErrUndelivered]. Regions
// stay mapped until each is closed, so their bytes remain safe to use. Close may be
// called more than once, and only the first call reports lost messages.
func (n *Node) Close() error {
	var lost error
	n.closeOnce.Do(func() {
		n.close(linger)
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.cutShort {
			lost = opError("close", "", errCutShort)
		}
	})
	if n.closeErr == nil {
		return lost
	}
	return errors.Join(lost, n.closeErr)
}

func (n *Node) close(linger time.Duration) {
	n.closeListeners()
	n.mu.Lock()
	n.closing, n.aborted = true, true
	for n.anyOps.Len() > 0 {
		n.anyOps.Back().Value.end(ErrClosed)
	}
	peers := slices.Collect(maps.Values(n.peers))
	for _, p := range peers {
		p.abort()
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

	n.awaitEach(linger, peers, (*Peer).delivered)
	n.part(peers)
	n.endLife()
	n.ticking.Wait()
	if err := n.release(); err != nil {
		n.closeErr = opError("close", "", err)
	}
	n.reserve.Close()
}

// release closes the devices of a node whose peers have ended.
func (n *Node) release() error {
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
	for _, pool := range n.bounces {
		pool.Close()
	}
	n.scraps.Close()
	return err
}
