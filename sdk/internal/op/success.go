package op

// maxSuccesses bounds those that an owner keeps back.
const maxSuccesses = 256

// successes is the results in a row of one kind and watch that say no more than a length. They go to their queue
// together, before any other result of their owner's and before its lock is given up.
type successes struct {
	watch *Watch
	kind  Kind
	all   []success
}

type success struct {
	id    ID
	bytes int
}

// Succeed is Deliver for such a result of an operation that is not timed.
func (o *Owner) Succeed(w *Watch, kind Kind, id ID, bytes int) {
	s := &o.successes
	if s.watch != w || s.kind != kind || len(s.all) == maxSuccesses {
		o.passSuccesses()
		s.watch, s.kind = w, kind
	}
	s.all = append(s.all, success{id, bytes})
}

func (o *Owner) passSuccesses() {
	if o.successes.watch != nil {
		o.successes.pass(o)
	}
}

func (s *successes) pass(owner *Owner) {
	var results Run
	watch := s.watch
	s.watch = nil
	results.Begin(watch, owner, s.kind)
	for _, each := range s.all {
		results.Add(each.id, each.bytes)
	}
	results.End()
	s.all = s.all[:0]
}
