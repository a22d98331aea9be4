package wire

import (
	"encoding/json"
	"slices"
)

// Features is a set of additions to version 1 of the protocol. A node sends what
// one of them adds only to a peer that named it. In JSON it is a list of names,
// and those that the reader does not know are passed over.
type Features uint32

// The features, in the order of featureNames.
const (
	// Pings: the control connection carries Signals, and a Bye may be Expelled.
	Pings Features = 1 << iota
	// FreeAnnouncements: a large message costs no bytes of credit.
	FreeAnnouncements
	// Draining: a Revoke may let the operations under way finish.
	Draining
	// Fencing: the Suspend request, the Access and Origin frames, and the status Quarantined.
	Fencing
	// Proofs, in an address: a Greeting may carry a proof in place of the secret.
	Proofs
	// Detaching: the Detach frame.
	Detaching
	// Reports: the Moved frame.
	Reports
	// Confirming: the Confirm request and the Verify frame.
	Confirming
	// Serving: the Put, Get, Stored, Got and Refused frames, and memory that is Keyless.
	Serving
	// Widening: the Widen frame, and bodies of 64 KiB or more.
	Widening
	// Placing: a list of grants may hold NoGrant.
	Placing
	// Reopening: the Reopen frame.
	Reopening
	// GPUSharing: the Share, Borrow, Fill and Drain requests, the Extents and Return frames, and the flag OnGPU.
	GPUSharing
	// Renumbering: a dialer may compare Counts before it joins.
	Renumbering

	// Supported is all that this release knows.
	Supported Features = 1<<iota - 1
)

var featureNames = []string{
	"pings", "free-announcements", "draining", "fencing", "proofs", "detaching", "reports", "confirming",
	"serving", "widening", "placing", "reopening", "gpu-sharing", "renumbering",
}

// Has reports whether f holds all of other.
func (f Features) Has(other Features) bool { return f&other == other }

// MarshalJSON lists the names.
func (f Features) MarshalJSON() ([]byte, error) {
	names := []string{}
	for bit, name := range featureNames {
		if f.Has(1 << bit) {
			names = append(names, name)
		}
	}
	return json.Marshal(names)
}

// UnmarshalJSON reads a list of names.
func (f *Features) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*f = 0
	for _, name := range names {
		if bit := slices.Index(featureNames, name); bit >= 0 {
			*f |= 1 << bit
		}
	}
	return err
}
