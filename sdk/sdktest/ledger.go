package sdktest

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// grace is how long the test's goroutines have to let go. The test's context
// ends only just before its cleanups run.
const grace = 3 * time.Second

// arrival is how long the last messages have to reach their node. Some never do, as when
// they are for a node that is not the test's.
const arrival = 250 * time.Millisecond

// ledgers maps each running testing.TB to its *ledger.
var ledgers sync.Map

// ledger holds all the nodes of one test. They are checked before any is closed,
// since closing one would end the operations that another has leaked.
type ledger struct {
	mu    sync.Mutex
	nodes []*sdk.Node
	logs  []*transcript
}

func ledgerOf(t testing.TB) *ledger {
	t.Helper()
	entry, known := ledgers.LoadOrStore(t, new(ledger))
	l := entry.(*ledger)
	if !known {
		t.Cleanup(func() {
			t.Helper()
			ledgers.Delete(t)
			l.settle(t)
		})
	}
	return l
}

func (l *ledger) add(node *sdk.Node, log *transcript) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nodes, l.logs = append(l.nodes, node), append(l.logs, log)
}

func (l *ledger) settle(t testing.TB) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	// A test that stopped half-way leaks as a matter of course.
	if !t.Failed() && !t.Skipped() {
		leaks := l.leaks()
		for began := time.Now(); len(leaks) > 0 && time.Since(began) < grace; leaks = l.leaks() {
			time.Sleep(5 * time.Millisecond)
		}
		for _, leak := range leaks {
			t.Errorf("sdktest: %s", leak)
		}
	}
	for began := time.Now(); l.travelling() && time.Since(began) < arrival; {
		time.Sleep(time.Millisecond)
	}
	l.close(t)
	for i, log := range l.logs {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("sdktest: the log of node %d:\n%s", i+1, text)
		}
	}
}

// travelling reports whether the nodes have sent more messages than have reached them.
func (l *ledger) travelling() bool {
	var sent, arrived uint64
	for _, node := range l.nodes {
		s := node.Stats()
		sent, arrived = sent+s.Send.Count-s.Send.Errors, arrived+s.Recv.Count-s.Recv.Errors+uint64(s.Held)
	}
	return sent > arrived
}

// close counts lost messages itself, since Close would tell only those senders that close before their receivers.
func (l *ledger) close(t testing.TB) {
	t.Helper()
	failed, before := t.Failed(), make([]uint64, len(l.nodes))
	for i, node := range l.nodes {
		before[i] = node.Stats().Undelivered
	}
	for i, node := range l.nodes {
		if err := node.Close(); err != nil && (!errors.Is(err, sdk.ErrUndelivered) || errors.Is(err, sdk.ErrQuarantined)) {
			t.Errorf("sdktest: node %d: %v", i+1, err)
		}
		if node.Stats().Undelivered > before[i] && !failed && !t.Skipped() {
			t.Errorf("sdktest: node %d sent messages that were lost at the end; receive each large one, or close its peer", i+1)
		}
	}
}

func (l *ledger) leaks() (leaks []string) {
	for i, node := range l.nodes {
		stats := node.Stats()
		if stats.Regions > 0 {
			leaks = append(leaks, fmt.Sprintf("node %d leaked regions or pools: %d still open; close each one", i+1, stats.Regions))
		}
		if stats.Operations > 0 {
			leaks = append(leaks, fmt.Sprintf("node %d leaked operations: %d still under way; cancel them, or close their queue, peer or connection", i+1, stats.Operations))
		}
	}
	return leaks
}

// transcript keeps a node's log, which may still be written when the test can
// no longer be logged to.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
