package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const envPrefix = "WEFT_"

// FromEnv returns the defaults, overridden by WEFT_* variables.
func FromEnv() (Config, error) { return Config{}.WithEnv() }

// WithEnv returns c overridden by WEFT_* variables, validated, and with its
// defaults filled in. It is what [Load] does once the file is read, for a
// Config that an application decoded or built itself.
//
// A key's variable is its name in capitals, as in WEFT_MAX_IN_FLIGHT=128 or
// WEFT_PROVIDERS=efa-direct,tcp. An empty variable is ignored. So are other
// WEFT_ variables, except one so close to a key's that it must be a slip.
func (c Config) WithEnv() (Config, error) {
	var problems []error
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		name, text, _ := strings.Cut(variable, "=")
		suffix, ours := strings.CutPrefix(name, envPrefix)
		if !ours || strings.TrimSpace(text) == "" {
			continue
		}
		if err := c.setFromVariable(suffix, text); err != nil {
			problems = append(problems, &Error{Key: name, Reason: err.Error()})
		}
	}
	err := errors.Join(problems...)
	if err == nil {
		err = c.Validate()
	}
	if err != nil {
		return Config{}, err
	}
	return c.WithDefaults(), nil
}

func (c *Config) setFromVariable(suffix, text string) error {
	key, edits := nearest(suffix, keys())
	if s, _ := settingFor(key); suffix == strings.ToUpper(key) {
		return s.assign(c, scalarOf(unwrap(text)))
	}
	// Short names get no slack: WEFT_BIN and WEFT_KIND are somebody else's.
	if edits <= len(key)/6 {
		return fmt.Errorf("unknown variable; did you mean %s%s?", envPrefix, strings.ToUpper(key))
	}
	return nil
}

var quotes = strings.NewReplacer(`"`, "", "'", "")

// unwrap takes off the quotes and list brackets of a value that was copied from
// a file, or that an env-file reader passed on as they stood.
func unwrap(text string) string {
	text = strings.TrimSpace(quotes.Replace(text))
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}
