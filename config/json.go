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
		return nil, &fault{offset: max(int(syntax.Offset)-1, 0), reason: "not valid JSON: " + syntax.Error()}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return readJSON(decoder, 0)
}

// readJSON goes token by token, since decoding into a map would lose where each
// key stood, and hide one that is set twice.
func readJSON(decoder *json.Decoder, depth int) (*value, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	if depth > maxDepth {
		return nil, tooDeep(int(decoder.InputOffset()))
	}
	v := &value{kind: list}
	switch token {
	case json.Delim('['):
	case json.Delim('{'):
		v.kind = table
	default:
		return valueOf(token), nil
	}
	for decoder.More() {
		var e entry
		if v.kind == table {
			key, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			e = entry{key: fmt.Sprint(key), offset: int(decoder.InputOffset())}
		}
		if e.value, err = readJSON(decoder, depth+1); err != nil {
			return nil, err
		}
		if v.kind == table {
			v.entries = append(v.entries, e)
		} else {
			v.items = append(v.items, e.value)
		}
	}
	_, err = decoder.Token()
	return v, err
}
