package parse

import (
	"go/token"
	"slices"
	"strings"
)

// goName turns fi_mr_reg into MrReg. A name that starts with an underscore is
// private to the header, and is not exported.
func (u *unit) goName(name string) string {
	bare := strings.TrimLeft(name, "_")
	for _, prefix := range u.lib.Prefixes {
		if rest, ok := strings.CutPrefix(bare, prefix); ok && token.IsIdentifier(camel(rest)) {
			bare = rest
		}
	}
	if private(name) {
		return localName(bare)
	}
	return camel(bare)
}

// typeName is goName for a type. C lets a struct share a function's name, and Go does not.
func (u *unit) typeName(tag string) string {
	if bare := strings.TrimSuffix(tag, "_t"); u.definition(bare) == nil {
		tag = bare
	}
	name := u.goName(tag)
	if u.functions[name] {
		return name + "Args"
	}
	return name
}

func memberName(name string) string {
	if private(name) {
		return localName(name)
	}
	return camel(name)
}

func private(name string) bool { return strings.HasPrefix(name, "_") }

func camel(name string) string {
	var b strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if word != "" {
			b.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return b.String()
}

// reserved are the identifiers that generated function bodies rely on.
var reserved = []string{
	"c", "r", "err", "call", "sys", "verbs", "unsafe", "find", "status", "counted", "nilError",
	"nil", "true", "false", "int", "bool", "byte", "string", "error", "uintptr",
}

// localName names a parameter or a variable.
func localName(name string) string {
	name = camel(name)
	if name == "" {
		return "arg"
	}
	name = strings.ToLower(name[:1]) + name[1:]
	if token.IsKeyword(name) || slices.Contains(reserved, name) {
		return name + "Arg"
	}
	return name
}
