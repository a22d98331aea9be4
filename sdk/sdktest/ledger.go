package sdktest

import (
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
	for i, node := range l.nodes {
		if err := node.Close(); err != nil {
			t.Errorf("sdktest: node %d: %v", i+1, err)
		}
	}
	for i, log := range l.logs {
		if text := log.String(); t.Failed() && text != "" {
			t.Logf("sdktest: the log of node %d:\n%s", i+1, text)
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
