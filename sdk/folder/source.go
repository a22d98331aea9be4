package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk"
)

// Source is a folder that can be pulled. It holds nothing open, and is safe for concurrent use.
type Source struct {
	dir     string
	options options

	scanning sync.Mutex
	latest   atomic.Pointer[snapshot]
}

// Open lists dir, and reads all its files to hash them. Pipes, sockets and
// devices are logged and left out.
func Open(ctx context.Context, dir string, options ...Option) (*Source, error) {
	s := &Source{dir: dir, options: collect(options)}
	first, err := scan(ctx, dir, s.options, nil)
	if err != nil {
		return nil, err
	}
	s.options.progress = nil
	s.latest.Store(first)
	return s, nil
}

// Send lets peer pull the folder as it was last listed, and then closes it. nil
// means that the peer's [Pull] has succeeded.
func (s *Source) Send(ctx context.Context, node *sdk.Node, peer *sdk.Peer, options ...Option) (Summary, error) {
	return s.send(ctx, node, peer, collect(options), func() (*snapshot, error) { return s.latest.Load(), nil })
}

// Serve lets each peer that listener accepts pull the folder as it is at that
// time, for which only the files that have changed are hashed again. served, if
// not nil, gets the outcome for each, on that peer's goroutine. Serve returns the
// error of Accept, when ctx ends or listener is closed and all pulls have ended.
func (s *Source) Serve(ctx context.Context, node *sdk.Node, listener *sdk.Listener, served func(*sdk.Peer, Summary, error)) error {
	var pulls sync.WaitGroup
	defer pulls.Wait()
	for {
		peer, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		pulls.Go(func() {
			summary, err := s.send(ctx, node, peer, options{}, func() (*snapshot, error) { return s.refresh(ctx) })
			if served != nil {
				served(peer, summary, err)
			}
		})
	}
}

// refresh returns a snapshot that was begun after the call. Those who wait together share one.
func (s *Source) refresh(ctx context.Context) (*snapshot, error) {
	asked := time.Now()
	s.scanning.Lock()
	defer s.scanning.Unlock()
	latest := s.latest.Load()
	if latest.began.After(asked) {
		return latest, nil
	}
	latest, err := scan(ctx, s.dir, s.options, latest)
	if err == nil {
		s.latest.Store(latest)
	}
	return latest, err
}

// sender is a source's side of one pull.
type sender struct {
	*session
	tree
	progress meter
	moved    atomic.Int64
	workers  sync.WaitGroup
}

func (s *Source) send(ctx context.Context, node *sdk.Node, peer *sdk.Peer, o options, list func() (*snapshot, error)) (_ Summary, err error) {
	began, x := time.Now(), &sender{session: newSession(ctx, peer)}
	defer func() {
		err = x.cause(err)
		x.cancel(sdk.ErrClosed)
		x.workers.Wait()
		x.end(abort(err))
	}()
	if err := x.begin(node, kindHello); err != nil {
		return Summary{}, err
	}
	if err := x.say(kindWelcome, 0); err != nil {
		return Summary{}, err
	}
	snapshot, err := list()
	if err != nil {
		return Summary{}, err
	}
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return Summary{}, err
	}
	defer root.Close()
	x.tree = tree{listing: snapshot.listing, root: root, followLinks: s.options.followLinks}
	x.progress.report, x.progress.total = o.progress, x.bytes
	for i := range lanes {
		x.workers.Go(func() {
			// The listener reports a lost peer, whose last word may have been "done".
			if err := x.run(x.lane(i), snapshot); !errors.Is(err, sdk.ErrPeerLost) {
				x.cancel(err)
			}
		})
	}
	for m := range x.inbox {
		if m.kind == kindDone {
			return Summary{Files: x.files, Bytes: x.bytes, Moved: x.moved.Load(), Elapsed: time.Since(began)}, nil
		} else if m.kind != kindKept {
			return Summary{}, m.unexpected()
		}
		x.progress.add(m.number)
	}
	return Summary{}, context.Cause(x.ctx)
}

// run answers a lane's requests until the session ends.
func (x *sender) run(l *lane, snapshot *snapshot) error {
	if l.tag == firstLane {
		if err := x.sendListing(l, snapshot.encoded); err != nil {
			return err
		}
	}
	c := &cursor{tree: &x.tree}
	defer c.close()
	for {
		blocks, err := l.awaitRequest(len(x.blocks))
		if err != nil {
			return err
		}
		for _, b := range blocks {
			if err := x.sendBlock(l, c, b); err != nil {
				return err
			}
		}
		if err := l.flush(); err != nil {
			return err
		}
	}
}

func (x *sender) sendListing(l *lane, encoded []byte) error {
	if err := x.say(kindListing, int64(len(encoded))); err != nil {
		return err
	}
	if err := l.write(bytes.NewReader(encoded), 0, int64(len(encoded))); err != nil {
		return err
	}
	return l.flush()
}

// sendBlock does not look whether the file has changed, since the puller checks the sum.
func (x *sender) sendBlock(l *lane, c *cursor, b blockID) error {
	id := x.blocks[b].file
	offset, length := x.extent(b)
	file, err := c.open(id)
	if err != nil {
		return x.fault("read", id, err)
	}
	defer file.Close()
	x.moved.Add(length)
	if err = l.write(file, offset, length); errors.Is(err, io.EOF) {
		return fmt.Errorf("%q %w", x.where(id), ErrChanged)
	}
	x.progress.add(length)
	return err
}
