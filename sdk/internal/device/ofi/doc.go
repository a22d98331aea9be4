// Package ofi is the SDK's only door to libfabric. A Device is a [device.Device]: it owns
// one domain with its queues and endpoints, posts and reaps in batches, registers memory,
// and sleeps until the provider has work.
//
// Its rail's lock guards it, its Endpoints and its Addresses. Registrations have a leaf lock of their own.
package ofi
