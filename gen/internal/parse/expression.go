package parse

import (
	"fmt"
	"strings"

	"modernc.org/cc/v4"
)

// unwrap removes parentheses and the grammar's wrappers.
func unwrap(e cc.ExpressionNode) cc.ExpressionNode {
	switch n := e.(type) {
	case *cc.PrimaryExpression:
		if n.Case == cc.PrimaryExpressionExpr {
			return unwrap(n.ExpressionList)
		}
	case *cc.ExpressionList:
		if n.ExpressionList == nil {
			return unwrap(n.AssignmentExpression)
		}
	case *cc.ConstantExpression:
		return unwrap(n.ConditionalExpression)
	}
	return e
}

// as translates e to a value of the Go type to.
func (b *body) as(e cc.ExpressionNode, to string) string {
	return b.convert(e, b.expression(e), to).code
}

func (b *body) expression(e cc.ExpressionNode) operand {
	e = unwrap(e)
	if v, ok := b.folded(e); ok {
		return v
	}
	switch n := e.(type) {
	case *cc.PrimaryExpression:
		return b.primary(n)
	case *cc.PostfixExpression:
		return b.postfix(n)
	case *cc.UnaryExpression:
		return b.unary(n)
	case *cc.CastExpression:
		if offset, ok := b.offsetof(n); ok {
			return offset
		}
		return b.convert(n, b.expression(n.CastExpression), b.goType(n.Type()))
	case *cc.ConditionalExpression:
		if n.ExpressionList != nil {
			return b.closure(n.Type(), func() string { return b.returning(n) })
		}
	case *cc.MultiplicativeExpression:
		return b.binary(n, n.Token.SrcStr(), n.MultiplicativeExpression, n.CastExpression)
	case *cc.AdditiveExpression:
		return b.binary(n, n.Token.SrcStr(), n.AdditiveExpression, n.MultiplicativeExpression)
	case *cc.ShiftExpression:
		return b.binary(n, n.Token.SrcStr(), n.ShiftExpression, n.AdditiveExpression)
	case *cc.AndExpression:
		return b.binary(n, "&", n.AndExpression, n.EqualityExpression)
	case *cc.ExclusiveOrExpression:
		return b.binary(n, "^", n.ExclusiveOrExpression, n.AndExpression)
	case *cc.InclusiveOrExpression:
		return b.binary(n, "|", n.InclusiveOrExpression, n.ExclusiveOrExpression)
	case *cc.RelationalExpression:
		return b.comparison(n, n.Token.SrcStr(), n.RelationalExpression, n.ShiftExpression)
	case *cc.EqualityExpression:
		return b.comparison(n, n.Token.SrcStr(), n.EqualityExpression, n.RelationalExpression)
	case *cc.LogicalAndExpression:
		return b.logical("&&", n.LogicalAndExpression, n.InclusiveOrExpression)
	case *cc.LogicalOrExpression:
		return b.logical("||", n.LogicalOrExpression, n.LogicalAndExpression)
	}
	giveUp(e, "the expression %s", cc.NodeSource(e))
	return operand{}
}

// folded returns e's value if that is the same on every architecture and on
// every release, which a size or an offset is not.
func (b *body) folded(e cc.ExpressionNode) (operand, bool) {
	var bits uint64
	switch v := e.Value().(type) {
	case cc.Int64Value:
		bits = uint64(v)
	case cc.UInt64Value:
		bits = uint64(v)
	default:
		return operand{}, false
	}
	plain := true
	walk(e, func(node cc.Node) {
		switch n := node.(type) {
		case *cc.PostfixExpression, *cc.AssignmentExpression:
			plain = false
		case *cc.UnaryExpression:
			plain = plain && n.Case != cc.UnaryExpressionSizeofExpr && n.Case != cc.UnaryExpressionSizeofType
		case *cc.PrimaryExpression:
			_, variable := n.ResolvedTo().(*cc.Declarator)
			_, parameter := n.ResolvedTo().(*cc.Parameter)
			plain = plain && !variable && !parameter
		}
	})
	if !plain {
		return operand{}, false
	}
	return b.constant(bits, b.goType(e.Type())), true
}

func (b *body) primary(n *cc.PrimaryExpression) operand {
	switch n.Case {
	case cc.PrimaryExpressionIdent:
		if v, ok := b.locals[n.Token.SrcStr()]; ok {
			return v
		}
	case cc.PrimaryExpressionString:
		if text, ok := n.Value().(cc.StringValue); ok {
			return operand{code: fmt.Sprintf("call.String(%q)", strings.TrimSuffix(string(text), "\x00")), typ: "*byte"}
		}
	case cc.PrimaryExpressionStmt:
		return b.statementExpression(n)
	}
	giveUp(n, "the use of %s", cc.NodeSource(n))
	return operand{}
}

func (b *body) postfix(n *cc.PostfixExpression) operand {
	switch n.Case {
	case cc.PostfixExpressionSelect, cc.PostfixExpressionPSelect:
		return b.member(n, b.expression(n.PostfixExpression), n.Token2.SrcStr())
	case cc.PostfixExpressionCall:
		return b.call(n)
	case cc.PostfixExpressionIndex:
		base := b.expression(n.PostfixExpression)
		if elem, ok := elementOf(base.typ); ok {
			return operand{code: fmt.Sprintf("%s[%s]", base.tight(), b.as(n.ExpressionList, "int64")), typ: elem}
		}
		return b.dereference(n, b.offsetPointer(n, base, "+", n.ExpressionList))
	}
	giveUp(n, "the expression %s", cc.NodeSource(n))
	return operand{}
}

// member selects from a struct or a union, or from a pointer to one.
func (b *body) member(at cc.Node, of operand, name string) operand {
	record := b.byType[strings.TrimPrefix(of.typ, "*")]
	if record == nil {
		giveUp(at, "the member %s of %s", name, of.typ)
	}
	base := of.tight()
	if of.address != "" {
		base = of.address
	}
	typed := func(goType string) string {
		if !b.imported[record] {
			return goType
		}
		prefix := goType[:strings.LastIndexAny(goType, "*]")+1]
		if qualified := b.lib.Imports.Package + "." + goType[len(prefix):]; b.byType[qualified] != nil {
			return prefix + qualified
		}
		return goType
	}
	for _, f := range record.Fields {
		if f.C == name {
			b.needs[record.FieldOffer(f)] = true
			return operand{code: base + "." + f.Go, typ: typed(f.Type)}
		}
	}
	for _, v := range record.Views {
		if v.C == name && !v.Flexible {
			b.needs[record.ViewOffer(v)] = true
			return b.dereference(at, operand{code: base + "." + v.Go + "()", typ: "*" + typed(v.Type)})
		}
	}
	giveUp(at, "the member %s of %s", name, record.Name)
	return operand{}
}

func (b *body) dereference(at cc.Node, pointer operand) operand {
	elem, ok := strings.CutPrefix(pointer.typ, "*")
	if !ok {
		giveUp(at, "a dereference of %s", pointer.typ)
	}
	if object, ok := strings.CutPrefix(pointer.code, "&"); ok {
		return operand{code: object, typ: elem}
	}
	return operand{code: "*" + pointer.tight(), typ: elem, loose: true, address: pointer.tight()}
}

func (b *body) unary(n *cc.UnaryExpression) operand {
	switch n.Case {
	case cc.UnaryExpressionAddrof:
		return b.expression(n.CastExpression).pointer()
	case cc.UnaryExpressionDeref:
		if callee, ok := unwrap(n.CastExpression).(*cc.PostfixExpression); ok && calleeName(callee) == "__errno_location" {
			b.decl.Calls = true
			return operand{code: "c.Errno", typ: b.goType(n.Type())}
		}
		if n.CastExpression.Type().Decay().(*cc.PointerType).Elem().Kind() == cc.Function {
			return b.expression(n.CastExpression)
		}
		return b.dereference(n, b.expression(n.CastExpression))
	case cc.UnaryExpressionNot:
		v := b.expression(n.CastExpression)
		if v.typ == "bool" {
			return operand{code: "!" + v.tight(), typ: "bool"}
		}
		return operand{code: v.tight() + " == " + zeroOf(v.typ), typ: "bool", loose: true}
	case cc.UnaryExpressionPlus, cc.UnaryExpressionMinus, cc.UnaryExpressionCpl:
		typ := b.goType(n.Type())
		op := strings.ReplaceAll(n.Token.SrcStr(), "~", "^")
		return operand{code: op + b.convert(n, b.expression(n.CastExpression), typ).tight(), typ: typ, loose: true}
	case cc.UnaryExpressionSizeofExpr:
		return b.size("Sizeof", b.expression(n.UnaryExpression).code)
	case cc.UnaryExpressionSizeofType:
		return b.size("Sizeof", "*new("+b.goType(n.TypeName.Type())+")")
	}
	giveUp(n, "the expression %s", cc.NodeSource(n))
	return operand{}
}

func (b *body) size(function, of string) operand {
	b.integers["uint64"] = word
	return operand{code: fmt.Sprintf("uint64(unsafe.%s(%s))", function, of), typ: "uint64"}
}

// offsetof recognises what that macro expands to: (size_t)&((T *)0)->member.
func (b *body) offsetof(n *cc.CastExpression) (operand, bool) {
	address, ok := unwrap(n.CastExpression).(*cc.UnaryExpression)
	if !ok || address.Case != cc.UnaryExpressionAddrof || !cc.IsIntegerType(n.Type()) {
		return operand{}, false
	}
	selection, ok := unwrap(address.CastExpression).(*cc.PostfixExpression)
	if !ok || selection.Case != cc.PostfixExpressionPSelect {
		return operand{}, false
	}
	base := b.expression(selection.PostfixExpression)
	if !base.constant {
		return operand{}, false
	}
	member := b.member(n, operand{code: base.typ[1:] + "{}", typ: base.typ[1:]}, selection.Token2.SrcStr())
	if member.address != "" {
		giveUp(n, "the offset of a union's member")
	}
	return b.size("Offsetof", member.code), true
}

func (b *body) binary(at cc.Node, op string, left, right cc.ExpressionNode) operand {
	l := b.expression(left)
	if isPointer(l.typ) {
		return b.offsetPointer(at, l, op, right)
	}
	if !cc.IsIntegerType(left.Type()) || !cc.IsIntegerType(right.Type()) {
		giveUp(at, "%s on these types", op)
	}
	r := b.expression(right)
	typ := b.goType(cc.IntegerPromotion(left.Type()))
	if op != "<<" && op != ">>" {
		typ = b.goType(cc.UsualArithmeticConversions(left.Type(), right.Type()))
		r = b.convert(at, r, typ)
	}
	if l = b.convert(at, l, typ); l.constant {
		l = operand{code: typ + "(" + l.code + ")"}
	}
	return operand{code: l.tight() + " " + op + " " + r.tight(), typ: typ, loose: true}
}

func (b *body) offsetPointer(at cc.Node, base operand, op string, count cc.ExpressionNode) operand {
	if op != "+" && op != "-" || !cc.IsIntegerType(count.Type()) || !isPointer(base.typ) {
		giveUp(at, "this pointer arithmetic")
	}
	offset := strings.TrimPrefix(op, "+") + b.convert(at, b.expression(count), "int64").tight()
	if base.typ != voidPointer && base.typ != "*byte" {
		offset += "*int64(unsafe.Sizeof(*" + base.tight() + "))"
	}
	sum := operand{code: "unsafe.Add(" + b.convert(at, base, voidPointer).code + ", " + offset + ")", typ: voidPointer}
	return b.convert(at, sum, base.typ)
}

func (b *body) comparison(at cc.Node, op string, left, right cc.ExpressionNode) operand {
	l, r := b.expression(left), b.expression(right)
	typ := l.typ
	switch {
	case cc.IsIntegerType(left.Type()) && cc.IsIntegerType(right.Type()):
		// A small constant of type int compares alike in any integer type.
		if small := r.constant && r.bits < 128 && r.typ == "int32"; l.typ != r.typ && !small || l.typ == "bool" {
			typ = b.goType(cc.UsualArithmeticConversions(left.Type(), right.Type()))
		}
	case op != "==" && op != "!=":
		giveUp(at, "%s on these types", op)
	case l.typ != r.typ && (!r.constant || r.bits != 0):
		typ = voidPointer
	}
	return operand{code: b.convert(at, l, typ).tight() + " " + op + " " + b.convert(at, r, typ).tight(), typ: "bool", loose: true}
}

func (b *body) logical(op string, left, right cc.ExpressionNode) operand {
	side := func(e cc.ExpressionNode) string {
		v := b.convert(e, b.expression(e), "bool")
		if _, or := unwrap(e).(*cc.LogicalOrExpression); or && op == "&&" {
			return v.tight()
		}
		return v.code
	}
	return operand{code: side(left) + " " + op + " " + side(right), typ: "bool", loose: true}
}
