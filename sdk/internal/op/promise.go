package op

// A Promiser has operations under way that have no Op, and makes those if they are to be looked at or ended.
type Promiser interface{ Realize() }

// Promise counts such an operation, until Redeem. Both need the lock.
func (o *Owner) Promise(p Promiser) {
	if o.underway++; o.promiser == nil {
		o.promiser = p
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
	if o.promiser != nil {
		o.promiser.Realize()
	}
}
