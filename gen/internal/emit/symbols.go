package emit

import (
	"fmt"
	"slices"

	"github.com/weft-fabric/weft/gen/internal/manifest"
	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

func symbolVersion(lib *table.Library, name string) (version string, known bool) {
	for _, v := range lib.SymbolVersions {
		if slices.Contains(v.Functions, name) {
			return v.Version, true
		}
	}
	return "", false
}

// api returns the newest release, up to the given one, whose symbol version the
// table knows, and the symbol versions up to that one's, newest first.
func api(lib *table.Library, release model.Release) (known model.Release, versions []string) {
	for _, v := range lib.InfoVersions {
		if v.From <= release {
			known, versions = min(release, v.Through), slices.Insert(versions, 0, v.Version)
		}
	}
	return known, versions
}

// Warnings says where the table of symbol versions does not cover m.
func Warnings(lib *table.Library, m *manifest.Manifest) []string {
	var warnings []string
	if known, versions := api(lib, m.Release); len(versions) > 0 && known != m.Release {
		warnings = append(warnings, fmt.Sprintf("the table of symbol versions does not know %s %v: keeping API %v and %s", lib.Project, m.Release, known, versions[0]))
	}
	for _, d := range m.Decls {
		if _, known := symbolVersion(lib, d.Name); d.Symbol && !known && !slices.Contains(lib.InfoSymbols, d.Name) {
			warnings = append(warnings, fmt.Sprintf("the table of symbol versions does not know %s: binding the library's default version", d.Name))
		}
	}
	return warnings
}

func (p *printer) symbols() {
	p.printf("// The functions that the shared library exports.\nvar (\n")
	for _, d := range p.ofKind(model.Func) {
		if d.Symbol {
			version, _ := symbolVersion(p.lib, d.Name)
			p.printf("sym_%s = call.Symbol{Name: %[1]q, Version: %q, Since: %q}\n", d.Name, version, p.release(d.First))
		}
	}
	p.printf(")\n\n")
	if len(p.lib.InfoSymbols) == 0 {
		return
	}
	known, versions := api(p.lib, p.Release)
	p.printf("// generatedAPI is the newest API that the generated layouts serve.\nconst generatedAPI Release = %d<<16 | %d\n\n", known.Major(), known.Minor())
	p.printf("// infoVersions are the versions of infoSymbols that the generated layouts serve, newest first.\nvar infoVersions = %#v\n\n", versions)
	p.printf("// infoSymbols must agree on the layout of fi_info.\nvar infoSymbols = []*call.Symbol{")
	for _, name := range p.lib.InfoSymbols {
		p.printf("&sym_%s, ", name)
	}
	p.printf("}\n")
}
