package parse

import (
	"cmp"
	"strings"

	"modernc.org/cc/v4"
)

// declaration spells in C that declarator, which may be empty, has type t.
func (u *unit) declaration(t cc.Type, declarator string) string {
	qualifier := ""
	if t.Attributes() != nil && t.Attributes().IsConst() {
		qualifier = "const "
	}
	name, _ := u.publicName(t)
	if typedef := t.Typedef(); typedef != nil {
		name = typedef.Name()
	} else {
		switch t := t.(type) {
		case *cc.PointerType:
			declarator = "*" + qualifier + declarator
			if t.Elem().Kind() == cc.Function && t.Elem().Typedef() == nil {
				declarator = "(" + declarator + ")"
			}
			return u.declaration(t.Elem(), declarator)
		case *cc.FunctionType:
			var params []string
			for _, p := range parameters(t) {
				params = append(params, u.declaration(p.Type().Decay(), p.Name()))
			}
			return u.declaration(t.Result(), declarator+"("+cmp.Or(strings.Join(params, ", "), "void")+")")
		}
	}
	return strings.TrimSpace(qualifier + cmp.Or(name, t.Kind().String()) + " " + declarator)
}
