package emit

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// constants prints, header by header, those that belong to no named enum.
func (p *printer) constants() {
	byHeader := map[string][]*model.Decl{}
	var errnos []*model.Decl
	for _, d := range p.ofKind(model.Const) {
		if d.Group == "" {
			byHeader[d.Header] = append(byHeader[d.Header], d)
		}
		if d.Type == "Errno" {
			errnos = append(errnos, d)
		}
	}
	for _, header := range slices.Sorted(maps.Keys(byHeader)) {
		p.printf("// Constants of <%s>.\n", header)
		p.constantBlock(byHeader[header])
	}
	if len(errnos) > 0 {
		p.printf("// name returns the C name of e, or \"\".\nfunc (e Errno) name() string {\n")
		p.nameSwitch("e", errnos)
		p.printf("return \"\"\n}\n")
	}
}

func (p *printer) constantBlock(decls []*model.Decl) {
	p.printf("const (\n")
	for _, d := range decls {
		p.doc(d)
		p.printf("%s %s = %s\n", d.Go, d.Type, d.Value)
	}
	p.printf(")\n\n")
}

// enums prints each named enum with its constants, and the typedefs.
func (p *printer) enums() {
	groups := map[string][]*model.Decl{}
	for _, d := range p.ofKind(model.Const) {
		groups[d.Group] = append(groups[d.Group], d)
	}
	for _, d := range p.ofKind(model.Enum, model.Typedef) {
		p.doc(d, d.Go+" is "+d.Name+".")
		p.printf("type %s %s\n\n", d.Go, d.Type)
		values := groups[d.Name]
		if len(values) == 0 {
			continue
		}
		slices.SortStableFunc(values, byValue)
		typed := slices.ContainsFunc(values, func(v *model.Decl) bool { return v.Type != "" })
		if typed {
			p.printf("// The values of [%s].\n", d.Go)
		} else {
			p.printf("// The values of [%s]. They are untyped, since C keeps them in plain integers.\n", d.Go)
		}
		p.constantBlock(values)
		if typed {
			p.printf("// String returns the C name of v.\nfunc (v %s) String() string {\n", d.Go)
			p.nameSwitch("v", values)
			p.printf("return \"%s(\" + strconv.FormatInt(int64(v), 10) + \")\"\n}\n\n", d.Go)
		}
	}
}

func byValue(a, b *model.Decl) int {
	x, _ := new(big.Int).SetString(a.Value, 0)
	y, _ := new(big.Int).SetString(b.Value, 0)
	return x.Cmp(y)
}

// nameSwitch returns each value's name. Of two names, one that is not dropped wins.
func (p *printer) nameSwitch(variable string, decls []*model.Decl) {
	decls = slices.Clone(decls)
	slices.SortStableFunc(decls, func(a, b *model.Decl) int {
		return cmp.Or(byValue(a, b), cmp.Compare(a.Dropped, b.Dropped), cmp.Compare(len(a.Name), len(b.Name)))
	})
	p.printf("switch %s {\n", variable)
	for _, d := range slices.CompactFunc(decls, func(a, b *model.Decl) bool { return a.Value == b.Value }) {
		p.printf("case %s:\nreturn %q\n", d.Go, d.Name)
	}
	p.printf("}\n")
}
