package emit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// functions prints the exported functions, which put Go's conventions on the bodies.
func (p *printer) functions() {
	for _, d := range p.ofKind(model.Func) {
		if d.Go != "" {
			p.function(d)
		}
	}
}

// wrapper is an exported function in the making.
type wrapper struct {
	params, args, notes []string
	// strings are the parameters that must hold no NUL.
	strings []string
	// rejected names the parameter that starts a list of requests, if a result tells where posting stopped.
	rejected, rejectedType string
}

func wrap(d *model.Decl) wrapper {
	w := wrapper{args: []string{"&c"}}
	for i, param := range d.Params {
		arg, goType := param.Go, param.Type
		switch param.Passing {
		case model.String:
			arg, goType = "call.String("+arg+")", "string"
			w.strings = append(w.strings, param.Go)
		case model.NullableString:
			arg, goType = "call.NullableString("+arg+")", "string"
			w.strings = append(w.strings, param.Go)
			w.notes = append(w.notes, "An empty "+param.Go+" is NULL.")
		case model.Padded:
			arg = "call.Padded(" + arg + ")"
		case model.Rejected:
			w.rejected, w.rejectedType = d.Params[i-1].Go, d.Params[i-1].Type
			w.args = append(w.args, "&bad")
			w.notes = append(w.notes, "With an error, it returns the first request that was not posted.")
			continue
		}
		w.params, w.args = append(w.params, param.Go+" "+goType), append(w.args, arg)
	}
	return w
}

func (p *printer) function(d *model.Decl) {
	w := wrap(d)
	result, zero, fails, body := p.results(d, w, d.Raw()+"("+strings.Join(w.args, ", ")+")")

	summary := d.Go + " calls " + d.CName()
	if d.Name != d.CName() {
		summary = d.Go + " does what the macro " + d.CName() + " does"
	}
	if manual := cmp.Or(d.Manual, p.lib.Overview); manual != "" {
		summary += "; see " + manual + "."
	} else {
		summary += ", which has no manual page; see <" + d.Header + ">."
	}
	if d.Returns == model.Coded {
		w.notes = append(w.notes, "With an error, it returns the function's own failure code.")
	}
	p.doc(d, append([]string{summary}, w.notes...)...)

	if fails && result != "" {
		result, zero = "("+result+", error)", zero+", "
	} else if fails {
		result = "error"
	}
	p.printf("func %s(%s) %s {\n", d.Go, strings.Join(w.params, ", "), result)
	if fails && !d.Symbol {
		p.printf("if !call.Supported {\nreturn %scall.ErrUnsupported\n}\n", zero)
	}
	if fails && len(w.strings) > 0 {
		p.printf("if err := call.CheckStrings(%s); err != nil {\nreturn %serr\n}\n", strings.Join(w.strings, ", "), zero)
	}
	p.printf("var c call.Frame\n%s\n}\n\n", body)
}

// details prints the part of a doc comment that gives the C prototype and describes the parameters.
func (p *printer) details(d *model.Decl) {
	p.printf("//\n")
	p.fill("//\t", "//\t\t", strings.Split(strings.ReplaceAll(d.Prototype, ", ", ",\n"), "\n"))
	heading := "//\n// Parameters:\n"
	for _, param := range d.Params {
		if text := p.lib.Parameters.Describe(d.CName(), param.Go); text != "" {
			p.printf("%s", heading)
			p.fill("//   - "+param.Go+": ", "//     ", strings.Fields(text+"."))
			heading = ""
		}
	}
}

// results returns the function's result other than its error, that result's zero value,
// whether it has an error, and the statements that make the call and return.
func (p *printer) results(d *model.Decl, w wrapper, call string) (result, zero string, fails bool, body string) {
	status, counted, nilError := "call.Status", "call.Counted", "call.NilError"
	if p.lib.NegatedErrors {
		status, counted, nilError = "status", "counted", "nilError"
	}
	if d.Type == "int32" && d.Returns != model.Value && d.Returns != model.Coded {
		call = "int64(" + call + ")"
	}
	switch d.Returns {
	case model.Status:
		if w.rejected != "" {
			// Starting bad at the list tells escape analysis what C may store there.
			return w.rejectedType, "nil", true, fmt.Sprintf("bad := %s\nif err := %s(&c, %s); err != nil {\nreturn bad, err\n}\nreturn nil, nil", w.rejected, status, call)
		}
		return "", "", true, fmt.Sprintf("return %s(&c, %s)", status, call)
	case model.Count:
		return "int", "0", true, fmt.Sprintf("return %s(&c, %s)", counted, call)
	case model.Coded:
		return d.Type, "0", true, fmt.Sprintf("r := %s\nreturn r, call.Coded(&c, int64(r))", call)
	case model.Pointer:
		return d.Type, "nil", true, fmt.Sprintf("if r := %s; r != nil {\nreturn r, nil\n}\nreturn nil, %s(&c)", call, nilError)
	case model.Void:
		switch {
		case d.Loads && !p.lib.Releasers.Match(d.CName()):
			return "", "", true, call + "\nreturn c.Err"
		case d.Calls && !d.Loads:
			return "", "", false, call + "\nc.Must(" + fmt.Sprintf("%q", d.CName()) + ")"
		}
		return "", "", false, call
	}
	result, zero = d.Type, zeroValue(d.Type)
	if d.Returns == model.Text {
		result, zero, call = "string", `""`, "call.GoString("+call+")"
	}
	switch {
	case d.Loads:
		return result, zero, true, fmt.Sprintf("r := %s\nif c.Err != nil {\nreturn %s, c.Err\n}\nreturn r, nil", call, zero)
	case d.Calls:
		return result, zero, false, fmt.Sprintf("r := %s\nc.Must(%q)\nreturn r", call, d.CName())
	}
	return result, zero, false, "return " + call
}

func zeroValue(goType string) string {
	switch {
	case goType == "bool":
		return "false"
	case goType == "unsafe.Pointer" || strings.HasPrefix(goType, "*"):
		return "nil"
	}
	return "0"
}

// bodies prints each function with C's conventions, under its C name.
func (p *printer) bodies() {
	offered := map[string]bool{}
	for _, d := range slices.Concat(p.Decls, p.imported) {
		for _, offer := range d.Offers() {
			offered[offer] = true
		}
	}
	for _, d := range p.ofKind(model.Func) {
		params := []string{"c *call.Frame"}
		for _, param := range d.Params {
			params = append(params, param.Go+" "+param.Type)
		}
		body := d.Body
		if i := slices.IndexFunc(d.Needs, func(need string) bool { return !offered[need] }); i >= 0 {
			body = fmt.Sprintf("// %s lacks %s.\n%s", p.release(p.Release), d.Needs[i], refusal(d.Type))
		}
		p.printf("func %s(%s) %s {\n%s\n}\n\n", d.Raw(), strings.Join(params, ", "), d.Type, body)
	}
}

// refusal is the body of a function that is not there to be called.
func refusal(result string) string {
	switch result {
	case "":
		return "c.Refuse()\nreturn"
	case "int32", "int64":
		return "c.Refuse()\nreturn call.NotImplemented"
	}
	return "c.Refuse()\nreturn " + zeroValue(result)
}
