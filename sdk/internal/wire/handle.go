package wire

import "errors"

// Handle lets a process of the same host map GPU memory. It travels in the place of four grants.
type Handle = [4 * grantSize]byte

// HandleGrants encodes the answer to a Share.
func HandleGrants(h Handle) []Grant {
	grants := make([]Grant, len(h)/grantSize)
	for i := range grants {
		grants[i] = Grant{Key: le.Uint64(h[i*grantSize:]), Base: le.Uint64(h[i*grantSize+8:])}
	}
	return grants
}

// ParseHandle decodes it.
func ParseHandle(grants []Grant) (h Handle, err error) {
	if len(grants)*grantSize != len(h) {
		return h, errors.New("the handle has the wrong length")
	}
	for i, g := range grants {
		le.PutUint64(h[i*grantSize:], g.Key)
		le.PutUint64(h[i*grantSize+8:], g.Base)
	}
	return h, nil
}
