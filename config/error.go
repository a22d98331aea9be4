package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is one thing wrong with a configuration. Where there are several, they
// are joined as by [errors.Join], one to a line.
type Error struct {
	// File is the path of the file at fault, if one is.
	File string
	// Line counts from 1. It is 0 if no one line is at fault.
	Line int
	// Key is the key or the environment variable at fault, if that is known.
	Key string
	// Reason says what is wrong, and how to mend it.
	Reason string
}

// Error returns "file:line: key: reason", without the parts that are not known.
func (e *Error) Error() string {
	var parts []string
	switch {
	case e.Line > 0:
		parts = append(parts, fmt.Sprintf("%s:%d", e.File, e.Line))
	case e.File != "":
		parts = append(parts, e.File)
	}
	if quoted := quote(e.Key); quoted != `"`+e.Key+`"` {
		parts = append(parts, quoted)
	} else if e.Key != "" {
		parts = append(parts, e.Key)
	}
	return strings.Join(append(parts, e.Reason), ": ")
}

// quote makes the user's text fit for a message: short, on one line, and with
// invisible and look-alike characters spelt out.
func quote(text string) string {
	if len(text) > maxNameLength {
		return strconv.QuoteToASCII(text[:maxNameLength]) + "..."
	}
	return strconv.QuoteToASCII(text)
}

// suggest lists the choices, after the one that word is likely a slip for.
func suggest[S ~string](word string, choices []S) string {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	all := strings.Join(names, ", ")
	if name, ok := likelyMeant(word, names); ok {
		return fmt.Sprintf("did you mean %q? The choices are %s", name, all)
	}
	return "use one of " + all
}

// likelyMeant finds the name that word misspells or abbreviates.
func likelyMeant(word string, names []string) (string, bool) {
	if name, edits := nearest(word, names); edits <= max(2, len(name)/3) && edits < len(word) {
		return name, true
	}
	for _, name := range names {
		if w := squeeze(word); len(w) >= 4 && strings.Contains(squeeze(name), w) {
			return name, true
		}
	}
	return "", false
}

// nearest returns the name that the fewest edits turn word into, and their number.
func nearest(word string, names []string) (best string, edits int) {
	word = squeeze(word[:min(len(word), maxNameLength)])
	for _, name := range names {
		if n := levenshtein.ComputeDistance(word, squeeze(name)); best == "" || n < edits {
			best, edits = name, n
		}
	}
	return best, edits
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// squeeze drops what differs between maxInFlight, max-in-flight and MAX_IN_FLIGHT.
func squeeze(name string) string { return separators.Replace(strings.ToLower(name)) }
