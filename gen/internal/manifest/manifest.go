// Package manifest remembers each name of a library across releases: its first
// and last release, and its binding, so that it can outlive its header.
//
// A manifest is a file of JSON lines: one about the library, then one for each name, in order.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/weft-fabric/weft/gen/internal/model"
)

// Manifest is all that is known of one library.
type Manifest struct {
	// Release is the release that the bindings were last generated from.
	Release model.Release `json:"release"`
	Decls   []*model.Decl `json:"-"`
}

// Read reads a manifest. A file that does not exist is an empty one.
func Read(file string) (*Manifest, error) {
	m := new(Manifest)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return nil, err
	}
	for i, line := range bytes.Split(bytes.TrimSpace(text), []byte("\n")) {
		if i == 0 {
			if err = json.Unmarshal(line, m); err == nil && m.Release == 0 {
				err = errors.New("the first line names no release")
			}
		} else {
			d := new(model.Decl)
			if err = json.Unmarshal(line, d); err == nil && (d.First == 0 || d.Last == 0) {
				err = errors.New("the declaration lacks its first or its last release")
			}
			m.Decls = append(m.Decls, d)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
	}
	return m, nil
}

// Encode returns the manifest's file.
func (m *Manifest) Encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(m)
	for _, d := range m.Decls {
		err = errors.Join(err, encoder.Encode(d))
	}
	return text.Bytes(), err
}

// Guess returns the oldest release that can have all of decls, for headers that
// do not say which they are. Headers that lack nothing are the newest known.
func (m *Manifest) Guess(decls []*model.Decl) model.Release {
	present := map[string]bool{}
	for _, d := range decls {
		present[d.Name] = true
	}
	var least, newest model.Release
	lacking := false
	for _, d := range m.Decls {
		newest = max(newest, d.Last)
		if present[d.Name] {
			least = max(least, d.First)
		} else if d.Dropped == 0 {
			lacking = true
		}
	}
	if lacking {
		return least
	}
	return newest
}
