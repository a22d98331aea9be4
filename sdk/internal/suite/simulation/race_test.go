//go:build race

package simulation

// With one goroutine running at a time, the race detector has little to find here.
const defaultSeeds = 100
