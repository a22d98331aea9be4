package wire

import "fmt"

// Writes says what becomes of a peer's writes and atomic changes to a window.
type Writes uint8

// The later ones are the stricter.
const (
	// WritesAllowed is the usual state.
	WritesAllowed Writes = iota
	// WritesHeld makes them wait, while the owner finds out whether a lost writer's can still land.
	WritesHeld
	// WritesRefused fails them, since a lost writer's could land over them.
	WritesRefused
)

// Permit is the body of an Access frame.
type Permit struct {
	Writes Writes
	// Grants, unless there are none, replace those of the attachment and end a Suspend.
	Grants []Grant
}

// Append encodes p.
func (p *Permit) Append(b []byte) []byte { return appendGrants(append(b, byte(p.Writes)), p.Grants) }

// Parse decodes body into p.
func (p *Permit) Parse(body []byte) (err error) {
	if len(body) == 0 {
		return errShortFrame
	}
	if p.Writes = Writes(body[0]); p.Writes > WritesRefused {
		return fmt.Errorf("unknown state %d of a window", p.Writes)
	}
	p.Grants, err = parseGrants(nil, body[1:])
	return err
}
