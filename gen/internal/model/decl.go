// Package model describes the declarations of a C library in Go's terms. The
// parser produces it, the manifest stores it, and the emitter prints it.
package model

import "strings"

// Kind says what a declaration is.
type Kind string

// The kinds of declaration.
const (
	Const   Kind = "const"
	Enum    Kind = "enum"
	Struct  Kind = "struct"
	Union   Kind = "union"
	Opaque  Kind = "opaque" // a struct that the headers name and never define
	Typedef Kind = "typedef"
	Func    Kind = "func"
	Skipped Kind = "skipped" // left unbound, with a reason
)

// Convention says how a function's C result becomes its Go results.
type Convention string

// The conventions.
const (
	Void    Convention = "void"
	Value   Convention = "value"   // the result, as it is
	Status  Convention = "status"  // an error
	Count   Convention = "count"   // a number that is not negative, or an error
	Coded   Convention = "coded"   // the function's own failure code beside an error
	Pointer Convention = "pointer" // a pointer, or an error where C gives NULL
	Text    Convention = "text"    // a C string, copied
)

// MacroPrefix starts the Name of a function-like macro, which a function may share.
const MacroPrefix = "macro "

// Decl is one declaration. Types are written as Go source, as the
// declaration's own package would write them.
type Decl struct {
	// Name is the C spelling: "FI_MSG", "struct fi_info" or, for a member's
	// unnamed type, "struct ibv_send_wr.wr".
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	History

	// Go is empty for a function that only other functions call.
	Go     string `json:"go,omitempty"`
	Header string `json:"header,omitempty"`
	// Discouraged is set where the header itself deprecates the name.
	Discouraged bool   `json:"discouraged,omitempty"`
	Reason      string `json:"reason,omitempty"`

	// Type is a constant's type, the integer under an enum or a typedef, or a
	// function's C result.
	Type  string `json:"type,omitempty"`
	Value string `json:"value,omitempty"`
	// Group is the Name of the enum that a constant belongs to.
	Group string `json:"group,omitempty"`

	Fields []Field `json:"fields,omitempty"`
	Views  []View  `json:"views,omitempty"`

	Function
	// Position is the file and line, for messages.
	Position string `json:"-"`
}

// History is what no single release's headers can tell.
type History struct {
	First Release `json:"first"`
	Last  Release `json:"last"`
	// Dropped is the first release after Last that lacks the name.
	Dropped Release `json:"dropped,omitzero"`
	// Absent is set when the headers most recently read lack the name.
	Absent bool `json:"absent,omitempty"`
	// Joined gives the first release of each member that came after its struct.
	Joined map[string]Release `json:"joined,omitempty"`
	// Was is the value that a constant had up to release Until.
	Was   string  `json:"was,omitempty"`
	Until Release `json:"until,omitzero"`
	// Manual is a function's manual page, as in "fi_msg(3)".
	Manual string `json:"manual,omitempty"`
}

// Field is a field of a Go mirror. Padding and a union's storage have no C name.
type Field struct {
	C    string `json:"c,omitempty"`
	Go   string `json:"go"`
	Type string `json:"type"`
}

// View is a member that a method gives access to: one of a union's, or a flexible array.
type View struct {
	Field
	// Base is the field that Offset counts from; empty means the whole struct.
	Base     string `json:"base,omitempty"`
	Offset   int64  `json:"offset,omitempty"`
	Flexible bool   `json:"flexible,omitempty"`
}

// Function holds what only a function has.
type Function struct {
	// Prototype is an exported function's declaration in C.
	Prototype string     `json:"prototype,omitempty"`
	Params    []Param    `json:"params,omitempty"`
	Returns   Convention `json:"returns,omitempty"`
	// Symbol is set when the shared library exports the function.
	Symbol bool `json:"symbol,omitempty"`
	// Loads is set when the function may call a symbol, so the library may be missing.
	Loads bool `json:"loads,omitempty"`
	// Calls is set when the function may enter C at all.
	Calls bool `json:"calls,omitempty"`
	// Body is Go source, with C's calling convention.
	Body string `json:"body,omitempty"`
	// Needs lists what Body uses, in the terms of [Decl.Offers].
	Needs []string `json:"needs,omitempty"`
}

// Passing says how an exported function takes a parameter.
type Passing string

// The ways of passing, other than as it is.
const (
	String         Passing = "string"   // a Go string
	NullableString Passing = "nullable" // a Go string, where "" is NULL
	Padded         Passing = "padded"   // copied, with zeroes behind it
	Rejected       Passing = "rejected" // becomes a result: the first request that was not posted
)

// Param is a function's parameter.
type Param struct {
	Go      string  `json:"go"`
	Type    string  `json:"type"`
	Passing Passing `json:"passing,omitempty"`
}

// CName is Name without the mark of a function-like macro.
func (d *Decl) CName() string { return strings.TrimPrefix(d.Name, MacroPrefix) }

// Raw names the unexported Go function that holds Body.
func (d *Decl) Raw() string { return strings.ReplaceAll(d.Name, " ", "_") }

// Members returns the fields and views that have a C name.
func (d *Decl) Members() []Field {
	var members []Field
	for _, f := range d.Fields {
		if f.C != "" {
			members = append(members, f)
		}
	}
	for _, v := range d.Views {
		members = append(members, v.Field)
	}
	return members
}

// Signature is a function's parameter types and C result.
func (d *Decl) Signature() string {
	types := make([]string, len(d.Params))
	for i, p := range d.Params {
		types[i] = p.Type
	}
	return strings.TrimSpace(d.Raw() + "(" + strings.Join(types, ", ") + ") " + d.Type)
}

// FieldOffer identifies one field of d, with its type.
func (d *Decl) FieldOffer(f Field) string { return d.Go + "." + f.Go + " " + f.Type }

// ViewOffer identifies one view of d, with its type.
func (d *Decl) ViewOffer(v View) string { return d.Go + "." + v.Go + "() " + v.Type }

// Offers lists what a function's body may rely on d for. The body of a
// function that the current headers lack stays usable while all it needs is offered.
func (d *Decl) Offers() []string {
	if d.Kind == Func {
		return []string{d.Signature()}
	}
	var offers []string
	for _, f := range d.Fields {
		offers = append(offers, d.FieldOffer(f))
	}
	for _, v := range d.Views {
		offers = append(offers, d.ViewOffer(v))
	}
	return offers
}
