package shm

// tapPolls is how often Peek looks at a ring, for a few microseconds in all.
const tapPolls = 2048

// Peek implements device.Tap.
func (l *link) Peek() []byte {
	d := l.device
	if l.state != up || !l.polled || len(d.done) > d.reaped || d.readable.Load() || d.mustTell.Load() {
		return nil
	}
	for left := tapPolls; left > 0; left -= len(d.polled) {
		for _, other := range d.polled {
			if other.busy || other != l && other.in.ready() {
				return nil
			}
		}
		if l.in.ready() {
			switch k, record, _ := l.in.peek(); k { // a Run finds any fault again
			case packetRecord:
				return record
			case skipRecord:
				l.Consume(record)
			default:
				return nil
			}
		}
	}
	return nil
}

// Consume implements device.Tap.
func (l *link) Consume(record []byte) {
	if l.activeAt = l.device.polls; l.in.consume(record) {
		l.grantWish(wishRoom)
	}
}
