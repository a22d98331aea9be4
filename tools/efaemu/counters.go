package efaemu

// Counters is what one device has done since its process started.
type Counters struct {
	// Operations that this device started and that succeeded, and their bytes.
	Sends, Reads, Writes               uint64
	SentBytes, ReadBytes, WrittenBytes uint64

	// Receives counts messages and writes with immediate data that arrived.
	Receives uint64
	// ServedBytes counts what peers read and wrote through this device.
	ServedBytes uint64
	// LaggedWrites counts pieces of writes that were acknowledged ahead of their bytes.
	LaggedWrites uint64

	// Errors counts completions that report an error.
	Errors uint64
	// RefusedAccesses counts pieces of peers' reads and writes with a bad key, range or right.
	RefusedAccesses uint64
	// FullQueues counts posts that found no room, which libfabric reports as FI_EAGAIN.
	FullQueues uint64
	// HeldReads counts reads that went to a silent peer.
	HeldReads uint64

	// Registrations counts calls to register memory, and OverlappedRegistrations those
	// that began while another was under way in the process.
	Registrations, OverlappedRegistrations uint64

	Violations Violations
}

// Violations counts what a careful user of the device never causes. A test can
// compare it with the zero value.
type Violations struct {
	// CQOverruns counts completions that were lost because their queue was full.
	CQOverruns uint64
	// MissingReceives counts arrivals that found no receive posted (RNR). The
	// plain efa fabric causes these by design, and recovers.
	MissingReceives uint64
	// UnknownPeers counts pieces of reads and writes from a device that the target had not inserted.
	UnknownPeers uint64
	// Oversized counts operations above the device's limit, and messages longer than their receive.
	Oversized uint64
	// BadLocalKeys counts local buffers that their registration did not cover or permit, or outlived.
	BadLocalKeys uint64
	// UnmappedAccesses counts accesses to memory that was unmapped while registered.
	UnmappedAccesses uint64
	// LostPosts counts operations that were accepted with FI_MORE, and dropped when the end of their batch was refused.
	LostPosts uint64
	// Stalls counts operations that had to wait because 60 MiB of reads were held for silent peers.
	Stalls uint64
}

// fields lists the counters in the order of enum counter in device/emu.h.
func (c *Counters) fields() []*uint64 {
	v := &c.Violations
	return []*uint64{
		&c.Sends, &c.Reads, &c.Writes, &c.SentBytes, &c.ReadBytes, &c.WrittenBytes,
		&c.Receives, &c.ServedBytes, &c.LaggedWrites,
		&c.Errors, &c.RefusedAccesses, &c.FullQueues, &c.HeldReads,
		&c.Registrations, &c.OverlappedRegistrations,
		&v.CQOverruns, &v.MissingReceives, &v.UnknownPeers, &v.Oversized,
		&v.BadLocalKeys, &v.UnmappedAccesses, &v.LostPosts, &v.Stalls,
	}
}

func (c *Counters) add(other Counters) {
	sums := c.fields()
	for i, n := range other.fields() {
		*sums[i] += *n
	}
}
