//go:build !linux

package ofi

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sys"
)

// On other systems libfabric does not load, so no Device ever opens. These
// stand-ins only let the package compile.

type sleeper struct {
	wakes    atomic.Bool
	waitable []*sys.Fid
}

func (*sleeper) open() error             { return errors.ErrUnsupported }
func (*sleeper) waits() []descriptor.FD  { return nil }
func (*sleeper) unwatch()                {}
func (*sleeper) close()                  {}
func (*sleeper) watch(int) error         { return errors.ErrUnsupported }
func (*sleeper) Wakes() bool             { return false }
func (*sleeper) Rest()                   {}
func (*sleeper) Interrupt()              {}
func (*sleeper) Disarm()                 {}
func (*sleeper) Sleep(time.Duration)     {}
func (*sleeper) Wait(time.Duration) bool { return false }
