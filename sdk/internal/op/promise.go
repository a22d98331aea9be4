package op

// A Promiser has operations under way that have no Op, and makes those if they are to be looked at or ended.
type Promiser interface{ Realize() }

// Promises is what a Promiser's operations are. An owner has one Promiser for each.
type Promises uint8

// The operations that may be promised.
const (
	ForReceives Promises = iota
	ForTransfers
)

// Promise counts such an operation, until Redeem. Both need the lock.
func (o *Owner) Promise(of Promises, p Promiser) {
	if o.underway++; o.promisers[of] == nil {
		o.promisers[of] = p
	}
}

// Expect tells a caller that waits for such an operation whose it is.
func (o *Owner) Expect(c *Caller) {
	if c.Waiter != nil {
		c.Waiter.owner.Store(o)
	}
}

// Redeem comes before its result is delivered, or its Op admitted.
func (o *Owner) Redeem() { o.underway-- }

func (o *Owner) realize() {
	for _, p := range &o.promisers {
		if p != nil {
			p.Realize()
		}
	}
}
