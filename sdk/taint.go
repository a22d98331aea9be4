package sdk

import "fmt"

var errTainted = fmt.Errorf("%w: a write on a link that went down may yet store into these bytes of the window; "+
	`endpoint = "auto" has no such limit`, ErrQuarantined)

// taint notes a write that was in flight when a link on tcp's shared endpoint went
// down. The kernel delivers its bytes when the route comes back, even from a
// closed socket, and the owner cannot close its end.
func (ch *chunk) taint(l *link) {
	if d := l.device; ch.kind == chunkWrite && !ch.orphan && l.state == linkDown && d.shared && d.traits.OnDemand {
		r := ch.op.remote
		r.tainted = append(r.tainted, Page{Remote: ch.offset, Len: len(ch.local)})
	}
}

// tainted reports whether a write could be overwritten after it has returned.
func (o *op) tainted() bool {
	pages := o.pages
	if !o.paged {
		pages = []Page{{Remote: o.offset, Len: o.total}}
	}
	for _, old := range o.remote.tainted {
		for _, page := range pages {
			if max(old.Remote, page.Remote) < min(old.Remote+int64(old.Len), page.Remote+int64(page.Len)) {
				return true
			}
		}
	}
	return false
}
