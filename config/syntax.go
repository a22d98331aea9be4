package config

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"
)

// slips are the common reasons why a line does not parse, the surest first. A
// parser can only say which character it did not expect.
var slips = []struct {
	line *regexp.Regexp
	fix  string
}{
	{regexp.MustCompile(`^[^#]*[“”„‘’«»]`), `the line has curly quotes; retype them as plain "`},
	{regexp.MustCompile(`^[^#]*[\x{2000}-\x{200f}\x{202f}\x{2060}\x{3000}\x{feff}]`), "the line has an unusual space or an invisible character; retype it"},
	{regexp.MustCompile("^\\s*```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^\s*(<{7}|={7}|>{7})`), "resolve the merge conflict"},
	{regexp.MustCompile(`(^|\s)(//|/\*|;)`), "a comment starts with # in TOML, and JSON has none"},
	{regexp.MustCompile(`^\s*(---|[\w-]+\s*:)`), `write key = value in TOML, or "key": value in JSON; YAML is not read`},
	{regexp.MustCompile(`[=:]\s*(True|TRUE|False|FALSE)\b`), "write true or false in lower case"},
	{regexp.MustCompile(`^\s*[\w-]+\s*=\s*(#|$)`), "give the key a value, or remove the line"},
	{regexp.MustCompile(`^\s*[\w-]+\s*=\s*(null|None|nil)\b`), "TOML has no null; remove the line to get the default"},
	{regexp.MustCompile(`^\s*[\w-]+\s*=\s*(0\d+|\d+([, ]\d{3})+)\s*(#|$)`), "write the number as plain digits, with no separator or leading zero"},
	{regexp.MustCompile(`^\s*"?[\w-]+"?\s*[=:][\s\[]*([A-Za-z]|[\d.]+ ?[A-Za-z]|\d+\.\d+\.)[^"']*$`), `put text in double quotes, as in "tcp", "1.5s" or "127.0.0.1"`},
	{regexp.MustCompile(`^\s*[\w-]+\s*=\s*"[^"]*"\s*,\s*"`), `put a list in brackets, as in ["efa-direct", "tcp"]`},
	{regexp.MustCompile(`^\s*[\w-]+\s*=.*,\s*$`), "remove the comma at the end of the line"},
}

var leadingKey = regexp.MustCompile(`^[\s{]*"?([\w-]+)"?\s*[=:]`)

// explainSyntax adds the key and the likely fix to a parser's complaint.
func explainSyntax(path string, text []byte, f *fault) *fault {
	// A complaint about the end of the file belongs to its last line.
	f.offset = min(f.offset, len(bytes.TrimRight(text, " \t\n")))
	start := bytes.LastIndexByte(text[:f.offset], '\n') + 1
	line, _, _ := bytes.Cut(text[start:], []byte("\n"))
	isJSON := strings.HasPrefix(f.reason, "not valid JSON")
	// One line of JSON can hold many keys; the one at fault is the last before the error.
	if comma := bytes.LastIndex(text[start:f.offset], []byte(`, "`)); isJSON && comma >= 0 {
		line = line[comma+1:]
	}
	line = line[:min(len(line), 500)]
	if match := leadingKey.FindSubmatch(line); match != nil {
		f.key = string(match[1])
	}
	if fix := likelyFix(path, line, text[:f.offset], text[f.offset:], isJSON); fix != "" {
		f.reason += "; " + fix
	}
	return f
}

func likelyFix(path string, line, before, after []byte, isJSON bool) string {
	if ext := strings.ToLower(filepath.Ext(path)); ext == ".yaml" || ext == ".yml" {
		return "YAML is not read; write the file in TOML or JSON"
	}
	if isJSON && len(after) > 0 {
		switch after[0] {
		case '}', ']':
			if bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")) {
				return "remove the comma after the last item"
			}
		case '\'':
			return "JSON takes double quotes only"
		case '#':
			return "JSON has no comments"
		}
	}
	for _, slip := range slips {
		if slip.line.Match(line) {
			return slip.fix
		}
	}
	return ""
}
