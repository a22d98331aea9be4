// Package simulation holds only tests. They run whole nodes through the public API, on
// package sim's clock and network, and so need no libfabric and take no real time.
//
// A seed chooses the devices, the work, the faults and every turn of every goroutine. A run checks that
// each operation ends once, that nil means the right bytes, that messages keep their order, that
// no healthy peer is lost, and that nothing leaks.
//
//	-seeds 100000   runs more seeds than the default
//	-seed 1234      replays one, with the nodes' logs
//
// Runs take turns, since the engine counts the goroutines that poll in the whole process.
package simulation
