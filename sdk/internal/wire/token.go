package wire

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
)

// Secret is 128 random bits whose knowledge is a permission.
type Secret [2]uint64

// Random returns 64 unpredictable bits that are not all zero.
func Random() uint64 {
	var b [8]byte
	for le.Uint64(b[:]) == 0 {
		_, _ = rand.Read(b[:]) // documented never to fail
	}
	return le.Uint64(b[:])
}

// NewSecret draws a secret.
func NewSecret() Secret { return Secret{Random(), Random()} }

// Equal compares in constant time.
func (s Secret) Equal(t Secret) bool {
	diff := (s[0] ^ t[0]) | (s[1] ^ t[1])
	return subtle.ConstantTimeEq(int32(diff)|int32(diff>>32), 0) == 1
}

// Token is the right to attach to a window. It holds no keys: the owner hands
// those out on Attach, for the devices that link it to that peer.
type Token struct {
	Owner    Incarnation
	Window   WindowID
	Secret   Secret
	Length   int64
	Writable bool
}

const tokenSize = 5*8 + 1

var tokenEnvelope = envelope{name: "token", letter: 'T', version: 1, limit: 256}

// Bytes encodes t.
func (t Token) Bytes() []byte {
	b := make([]byte, 0, tokenSize)
	for _, word := range [...]uint64{uint64(t.Owner), uint64(t.Window), t.Secret[0], t.Secret[1], uint64(t.Length)} {
		b = le.AppendUint64(b, word)
	}
	if t.Writable {
		return tokenEnvelope.seal(append(b, 1))
	}
	return tokenEnvelope.seal(append(b, 0))
}

// Text encodes t in characters that are safe in URLs and shells.
func (t Token) Text() []byte { return tokenEnvelope.toText(t.Bytes()) }

// ParseToken decodes the result of Bytes.
func ParseToken(sealed []byte) (Token, error) {
	b, err := tokenEnvelope.open(sealed)
	if err != nil {
		return Token{}, err
	}
	if len(b) != tokenSize || b[40] > 1 || int64(le.Uint64(b[32:])) < 0 {
		return Token{}, errors.New("the token is malformed")
	}
	return Token{
		Owner:    Incarnation(le.Uint64(b)),
		Window:   WindowID(le.Uint64(b[8:])),
		Secret:   Secret{le.Uint64(b[16:]), le.Uint64(b[24:])},
		Length:   int64(le.Uint64(b[32:])),
		Writable: b[40] == 1,
	}, nil
}

// ParseTokenText decodes the result of Text.
func ParseTokenText(text []byte) (Token, error) {
	sealed, err := tokenEnvelope.fromText(text)
	if err != nil {
		return Token{}, err
	}
	return ParseToken(sealed)
}
