package emit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

const supported = "cgo && linux && (amd64 || arm64)"

// cType is the C type in which a trampoline takes goType. A pointer is a char *:
// given a void *, cgo would refuse any address inside a Go object that holds
// pointers, such as that of the field in which a caller wants a new handle.
func cType(goType string) string {
	switch goType {
	case "":
		return "void"
	case "unsafe.Pointer":
		return "char *"
	case "bool":
		return "_Bool"
	}
	return goType + "_t"
}

// Trampolines writes the one cgo file through which decls enter C, and its stand-in for builds without cgo.
func Trampolines(decls []*model.Decl) (Files, error) {
	byName := map[string]model.Trampoline{}
	for _, d := range decls {
		for _, t := range model.Trampolines(d.Body) {
			byName[t.Name()] = t
		}
	}
	var c, methods, stubs strings.Builder
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		t := byName[name]
		c.WriteString(cFunction(t))
		params, args := []string{"fn Func"}, []string{"C.uintptr_t(fn)"}
		for i, goType := range t.Params {
			conversion := "C." + cType(goType)
			if goType == "unsafe.Pointer" {
				conversion = "(*C.char)"
			}
			params, args = append(params, fmt.Sprintf("a%d %s", i, goType)), append(args, fmt.Sprintf("%s(a%d)", conversion, i))
		}
		head := fmt.Sprintf("func (c *Frame) %s(%s) %s {\n", name, strings.Join(params, ", "), t.Result)
		r, finish := "_", ""
		if t.Result != "" {
			r, finish = "r", "return "+t.Result+"(r)\n"
		}
		fmt.Fprintf(&methods, "%sif fn == 0 {\n%s\n}\n%s, errno := C.weft_%s(%s)\nc.setErrno(errno)\n%s}\n\n", head, refusal(t.Result), r, name, strings.Join(args, ", "), finish)
		fmt.Fprintf(&stubs, "%s%s\n}\n\n", head, refusal(t.Result))
	}
	file := func(constraint, preamble, body string) string {
		return fmt.Sprintf(banner+"//go:build %s\n\npackage call\n\n%s\nimport \"unsafe\"\n\n%s", "", constraint, preamble,
			strings.ReplaceAll(body, "call.NotImplemented", "NotImplemented"))
	}
	files := Files{}
	return files, errors.Join(
		files.add("sys/internal/call/ztrampolines.go", file(supported, "/*\n#include <stdint.h>\n"+c.String()+"*/\nimport \"C\"\n", methods.String())),
		files.add("sys/internal/call/ztrampolines_unsupported.go", file("!("+supported+")", "", stubs.String())),
	)
}

func cFunction(t model.Trampoline) string {
	name := "weft_" + t.Name()
	params, types, args := []string{"uintptr_t fn"}, []string{}, []string{}
	for i, goType := range t.Params {
		params = append(params, fmt.Sprintf("%s a%d", cType(goType), i))
		types, args = append(types, cType(goType)), append(args, fmt.Sprintf("a%d", i))
	}
	if len(types) == 0 {
		types = []string{"void"}
	}
	directives, keyword := "", "return "
	if t.Borrows {
		directives = fmt.Sprintf("#cgo noescape %s\n#cgo nocallback %[1]s\n", name)
	}
	if t.Result == "" {
		keyword = ""
	}
	text := fmt.Sprintf("\n%sstatic %s %s(%s) {\n\t%s((%[2]s (*)(%[6]s))fn)(%s);\n}\n",
		directives, cType(t.Result), name, strings.Join(params, ", "), keyword, strings.Join(types, ", "), strings.Join(args, ", "))
	return strings.ReplaceAll(text, "* ", "*")
}
