package rail

// An EFA device holds a read from a dead peer for minutes, and stalls for everyone once it holds about 60 MiB.
const (
	// maxHeldBytes bounds the RMA of all its peers, lost ones included, beyond the one chunk that each link may always have.
	maxHeldBytes = 44 << 20
	// heldCeiling is what those chunks approach: each takes a share of what is left below it.
	heldCeiling, heldShare = 52 << 20, 8
	// minHeldChunk leaves room above the ceiling for thousands of links more.
	minHeldChunk = 2 << 10
)

// LargestRead returns size, or less if a read so large could help to stall the device.
func (r *Rail) LargestRead(size int) int {
	if !r.Probes {
		return size
	}
	_, bytes := r.load.read()
	return min(size, max((heldCeiling-bytes)/heldShare, minHeldChunk))
}
