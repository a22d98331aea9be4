// Package trial runs one benchmark between two processes, the same way for every
// Go contender: the buffers, the warm-up, the timing and the checks are those of
// the C program in tools/baseline.
//
// An initiator and a target keep in step over a plain TCP connection, which is
// silent while they are timed. The package imports no contender, so the weft
// command links it without gRPC or the plots.
//
// It promises nothing to other programs: any release may change or remove it.
package trial

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Work is a kind of benchmark.
type Work string

// The kinds of benchmark.
const (
	Write    Work = "write"    // RMA writes
	Read     Work = "read"     // RMA reads
	FetchAdd Work = "fadd"     // atomic additions to one word
	PingPong Work = "pingpong" // one message in flight, there and back
	Rate     Work = "rate"     // messages one way
	Stream   Work = "stream"   // writes to a byte stream
	Idle     Work = "idle"     // one round trip, after a pause as long as the run
	Register Work = "register" // registering memory that lies in a live region
)

// Memory is where the buffers are.
type Memory string

// The kinds of memory. The zero value is the host's too.
const (
	Host Memory = "host"
	CUDA Memory = "cuda"
)

// The limits of a plan. A target checks them too, since the plan comes to it from outside.
const (
	maxSize     = 1 << 30
	maxDepth    = 4096
	maxBuffer   = 4 << 30
	maxSeconds  = 3600
	maxRoutines = 1024
	maxCrowd    = 1_000_000
)

// Plan says what to measure.
type Plan struct {
	Work Work `json:"benchmark"`
	// Size is the bytes of one operation, and Depth the operations in flight. Zero picks the default.
	Size  int `json:"size"`
	Depth int `json:"depth"`
	// Seconds is the length of the timed run.
	Seconds float64 `json:"planned_seconds,omitempty"`
	// CRC has each read or write checksummed.
	CRC bool `json:"crc,omitempty"`
	// OnePlace has every read or write use one buffer on each side, as ucx_perftest does. That is
	// always in flight, so it has no stamps, and only its pattern is checked.
	OnePlace bool `json:"one_place,omitempty"`
	// Memory is that of both sides' reads and writes. A GPU's cannot be stamped, so it implies OnePlace.
	Memory Memory `json:"memory,omitempty"`
	// Page, unless zero, makes each read or write a list of pages of this size, in a scattered order.
	Page int `json:"page,omitempty"`
	// Senders, unless zero, has that many goroutines make Rate's sends, each blocking.
	Senders int `json:"senders,omitempty"`
	// Busy is the number of goroutines that compute beside the benchmark, on each side.
	Busy int `json:"busy,omitempty"`
	// Pause is how long PingPong stays silent before each round trip.
	Pause time.Duration `json:"pause_ns,omitempty"`
	// Posted is the number of receives that wait on other tags during PingPong, on each side.
	Posted int `json:"posted,omitempty"`
	// Regions is the number of live regions during Register.
	Regions int `json:"regions,omitempty"`
}

// WithDefaults fills in the size and the depth, as the C program does.
func (p Plan) WithDefaults() Plan {
	p.OnePlace = p.OnePlace || p.Memory == CUDA
	if p.Size == 0 {
		p.Size = cmp.Or(map[Work]int{Write: 1 << 20, Read: 1 << 20, Stream: 1 << 20, FetchAdd: StampSize}[p.Work], 64)
	}
	if p.Depth == 0 && p.Size > 0 {
		// Enough to keep both sides busy, and little enough to stay in the caches.
		most := map[Work]int{Write: 64, Read: 64, Stream: 64, Rate: 256}[p.Work]
		p.Depth = max(min((2<<20)/p.Size, most), 1)
	}
	return p
}

// Validate names each flag whose value cannot be run.
func (p Plan) Validate() error {
	if !slices.Contains([]Work{Write, Read, FetchAdd, PingPong, Rate, Stream, Idle, Register}, p.Work) {
		return fmt.Errorf("unknown benchmark %q", p.Work)
	}
	var faults []error
	within := func(flag string, value, least, most int) {
		if value < least || value > most {
			faults = append(faults, fmt.Errorf("--%s is %d; give %d to %d", flag, value, least, most))
		}
	}
	within("size", p.Size, StampSize, maxSize)
	within("depth", p.Depth, 1, maxDepth)
	within("senders", p.Senders, 0, maxRoutines)
	within("busy", p.Busy, 0, maxRoutines)
	within("posted", p.Posted, 0, maxCrowd)
	if p.Work == FetchAdd && p.Size != StampSize {
		faults = append(faults, fmt.Errorf("--size is %d; a word has %d bytes", p.Size, StampSize))
	}
	if p.Page != 0 && (p.Page < StampSize || p.Size%p.Page != 0 || p.Size/p.Page > maxCrowd) {
		faults = append(faults, fmt.Errorf("--page is %d; give %d or more, that cuts --size into up to %d equal pages", p.Page, StampSize, maxCrowd))
	}
	if p.Memory != "" && p.Memory != Host && (p.Memory != CUDA || !p.OnePlace || p.Work != Write && p.Work != Read) {
		faults = append(faults, fmt.Errorf("--memory is %q; give host, or for reads and writes cuda", p.Memory))
	}
	if p.Page != 0 && p.CRC {
		faults = append(faults, errors.New("give --page or --crc, not both"))
	}
	if p.Work == Register {
		within("regions", p.Regions, 1, maxCrowd)
	}
	if len(faults) == 0 && int64(p.Size)*int64(max(p.Depth, p.Senders, p.Regions)) > maxBuffer {
		faults = append(faults, errors.New("the buffers would take over 4 GiB; lower --size, or their number"))
	}
	if !(p.Seconds > 0 && p.Seconds <= maxSeconds) {
		faults = append(faults, fmt.Errorf("--seconds is %v; give a number above 0, up to %d", p.Seconds, maxSeconds))
	}
	if p.Pause < 0 || p.Pause > p.duration() && p.Pause > 0 {
		faults = append(faults, fmt.Errorf("--pause is %v; give 0 up to the length of the run", p.Pause))
	}
	return errors.Join(faults...)
}

func (p Plan) duration() time.Duration { return time.Duration(p.Seconds * float64(time.Second)) }

// roundTrips reports whether a latency sample covers two operations.
func (p Plan) roundTrips() bool { return p.Work == PingPong || p.Work == Idle }
