package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// Send moves source to the peer, and then closes the peer. nil means that the
// receiver has committed the same bytes. progress is given the number that it
// has stored so far.
//
// After an error, one last call of source or progress may still be under way.
func Send(ctx context.Context, node *sdk.Node, peer *sdk.Peer, header Header, source io.Reader, progress func(int64)) (Summary, error) {
	s := &sender{conversation: converse(ctx, peer), source: source, progress: progress}
	began := time.Now()
	err := s.offer(node, header)
	if err != nil {
		return Summary{}, s.unaccepted(err)
	}
	err = s.pump(s.sendChunks)
	if err == nil {
		err = s.say(message{kind: kindEnd, size: s.sent.Size, crc: s.sent.CRC})
	}
	if err != nil {
		return Summary{}, s.finish(err)
	}
	err = s.awaitCommit()
	s.sent.Elapsed = time.Since(began)
	if err = s.finish(err); err != nil && !errors.As(err, new(*PeerError)) {
		err = fmt.Errorf("%w; all was sent, so the receiver may have stored it", err)
	}
	return s.sent, err
}

// unaccepted is finish for an offer. A receiver would have said why it left.
func (c *conversation) unaccepted(err error) error {
	if err = c.finish(err); errors.Is(err, sdk.ErrPeerLeft) {
		return fmt.Errorf(`%w; is "weft recv" there?`, err)
	}
	return err
}

type sender struct {
	*conversation
	source   io.Reader
	progress func(int64)

	sent          Summary
	filled, freed int64 // chunks
}

func (s *sender) offer(node *sdk.Node, header Header) (err error) {
	s.slotSize = narrowSlot
	if p := s.peer.Provider(); p == config.TCP || p == config.SHM {
		s.slotSize = wideSlot
	}
	if s.ring, err = node.Alloc(slots * s.slotSize); err != nil {
		return err
	}
	window, err := s.ring.Expose(0, s.ring.Len(), sdk.ReadOnly)
	if err != nil {
		return err
	}
	token, err := window.Token().MarshalBinary()
	if err != nil {
		return err
	}
	if err := s.say(message{kind: kindOffer, size: header.Size, mode: header.Mode.Perm(), text: string(token)}); err != nil {
		return err
	}
	accept, err := s.expect(kindAccept)
	if accept.size != wideSlot {
		s.slotSize = narrowSlot
	}
	return err
}

func (s *sender) sendChunks() error {
	for {
		// Slots are taken back early as well, to keep progress true on a slow source.
		for s.filled-s.freed == slots || len(s.inbox) > 0 {
			if err := s.takeBack(); err != nil {
				return err
			}
		}
		chunk := s.slot(s.filled, s.slotSize).Bytes()
		n, readErr := s.source.Read(chunk)
		if readErr != nil && readErr != io.EOF {
			return readErr
		}
		if n > 0 {
			m := message{kind: kindChunk, size: int64(n), crc: sdk.Checksum(chunk[:n])}
			if err := s.say(m); err != nil {
				return err
			}
			s.sent.add(m)
			s.filled++
		}
		if readErr == io.EOF {
			return nil
		}
	}
}

// takeBack waits for the receiver to be done with the oldest slot.
func (s *sender) takeBack() error {
	m, err := s.expect(kindFree)
	if err != nil {
		return err
	}
	if s.freed++; s.freed > s.filled {
		return m.unexpected()
	}
	s.progress(m.size)
	return nil
}

func (s *sender) awaitCommit() error {
	for s.freed < s.filled {
		if err := s.takeBack(); err != nil {
			return err
		}
	}
	m, err := s.expect(kindStored)
	if err != nil {
		return err
	}
	return s.sent.agree(m)
}
