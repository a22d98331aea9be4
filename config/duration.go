package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

// Duration is a [time.Duration] that a file spells with its unit, as "1.5s" or
// "250 ms", or as Rust's serde does: { secs = 1, nanos = 500000000 }. A bare
// number other than 0 is refused, since its unit would be a guess.
type Duration time.Duration

// String returns the duration as [time.Duration.String] does.
func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error { return d.set(scalarOf(string(text))) }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (d *Duration) UnmarshalJSON(data []byte) error {
	v, err := parseJSON(data)
	if err != nil {
		return err
	}
	return d.set(v)
}

// UnmarshalTOML implements the Unmarshaler of github.com/BurntSushi/toml.
func (d *Duration) UnmarshalTOML(decoded any) error { return d.set(valueOf(decoded)) }

// UnmarshalYAML implements the unmarshaler that yaml.v2 and yaml.v3 both know.
func (d *Duration) UnmarshalYAML(unmarshal func(any) error) error {
	var decoded any
	if err := unmarshal(&decoded); err != nil {
		return err
	}
	return d.set(valueOf(decoded))
}

func (d Duration) check() error {
	if d != 0 && (d < minDuration || d > maxDuration) {
		return fmt.Errorf(`%v is out of range; write from %v to %v, with the unit, as in "1.5s"`, d, minDuration, maxDuration)
	}
	return nil
}

func (d *Duration) set(v *value) (err error) {
	var parsed time.Duration
	switch v.kind {
	case null:
		return nil
	case scalar:
		parsed, err = parseDuration(v.text)
	case table:
		parsed, err = parseSecsAndNanos(v)
	default:
		err = fmt.Errorf(`found %v; write a duration such as "1.5s"`, v)
	}
	if err == nil {
		*d = Duration(parsed)
	}
	return err
}

var (
	bareNumber   = regexp.MustCompile(`^[0-9_]{1,20}(\.[0-9]{1,9})?$`)
	durationTerm = regexp.MustCompile(`([0-9.]+)\s*(\pL+)\s*`)
)

// longUnits gives Go's unit for each word, in the singular, that people write instead.
var longUnits = map[string]string{
	"nanosecond": "ns", "nsec": "ns", "microsecond": "us", "usec": "us", "millisecond": "ms", "msec": "ms",
	"second": "s", "sec": "s", "minute": "m", "min": "m", "hour": "h", "hr": "h",
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	compact := durationTerm.ReplaceAllStringFunc(strings.ToLower(text), func(term string) string {
		parts := durationTerm.FindStringSubmatch(term)
		if unit, ok := longUnits[strings.TrimSuffix(parts[2], "s")]; ok {
			return parts[1] + unit
		}
		return parts[1] + parts[2]
	})
	d, err := time.ParseDuration(compact)
	switch {
	case err == nil:
		return d, nil
	case bareNumber.MatchString(text):
		digits := strings.ReplaceAll(text, "_", "")
		return 0, fmt.Errorf(`%s has no unit; write "%sms" or "%[2]ss"`, text, digits)
	default:
		return 0, fmt.Errorf(`%s is not a duration; write a number and a unit (ms, s, m or h), such as "1.5s"`, quote(text))
	}
}

func parseSecsAndNanos(v *value) (time.Duration, error) {
	const form = `write "1.5s" or { secs = 1, nanos = 500000000 }`
	const mostSecs = math.MaxInt64/int64(time.Second) - 1
	parts := map[string]time.Duration{}
	for _, e := range v.entries {
		most, known := map[string]int64{"secs": mostSecs, "nanos": 999_999_999}[e.key]
		if !known {
			return 0, fmt.Errorf("unknown key %s in a duration; %s", quote(e.key), form)
		}
		if _, again := parts[e.key]; again {
			return 0, fmt.Errorf("%s is set twice; keep one", e.key)
		}
		n, err := e.value.integer()
		if err != nil || n < 0 || n > most {
			return 0, fmt.Errorf("%s is %v; write a whole number from 0 to %d", e.key, e.value, most)
		}
		parts[e.key] = time.Duration(n)
	}
	if len(parts) == 0 {
		return 0, errors.New("found an empty table; " + form)
	}
	return parts["secs"]*time.Second + parts["nanos"], nil
}
