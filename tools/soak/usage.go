//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"unsafe"
)

// usage is what a member holds.
type usage struct {
	// Open counts peers, regions, windows, operations and unreceived messages.
	Open                                   [5]int
	Goroutines, Descriptors, Registrations int
	// Heap is the live Go heap, and Resident all of the process's memory, libfabric's included.
	Heap, Resident int64
	// Quarantined is the part of Resident in regions that Close said it had to keep.
	Quarantined int64
}

func (m *member) measure() (*usage, error) {
	runtime.GC() // a sync.Pool empties in two
	debug.FreeOSMemory()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return nil, err
	}
	var size, resident int64
	if _, err := fmt.Sscan(string(statm), &size, &resident); err != nil {
		return nil, fmt.Errorf("read /proc/self/statm: %w", err)
	}
	s := m.node.Stats()
	return &usage{
		Open:       [...]int{s.Peers, s.Regions, s.Windows, s.Operations, s.Held},
		Goroutines: runtime.NumGoroutine(), Descriptors: len(descriptors), Registrations: s.Registrations,
		Heap: int64(heap.HeapAlloc), Resident: resident * int64(os.Getpagesize()), Quarantined: m.residentInQuarantine(),
	}, nil
}

// residentInQuarantine is less than the regions' size: the SDK gives back the
// pages once the peers that could reach them have died or hung up.
func (m *member) residentInQuarantine() (bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	page := os.Getpagesize()
	for start, size := range m.quarantine {
		pages := make([]byte, (size+page-1)/page)
		if _, _, errno := syscall.Syscall(syscall.SYS_MINCORE, start, uintptr(size), uintptr(unsafe.Pointer(&pages[0]))); errno != 0 {
			continue // it has been freed since
		}
		for _, state := range pages {
			bytes += int64(state&1) * int64(page)
		}
	}
	return bytes
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors, %d registrations, heap %.1f MiB, resident %.1f MiB, of which %.1f in quarantine",
		u.Goroutines, u.Descriptors, u.Registrations, mebibytes(u.Heap), mebibytes(u.Resident), mebibytes(u.Quarantined))
}

func mebibytes[T int64 | uint64](bytes T) float64 { return float64(bytes) / (1 << 20) }

// Free lists, malloc's arenas and thread stacks follow the busiest moment so
// far, which a longer run makes a little busier.
const (
	heapSlack     = 1 << 20
	residentSlack = 24 << 20
)

// crcThreads start with the first checksum, and stay.
const crcThreads = 2

// checkCounts compares a member at rest with itself before any traffic. An RDM
// endpoint may keep some connections, which are its own affair.
func (u usage) checkCounts(fresh usage, connections int) error {
	var open error
	if u.Open != fresh.Open {
		open = fmt.Errorf("peers, regions, windows, operations and held messages are %v at rest", u.Open)
	}
	return errors.Join(open,
		grew("goroutines", fresh.Goroutines, u.Goroutines, crcThreads),
		grew("descriptors", fresh.Descriptors, u.Descriptors, connections),
		grew("registrations", fresh.Registrations, u.Registrations, 0))
}

// checkMemory compares a member at rest with itself after the warm-up.
func (u usage) checkMemory(warm usage) error {
	return errors.Join(
		grew("heap bytes", warm.Heap, u.Heap, heapSlack),
		grew("resident bytes", warm.Resident, u.Resident, residentSlack))
}

func grew[T int | int64](what string, before, after, slack T) error {
	if after > before+slack {
		return fmt.Errorf("%s grew from %d to %d", what, before, after)
	}
	return nil
}
