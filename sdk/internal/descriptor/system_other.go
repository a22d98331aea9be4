//go:build !linux

package descriptor

import "errors"

// On other systems no node opens. These stand-ins only let the SDK compile.

const MaxProbes = 1

type (
	Census  struct{}
	Reserve struct{}
)

func SocketAt(FD) Socket                    { return Socket{} }
func TrafficAt(FD) (Traffic, bool)          { return Traffic{}, false }
func Probe(FD)                              {}
func Next() (FD, error)                     { return -1, errors.ErrUnsupported }
func Need(int) error                        { return nil }
func Exhausted(error) bool                  { return false }
func Explain(err error) error               { return err }
func (Socket) Confine()                     {}
func (Socket) Shut()                        {}
func (Socket) Unread() int                  { return 0 }
func (Socket) Pending() bool                { return false }
func (Socket) Traffic() (Traffic, bool)     { return Traffic{}, false }
func (*Census) Take([]FD) ([]Socket, error) { return nil, errors.ErrUnsupported }
func (*Reserve) Fill()                      {}
func (*Reserve) Spend()                     {}
func (*Reserve) Close()                     {}
func (*Reserve) Shed(Socket) bool           { return false }

// Pending reports false.
func (FD) Pending() bool { return false }
