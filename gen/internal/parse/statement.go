package parse

import (
	"fmt"
	"maps"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// body translates one inline function. It covers the C that such functions are
// written in: declarations, assignments, calls, if, goto and return. The Go that
// it writes has a *call.Frame named c, which enters C and stands in for errno.
type body struct {
	*unit
	decl   *model.Decl
	result string // the Go type that return statements give
	locals map[string]operand
	needs  map[string]bool
	// ahead holds the labels that a goto has named and that are still to come.
	ahead map[string]bool
}

func (b *body) block(block *cc.CompoundStatement) string {
	return b.items(block, func(last *cc.Statement) string { return b.statement(last) })
}

// items translates a block, leaving its last statement to the caller.
func (b *body) items(block *cc.CompoundStatement, last func(*cc.Statement) string) string {
	outer := maps.Clone(b.locals)
	defer func() { b.locals = outer }()
	var code strings.Builder
	for list := block.BlockItemList; list != nil; list = list.BlockItemList {
		switch item := list.BlockItem; {
		case item.Case == cc.BlockItemDecl:
			code.WriteString(b.declaration(item.Declaration))
		case item.Case != cc.BlockItemStmt:
			giveUp(item, "this part of a block")
		case list.BlockItemList == nil:
			code.WriteString(last(item.Statement))
		default:
			code.WriteString(b.statement(item.Statement))
		}
	}
	return code.String()
}

func (b *body) declaration(n *cc.Declaration) string {
	var code strings.Builder
	for list := n.InitDeclaratorList; list != nil; list = list.InitDeclaratorList {
		d, initializer := list.InitDeclarator.Declarator, list.InitDeclarator.Initializer
		if d.Name() == "__func__" { // the parser declares it in every function
			continue
		}
		if d.IsStatic() || d.IsExtern() || d.IsTypename() {
			giveUp(d, "%s, which is not an automatic variable", d.Name())
		}
		if len(b.ahead) > 0 {
			giveUp(d, "the declaration of %s between a goto and its label", d.Name())
		}
		v := operand{code: localName(d.Name()), typ: b.typeAt(d, d.Type())}
		b.locals[d.Name()] = v
		if initializer != nil && initializer.Case == cc.InitializerExpr {
			fmt.Fprintf(&code, "var %s %s = %s\n", v.code, v.typ, b.as(initializer.AssignmentExpression, v.typ))
		} else {
			fmt.Fprintf(&code, "var %s %s\n", v.code, v.typ)
			if initializer != nil {
				code.WriteString(b.designated(v, initializer.InitializerList))
			}
		}
		if d.ReadCount() == 0 && !d.AddressTaken() {
			fmt.Fprintf(&code, "_ = %s\n", v.code)
		}
	}
	return code.String()
}

// designated translates {0} and {.member = value}.
func (b *body) designated(v operand, list *cc.InitializerList) string {
	var code strings.Builder
	for ; list != nil; list = list.InitializerList {
		value := list.Initializer.AssignmentExpression
		if value == nil {
			giveUp(list, "a nested initializer")
		}
		if list.Designation == nil {
			if zero := b.expression(value); !zero.constant || zero.bits != 0 {
				giveUp(list, "an initializer that does not name its member")
			}
			continue
		}
		target := v
		for path := list.Designation.DesignatorList; path != nil; path = path.DesignatorList {
			if path.Designator.Case != cc.DesignatorField {
				giveUp(list, "this designator")
			}
			target = b.member(list, target, path.Designator.Token2.SrcStr())
		}
		fmt.Fprintf(&code, "%s = %s\n", target.code, b.as(value, target.typ))
	}
	return code.String()
}

func (b *body) statement(n *cc.Statement) string {
	switch n.Case {
	case cc.StatementCompound:
		return "{\n" + b.block(n.CompoundStatement) + "}\n"
	case cc.StatementExpr:
		if n.ExpressionStatement.ExpressionList == nil {
			return ""
		}
		return b.effect(n.ExpressionStatement.ExpressionList)
	case cc.StatementSelection:
		s := n.SelectionStatement
		if s.Case == cc.SelectionStatementSwitch {
			giveUp(n, "a switch")
		}
		code := "if " + b.as(s.ExpressionList, "bool") + " {\n" + b.branch(s.Statement) + "}"
		if s.Statement2 != nil {
			code += " else {\n" + b.branch(s.Statement2) + "}"
		}
		return code + "\n"
	case cc.StatementJump:
		switch s := n.JumpStatement; {
		case s.Case == cc.JumpStatementGoto:
			b.ahead[s.Token2.SrcStr()] = true
			return "goto " + localName(s.Token2.SrcStr()) + "\n"
		case s.Case == cc.JumpStatementReturn && s.ExpressionList == nil:
			return "return\n"
		case s.Case == cc.JumpStatementReturn:
			return b.returning(s.ExpressionList)
		}
	case cc.StatementLabeled:
		if s := n.LabeledStatement; s.Case == cc.LabeledStatementLabel && b.ahead[s.Token.SrcStr()] {
			delete(b.ahead, s.Token.SrcStr())
			return localName(s.Token.SrcStr()) + ":\n" + b.statement(s.Statement)
		}
	case cc.StatementIteration:
		giveUp(n, "a loop")
	}
	giveUp(n, "the statement %s", cc.NodeSource(n))
	return ""
}

func (b *body) branch(n *cc.Statement) string {
	if n.Case == cc.StatementCompound {
		return b.block(n.CompoundStatement)
	}
	return b.statement(n)
}

// returning returns e. Through lists the integer types that enclosing ?: operators give it on the way.
func (b *body) returning(e cc.ExpressionNode, through ...string) string {
	if c, ok := unwrap(e).(*cc.ConditionalExpression); ok && c.ExpressionList != nil {
		if cc.IsIntegerType(c.Type()) {
			through = append([]string{b.goType(c.Type())}, through...)
		}
		return "if " + b.as(c.LogicalOrExpression, "bool") + " {\n" + b.returning(c.ExpressionList, through...) + "}\n" +
			b.returning(c.ConditionalExpression, through...)
	}
	if b.result == "" {
		return b.effect(e) + "return\n"
	}
	v := b.expression(e)
	for _, goType := range through {
		v = b.convert(e, v, goType)
	}
	return "return " + b.convert(e, v, b.result).code + "\n"
}

// finish makes v, a call, the whole of the function.
func (b *body) finish(v operand) string {
	if b.result == "" {
		return v.code
	}
	return "return " + b.convert(nil, v, b.result).code
}

// effect translates an expression whose value is not used.
func (b *body) effect(e cc.ExpressionNode) string {
	switch n := unwrap(e).(type) {
	case *cc.AssignmentExpression:
		target := b.expression(n.UnaryExpression)
		value := b.expression(n.AssignmentExpression)
		if op := strings.TrimSuffix(n.Token.SrcStr(), "="); op != "" {
			if hasCall(n.UnaryExpression) {
				giveUp(n, "a compound assignment whose target calls a function")
			}
			value = b.binary(n, op, n.UnaryExpression, n.AssignmentExpression)
		}
		return target.code + " = " + b.convert(n, value, target.typ).code + "\n"
	case *cc.CastExpression:
		if n.Type().Kind() == cc.Void {
			return b.effect(n.CastExpression)
		}
	case *cc.PostfixExpression:
		if n.Case == cc.PostfixExpressionCall {
			if code := b.zeroing(n); code != "" {
				return code
			}
		}
	}
	v := b.expression(e)
	if v.typ == "" {
		return v.code + "\n"
	}
	return "_ = " + v.code + "\n"
}

func hasCall(e cc.ExpressionNode) (found bool) {
	walk(e, func(node cc.Node) {
		n, ok := node.(*cc.PostfixExpression)
		found = found || ok && n.Case == cc.PostfixExpressionCall
	})
	return found
}

// closure gives statements a value, as C's ?: and ({ }) do.
func (b *body) closure(t cc.Type, statements func() string) operand {
	outer := b.result
	defer func() { b.result = outer }()
	b.result = ""
	if t.Kind() != cc.Void {
		b.result = b.goType(t.Decay())
	}
	return operand{code: fmt.Sprintf("func() %s {\n%s}()", b.result, statements()), typ: b.result}
}

func (b *body) statementExpression(n *cc.PrimaryExpression) operand {
	walk(n.CompoundStatement, func(node cc.Node) {
		if _, ok := node.(*cc.JumpStatement); ok {
			giveUp(n, "a jump out of an expression")
		}
	})
	return b.closure(n.Type(), func() string {
		return b.items(n.CompoundStatement, func(last *cc.Statement) string {
			if last.Case != cc.StatementExpr {
				return b.statement(last)
			}
			return b.returning(last.ExpressionStatement.ExpressionList)
		})
	})
}
