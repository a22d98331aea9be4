package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

type kind int

const (
	null   kind = iota // JSON's: the key is as good as absent
	scalar             // a string, number or boolean, all kept as text
	list
	table
)

// A value is what TOML, JSON and the environment have in common, so that each
// key is read and checked in one place, whichever it came from.
type value struct {
	kind    kind
	text    string
	items   []*value
	entries []entry // in the file's order; a key may repeat
}

type entry struct {
	key    string
	offset int // of the key in the file
	value  *value
}

// A fault is what is wrong at one place in a file.
type fault struct {
	offset int
	key    string
	reason string
}

func (f *fault) Error() string { return f.reason }

func scalarOf(text string) *value { return &value{kind: scalar, text: text} }

// valueOf converts what an application's decoder made of a document.
func valueOf(decoded any) *value {
	switch decoded := decoded.(type) {
	case nil:
		return &value{kind: null}
	case []any:
		return &value{kind: list}
	case map[string]any:
		v := &value{kind: table}
		for _, key := range slices.Sorted(maps.Keys(decoded)) {
			v.entries = append(v.entries, entry{key: key, value: valueOf(decoded[key])})
		}
		return v
	default:
		return scalarOf(fmt.Sprint(decoded))
	}
}

// String describes the value for a message.
func (v *value) String() string {
	return [...]string{null: "null", scalar: quote(v.text), list: "a list", table: "a table"}[v.kind]
}

// word returns a scalar's text. example shows what to write in place of anything else.
func (v *value) word(example string) (string, error) {
	if v.kind != scalar {
		return "", fmt.Errorf("found %v; write a single value such as %s", v, example)
	}
	return strings.TrimSpace(v.text), nil
}

// words reads a list of names. A lone name, or names between commas, will do for one.
func words[S ~string](v *value, example string) ([]S, error) {
	items := v.items
	if v.kind != list {
		items = []*value{v}
	}
	var words []S
	for _, item := range items {
		if item.kind != scalar {
			return nil, fmt.Errorf("found %v; write a list of names such as %s", item, example)
		}
		for word := range strings.SplitSeq(item.text, ",") {
			if word = strings.TrimSpace(word); word != "" {
				words = append(words, S(word))
			}
		}
	}
	return words, nil
}

// integer reads a whole number, also one that is quoted or ends in ".0". It
// takes no other fraction: "1.000" is a thousand in much of the world.
func (v *value) integer() (int64, error) {
	text, err := v.word("128")
	if err != nil {
		return 0, err
	}
	digits, base := strings.ReplaceAll(strings.TrimSuffix(text, ".0"), "_", ""), 10
	if len(digits) > 2 && slices.Contains([]string{"0x", "0o", "0b"}, digits[:2]) {
		base = 0
	}
	n, err := strconv.ParseInt(digits, base, 64)
	if err != nil {
		return 0, fmt.Errorf("%v is not a whole number in range; write plain digits, such as 128", v)
	}
	return n, nil
}
