//go:build cgo && linux

package sys_test

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/tools/rig"
)

// handlers asks the kernel for the handler and the flags of each standard signal.
func handlers() (all [32][2]uint64) {
	const restorer = 0x04000000 // the C library sets this flag for itself
	for number := range all {
		var action [4]uint64
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(number), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
		all[number] = [2]uint64{action[0], action[1] &^ restorer}
	}
	return all
}

func replaced(before [32][2]uint64) []int {
	numbers := []int{}
	for number, action := range handlers() {
		if action != before[number] {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// behaveAsGo recovers a nil dereference, then waits for the test's SIGTERM.
func behaveAsGo(p *rig.Parent) {
	func() {
		defer func() {
			_, recovered := recover().(runtime.Error)
			p.Send("recovered %t", recovered)
		}()
		var info *sys.Info
		p.Send("%d", info.Caps)
	}()
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	p.Send("waiting")
	p.Send("got %v", <-terminated)
}

func expectGoBehaviour(t *testing.T, child *rig.Child) {
	t.Helper()
	assert.Equal(t, "[]", child.Expect("replaced"))
	assert.Equal(t, "true", child.Expect("recovered"))
	child.Expect("waiting")
	require.NoError(t, child.Signal(syscall.SIGTERM))
	assert.Equal(t, "terminated", child.Expect("got"))
	require.NoError(t, child.Wait())
}

func surviveSignals(p *rig.Parent) error {
	before := handlers()
	if err := sys.Load(); err != nil {
		return err
	}
	p.Send("replaced %v", replaced(before))
	behaveAsGo(p)
	return nil
}

func TestProcessKeepsItsSignalHandlersThroughLoading(t *testing.T) {
	t.Run("libfabric", func(t *testing.T) {
		library(t)
		expectGoBehaviour(t, rig.Start(t, "signals"))
	})
	t.Run("a library that always takes them", func(t *testing.T) {
		expectGoBehaviour(t, rig.Start(t, "signals", standIn(t, 2, 1, "FABRIC_1.3")))
	})
}

func openShm(p *rig.Parent) error {
	before := handlers()
	var e *endpoint
	err := sys.KeepSignalHandlers(func() (err error) {
		e, err = openEndpoint("shm")
		p.Send("taken %v", replaced(before))
		return err
	})
	if err != nil {
		return err
	}
	p.Send("replaced %v", replaced(before))
	behaveAsGo(p)
	return e.close()
}

func TestProcessKeepsItsSignalHandlersThroughOpeningShm(t *testing.T) {
	library(t)
	child := rig.Start(t, "shm")
	assert.Equal(t, fmt.Sprintf("[%d %d %d %d]", syscall.SIGINT, syscall.SIGBUS, syscall.SIGSEGV, syscall.SIGTERM), child.Expect("taken"))
	expectGoBehaviour(t, child)
}

// overlapGuards has the stand-in take the handlers inside guards that overlap in every order.
func overlapGuards(p *rig.Parent) error {
	if err := sys.Load(); err != nil {
		return err
	}
	before := handlers()
	take := func() error { return sys.Getinfo(0, "", "", 0, nil, nil) }
	results := make([]error, 8)
	var group sync.WaitGroup
	for i := range results {
		group.Go(func() {
			for range 200 {
				results[i] = sys.KeepSignalHandlers(func() error {
					_ = take()
					runtime.Gosched()
					return sys.KeepSignalHandlers(take)
				})
			}
		})
	}
	group.Wait()
	for _, err := range results {
		if !errors.Is(err, sys.FI_ENODATA) {
			return fmt.Errorf("the guard lost its function's error: %w", err)
		}
	}

	_ = sys.KeepSignalHandlers(func() error {
		signal.Ignore(syscall.SIGUSR1)
		return take()
	})
	p.Send("changed %v", replaced(before))
	before[syscall.SIGUSR1] = handlers()[syscall.SIGUSR1]
	p.Send("replaced %v", replaced(before))
	behaveAsGo(p)
	return nil
}

func TestProcessMayOverlapGuardsAndChangeItsOwnHandlersInside(t *testing.T) {
	child := rig.Start(t, "overlap", standIn(t, 2, 1, "FABRIC_1.3"))
	assert.Equal(t, fmt.Sprintf("[%d]", syscall.SIGUSR1), child.Expect("changed"))
	expectGoBehaviour(t, child)
}
