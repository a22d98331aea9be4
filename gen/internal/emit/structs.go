package emit

import (
	"fmt"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

func (p *printer) structs() {
	for _, d := range p.ofKind(model.Struct, model.Union, model.Opaque) {
		what := d.Name
		if parent, member, nested := strings.Cut(d.Name, "."); nested {
			what = fmt.Sprintf("the type of %s in %s", member, parent)
		}
		switch d.Kind {
		case model.Opaque:
			p.doc(d, d.Go+" is "+what+", whose members are private to the library.")
			p.printf("type %s struct{ _ [0]byte }\n\n", d.Go)
			continue
		case model.Union:
			p.doc(d, d.Go+" mirrors "+what+".", "Its members share one place, and each has a method.")
		default:
			p.doc(d, d.Go+" mirrors "+what+".")
		}
		p.printf("type %s struct {\n", d.Go)
		for _, f := range d.Fields {
			p.comment(p.joined(d, f))
			p.printf("%s %s\n", f.Go, f.Type)
		}
		p.printf("}\n\n")
		for _, v := range d.Views {
			p.view(d, v)
		}
	}
}

func (p *printer) joined(d *model.Decl, member model.Field) string {
	if release, ok := d.Joined[member.C]; ok {
		return "Added in " + p.release(release) + "."
	}
	return ""
}

func (p *printer) view(d *model.Decl, v model.View) {
	address := "unsafe.Pointer(s)"
	if v.Base != "" {
		address = "unsafe.Pointer(&s." + v.Base + ")"
	}
	if v.Offset != 0 {
		address = fmt.Sprintf("unsafe.Add(%s, %d)", address, v.Offset)
	}
	if v.Flexible {
		p.comment(fmt.Sprintf("%s returns the first n elements of %s, which follow s in memory. %s", v.Go, v.C, p.joined(d, v.Field)))
		p.printf("func (s *%s) %s(n int) []%s {\nif n == 0 {\nreturn nil\n}\nreturn unsafe.Slice((*%[3]s)(%s), n)\n}\n\n", d.Go, v.Go, v.Type, address)
		return
	}
	p.comment(fmt.Sprintf("%s points to the union member %s. %s", v.Go, v.C, p.joined(d, v.Field)))
	p.printf("func (s *%s) %s() *%s { return (*%[3]s)(%s) }\n\n", d.Go, v.Go, v.Type, address)
}
