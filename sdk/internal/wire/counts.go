package wire

// Count is how one node's count of packets with the far end of a link stands, on a provider that numbers them.
type Count string

const (
	// Live means that a connection which uses it has just been heard.
	Live Count = "live"
	// Quiet means that nothing uses it, and nothing is in flight.
	Quiet Count = "quiet"
	// Busy means that it is too soon to say.
	Busy Count = "busy"
	// Kept means that it cannot be reset.
	Kept Count = "kept"
)

// CompareCounts reports whether two nodes' counts let a connection begin, and on which links both must first reset theirs.
func CompareCounts(ours, theirs []Count) (reset LinkSet, agreed bool) {
	for i, count := range ours {
		switch other := theirs[i]; {
		case count == Busy || other == Busy:
			return 0, false
		case count == Kept || other == Kept:
		case count != other:
			return 0, false
		case count == Quiet:
			reset |= 1 << i
		}
	}
	return reset, true
}
