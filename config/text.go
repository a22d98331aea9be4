package config

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
)

const byteOrderMark = "\ufeff"

// decodeText undoes what editors and shells do to a file: it returns UTF-8
// with \n line ends, plain spaces and no byte order mark.
func decodeText(data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file holds NUL bytes, so it is not text; save it as UTF-8")
	}
	// Bytes of a legacy code page do no harm in a comment, and no key or value of ours accepts their replacement.
	data = bytes.ToValidUTF8(data, []byte("\ufffd"))
	data = bytes.TrimLeft(data, byteOrderMark)
	data = bytes.TrimSuffix(data, []byte("\x1a")) // the end-of-file mark that `copy` appends
	return []byte(plainSpace.Replace(string(data))), nil
}

// No-break spaces come with text that was pasted from a web page.
var plainSpace = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ")

// utf16Order knows UTF-16 by its mark, or else by the zero half of a first character in ASCII.
func utf16Order(data []byte) (binary.ByteOrder, bool) {
	if len(data) < 2 || len(data)%2 != 0 {
		return nil, false
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if first := order.Uint16(data); first == 0xfeff || first < 0x80 {
			return order, true
		}
	}
	return nil, false
}
