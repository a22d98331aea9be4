package parse

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"modernc.org/cc/v4"

	"github.com/weft-fabric/weft/gen/internal/model"
	"github.com/weft-fabric/weft/gen/internal/table"
)

// unit is the state of parsing one library.
type unit struct {
	lib    *table.Library
	folder string
	ast    *cc.AST

	// What the translation unit holds, the system's headers included.
	records     []*cc.StructOrUnionSpecifier
	enums       []*cc.EnumSpecifier
	declarators []*cc.Declarator // at file scope, in source order
	bodies      map[string]*cc.CompoundStatement
	defined     map[string]cc.Node // "struct tag" to its definition
	aliases     map[string]string  // a tag to the macro that renames it

	byName    map[string]*model.Decl // ours and the imported library's
	byType    map[string]*model.Decl // by Go type as this package writes it
	imported  map[*model.Decl]bool
	functions map[string]bool // the Go names that functions take
	usedTypes map[string]bool // the Go types that some member or function has
	integers  map[string]integer

	decls    []*model.Decl
	files    []string
	failures []error
}

func newUnit(lib *table.Library, folder string, ast *cc.AST, imported []*model.Decl) *unit {
	u := &unit{
		lib: lib, folder: folder, ast: ast,
		bodies: map[string]*cc.CompoundStatement{}, defined: map[string]cc.Node{}, aliases: map[string]string{},
		byName: map[string]*model.Decl{}, byType: map[string]*model.Decl{}, imported: map[*model.Decl]bool{},
		functions: map[string]bool{}, usedTypes: map[string]bool{}, integers: map[string]integer{},
	}
	for _, d := range imported {
		u.byName[d.Name], u.byType[lib.Imports.Package+"."+d.Go], u.imported[d] = d, d, true
	}
	for list := ast.TranslationUnit; list != nil; list = list.TranslationUnit {
		u.collect(list.ExternalDeclaration)
	}
	for name, m := range ast.Macros {
		if target := soleToken(m); u.definition(target) != nil && u.header(m) != "" {
			u.aliases[target] = name
		}
	}
	for _, d := range u.declarators {
		if _, ok := d.Type().(*cc.FunctionType); ok && !d.IsTypename() && u.header(d) != "" {
			u.functions[u.goName(d.Name())] = true
		}
	}
	return u
}

func (u *unit) collect(external *cc.ExternalDeclaration) {
	if f := external.FunctionDefinition; f != nil {
		u.declarators = append(u.declarators, f.Declarator)
		u.bodies[f.Declarator.Name()] = f.CompoundStatement
	}
	if external.Declaration == nil {
		return
	}
	for list := external.Declaration.InitDeclaratorList; list != nil; list = list.InitDeclaratorList {
		u.declarators = append(u.declarators, list.InitDeclarator.Declarator)
	}
	walk(external.Declaration, func(node cc.Node) {
		switch n := node.(type) {
		case *cc.StructOrUnionSpecifier:
			u.records = append(u.records, n)
			if n.Case == cc.StructOrUnionSpecifierDef {
				u.defined[tagged(n.Type())] = n
			}
		case *cc.EnumSpecifier:
			if n.EnumeratorList != nil {
				u.enums = append(u.enums, n)
				u.defined[tagged(n.Type())] = n
			}
		}
	})
}

// definition finds the struct, union or enum that has the tag.
func (u *unit) definition(tag string) cc.Node {
	for _, keyword := range []string{"struct ", "union ", "enum "} {
		if n := u.defined[keyword+tag]; n != nil {
			return n
		}
	}
	return nil
}

// header returns the name of the header that holds n if it is one of the library's, or "".
func (u *unit) header(n cc.Node) string {
	name, err := filepath.Rel(u.folder, n.Position().Filename)
	if err != nil || !u.lib.Owns.Match(name) || table.SkipReason(u.lib.SkippedHeaders, name) != "" {
		return ""
	}
	if !slices.Contains(u.files, name) {
		u.files = append(u.files, name)
	}
	return name
}

// untranslatable is the panic by which the translation of one declaration gives up.
type untranslatable struct {
	at   cc.Node // nil means the declaration itself
	what string
}

func giveUp(at cc.Node, format string, args ...any) {
	panic(untranslatable{at, fmt.Sprintf(format, args...)})
}

// bind adds the declaration at n, unless the table skips it. Fill completes it, and may give up.
func (u *unit) bind(n cc.Node, name string, fill func(*model.Decl)) *model.Decl {
	d := &model.Decl{Name: name, Header: u.header(n), Position: position(n)}
	u.byName[name] = d
	u.decls = append(u.decls, d)
	if d.Reason = table.SkipReason(u.lib.Skips, d.CName()); d.Reason != "" {
		d.Kind = model.Skipped
		return d
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case untranslatable:
			at := d.Position
			if r.at != nil && u.header(r.at) != "" {
				at = position(r.at)
			}
			u.failures = append(u.failures, fmt.Errorf("%s: %s: cannot translate %s", at, d.CName(), r.what))
		default:
			panic(r)
		}
	}()
	fill(d)
	return d
}

func position(n cc.Node) string {
	p := n.Position()
	return fmt.Sprintf("%s:%d", p.Filename, p.Line)
}

// walk visits root and every node under it.
func walk(root cc.Node, visit func(cc.Node)) {
	v := reflect.ValueOf(root)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return
	}
	visit(root)
	for field, value := range v.Elem().Fields() {
		if field.IsExported() && value.Kind() != reflect.Struct {
			if child, ok := value.Interface().(cc.Node); ok {
				walk(child, visit)
			}
		}
	}
}

// soleToken returns what an object-like macro stands for, if that is one token.
func soleToken(m *cc.Macro) string {
	if tokens := replacement(m); !m.IsFnLike && len(tokens) == 1 {
		return tokens[0]
	}
	return ""
}

func replacement(m *cc.Macro) []string {
	var tokens []string
	for _, token := range m.ReplacementList() {
		if text := strings.TrimSpace(token.SrcStr()); text != "" {
			tokens = append(tokens, text)
		}
	}
	return tokens
}

// glob matches under folder, whose own name may hold a pattern's special characters.
func glob(folder, pattern string) []string {
	matches, _ := fs.Glob(os.DirFS(folder), pattern) // fails only on a malformed pattern
	return matches
}
