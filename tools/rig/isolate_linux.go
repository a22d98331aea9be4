package rig

import (
	"os"
	"syscall"
)

// Isolated runs the child in new namespaces, named by the flags of clone(2), as a container
// would. In a user namespace it keeps its ids, and has no capability outside.
func Isolated(flags uintptr) Option {
	return func(c *Child) {
		attributes := c.cmd.SysProcAttr
		// Go makes a mount namespace's mounts private only if it is unshared.
		attributes.Cloneflags, attributes.Unshareflags = flags&^syscall.CLONE_NEWNS, flags&syscall.CLONE_NEWNS
		if flags&syscall.CLONE_NEWUSER != 0 {
			attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
			attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
		}
	}
}
