package parse

import (
	"fmt"
	"slices"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// bindTypes binds enums, structs, unions and typedefs. They refer to each other,
// so all get their names before any gets its members.
func (u *unit) bindTypes() {
	type namedType struct {
		at           cc.Node
		t            cc.Type
		name, goName string
	}
	var types []namedType
	add := func(at cc.Node, t cc.Type, name, tag string) {
		if name == "" || u.byName[name] != nil || table.SystemTypes[name] != "" {
			return
		}
		placeholder := &model.Decl{Go: u.typeName(tag)}
		if table.SkipReason(u.lib.Skips, name) != "" || t.Kind() == cc.Ptr || t.Kind() == cc.Function || t.Kind() == cc.Array || name == tag && tagged(t) != "" {
			placeholder.Kind = model.Skipped
		}
		u.byName[name] = placeholder
		types = append(types, namedType{at, t, name, placeholder.Go})
	}
	addTagged := func(at cc.Node, t cc.Type) {
		if definition := u.defined[tagged(t)]; definition != nil {
			at, t = definition, definition.(interface{ Type() cc.Type }).Type()
		}
		name, tag := u.publicName(t)
		if name != tagged(t) {
			at = u.ast.Macros[tag]
		}
		if u.header(at) != "" {
			add(at, t, name, tag)
		}
	}
	for _, n := range u.enums {
		addTagged(n, n.Type())
	}
	for _, n := range u.records {
		addTagged(n, n.Type())
	}
	for _, d := range u.declarators {
		if d.IsTypename() && u.header(d) != "" {
			add(d, d.Type(), d.Name(), d.Name())
		}
	}

	for _, n := range types {
		spelledOut := u.byName[n.name].Kind == model.Skipped
		u.bind(n.at, n.name, func(d *model.Decl) {
			if spelledOut {
				d.Kind, d.Reason = model.Skipped, "another name for a type that is written out wherever it is used"
				return
			}
			d.Go = n.goName
			u.fillType(d, n.t)
		})
	}
}

func (u *unit) fillType(d *model.Decl, t cc.Type) {
	u.byType[d.Go] = d
	switch {
	case t.Kind() == cc.Enum:
		d.Kind, d.Type = model.Enum, integerOf(t).String()
	case t.Kind() != cc.Struct && t.Kind() != cc.Union:
		d.Kind, d.Type = model.Typedef, u.unnamedType(t)
	case t.IsIncomplete():
		d.Kind = model.Opaque
	case t.Kind() == cc.Union:
		d.Kind = model.Union
		d.Fields = []model.Field{{Go: "storage", Type: storage(t)}}
		u.addViews(d, t, "", 0)
	default:
		d.Kind = model.Struct
		l := layout{unit: u, decl: d, align: 1}
		l.addFields(t, 0)
		l.finish(t)
	}
}

func members(t cc.Type) []*cc.Field {
	record, ok := t.(interface {
		NumFields() int
		FieldByIndex(int) *cc.Field
	})
	if !ok {
		return nil
	}
	fields := make([]*cc.Field, record.NumFields())
	for i := range fields {
		if fields[i] = record.FieldByIndex(i); fields[i].IsBitfield() {
			giveUp(fields[i].Declarator(), "the bit-field %s", fields[i].Name())
		}
	}
	return fields
}

// storage is a Go type with the size and alignment of t, in which the collector sees no pointer.
func storage(t cc.Type) string {
	if t.Align() > 8 {
		giveUp(nil, "an alignment of %d bytes", t.Align())
	}
	if holds(t, func(t cc.Type) bool { return t.Typedef() != nil && t.Typedef().Name() == "pthread_mutex_t" }) {
		giveUp(nil, "a union whose size depends on the architecture")
	}
	return fmt.Sprintf("[%d]uint%d", t.Size()/int64(t.Align()), 8*t.Align())
}

// holds reports whether t or any part of it matches.
func holds(t cc.Type, match func(cc.Type) bool) bool {
	if array, ok := t.(*cc.ArrayType); ok {
		return holds(array.Elem(), match)
	}
	return match(t) || slices.ContainsFunc(members(t), func(f *cc.Field) bool { return holds(f.Type(), match) })
}

// member describes f, and binds its type if that has no name of its own.
func (u *unit) member(parent *model.Decl, f *cc.Field, t cc.Type) model.Field {
	field := model.Field{C: f.Name(), Go: memberName(f.Name())}
	elem, lengths, path := t, "", parent.Name+"."+f.Name()
	for array, ok := elem.(*cc.ArrayType); ok; array, ok = elem.(*cc.ArrayType) {
		elem, lengths, path = array.Elem(), fmt.Sprintf("%s[%d]", lengths, array.Len()), path+"[0]"
	}
	if kind := elem.Kind(); kind != cc.Struct && kind != cc.Union || tagged(elem) != "" || elem.Typedef() != nil {
		field.Type = u.typeAt(f.Declarator(), t)
		return field
	}
	name := parent.Go + camel(f.Name())
	u.bind(f.Declarator(), path, func(d *model.Decl) {
		d.Go, d.Header = name, parent.Header
		u.fillType(d, elem)
	})
	field.Type = lengths + name
	return field
}

// typeAt is typeOf that blames a failure on the line of d.
func (u *unit) typeAt(d *cc.Declarator, t cc.Type) string {
	defer func() {
		if r := recover(); r != nil {
			if failure, ok := r.(untranslatable); ok {
				giveUp(d, "%s: %s", d.Name(), failure.what)
			}
			panic(r)
		}
	}()
	return u.typeOf(d.Name(), t)
}

// addViews gives d an accessor for each member of t, which lies at offset from the field base.
func (u *unit) addViews(d *model.Decl, t cc.Type, base string, offset int64) {
	for _, f := range members(t) {
		switch {
		case f.Name() == "":
			u.addViews(d, f.Type(), base, offset+f.Offset())
		case memberName(f.Name()) != base:
			d.Views = append(d.Views, model.View{Field: u.member(d, f, f.Type()), Base: base, Offset: offset + f.Offset()})
		}
	}
}

// layout places a struct's fields as Go will, and pads wherever C differs.
type layout struct {
	*unit
	decl        *model.Decl
	size, align int64
	unions      int
}

func (l *layout) addFields(t cc.Type, start int64) {
	for _, f := range members(t) {
		offset := start + f.Offset()
		array, isArray := f.Type().(*cc.ArrayType)
		switch {
		case isArray && (array.IsIncomplete() || array.Len() == 0):
			l.decl.Views = append(l.decl.Views, model.View{Field: l.member(l.decl, f, array.Elem()), Offset: offset, Flexible: true})
		case f.Name() != "":
			l.place(l.member(l.decl, f, f.Type()), f.Type(), offset)
		case f.Type().Kind() == cc.Struct:
			l.addFields(f.Type(), offset)
		default:
			l.addUnion(f.Type(), offset)
		}
	}
}

// addUnion adds an anonymous union. Its first member stays a plain field where it
// can, so that Go code still compiles when a release wraps a member in a union.
func (l *layout) addUnion(t cc.Type, offset int64) {
	l.unions++
	field := model.Field{Go: fmt.Sprintf("union%d", l.unions), Type: storage(t)}
	if first := members(t)[0]; first.Name() != "" && standsFor(first.Type(), t) {
		field = l.member(l.decl, first, first.Type())
	}
	l.place(field, t, offset)
	l.addViews(l.decl, t, field.Go, 0)
}

// standsFor reports whether first covers the union, and the members agree on whether they are pointers.
func standsFor(first, union cc.Type) bool {
	pointer := func(t cc.Type) bool { return t.Kind() == cc.Ptr }
	if first.Size() != union.Size() || first.Align() != union.Align() {
		return false
	}
	return !holds(union, pointer) || !slices.ContainsFunc(members(union), func(f *cc.Field) bool { return !pointer(f.Type()) })
}

// goAlign is the alignment of t's mirror, which knows nothing of attributes on scalars.
func goAlign(t cc.Type) int64 {
	if array, ok := t.(*cc.ArrayType); ok {
		return goAlign(array.Elem())
	}
	if cc.IsScalarType(t) {
		return t.Size()
	}
	return int64(t.Align())
}

func (l *layout) place(field model.Field, t cc.Type, offset int64) {
	align := goAlign(t)
	if offset%align != 0 {
		giveUp(nil, "the packed member %s", field.C)
	}
	l.padTo(offset, align)
	l.decl.Fields = append(l.decl.Fields, field)
	l.size, l.align = offset+t.Size(), max(l.align, align)
}

func (l *layout) padTo(offset, align int64) {
	if natural := (l.size + align - 1) / align * align; natural < offset {
		l.decl.Fields = append(l.decl.Fields, model.Field{Go: "_", Type: fmt.Sprintf("[%d]byte", offset-l.size)})
	}
}

func (l *layout) finish(t cc.Type) {
	align := int64(t.Align())
	switch {
	case align > 8:
		giveUp(nil, "an alignment of %d bytes", align)
	case t.Size()%l.align != 0 || align < l.align:
		giveUp(nil, "a packed struct")
	case align > l.align:
		l.decl.Fields = slices.Insert(l.decl.Fields, 0, model.Field{Go: "_", Type: fmt.Sprintf("[0]uint%d", 8*align)})
	}
	l.padTo(t.Size(), align)
}
