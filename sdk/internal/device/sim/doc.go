// Package sim stands in for Go's runtime and for the network, so that tests can run whole nodes
// under a seed, and replay a run exactly.
//
// A [World] owns the clock, and runs the goroutines of all its processes as coroutines, one at a
// time. A [Network] in it has devices that delay, reorder, duplicate, drop and reset. Neither has
// a lock, and only the world's own goroutines may touch them.
//
// A goroutine gives way only where it calls its scheduler to wait, or enters a device. So the
// simulation tries the orders of such steps, and leaves races within one to the race detector.
//
// A [Void] is apart from all that: its devices run on Go's runtime and do no work, for measuring the engine's own cost.
package sim
