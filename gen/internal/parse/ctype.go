package parse

import (
	"fmt"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

const voidPointer = "unsafe.Pointer"

// integer is the representation of a Go integer type.
type integer struct {
	bits   int64
	signed bool
}

// word represents the types that hold a C pointer as a number.
var word = integer{bits: 64}

func (i integer) String() string {
	if i.signed {
		return fmt.Sprintf("int%d", i.bits)
	}
	return fmt.Sprintf("uint%d", i.bits)
}

func integerOf(t cc.Type) integer {
	if e, ok := t.(*cc.EnumType); ok {
		return integer{8 * t.Size(), e.Min() < 0}
	}
	// Plain char is signed on amd64 alone.
	return integer{8 * t.Size(), cc.IsSignedInteger(t) && t.Kind() != cc.Char}
}

func isPointer(goType string) bool { return goType == voidPointer || strings.HasPrefix(goType, "*") }

// tagged returns "struct tag" and the like, or "" for a type without a tag.
func tagged(t cc.Type) string {
	var keyword string
	var tag cc.Token
	switch t := t.(type) {
	case *cc.StructType:
		keyword, tag = "struct ", t.Tag()
	case *cc.UnionType:
		keyword, tag = "union ", t.Tag()
	case *cc.EnumType:
		keyword, tag = "enum ", t.Tag()
	default:
		return ""
	}
	if tag.SrcStr() == "" {
		return ""
	}
	return keyword + tag.SrcStr()
}

// publicName is the name of a tagged type after the macros that rename it.
func (u *unit) publicName(t cc.Type) (name, tag string) {
	keyword, tag, ok := strings.Cut(tagged(t), " ")
	if !ok {
		return "", ""
	}
	if alias := u.aliases[tag]; alias != "" {
		tag = alias
	}
	return keyword + " " + tag, tag
}

// inSys qualifies a name of package sys.
func (u *unit) inSys(name string) string {
	if u.lib == table.Libfabric {
		return name
	}
	return "sys." + name
}

// goType returns the Go type that mirrors t.
func (u *unit) goType(t cc.Type) string {
	name := u.namedType(t)
	if name == "" {
		name = u.unnamedType(t)
	}
	if cc.IsIntegerType(t) && t.Kind() != cc.Bool {
		u.integers[name] = integerOf(t)
	}
	u.usedTypes[name] = true
	return name
}

func (u *unit) namedType(t cc.Type) string {
	name, _ := u.publicName(t)
	names := []string{name}
	if typedef := t.Typedef(); typedef != nil {
		names = []string{typedef.Name(), name}
	}
	for _, name := range names {
		if mirror := table.SystemTypes[name]; mirror != "" {
			return u.inSys(mirror)
		}
		if d := u.byName[name]; d != nil && d.Kind != model.Skipped {
			if u.imported[d] {
				return u.lib.Imports.Package + "." + d.Go
			}
			return d.Go
		}
	}
	return ""
}

func (u *unit) unnamedType(t cc.Type) string {
	switch t := t.(type) {
	case *cc.PointerType:
		return u.pointerTo(t.Elem())
	case *cc.ArrayType:
		if !t.IsIncomplete() {
			return fmt.Sprintf("[%d]%s", t.Len(), u.goType(t.Elem()))
		}
	case *cc.EnumType:
		return integerOf(t).String()
	}
	switch kind := t.Kind(); {
	case kind == cc.Bool:
		return "bool"
	case kind == cc.Char:
		return "byte"
	case kind == cc.Float:
		return "float32"
	case kind == cc.Double:
		return "float64"
	case cc.IsIntegerType(t) && t.Size() <= 8:
		return integerOf(t).String()
	}
	if name := tagged(t); name != "" {
		giveUp(nil, "a value of type %s, which has no mirror", name)
	}
	giveUp(nil, "the type %s", t)
	return ""
}

func (u *unit) pointerTo(elem cc.Type) string {
	switch elem.Kind() {
	case cc.Function:
		u.integers[u.inSys("Func")] = word
		return u.inSys("Func")
	case cc.Void:
		return voidPointer
	case cc.Struct, cc.Union:
		if u.namedType(elem) == "" {
			return voidPointer // another library's type, or a skipped one
		}
	}
	return "*" + u.goType(elem)
}

// typeOf is goType for something with a name, which the table may retype.
func (u *unit) typeOf(name string, t cc.Type) string {
	goType := u.goType(t)
	for _, r := range u.lib.Retypes {
		if r.From == goType && r.Names.Match(name) {
			if !isPointer(r.To) {
				u.integers[r.To] = word
			}
			return r.To
		}
	}
	return goType
}
