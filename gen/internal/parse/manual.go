package parse

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// FindManuals gives each function the manual page that describes it, from the
// pages installed beside the include folder, if there are any.
func (h *Headers) FindManuals(folder string) {
	titles := map[string]string{} // a page's file name to the page that it is or links to
	var pages []page
	for _, dir := range []string{"../man/man3", "../share/man/man3"} {
		dir = filepath.Join(folder, dir)
		for _, name := range glob(dir, "*.3*") {
			p := readPage(filepath.Join(dir, name))
			titles[pageTitle(name)] = p.title
			if p.title == pageTitle(name) {
				pages = append(pages, p)
			}
		}
	}
	for _, d := range h.Decls {
		if d.Kind != model.Func || d.Go == "" {
			continue
		}
		title := titles[d.CName()]
		// A page describes a function if it gives its prototype, not if it only mentions it.
		prototype := regexp.MustCompile(`\b` + d.CName() + `\s*\(\s*"?\s*(void|const|struct|enum|int|u?int\d+_t|fid_t|fi_addr_t)\b`)
		for _, p := range pages {
			if title == "" && bytes.Contains(p.text, []byte(d.CName())) && prototype.Match(p.text) {
				title = p.title
			}
		}
		if title != "" {
			d.Manual = title + "(3)"
		}
	}
}

type page struct {
	title string
	text  []byte
}

func pageTitle(file string) string {
	title, _, _ := strings.Cut(filepath.Base(file), ".")
	return title
}

// readPage follows links. A page that cannot be read has no text, and describes nothing.
func readPage(file string) page {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	text, _ := os.ReadFile(file)
	if unzipped, err := gzip.NewReader(bytes.NewReader(text)); err == nil {
		text, _ = io.ReadAll(unzipped)
	}
	if target, ok := bytes.CutPrefix(text, []byte(".so ")); ok {
		return page{title: pageTitle(string(target))}
	}
	return page{pageTitle(file), text}
}
