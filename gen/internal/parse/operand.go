package parse

import (
	"strconv"
	"strings"

	"modernc.org/cc/v4"
)

// operand is a translated expression.
type operand struct {
	code string
	typ  string // the Go type; empty for void
	// loose is set when code needs parentheses to be part of a larger expression.
	loose bool
	// address is the pointer that code dereferences, if it does.
	address string
	// constant is set when bits, sign-extended, is the value.
	constant bool
	bits     uint64
}

func (v operand) tight() string {
	if v.loose {
		return "(" + v.code + ")"
	}
	return v.code
}

func (v operand) pointer() operand {
	if v.address != "" {
		return operand{code: v.address, typ: "*" + v.typ}
	}
	return operand{code: "&" + v.code, typ: "*" + v.typ, loose: true}
}

func elementOf(goType string) (string, bool) {
	if !strings.HasPrefix(goType, "[") {
		return "", false
	}
	_, elem, ok := strings.Cut(goType, "]")
	return elem, ok
}

func zeroOf(goType string) string {
	if isPointer(goType) {
		return "nil"
	}
	return "0"
}

// integer looks up the representation of a Go type.
func (b *body) integer(goType string) (integer, bool) {
	if i, ok := b.integers[goType]; ok {
		return i, true
	}
	if d := b.byType[goType]; d != nil && d.Type != "" {
		goType = d.Type
	}
	digits, signed := strings.CutPrefix(goType, "int")
	bits, err := strconv.ParseInt(strings.TrimPrefix(digits, "uint"), 10, 64)
	return integer{bits, signed}, err == nil
}

// constant is bits as a value of the Go type to, cut to size as C would.
func (b *body) constant(bits uint64, to string) operand {
	v := operand{typ: to, constant: true, bits: bits}
	i, isInteger := b.integer(to)
	switch {
	case to == "bool":
		v.code, v.bits = strconv.FormatBool(bits != 0), min(bits, 1)
	case isPointer(to) && bits == 0:
		v.code = "nil"
	case isPointer(to):
		v.code = b.convert(nil, operand{code: "call.Pointer(" + literal(bits) + ")", typ: voidPointer}, to).code
	case !isInteger:
		giveUp(nil, "a constant of type %s", to)
	case i.signed && bits>>(i.bits-1)&1 == 1:
		v.bits = bits | ^uint64(0)<<(i.bits-1)
		v.code, v.loose = strconv.FormatInt(int64(v.bits), 10), true
	default:
		v.bits = bits << (64 - i.bits) >> (64 - i.bits)
		v.code = literal(v.bits)
	}
	return v
}

// convert spells out a conversion that C makes implicitly or by a cast.
func (b *body) convert(at cc.Node, v operand, to string) operand {
	if v.typ == to {
		return v
	}
	if v.constant {
		return b.constant(v.bits, to)
	}
	if elem, ok := elementOf(v.typ); ok {
		return b.convert(at, operand{code: v.tight() + "[0]", typ: elem}.pointer(), to)
	}
	_, fromInteger := b.integer(v.typ)
	_, toInteger := b.integer(to)
	wrap := func(format, typ string) operand {
		return b.convert(at, operand{code: format + "(" + v.code + ")", typ: typ}, to)
	}
	switch {
	case to == "bool" && (fromInteger || isPointer(v.typ)):
		return operand{code: v.tight() + " != " + zeroOf(v.typ), typ: to, loose: true}
	case v.typ == "bool" && toInteger:
		return wrap("call.Int", "int32")
	case fromInteger && toInteger:
		return wrap(to, to)
	case fromInteger && isPointer(to):
		v = b.convert(at, v, "uint64")
		return wrap("call.Pointer", voidPointer)
	case v.typ == voidPointer && isPointer(to):
		return wrap("("+to+")", to)
	case v.typ == voidPointer && toInteger:
		return operand{code: to + "(uintptr(" + v.code + "))", typ: to}
	case isPointer(v.typ) && (toInteger || isPointer(to)):
		return wrap(voidPointer, voidPointer)
	}
	giveUp(at, "a conversion from %s to %s", v.typ, to)
	return operand{}
}
