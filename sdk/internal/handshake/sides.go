package handshake

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const nonceSize = 32

// role keeps one side's proof from serving as the other's.
type role string

const (
	dialer   role = "weft dialer"
	listener role = "weft listener"
)

func newNonce() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // documented never to fail
	return nonce
}

func (c *conversation) addNonce(nonce []byte) error {
	if len(nonce) != nonceSize {
		return c.Refuse(errMalformed)
	}
	c.transcript = append(c.transcript, nonce...)
	return nil
}

// proof shows knowledge of the secret without giving it away.
func (c *conversation) proof(by role) []byte {
	if len(c.secret) == 0 {
		return nil
	}
	mac := hmac.New(sha256.New, c.secret)
	mac.Write([]byte(by))
	mac.Write(c.transcript)
	return mac.Sum(nil)
}

func (c *conversation) checkProof(by role, proof []byte) error {
	switch {
	case hmac.Equal(proof, c.proof(by)):
		return nil
	case len(proof) == 0 || len(c.secret) == 0:
		return c.Refuse(errors.New("only one side has a shared secret; give both the same one"))
	}
	return c.Refuse(errors.New("the shared secrets differ"))
}

// Join is the dialer's terms, with its links.
type Join struct {
	Party *wire.Party
	Pairs []wire.Pair
	// Counts, one for each link, are to be compared first. A listener needs [wire.Renumbering] for that.
	Counts []wire.Count
}

// Dialer is the calling side: Propose, perhaps Compare, then Join or Refuse.
type Dialer struct{ conversation }

// NewDialer starts a conversation. An empty secret means none.
func NewDialer(rw io.ReadWriter, secret []byte) *Dialer {
	return &Dialer{conversation{rw: rw, secret: secret}}
}

// Propose offers transports in order of preference. It returns the index of
// the one that the listener took, and the listener's terms.
func (d *Dialer) Propose(transports []wire.Transport) (int, *wire.Party, error) {
	if err := d.sendPreamble(); err != nil {
		return 0, nil, err
	}
	version, err := d.readPreamble()
	if err != nil {
		return 0, nil, err
	}
	if err := checkVersion(version); err != nil {
		return 0, nil, err
	}
	d.transcript = newNonce()
	challenge, err := d.exchange(step{Nonce: d.transcript})
	if err != nil {
		return 0, nil, err
	}
	if err := d.addNonce(challenge.Nonce); err != nil {
		return 0, nil, err
	}
	offer, err := d.exchange(step{Proof: d.proof(dialer), Transports: transports})
	if err != nil {
		return 0, nil, err
	}
	if err := d.checkProof(listener, offer.Proof); err != nil {
		return 0, nil, err
	}
	if len(offer.Transports) != 1 || !slices.Contains(transports, offer.Transports[0]) {
		return 0, nil, d.Refuse(errors.New("the listener chose a provider that was not proposed"))
	}
	return slices.Index(transports, offer.Transports[0]), offer.Party, d.checkParty(offer.Party)
}

// Compare gives terms that have counts, and returns the listener's counts.
func (d *Dialer) Compare(j Join) ([]wire.Count, error) {
	answer, err := d.exchange(step{Party: j.Party, Pairs: j.Pairs, Counts: j.Counts})
	if err == nil && len(answer.Counts) != len(j.Counts) {
		err = d.Refuse(errMalformed)
	}
	return answer.Counts, err
}

// Join gives the dialer's terms, and returns once the listener expects the links,
// with what that gave to Ready.
func (d *Dialer) Join(party *wire.Party, pairs []wire.Pair) (attempt uint64, err error) {
	ready, err := d.exchange(step{Party: party, Pairs: pairs})
	return ready.Attempt, err
}

// Listener is the called side: Hear, Offer, Compare while there are counts, and Ready; or Refuse.
type Listener struct{ conversation }

// NewListener starts a conversation. An empty secret means none.
func NewListener(rw io.ReadWriter, secret []byte) *Listener {
	return &Listener{conversation{rw: rw, secret: secret}}
}

// Hear authenticates the dialer and agrees on a transport: the dialer's
// favourite among ours, whose index it returns.
func (l *Listener) Hear(ours []wire.Transport) (int, error) {
	version, err := l.readPreamble()
	if err != nil {
		return 0, err
	}
	if err := errors.Join(checkVersion(version), l.sendPreamble()); err != nil {
		return 0, err
	}
	hello, err := l.read()
	if err != nil {
		return 0, err
	}
	if err := l.addNonce(hello.Nonce); err != nil {
		return 0, err
	}
	l.transcript = append(l.transcript, newNonce()...)
	proposal, err := l.exchange(step{Nonce: l.transcript[nonceSize:]})
	if err != nil {
		return 0, err
	}
	if err := l.checkProof(dialer, proposal.Proof); err != nil {
		return 0, err
	}
	for _, t := range proposal.Transports {
		if i := slices.Index(ours, t); i >= 0 {
			return i, nil
		}
	}
	theirs := proposal.Transports[:min(len(proposal.Transports), 16)]
	return 0, l.Refuse(fmt.Errorf("no provider in common: the dialer has %v and the listener %v", theirs, ours))
}

// Offer gives the listener's terms, and returns the dialer's.
func (l *Listener) Offer(t wire.Transport, party *wire.Party) (Join, error) {
	join, err := l.exchange(step{Proof: l.proof(listener), Transports: []wire.Transport{t}, Party: party})
	if err != nil {
		return Join{}, err
	}
	if err := l.checkParty(join.Party); err != nil {
		return Join{}, err
	}
	if err := wire.ValidatePairs(join.Pairs, len(join.Party.Names), len(party.Names)); err != nil {
		return Join{}, l.Refuse(fmt.Errorf("bad terms from the peer: %w", err))
	}
	return Join{join.Party, join.Pairs, join.Counts}, l.checkCounts(join.Counts, len(join.Pairs))
}

// Compare answers the dialer's counts, and returns its next ones, or nil if it has joined. Its first terms stand.
func (l *Listener) Compare(counts []wire.Count) ([]wire.Count, error) {
	join, err := l.exchange(step{Counts: counts})
	if err != nil {
		return nil, err
	}
	return join.Counts, l.checkCounts(join.Counts, len(counts))
}

func (l *Listener) checkCounts(counts []wire.Count, links int) error {
	if counts != nil && len(counts) != links {
		return l.Refuse(errMalformed)
	}
	return nil
}

// Ready tells the dialer to bring up the links. A connection by address has an
// attempt, as in [wire.Party], which the listener knows only now.
func (l *Listener) Ready(attempt uint64) error { return l.send(step{Attempt: attempt}) }
