package folder

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk"
)

// supplier is a pull's side of its connection to one source.
type supplier struct {
	pull *pull
	*session
	listed  chan struct{} // closed once listing is set, or else err
	listing *listing
	moved   atomic.Int64
	err     error
}

func (s *supplier) run(dial Dialer) {
	p := s.pull
	err := s.connect(dial)
	if err == nil {
		close(s.listed)
		err = s.supply()
	}
	// Once the pull has stopped fetching, no source is to blame.
	if err != nil && p.ctx.Err() == nil {
		if s.err = err; s.session != nil {
			s.err = fmt.Errorf("source %v: %w", s.peer, err)
		}
		if len(p.suppliers) > 1 {
			p.log.Warn("going on without a source", "reason", s.err)
		}
	}
	if s.listing == nil {
		close(s.listed)
	}
	p.fetching.Done()
	if s.session == nil {
		return
	}
	last := abort(s.err)
	if s.err == nil {
		if <-p.decided; p.err != nil {
			last = abort(p.err)
		} else {
			last = control{kind: kindDone}
		}
	}
	s.end(last)
}

// connect gets the source's listing.
func (s *supplier) connect(dial Dialer) error {
	peer, err := dial(s.pull.ctx)
	if err != nil {
		return err
	}
	s.session = newSession(s.pull.ctx, peer)
	_ = s.say(kindHello, 0) // If that fails, so does the wait for an answer, and with the cause.
	if err := s.begin(s.pull.node, kindWelcome); errors.Is(err, sdk.ErrPeerLeft) || errors.Is(err, errProtocol) {
		return fmt.Errorf(`%w; is "weft serve" or folder.Source there?`, err)
	} else if err != nil {
		return err
	}
	size, err := s.expect(kindListing)
	if err != nil {
		return err
	} else if size > maxListing {
		return ErrTooLarge
	}
	var encoded []byte
	for l := s.lane(0); int64(len(encoded)) < size; {
		data, err := l.next(size - int64(len(encoded)))
		if err != nil {
			return s.cause(err)
		}
		encoded = append(encoded, data...)
	}
	s.listing, err = decodeListing(encoded)
	return err
}

// supply fetches blocks until the source fails, or is of no more use.
func (s *supplier) supply() error {
	select {
	case <-s.pull.planned:
	case <-s.pull.ctx.Done():
		return nil
	}
	if err := s.say(kindKept, s.pull.kept); err != nil {
		return s.cause(err)
	}
	stock := s.pull.schedule.stockOf(s.listing)
	var workers sync.WaitGroup
	for i := range lanes {
		workers.Go(func() {
			if err := s.drive(s.lane(i), stock); err != nil {
				s.cancel(s.cause(err))
			}
		})
	}
	workers.Wait()
	return context.Cause(s.ctx)
}

func (s *supplier) drive(l *lane, stock *stock) error {
	p := s.pull
	c := &cursor{tree: &p.target.tree}
	defer c.close()
	for {
		claim := p.schedule.take(s.ctx, stock)
		if claim == nil {
			return nil
		}
		theirs := make([]blockID, len(claim.blocks))
		for i, b := range claim.blocks {
			theirs[i] = stock.theirs[b]
		}
		err := l.request(theirs)
		for i := 0; err == nil && i < len(claim.blocks); i++ {
			err = s.fetch(l, c, claim, claim.blocks[i])
		}
		if p.schedule.settle(claim) {
			p.stop(errFetched)
		}
		if err != nil {
			return err
		}
	}
}

// fetch takes a block from the lane, and stores it if the claim still stands.
func (s *supplier) fetch(l *lane, c *cursor, claim *claim, b blockID) error {
	t := s.pull.target
	id := t.blocks[b].file
	// A fault of this host's disk ends the whole pull.
	onDisk := func(do func() error) error {
		err := t.fault("write", id, claim.unlessRecalled(do))
		if err != nil {
			s.pull.stop(err)
		}
		return err
	}
	var draft *os.File
	if err := onDisk(func() (err error) {
		draft, err = t.openDraft(c, id)
		return err
	}); err != nil {
		return err
	}
	defer draft.Close()
	hash := sha256.New()
	for offset, left := t.extent(b); left > 0; {
		data, err := l.next(left)
		if err != nil {
			return err
		}
		hash.Write(data)
		if err := onDisk(func() error { return t.write(draft, id, data, offset) }); err != nil {
			return err
		}
		offset, left = offset+int64(len(data)), left-int64(len(data))
	}
	if digest(hash.Sum(nil)) != t.blocks[b].sum {
		return fmt.Errorf("%w: %q %w, or was damaged on the way", sdk.ErrChecksum, t.path(id), ErrChanged)
	}
	return onDisk(func() error {
		claim.stored++
		s.moved.Add(t.length(b))
		t.progress.add(t.length(b))
		return t.stored(draft, b)
	})
}
