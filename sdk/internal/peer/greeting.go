package peer

import (
	"errors"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const greetEvery = 200 * time.Millisecond

// greeting is a Greet packet, which is repeated until it is welcomed.
type greeting struct {
	body   []byte      // nil if there is none
	secret wire.Secret // that the welcome must prove, unless it is zero
	link   int
	due    time.Duration
}

// Greet starts to send a greeting.
func (p *Peer) Greet(body []byte, secret wire.Secret) {
	p.greeting = greeting{body: body, secret: secret}
	p.greet()
}

// greet takes the links in turn.
func (p *Peer) greet() {
	g := &p.greeting
	l := p.Links[g.link]
	if g.link, g.due = (g.link+1)%len(p.Links), p.Common.Clock.Now()+greetEvery; l.Packets == 0 {
		p.SendLoose(l, &wire.Header{Kind: wire.Greet}, g.body)
	}
}

func (p *Peer) receiveWelcome(body []byte) error {
	if p.greeting.body == nil {
		return nil
	}
	welcome, err := wire.ParseAcceptance(body)
	if err != nil {
		return err
	}
	if secret := p.greeting.secret; welcome.Incarnation != p.Terms.Incarnation || secret != (wire.Secret{}) && !welcome.Knows(secret, p.ID) {
		return errors.New("another node answered")
	}
	p.greeting = greeting{}
	p.Agree(&welcome.Party)
	p.Hail()
	return nil
}
