package parse

import (
	"fmt"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// calleeName returns the name that n calls, or "" if it calls a member.
func calleeName(n *cc.PostfixExpression) string {
	if name, ok := unwrap(n.PostfixExpression).(*cc.PrimaryExpression); ok && n.Case == cc.PostfixExpressionCall {
		return name.Token.SrcStr()
	}
	return ""
}

func (b *body) arguments(n *cc.PostfixExpression) []operand {
	var args []operand
	for list := n.ArgumentExpressionList; list != nil; list = list.ArgumentExpressionList {
		args = append(args, b.expression(list.AssignmentExpression))
	}
	return args
}

func (b *body) call(n *cc.PostfixExpression) operand {
	name := calleeName(n)
	if _, local := b.locals[name]; name == "" || local {
		t := n.PostfixExpression.Type().Decay().(*cc.PointerType).Elem().(*cc.FunctionType)
		return b.enterC(b.expression(n.PostfixExpression).code, t, b.arguments(n))
	}
	d, _ := unwrap(n.PostfixExpression).(*cc.PrimaryExpression).ResolvedTo().(*cc.Declarator)
	if d == nil || b.header(d) == "" {
		giveUp(n, "a call of %s, which is not part of the library", name)
	}
	callee, args := b.function(d), b.arguments(n)
	if callee.Returns == "" || len(args) != len(callee.Params) {
		giveUp(n, "a call of %s, which is not bound", name)
	}
	b.needs[callee.Signature()] = true
	b.decl.Calls, b.decl.Loads = b.decl.Calls || callee.Calls, b.decl.Loads || callee.Loads
	code := []string{"c"}
	for i, arg := range args {
		code = append(code, b.convert(n, arg, callee.Params[i].Type).code)
	}
	return operand{code: callee.Raw() + "(" + strings.Join(code, ", ") + ")", typ: callee.Type}
}

// enterC calls the C function at address through the trampoline for its signature.
func (b *body) enterC(address string, t *cc.FunctionType, args []operand) operand {
	params := parameters(t)
	if t.IsVariadic() || len(params) != len(args) {
		giveUp(nil, "a variadic call")
	}
	b.decl.Calls = true
	trampoline := model.Trampoline{Borrows: b.lib.Borrowers.Match(b.decl.CName())}
	code := []string{address}
	for i, p := range params {
		class := b.class(p.Type().Decay())
		if representation, ok := b.integer(args[i].typ); ok && class == voidPointer && representation == word {
			class = word.String() // a pointer that Go holds as a number
		}
		trampoline.Params = append(trampoline.Params, class)
		code = append(code, b.convert(nil, args[i], class).code)
	}
	if t.Result().Kind() != cc.Void {
		trampoline.Result = b.class(t.Result())
	}
	v := operand{code: fmt.Sprintf("c.%s(%s)", trampoline.Name(), strings.Join(code, ", ")), typ: trampoline.Result}
	if isPointer(v.typ) {
		return b.convert(nil, v, b.goType(t.Result()))
	}
	return v
}

// class is the Go type in which a trampoline passes t.
func (b *body) class(t cc.Type) string {
	switch {
	case t.Kind() == cc.Ptr:
		return voidPointer
	case t.Kind() == cc.Bool:
		return "bool"
	case cc.IsIntegerType(t) && t.Size() <= 8:
		return integerOf(t).String()
	}
	giveUp(nil, "a call that passes or returns %s by value", t)
	return ""
}

// zeroing translates the calls of the C library that clear one whole object, and gives "" for any other.
func (b *body) zeroing(n *cc.PostfixExpression) string {
	name := calleeName(n)
	if name != "memset" && !table.Initialisers.Match(name) {
		return ""
	}
	args := b.arguments(n)
	elem, typed := strings.CutPrefix(args[0].typ, "*")
	whole := typed && args[1].constant && args[1].bits == 0
	if whole && name == "memset" {
		list := n.ArgumentExpressionList
		pointer, ok := list.AssignmentExpression.Type().(*cc.PointerType)
		size := list.ArgumentExpressionList.ArgumentExpressionList.AssignmentExpression.Value()
		whole = ok && size == cc.UInt64Value(pointer.Elem().Size())
	}
	if !whole {
		giveUp(n, "a call of %s that does more than clear one object", name)
	}
	return fmt.Sprintf("%s = *new(%s)\n", b.dereference(n, args[0]).code, elem)
}
