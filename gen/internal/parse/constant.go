package parse

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// bindConstants binds enumerators and macros. It runs last, because an enumerator
// gets its enum's type only if a member or a function has that type: the others
// are flags for fields of assorted integer types, and serve best untyped.
func (u *unit) bindConstants() {
	enumOf := map[string]*model.Decl{}
	for _, n := range u.enums {
		name, _ := u.publicName(n.Type())
		for list := n.EnumeratorList; list != nil; list = list.EnumeratorList {
			e := list.Enumerator
			constant := e.Token.SrcStr()
			enumOf[constant] = u.byName[name]
			if u.header(e) != "" && !private(constant) {
				u.bind(e, constant, func(d *model.Decl) { u.fillConstant(d, e.Value(), enumOf[constant]) })
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(u.ast.Macros)) {
		m := u.ast.Macros[name]
		switch {
		case u.header(m) == "" || private(name) || u.aliases[soleToken(m)] == name || soleToken(m) == name:
		case m.IsFnLike:
			if u.byName[model.MacroPrefix+name] == nil {
				u.bind(m, model.MacroPrefix+name, func(*model.Decl) { giveUp(nil, "a function-like macro that the table gives no prototype") })
			}
		default:
			u.bind(m, name, func(d *model.Decl) {
				tokens := replacement(m)
				if len(tokens) == 0 {
					d.Kind, d.Reason = model.Skipped, "has no value, as an include guard"
					return
				}
				d.Discouraged = tokens[0] == "_Pragma" && strings.Contains(strings.Join(tokens, ""), "deprecated")
				u.fillConstant(d, m.Value(), enumOf[soleToken(m)])
			})
		}
	}
}

func (u *unit) fillConstant(d *model.Decl, v cc.Value, enum *model.Decl) {
	d.Kind, d.Go = model.Const, constantName(d.Name)
	switch v := v.(type) {
	case cc.Int64Value:
		d.Value = strconv.FormatInt(int64(v), 10)
		if v > 0 {
			d.Value = literal(uint64(v))
		}
	case cc.UInt64Value:
		d.Value = literal(uint64(v))
	case cc.Float64Value:
		d.Value = strconv.FormatFloat(float64(v), 'e', -1, 64)
	case cc.StringValue:
		d.Value = strconv.Quote(strings.TrimSuffix(string(v), "\x00"))
	default:
		giveUp(nil, "a macro that is not a constant")
	}
	if enum != nil && enum.Kind == model.Enum && !u.imported[enum] {
		d.Group = enum.Name
		if u.usedTypes[enum.Go] {
			d.Type = enum.Go
		}
	}
	for _, typed := range u.lib.TypedConstants {
		if typed.Names.Match(d.Name) && (typed.Header == "" || typed.Header == d.Header) {
			d.Type = typed.Type
			break
		}
	}
}

// constantName keeps the C name, in capitals if Go would not export it otherwise.
func constantName(name string) string {
	if name[0] >= 'a' {
		return strings.ToUpper(name)
	}
	return name
}

func literal(v uint64) string {
	if v < 1024 {
		return strconv.FormatUint(v, 10)
	}
	return fmt.Sprintf("%#x", v)
}
