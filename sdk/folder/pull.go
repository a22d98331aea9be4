package folder

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// Dialer connects to a source, or returns a peer that is connected already.
type Dialer func(context.Context) (*sdk.Peer, error)

// At returns the Dialer for a source that listens at address, "host:port".
func At(node *sdk.Node, address string, options ...sdk.ConnOption) Dialer {
	options = append(slices.Clip(options), sdk.WithPrivateMessages())
	return func(ctx context.Context) (*sdk.Peer, error) { return node.Dial(ctx, address, options...) }
}

// Pull makes dir hold the sources' folder, and creates it if its parent exists.
// nil means that every file is right and synced. What only dir has stays. What
// it has already, in a file of the same name or the draft of an earlier pull, is
// kept if its hash is right.
//
// The first source that answers, in the order given, says what the folder
// holds, unless its own pull of it is unfinished. All supply the blocks that
// they have. One that fails is logged and left behind, and the pull fails only
// if no other has the rest.
func Pull(ctx context.Context, node *sdk.Node, dir string, sources []Dialer, options ...Option) (Summary, error) {
	if len(sources) == 0 {
		return Summary{}, fmt.Errorf("pull into %q: %w: there is no source", dir, sdk.ErrInvalid)
	}
	began := time.Now()
	p := &pull{options: collect(options), node: node, planned: make(chan struct{}), decided: make(chan struct{})}
	p.ctx, p.stop = context.WithCancelCause(ctx)
	var all sync.WaitGroup
	for _, dial := range sources {
		s := &supplier{pull: p, listed: make(chan struct{})}
		p.suppliers = append(p.suppliers, s)
		p.fetching.Add(1)
		all.Go(func() { s.run(dial) })
	}
	p.err = p.run(ctx, dir)
	p.stop(p.err)
	close(p.decided)
	all.Wait()
	if p.err != nil {
		return Summary{}, p.err
	}
	summary := Summary{Files: p.target.files, Bytes: p.target.bytes, Elapsed: time.Since(began)}
	for _, s := range p.suppliers {
		summary.Moved += s.moved.Load()
		summary.Sources = append(summary.Sources, Share{Moved: s.moved.Load(), Err: s.err})
	}
	return summary, nil
}

// errFetched is the cause with which a pull stops fetching when it has every block.
var errFetched = errors.New("all has been fetched")

type pull struct {
	options
	node      *sdk.Node
	suppliers []*supplier
	// ctx governs the fetching.
	ctx      context.Context
	stop     context.CancelCauseFunc
	fetching sync.WaitGroup

	planned  chan struct{} // closed once these are set:
	target   *target
	schedule *schedule
	kept     int64

	decided chan struct{} // closed once this is set:
	err     error
}

func (p *pull) run(ctx context.Context, dir string) error {
	l, err := p.choose()
	if err != nil {
		return err
	}
	if p.target, err = openTarget(dir, l, p.progress); err != nil {
		return err
	}
	defer p.target.close()
	missing, err := p.target.prepare(ctx)
	if err != nil {
		return err
	}
	p.schedule, p.kept = newSchedule(l, missing), p.target.kept.Load()
	if p.schedule.left == 0 {
		p.stop(errFetched)
	}
	close(p.planned)

	fetched := make(chan struct{})
	go func() {
		p.fetching.Wait()
		close(fetched)
	}()
	if err := p.target.commitUntil(fetched); err != nil {
		p.stop(err)
		<-fetched
		return err
	}
	switch cause := context.Cause(p.ctx); {
	case errors.Is(cause, errFetched):
		return p.target.finish()
	case cause != nil:
		return cause
	case len(p.suppliers) == 1:
		return p.failures()
	}
	lacking := l.blocks[slices.Index(p.schedule.free, true)].file
	return fmt.Errorf("no source is left that has %q: %w", l.path(lacking), p.failures())
}

// choose returns the listing that counts.
func (p *pull) choose() (*listing, error) {
	for _, s := range p.suppliers {
		<-s.listed
		if s.listing != nil && !s.listing.unfinished {
			return s.listing, nil
		}
	}
	if p.ctx.Err() != nil {
		return nil, context.Cause(p.ctx)
	}
	var reasons []error
	for _, s := range p.suppliers {
		if s.listing == nil {
			reasons = append(reasons, s.err)
		} else {
			reasons = append(reasons, fmt.Errorf("%v has only a part of the folder: a pull into it is unfinished, as its file %s says", s.peer, unfinishedName))
		}
	}
	return nil, errors.Join(reasons...)
}

func (p *pull) failures() (err error) {
	for _, s := range p.suppliers {
		err = errors.Join(err, s.err)
	}
	return err
}
