// Package ofi is the SDK's only door to libfabric. A Worker owns one device's
// domain, queues and endpoints: it posts and reaps in batches, registers memory,
// and sleeps until the provider has work.
//
// It knows nothing of the protocol, and has no progress lock of its own. Its
// user must serialize all calls on a Worker, its Endpoints and its Addresses,
// except those that say otherwise. Memory given to a Command must stay pinned
// until that completes.
package ofi
