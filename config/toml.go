package config

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlTables finds the table that a later header or dotted key adds to.
type tomlTables map[tableKey]*value

type tableKey struct {
	parent *value
	name   string
}

// parseTOML works from go-toml's syntax tree. The library's decoder would not
// tell where a key stood, which every message needs.
func parseTOML(text []byte) (*value, error) {
	tables, root := tomlTables{}, &value{kind: table}
	current := root

	var parser unstable.Parser
	parser.Reset(text)
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.KeyValue:
			tables.set(current, node)
		case unstable.Table:
			current = tables.open(tables.descend(root, node))
		case unstable.ArrayTable:
			parent, last := tables.descend(root, node)
			current, last.value = &value{kind: table}, &value{kind: list}
			last.value.items = []*value{current}
			parent.entries = append(parent.entries, last)
			tables[tableKey{parent, last.key}] = current
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a slice of text, so what it lacks in capacity is its offset.
		offset, reason := cap(text)-cap(syntax.Highlight), syntax.Message
		if word := bareValueAt(text, offset); word != "" {
			reason = fmt.Sprintf("text needs quotes; write %q", word)
		}
		return nil, &fault{offset: offset, reason: "not valid TOML: " + reason}
	}
	return root, parser.Error()
}

// bareValueAt returns the unquoted word at offset, if it stands where a value should.
// The parser guesses such a word's type from its first letter, and would say of tcp that it expected true.
func bareValueAt(text []byte, offset int) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-"
	if offset < 0 || offset >= len(text) || strings.IndexByte(letters, text[offset]) < 0 {
		return ""
	}
	before, after := bytes.TrimRight(text[:offset], letters), bytes.TrimLeft(text[offset:], letters)
	word := text[len(before) : len(text)-len(after)]
	before = bytes.TrimRight(before, " \t\n")
	if len(word) > maxNameLength || len(before) == 0 || strings.IndexByte("=[,", before[len(before)-1]) < 0 {
		return ""
	}
	return string(word)
}

// descend follows a node's dotted key from t. It returns an entry for the last part, and the table that it belongs in.
func (tables tomlTables) descend(t *value, node *unstable.Node) (*value, entry) {
	var part entry
	for key := node.Key(); key.Next(); {
		part = entry{key: string(key.Node().Data), offset: int(key.Node().Raw.Offset)}
		if !key.IsLast() {
			t = tables.open(t, part)
		}
	}
	return t, part
}

func (tables tomlTables) open(parent *value, e entry) *value {
	key := tableKey{parent, e.key}
	if tables[key] == nil {
		e.value = &value{kind: table}
		parent.entries = append(parent.entries, e)
		tables[key] = e.value
	}
	return tables[key]
}

func (tables tomlTables) set(t *value, keyValue *unstable.Node) {
	parent, last := tables.descend(t, keyValue)
	last.value = tables.convert(keyValue.Value())
	parent.entries = append(parent.entries, last)
}

func (tables tomlTables) convert(node *unstable.Node) *value {
	v := &value{kind: list}
	switch children := node.Children(); node.Kind {
	case unstable.Array:
		for children.Next() {
			v.items = append(v.items, tables.convert(children.Node()))
		}
	case unstable.InlineTable:
		for v.kind = table; children.Next(); {
			tables.set(v, children.Node())
		}
	default:
		return scalarOf(string(node.Data))
	}
	return v
}
