//go:build !linux || !cgo || !(amd64 || arm64)

package memory

// Here no node opens. This stand-in only lets the SDK compile.
type faultGuard struct{}

func guardFaults([]byte, int) faultGuard { return faultGuard{} }
func (*faultGuard) tripped() bool        { return false }
func (*faultGuard) disarm()              {}
func (*faultGuard) remove()              {}
