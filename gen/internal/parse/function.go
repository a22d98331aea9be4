package parse

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// bindFunctions binds exported and inline functions, and the macros that the table gives prototypes.
func (u *unit) bindFunctions() {
	for _, d := range u.declarators {
		if d.IsTypename() {
			continue
		}
		if macro, ok := strings.CutPrefix(d.Name(), macroWrapper); ok {
			u.bind(u.ast.Macros[macro], model.MacroPrefix+macro, func(f *model.Decl) { u.fillFunction(f, d) })
		} else if u.header(d) != "" {
			u.function(d)
		}
	}
}

// function returns the binding of d, making it if need be.
func (u *unit) function(d *cc.Declarator) *model.Decl {
	if f := u.byName[d.Name()]; f != nil {
		return f
	}
	// Only the definition's parameter names match the body.
	if i := slices.IndexFunc(u.declarators, func(other *cc.Declarator) bool { return other.IsFuncDef() && other.Name() == d.Name() }); i >= 0 {
		d = u.declarators[i]
	}
	u.bind(d, d.Name(), func(f *model.Decl) { u.fillFunction(f, d) })
	return u.byName[d.Name()]
}

func (u *unit) fillFunction(f *model.Decl, d *cc.Declarator) {
	t, ok := d.Type().(*cc.FunctionType)
	if !ok {
		giveUp(nil, "a variable")
	}
	if t.IsVariadic() {
		giveUp(nil, "a variadic function")
	}
	f.Kind, f.Go = model.Func, u.functionName(f)
	if f.Go != "" {
		f.Prototype = u.declaration(t, f.CName())
	}
	f.Discouraged = u.deprecated(d)
	if t.Result().Kind() != cc.Void {
		f.Type = u.typeOf(f.CName(), t.Result())
	}

	b := &body{unit: u, decl: f, result: f.Type, locals: map[string]operand{}, needs: map[string]bool{}, ahead: map[string]bool{}}
	var args []operand
	for i, p := range parameters(t) {
		name := p.Name()
		if name == "" {
			name = fmt.Sprintf("arg%d", i)
		}
		param := model.Param{Go: localName(name), Type: u.typeOf(name, p.Type().Decay())}
		param.Passing = u.passing(f, name, param.Type, p.Type().Decay())
		f.Params = append(f.Params, param)
		b.locals[name] = operand{code: param.Go, typ: param.Type}
		args = append(args, b.locals[name])
	}
	if block := u.bodies[d.Name()]; block != nil {
		f.Body = b.block(block)
	} else {
		f.Symbol, f.Loads = true, true
		f.Body = b.finish(b.enterC(fmt.Sprintf("find(c, &sym_%s)", f.Name), t, args))
	}
	f.Body = strings.TrimSpace(f.Body)
	f.Needs = slices.Sorted(maps.Keys(b.needs))
	f.Returns = u.convention(f, t.Result())
}

// functionName is empty for a function that is private, or that a macro of its name hides.
func (u *unit) functionName(f *model.Decl) string {
	name := f.CName()
	if m := u.ast.Macros[f.Name]; private(name) || m != nil && m.IsFnLike {
		return ""
	}
	if name == strings.ToUpper(name) {
		return name
	}
	return u.goName(name)
}

func (u *unit) deprecated(d *cc.Declarator) bool {
	t := d.Type().(*cc.FunctionType)
	return slices.ContainsFunc([]*cc.Attributes{t.Attributes(), t.Result().Attributes()}, func(a *cc.Attributes) bool {
		return a != nil && a.IsAttrSet("deprecated")
	})
}

func parameters(t *cc.FunctionType) []*cc.Parameter {
	params := t.Parameters()
	if len(params) == 1 && params[0].Type().Kind() == cc.Void {
		return nil
	}
	return params
}

func (u *unit) passing(f *model.Decl, name, goType string, t cc.Type) model.Passing {
	pointer, ok := t.(*cc.PointerType)
	if !ok {
		return ""
	}
	readOnly := pointer.Elem().Attributes() != nil && pointer.Elem().Attributes().IsConst()
	switch {
	case readOnly && goType == "*byte" && u.lib.NullableStrings.Match(name):
		return model.NullableString
	case readOnly && goType == "*byte":
		return model.String
	case readOnly && slices.Contains(u.lib.Padded, goType):
		return model.Padded
	case strings.HasPrefix(name, "bad_") && len(f.Params) > 0 && goType == "*"+f.Params[len(f.Params)-1].Type:
		return model.Rejected
	}
	return ""
}

func (u *unit) convention(f *model.Decl, result cc.Type) model.Convention {
	for _, convention := range slices.Sorted(maps.Keys(u.lib.Conventions)) {
		if u.lib.Conventions[convention].Match(f.CName()) {
			return convention
		}
	}
	switch {
	case result.Kind() == cc.Void:
		return model.Void
	case f.Type == "*byte":
		return model.Text
	case !f.Calls:
		return model.Value
	case isPointer(f.Type):
		return model.Pointer
	case f.Type == "int32", f.Type == "int64" && len(f.Params) > 0 && f.Params[0].Type == u.lib.PostsOn:
		return model.Status
	case f.Type == "int64":
		return model.Count
	}
	return model.Value
}
