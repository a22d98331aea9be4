package config

import (
	"errors"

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
		return nil, &fault{offset: cap(text) - cap(syntax.Highlight), reason: "not valid TOML: " + syntax.Message}
	}
	return root, parser.Error()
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
