package sdk

import "github.com/weft-fabric/weft/sdk/internal/connect"

// FillBacklog takes all but one of the places for peers that wait for Accept.
func (l *Listener) FillBacklog() bool { return l.listener.Reserve(connect.MaxBacklog - 1) }

// All and Span let a test treat a span and a window as it does a region.
func (s Span) All() Span    { return s }
func (w *Window) All() Span { return Span{segment: w.window.Memory} }
func (w *Window) Span(offset, length int) Span {
	return Span{segment: w.window.Memory.Slice(offset, length)}
}

// DevicePointer returns 0 for host memory.
func (s Span) DevicePointer() uintptr {
	if s.segment.GPU() == nil {
		return 0
	}
	return uintptr(s.segment.Pointer())
}
