//go:build !unix

package trial

import "time"

// cpuTime is not measured where no node can be opened.
func cpuTime() time.Duration { return 0 }
