// Package faults holds only tests: of what the SDK promises when peers die, stall
// or are cut off, of whom it lets in, of its limits, and of a thousand peers.
//
// They use the public API and real child processes, on loopback or in network
// namespaces of their own. WEFT_TEST_FULL=1 adds the slow cases.
//
// No test measures time. One that shows a fault to be noticed at once gives
// peer_timeout an hour, so that waiting for it would be a hang. The benchmarks
// give the real times.
package faults
