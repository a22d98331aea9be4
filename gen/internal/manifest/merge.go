package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// Change is one line of the report.
type Change struct {
	Verb   string // added, changed or removed
	Name   string
	Detail string
}

func (c Change) String() string {
	if c.Detail == "" {
		return fmt.Sprintf("%-7s %s", c.Verb, c.Name)
	}
	return fmt.Sprintf("%-7s %s: %s", c.Verb, c.Name, c.Detail)
}

// Merge takes in what a release declares and returns how that differs from the
// release read before. The headers decide all that they declare, and every other
// name stays as it was. LeftOut reports whether a header is merely not installed.
func (m *Manifest) Merge(release model.Release, decls []*model.Decl, leftOut func(header string) bool) []Change {
	known := map[string]*model.Decl{}
	for _, d := range m.Decls {
		known[d.Name] = d
	}
	var changes []Change
	for _, d := range decls {
		old := known[d.Name]
		delete(known, d.Name)
		switch {
		case old == nil:
			d.First, d.Last = release, release
			changes = append(changes, Change{"added", d.Name, d.Reason})
			continue
		case old.Absent:
			changes = append(changes, Change{"added", d.Name, d.Reason})
		default:
			changes = append(changes, differences(old, d)...)
		}
		inherit(d, old, release)
	}
	m.Decls = slices.Clone(decls)
	for _, d := range known {
		m.Decls = append(m.Decls, d)
		if leftOut(d.Header) {
			continue
		}
		detail := "kept from release " + d.Last.String()
		if release >= d.Last && (d.Dropped == 0 || release < d.Dropped) {
			d.Dropped, detail = release, "kept, as deprecated"
		}
		if !d.Absent {
			changes = append(changes, Change{"removed", d.Name, detail})
		}
		d.Absent = true
	}
	m.Release = release
	slices.SortFunc(m.Decls, func(a, b *model.Decl) int { return strings.Compare(a.Name, b.Name) })
	slices.SortStableFunc(changes, func(a, b Change) int { return cmp.Or(strings.Compare(a.Verb, b.Verb), strings.Compare(a.Name, b.Name)) })
	return changes
}

// inherit carries old's history over to d, the same name as release declares it.
func inherit(d, old *model.Decl, release model.Release) {
	manual := cmp.Or(old.Manual, d.Manual)
	d.History = old.History
	d.First, d.Last, d.Absent, d.Manual = min(old.First, release), max(old.Last, release), false, manual
	if release >= d.Dropped {
		d.Dropped = 0
	}
	if release > old.Last && d.Kind == model.Const && d.Value != old.Value && !strings.HasSuffix(d.Name, "_VERSION") {
		d.Was, d.Until = old.Value, old.Last
	}

	d.Joined = maps.Clone(old.Joined)
	before := memberTypes(old)
	for _, member := range d.Members() {
		joined, recorded := d.Joined[member.C]
		_, had := before[member.C]
		if recorded && release < joined || !recorded && !had && release > old.Last {
			if d.Joined == nil {
				d.Joined = map[string]model.Release{}
			}
			d.Joined[member.C] = release
		}
	}
}

func memberTypes(d *model.Decl) map[string]string {
	types := map[string]string{}
	for _, member := range d.Members() {
		types[member.C] = member.Type
	}
	return types
}

func differences(old, d *model.Decl) []Change {
	var changes []Change
	compare := func(name, what, before, after string) {
		if before != after {
			changes = append(changes, Change{"changed", name, fmt.Sprintf("%s %s, was %s", what, cmp.Or(after, "none"), cmp.Or(before, "none"))})
		}
	}
	compare(d.Name, "kind", string(old.Kind), string(d.Kind))
	compare(d.Name, "Go name", old.Go, d.Go)
	compare(d.Name, "value", old.Value, d.Value)
	switch {
	case d.Kind != model.Func:
		compare(d.Name, "type", old.Type, d.Type)
	case old.Signature() != d.Signature():
		compare(d.Name, "signature", old.Signature(), d.Signature())
	case old.Body != d.Body:
		changes = append(changes, Change{"changed", d.Name, "its body"})
	}
	if d.Discouraged && !old.Discouraged {
		changes = append(changes, Change{"changed", d.Name, "deprecated by its header"})
	}

	before, after := memberTypes(old), memberTypes(d)
	for name, goType := range after {
		if _, had := before[name]; had {
			compare(d.Name+"."+name, "type", before[name], goType)
		} else {
			changes = append(changes, Change{"added", d.Name + "." + name, ""})
		}
	}
	for name := range before {
		if _, has := after[name]; !has {
			changes = append(changes, Change{"removed", d.Name + "." + name, ""})
		}
	}
	if len(changes) == 0 && (!slices.Equal(old.Fields, d.Fields) || !slices.Equal(old.Views, d.Views)) {
		changes = append(changes, Change{"changed", d.Name, "its layout"})
	}
	return changes
}
