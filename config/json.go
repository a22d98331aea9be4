package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

func parseJSON(text []byte) (*value, error) {
	// Only a pass over the whole text places a syntax error exactly, and notices trailing matter.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, &fault{offset: int(syntax.Offset) - 1, reason: "not valid JSON: " + syntax.Error()}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readJSON(decoder), nil
}

// readJSON goes token by token through valid JSON, since decoding into a map
// would lose where each key stood, and hide one that is set twice.
func readJSON(decoder *json.Decoder) *value {
	v := &value{kind: list}
	switch token, _ := decoder.Token(); token {
	case json.Delim('['):
		for decoder.More() {
			v.items = append(v.items, readJSON(decoder))
		}
	case json.Delim('{'):
		for v.kind = table; decoder.More(); {
			key, _ := decoder.Token()
			v.entries = append(v.entries, entry{fmt.Sprint(key), int(decoder.InputOffset()), readJSON(decoder)})
		}
	default:
		return valueOf(token)
	}
	_, _ = decoder.Token() // the closing bracket
	return v
}
