package child

import "syscall"

// endWithParent keeps a child from outliving a parent that is killed.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
