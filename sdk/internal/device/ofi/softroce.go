package ofi

import (
	"os"
	"path/filepath"
	"sync"
)

// softRoCE lists the kernel's software RoCE devices whose names match a pattern. Only they name a parent interface.
func softRoCE(pattern string) []string {
	found, _ := filepath.Glob(filepath.Join("/sys/class/infiniband", pattern, "parent")) // a bad pattern names no device
	return found
}

// fitUniverse must run before libfabric initialises. ofi_rxm asks for a completion queue with 128 entries
// for each of FI_UNIVERSE_SIZE peers, 1,024 by default, and Soft-RoCE has 32,767 in all.
var fitUniverse = sync.OnceFunc(func() {
	if len(softRoCE("*")) > 0 {
		setDefault("FI_UNIVERSE_SIZE", "128")
	}
})

func setDefault(variable, value string) {
	if os.Getenv(variable) == "" {
		_ = os.Setenv(variable, value) // the name is valid
	}
}
