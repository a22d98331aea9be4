package wire

import (
	"errors"
	"math/bits"
)

// LinkSet has one bit for each of a peer's links, by index.
type LinkSet uint32

// AllLinks leaves none out.
const AllLinks = ^LinkSet(0)

// Has reports whether the link with this index is in the set.
func (s LinkSet) Has(index int) bool { return s&(1<<index) != 0 }

// Len returns the number of links in the set.
func (s LinkSet) Len() int { return bits.OnesCount32(uint32(s)) }

// NoGrant stands, toward a peer with [Placing], for a link over which the memory cannot be reached.
// Its key is FI_KEY_NOTAVAIL, which no registration has.
var NoGrant = Grant{Key: ^uint64(0), Base: ^uint64(0)}

// Granted returns the links that a list of grants opens.
func Granted(grants []Grant) (set LinkSet) {
	for i, g := range grants {
		if g != NoGrant {
			set |= 1 << i
		}
	}
	return set
}

// ParseReopen decodes the body of a Reopen frame. The name is a copy.
func ParseReopen(body []byte) (Name, error) {
	if len(body) == 0 || len(body) > MaxName {
		return nil, errors.New("it reopened a link with a malformed fabric address")
	}
	return append(Name(nil), body...), nil
}
