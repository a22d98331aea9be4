package model

import (
	"regexp"
	"strings"
)

// Trampoline is a method of call.Frame that calls C functions of one signature.
// Its name spells the signature: Call_i_pq returns an int32 and takes a pointer and a uint64.
type Trampoline struct {
	// Borrows is set when the function keeps no pointer and never calls Go. The name then starts with Lend.
	Borrows bool
	Result  string // a Go type; empty for void
	Params  []string
}

const letters = "vpbacshiulq"

// letterTypes has the Go type of each of letters.
var letterTypes = []string{"", "unsafe.Pointer", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"}

var trampolineCall = regexp.MustCompile(`\bc\.(Call|Lend)_([` + letters + `])_([` + letters + `]*)\(`)

// Name returns the method's name.
func (t Trampoline) Name() string {
	spell := func(types ...string) string {
		var word strings.Builder
		for _, goType := range types {
			for i, candidate := range letterTypes {
				if candidate == goType {
					word.WriteByte(letters[i])
				}
			}
		}
		return word.String()
	}
	verb := "Call_"
	if t.Borrows {
		verb = "Lend_"
	}
	return verb + spell(t.Result) + "_" + spell(t.Params...)
}

// Trampolines returns those that a function's body calls.
func Trampolines(body string) []Trampoline {
	var found []Trampoline
	for _, m := range trampolineCall.FindAllStringSubmatch(body, -1) {
		t := Trampoline{Borrows: m[1] == "Lend", Result: letterTypes[strings.Index(letters, m[2])]}
		for _, letter := range m[3] {
			t.Params = append(t.Params, letterTypes[strings.IndexRune(letters, letter)])
		}
		found = append(found, t)
	}
	return found
}
