package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// tableNames are the tables that may hold Weft's keys in an application's file.
var tableNames = []string{"weft", "dma-libfabric"}

// Load reads a TOML or JSON file, lets WEFT_* variables override it, validates
// the result, and fills in the defaults.
//
// Keys stand at the top level, or in a [weft] or [dma-libfabric] table, and
// then the rest of the file is the application's. An unknown key is an error.
// Whatever is wrong with the content comes back as [*Error] values.
func Load(path string) (Config, error) {
	data, err := readBounded(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := parse(path, data)
	if err != nil {
		return Config{}, err
	}
	return c.WithEnv()
}

// readBounded stops one byte past the limit, so that a pipe or a device is as safe as a file.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

func parse(path string, data []byte) (Config, error) {
	if len(data) > maxFileSize {
		return Config{}, &Error{File: path, Reason: fmt.Sprintf("the file is larger than the limit of %d MiB; is it the right one?", maxFileSize>>20)}
	}
	text, err := decodeText(data)
	if err != nil {
		return Config{}, &Error{File: path, Reason: err.Error()}
	}

	var c Config
	var faults []*fault
	root, err := parseDocument(path, text)
	if syntax, ok := errors.AsType[*fault](err); ok {
		// A complaint about the end of the file belongs to its last line.
		syntax.offset = max(0, min(syntax.offset, len(bytes.TrimRight(text, " \t\n"))))
		faults = []*fault{syntax}
	} else if err != nil {
		return Config{}, &Error{File: path, Reason: err.Error()}
	} else {
		faults = c.readDocument(root)
	}

	slices.SortStableFunc(faults, func(a, b *fault) int { return a.offset - b.offset })
	var problems []error
	for i, f := range faults {
		if i == maxProblems {
			problems = append(problems, &Error{File: path, Reason: "there is more; mend these first"})
			break
		}
		line := 1 + bytes.Count(text[:f.offset], []byte("\n"))
		problems = append(problems, &Error{File: path, Line: line, Key: f.key, Reason: f.reason})
	}
	return c, errors.Join(problems...)
}

// parseDocument goes by the content where it can, since a pipe or a mounted
// secret has no telling name. No TOML document starts with a brace.
func parseDocument(path string, text []byte) (*value, error) {
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return &value{kind: table}, nil
	case start[0] == '{':
		return parseJSON(text)
	}
	root, err := parseTOML(text)
	if err != nil && strings.EqualFold(filepath.Ext(path), ".json") {
		if root, err = parseJSON(text); err == nil {
			return nil, &fault{reason: fmt.Sprintf(`the file holds %v; write one object, such as {"providers": ["tcp"]}`, root)}
		}
	}
	return root, err
}

// readDocument finds Weft's keys, at the top level or in their table, and stores them in c.
func (c *Config) readDocument(root *value) []*fault {
	var ours, stray []entry
	shared := false
	for _, e := range root.entries {
		if slices.Contains(tableNames, e.key) {
			ours = append(ours, e)
		} else if _, isKey := settingFor(e.key); isKey {
			stray = append(stray, e)
		} else {
			shared = true
		}
	}
	if len(ours) == 0 {
		return c.readKeys(root, true)
	}

	first := ours[0]
	if len(ours) > 1 {
		return []*fault{{ours[1].offset, ours[1].key, fmt.Sprintf("the file already has a [%s] table; merge the two", first.key)}}
	}
	if first.value.kind != table && first.value.kind != null {
		return []*fault{{first.offset, first.key, fmt.Sprintf("found %v; write one table, [%s], with the keys under it", first.value, first.key)}}
	}
	faults := c.readKeys(first.value, false)
	for _, e := range stray {
		// Many a server has a bind or an endpoint of its own.
		if shared && (e.key == "bind" || e.key == "endpoint") {
			continue
		}
		faults = append(faults, &fault{e.offset, e.key, fmt.Sprintf("it stands outside the [%s] table, and would be ignored; move it in", first.key)})
	}
	return faults
}

func (c *Config) readKeys(t *value, topLevel bool) []*fault {
	var faults []*fault
	seen := map[string]bool{}
	for _, e := range t.entries {
		var err error
		switch s, known := settingFor(e.key); {
		case len(faults) > maxProblems:
			return faults
		case !known:
			err = unknownKey(e, topLevel)
		case seen[e.key]:
			err = errors.New("the key is set twice; keep one")
		default:
			seen[e.key] = true
			err = s.assign(c, e.value)
		}
		if err != nil {
			faults = append(faults, &fault{e.offset, e.key, err.Error()})
		}
	}
	return faults
}

func unknownKey(e entry, topLevel bool) error {
	if key, ok := likelyMeant(e.key, keys()); ok {
		return fmt.Errorf("unknown key; did you mean %q?", key)
	}
	if !topLevel || e.value.kind != table {
		return fmt.Errorf("unknown key; the keys are %s", strings.Join(keys(), ", "))
	}
	if name, ok := likelyMeant(e.key, tableNames); ok {
		return fmt.Errorf("unknown table; did you mean [%s]?", name)
	}
	return errors.New("unknown table; to share this file with an application, put Weft's keys in a [weft] table, even an empty one")
}
