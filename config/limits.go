package config

import "time"

// Each limit is far above real use. docs/configuration.md states them.
const (
	maxFileSize   = 1 << 20
	maxProblems   = 10 // reported for one file
	maxNameLength = 64 // of a provider or an interface
	maxListLength = 256

	maxInFlight       ceiling = 1 << 20
	maxCRCPoolThreads ceiling = 1024
	maxGPUBounceMiB   ceiling = 64 << 10

	// The floor also catches a bare number that an application's own decoder took for nanoseconds.
	minDuration = Duration(time.Millisecond)
	maxDuration = Duration(720 * time.Hour)
)
