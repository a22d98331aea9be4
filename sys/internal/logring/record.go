// Package logring is libfabric's log hook: C that fills a ring, which Go drains.
// The hook runs on any thread and inside calls that must not call Go, so it never does.
package logring

import "time"

// Capacity is how many records the ring holds. When it is full, new ones are lost.
const Capacity = 1024

// Record is one call of the hook.
type Record struct {
	Time                        time.Time
	Level, Subsystem, Line      int
	Provider, Function, Message string
}
