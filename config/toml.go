package config

import (
	"errors"

	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlBuilder turns go-toml's syntax tree into values. The library's decoder
// would not tell where a key stood, which every message needs.
type tomlBuilder struct {
	// subtables finds a table that a later header or dotted key adds to.
	subtables map[subtableKey]*value
}

type subtableKey struct {
	parent *value
	name   string
}

func parseTOML(text []byte) (*value, error) {
	b := tomlBuilder{subtables: map[subtableKey]*value{}}
	root := &value{kind: table}
	current := root

	var parser unstable.Parser
	parser.Reset(text)
	for parser.NextExpression() {
		var err error
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			err = b.keyValue(current, node, 0)
		} else {
			current, err = b.header(root, node)
		}
		if err != nil {
			return nil, err
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a slice of text, so what it lacks in capacity is its offset.
		offset := min(cap(text)-cap(syntax.Highlight), len(text))
		return nil, &fault{offset: max(offset, 0), reason: "not valid TOML: " + syntax.Message}
	}
	return root, parser.Error()
}

// header returns the table that the keys under a [header] or [[header]] go into.
func (b tomlBuilder) header(root *value, node *unstable.Node) (*value, error) {
	parent, last, _, err := b.descend(root, node.Key(), 0)
	if err != nil {
		return nil, err
	}
	if node.Kind == unstable.Table {
		return b.subtable(parent, last), nil
	}
	element := &value{kind: table}
	last.value = &value{kind: list, items: []*value{element}}
	parent.entries = append(parent.entries, last)
	b.subtables[subtableKey{parent, last.key}] = element
	return element, nil
}

func (b tomlBuilder) keyValue(t *value, node *unstable.Node, depth int) error {
	parent, last, depth, err := b.descend(t, node.Key(), depth)
	if err != nil {
		return err
	}
	last.value, err = b.convert(node.Value(), last.offset, depth)
	parent.entries = append(parent.entries, last)
	return err
}

// descend follows a dotted key from t. It returns the table that its last part
// belongs in, an entry for that part, and how deep that is.
func (b tomlBuilder) descend(t *value, key unstable.Iterator, depth int) (*value, entry, int, error) {
	var part entry
	for key.Next() {
		part = entry{key: string(key.Node().Data), offset: int(key.Node().Raw.Offset)}
		if depth++; depth > maxDepth {
			return nil, part, depth, tooDeep(part.offset)
		}
		if !key.IsLast() {
			t = b.subtable(t, part)
		}
	}
	return t, part, depth, nil
}

func (b tomlBuilder) subtable(parent *value, e entry) *value {
	key := subtableKey{parent, e.key}
	if b.subtables[key] == nil {
		e.value = &value{kind: table}
		parent.entries = append(parent.entries, e)
		b.subtables[key] = e.value
	}
	return b.subtables[key]
}

func (b tomlBuilder) convert(node *unstable.Node, offset, depth int) (*value, error) {
	if depth > maxDepth {
		return nil, tooDeep(offset)
	}
	switch children := node.Children(); node.Kind {
	case unstable.Array:
		v := &value{kind: list}
		for children.Next() {
			item, err := b.convert(children.Node(), offset, depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, item)
		}
		return v, nil
	case unstable.InlineTable:
		v := &value{kind: table}
		for children.Next() {
			if err := b.keyValue(v, children.Node(), depth); err != nil {
				return nil, err
			}
		}
		return v, nil
	default:
		return scalarOf(string(node.Data)), nil
	}
}
