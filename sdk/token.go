package sdk

import (
	"fmt"
	"log/slog"

	"github.com/weft-fabric/weft/sdk/internal/connect"
	"github.com/weft-fabric/weft/sdk/internal/op"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Token is the right to use a window: any peer of its owner that has the token
// can [Peer.Attach]. It marshals to bytes and to text, to be sent any way that
// suits, and one token serves every provider and device. Tokens can be compared with ==.
type Token struct{ token wire.Token }

// ParseToken reads the text form of a token.
func ParseToken(text string) (Token, error) {
	var t Token
	err := t.UnmarshalText([]byte(text))
	return t, err
}

// Len returns the window's length in bytes.
func (t Token) Len() int64 { return t.token.Length }

// Rights returns what the window allows.
func (t Token) Rights() Rights { return rightsOf(t.token.Writable) }

// MarshalBinary returns the token, secret included. It never fails.
func (t Token) MarshalBinary() ([]byte, error) { return t.token.Bytes(), nil }

// MarshalText returns the token, secret included, as one word that is safe in
// URLs and shells. It never fails.
func (t Token) MarshalText() ([]byte, error) { return t.token.Text(), nil }

// UnmarshalBinary reads the result of MarshalBinary, or fails with [ErrInvalid].
func (t *Token) UnmarshalBinary(data []byte) error { return t.set(wire.ParseToken(data)) }

// UnmarshalText reads the result of MarshalText, or fails with [ErrInvalid].
func (t *Token) UnmarshalText(text []byte) error { return t.set(wire.ParseTokenText(text)) }

func (t *Token) set(parsed wire.Token, err error) error {
	if err != nil {
		return op.Invalid(err.Error())
	}
	t.token = parsed
	return nil
}

// String describes the window and leaves out the secret; MarshalText gives the whole.
func (t Token) String() string {
	return fmt.Sprintf("window %d of %s (%d bytes, %v)", t.token.Window, connect.NameOf(t.token.Owner), t.Len(), t.Rights())
}

// GoString keeps the secret out of %#v.
func (t Token) GoString() string { return t.String() }

// LogValue keeps the secret out of logs.
func (t Token) LogValue() slog.Value { return slog.StringValue(t.String()) }
