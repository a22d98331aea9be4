package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
)

// Greeting opens a connection to a node that is known by its Address. It holds a
// Proof if that address lists Proofs, and otherwise the Secret itself.
type Greeting struct {
	Version int    `json:"version"`
	Secret  Secret `json:"secret,omitzero"`
	Proof   []byte `json:"proof,omitempty"`
	Party   Party  `json:"party"`
	Pairs   []Pair `json:"pairs"`
}

// Acceptance is the body of a Welcome packet. It has a Proof if the Greeting had.
type Acceptance struct {
	Party
	Proof []byte `json:"proof,omitempty"`
}

// Bytes returns the secret as a key.
func (s Secret) Bytes() []byte { return le.AppendUint64(le.AppendUint64(nil, s[0]), s[1]) }

// Prove shows that the sender of a Greet or a Welcome has the secret. It covers who
// the sender is and where, so whoever else gets it cannot use it for a connection of
// its own. A Welcome's also covers to, the Conn of the greeting that it answers.
func (s Secret) Prove(kind Kind, from *Party, to ConnID) []byte {
	b := []byte{byte(kind)}
	for _, word := range [...]uint64{uint64(from.Incarnation), uint64(from.Conn), from.Attempt, uint64(to)} {
		b = le.AppendUint64(b, word)
	}
	for _, name := range from.Names {
		b = append(le.AppendUint16(b, uint16(len(name))), name...)
	}
	mac := hmac.New(sha256.New, s.Bytes())
	mac.Write(b)
	return mac.Sum(nil)
}

// Knows reports whether the greeting's sender has the secret.
func (g *Greeting) Knows(s Secret) bool {
	return g.Secret.Equal(s) || hmac.Equal(g.Proof, s.Prove(Greet, &g.Party, 0))
}

// Knows reports whether the sender has the secret, and answers the greeting with that id.
func (a *Acceptance) Knows(s Secret, greeter ConnID) bool {
	return hmac.Equal(a.Proof, s.Prove(Welcome, &a.Party, greeter))
}

// ParseGreeting decodes a Greet packet's body. The caller checks the secret
// first, and then the terms, so that a stranger learns nothing.
func ParseGreeting(body []byte) (g Greeting, err error) {
	err = json.Unmarshal(body, &g)
	return g, err
}

// ParseAcceptance decodes and validates a Welcome packet's body.
func ParseAcceptance(body []byte) (a Acceptance, err error) {
	if err := json.Unmarshal(body, &a); err != nil {
		return a, err
	}
	return a, a.Validate()
}
