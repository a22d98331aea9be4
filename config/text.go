package config

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns UTF-8 with \n line ends and plain spaces. Bytes of a legacy code page
// become U+FFFD, which does no harm in a comment, and which no key or value of ours accepts.
func decodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), unicode.UTF8.NewDecoder()), data)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file is not text, or is UTF-16 without a byte order mark; save it as UTF-8")
	}
	// Joining files leaves further marks in front, and `copy` appends an end-of-file mark.
	return []byte(plainSpace.Replace(strings.TrimSuffix(strings.TrimLeft(string(text), "\ufeff"), "\x1a"))), nil
}

// No-break spaces come with text that was pasted from a web page.
var plainSpace = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")
