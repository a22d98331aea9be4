//go:build !linux

package memory

import (
	"errors"
	"os"
)

// On other systems no node opens. These stand-ins only let the package compile.

func preferNode([]byte, int) error   { return errors.ErrUnsupported }
func preferHugePages([]byte)         {}
func reserve(*os.File, int64) error  { return errors.ErrUnsupported }
func protectionOf([]byte) protection { return inaccessible }
func pagedIn([]byte) bool            { return false }

func copyPaged(_, _ []byte, _ bool) error { return errors.ErrUnsupported }

const pathOnly = 0

func sizeOf(*os.File) (int64, bool) { return 0, false }
