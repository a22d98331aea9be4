//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk"
)

// serve starts a server for each lane that a client opens, until the node closes.
func (m *member) serve() {
	for {
		var id [1]byte
		opened, err := m.node.Recv(context.Background(), openTag, id[:])
		if err != nil {
			if !errors.Is(err, sdk.ErrClosed) {
				m.fail(err)
			}
			return
		}
		m.servers.Go(func() {
			s := &server{member: m, peer: opened.From, lane: laneID(id[0])}
			if err := s.run(); !m.disconnected(err) {
				m.fail(fmt.Errorf("serving lane %d of %v: %w", s.lane, s.peer, err))
			} else if !errors.Is(err, sdk.ErrClosed) {
				m.expectDone(s.peer, err)
			}
			_ = s.peer.Close() // always nil
			if err := s.close(); err != nil {
				m.fail(fmt.Errorf("after lane %d of %v: %w", s.lane, s.peer, err))
			}
		})
	}
}

// server is the passive end of a lane.
type server struct {
	*member
	peer *sdk.Peer
	lane laneID
	next uint32 // the number of the next request

	inbox  *sdk.Region
	region *sdk.Region
	window *sdk.Window
	// revoked is the region before this one, kept to show that nothing lands in it.
	revoked *sdk.Region
}

// run returns only with an error.
func (s *server) run() (err error) {
	if s.inbox, err = s.node.Alloc(maxMessage); err != nil {
		return err
	}
	if s.region, err = s.node.Alloc(windowSize); err != nil {
		return err
	}
	for err = s.expose(); err == nil; {
		var m sdk.Message
		if m, err = s.receive(); err == nil {
			err = s.answer(m.Data)
			m.Release()
		}
	}
	return err
}

// receive has no deadline, since the client may be busy with RMA. One that
// never ended would show as an operation at rest.
func (s *server) receive() (sdk.Message, error) {
	ctx, tag := context.Background(), s.lane.requests()
	switch s.next % 3 {
	case 0:
		return s.peer.Recv(ctx, tag, s.inbox.Bytes())
	case 1:
		return s.peer.RecvSpan(ctx, tag, s.inbox.All())
	}
	return s.peer.RecvPooled(ctx, tag)
}

func (s *server) answer(message []byte) error {
	r, err := parseRequest(message, s.noise)
	if err != nil || r.Verb == verbStray {
		return err
	}
	if r.Number != s.next {
		return fmt.Errorf("message %d arrived where %d was due", r.Number, s.next)
	}
	s.next++
	switch r.Verb {
	case verbNote:
		return nil
	case verbEcho:
		return s.reply(s.noise.at(r.Other))
	case verbNoticed:
		ctx, cancel := bounded()
		defer cancel()
		if err := s.window.Wait(ctx, sdk.Notice(r.Number), 1); err != nil {
			return err
		}
		fallthrough
	case verbAudit:
		if err := compare("window after a write", s.region.Bytes()[r.Offset:][:r.Other.Len], s.noise.at(r.Other)); err != nil {
			return err
		}
		return s.reply(nil)
	case verbMove:
		return s.move()
	}
	return fmt.Errorf("a message has the unknown verb %d", r.Verb)
}

func (s *server) reply(payload []byte) error {
	ctx, cancel := bounded()
	defer cancel()
	return s.peer.Send(ctx, s.lane.replies(), payload)
}

func (s *server) expose() (err error) {
	if s.window, err = s.region.Expose(0, windowSize, sdk.ReadWrite); err != nil {
		return err
	}
	token, err := s.window.Token().MarshalBinary()
	if err != nil {
		return err
	}
	return s.reply(token)
}

func (s *server) move() error {
	ctx, cancel := bounded()
	defer cancel()
	if err := s.window.Revoke(ctx); err != nil {
		return err
	}
	s.count(tally{Revokes: 1})
	if err := s.dropRevoked(); err != nil {
		return err
	}
	fresh, err := s.node.Alloc(windowSize)
	if err != nil {
		return err
	}
	s.revoked, s.region = s.region, fresh
	copy(fresh.Bytes(), s.revoked.Bytes())
	copy(s.revoked.Bytes(), poison)
	return s.expose()
}

func (s *server) dropRevoked() error {
	r := s.revoked
	if s.revoked = nil; r == nil {
		return nil
	}
	if err := compare("revoked window", r.Bytes(), poison); err != nil {
		return err
	}
	return r.Close()
}

func (s *server) close() error {
	err := s.dropRevoked()
	for _, r := range []*sdk.Region{s.inbox, s.region} {
		if r != nil {
			err = errors.Join(err, s.release(r))
		}
	}
	return err
}
