//go:build cgo && linux && (amd64 || arm64)

package call

import "syscall"

// setErrno takes the second result of a cgo call.
func (c *Frame) setErrno(err error) {
	errno, _ := err.(syscall.Errno) //nolint:errorlint // cgo never wraps it, and errors.As would allocate
	c.Errno = int32(errno)
}
