package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/weft-fabric/weft/sdk/internal/checksum"
)

// envelope wraps what users store and pass around: a letter for the kind, a
// format version, the body, and a CRC-32C that catches damage on the way.
type envelope struct {
	name    string
	letter  byte
	version byte
	limit   int
}

func (e envelope) seal(body []byte) []byte {
	b := append([]byte{e.letter, e.version}, body...)
	return le.AppendUint32(b, checksum.Of(b))
}

func (e envelope) open(b []byte) (body []byte, err error) {
	switch {
	case len(b) > e.limit:
		return nil, e.tooLong(len(b))
	case len(b) < 6:
		return nil, fmt.Errorf("%d bytes are too few for a Weft %s", len(b), e.name)
	case bytes.HasPrefix(b, []byte(e.prefix())):
		return nil, fmt.Errorf("this is the text form of a Weft %s; read it with UnmarshalText", e.name)
	case b[0] != e.letter:
		return nil, fmt.Errorf("this is not a Weft %s", e.name)
	case b[1] != e.version:
		return nil, fmt.Errorf("the %s has format version %d, and this release reads version %d; upgrade the older side", e.name, b[1], e.version)
	case checksum.Of(b[:len(b)-4]) != le.Uint32(b[len(b)-4:]):
		return nil, fmt.Errorf("the %s is damaged or cut short", e.name)
	}
	return b[2 : len(b)-4], nil
}

func (e envelope) tooLong(n int) error {
	return fmt.Errorf("%d bytes are too many for a Weft %s; the limit is %d", n, e.name, e.limit)
}

func (e envelope) prefix() string { return "weft-" + e.name + ":" }

func (e envelope) toText(sealed []byte) []byte {
	return base64.RawURLEncoding.AppendEncode([]byte(e.prefix()), sealed)
}

// fromText allows space around the text, which files and shells tend to add.
// Its errors never repeat the input, which may be a secret.
func (e envelope) fromText(text []byte) (sealed []byte, err error) {
	if len(text) > 2*e.limit {
		return nil, e.tooLong(len(text))
	}
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(text), []byte(e.prefix()))
	if !ok {
		return nil, fmt.Errorf("this is not a Weft %s, which starts with %q; MarshalText gives that, and String does not", e.name, e.prefix())
	}
	if sealed, err = base64.RawURLEncoding.AppendDecode(nil, rest); err != nil {
		return nil, errors.New("the " + e.name + " is damaged or cut short")
	}
	return sealed, nil
}
