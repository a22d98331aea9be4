package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A setting ties a key to its field. Files, variables, validation and printing
// all work from the one table below.
type setting struct {
	key   string
	field func(*Config) field
	unset string // what it means if the field is zero even after WithDefaults
}

var settings = []setting{
	{"providers", func(c *Config) field { return providersField{&c.Providers} }, ""},
	{"endpoint", func(c *Config) field { return endpointField{&c.Endpoint} }, ""},
	{"interfaces", func(c *Config) field { return interfacesField{&c.Interfaces} }, ""},
	{"bind", func(c *Config) field { return bindField{&c.Bind} }, "the provider chooses"},
	{"max_in_flight", func(c *Config) field { return countField{&c.MaxInFlight, maxInFlight} }, "it follows the provider's transmit depth"},
	{"crc_pool_threads", func(c *Config) field { return countField{&c.CRCPoolThreads, maxCRCPoolThreads} }, "2 for each device"},
	{"progress_deadline", func(c *Config) field { return durationField{p: &c.ProgressDeadline} }, ""},
	{"peer_timeout", func(c *Config) field { return durationField{p: &c.PeerTimeout} }, ""},
	{"quiesce_writes", func(c *Config) field { return switchField{&c.QuiesceWrites} }, ""},
	{"liveness_probe", func(c *Config) field { return durationField{p: &c.LivenessProbe, zeroIsOff: true} }, "no probe is made"},
}

func keys() []string {
	names := make([]string, len(settings))
	for i, s := range settings {
		names[i] = s.key
	}
	return names
}

func settingFor(key string) (setting, bool) {
	i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
	if i < 0 {
		return setting{}, false
	}
	return settings[i], true
}

// assign stores what the user wrote, and checks it.
func (s setting) assign(c *Config, v *value) error {
	if v.kind == null {
		return nil
	}
	if err := s.field(c).read(v); err != nil {
		return err
	}
	return s.field(c).check()
}

// TOML returns the effective configuration, defaults included, as a file that
// [Load] reads back to the same. A key with no fixed default becomes a comment.
func (c Config) TOML() string {
	c = c.WithDefaults()
	var out strings.Builder
	for _, s := range settings {
		if text := s.field(&c).toml(); text != "" {
			fmt.Fprintf(&out, "%s = %s\n", s.key, text)
		} else {
			fmt.Fprintf(&out, "# %s is not set: %s\n", s.key, s.unset)
		}
	}
	return out.String()
}

// A field points into a Config.
type field interface {
	// read refuses an explicit zero wherever that would silently mean the default.
	read(*value) error
	// check accepts the zero value.
	check() error
	// toml returns "" for a field that is not set.
	toml() string
}

type providersField struct{ p *[]Provider }

func (f providersField) read(v *value) error {
	words, err := v.words(`["efa-direct", "tcp"]`)
	if err != nil {
		return err
	}
	if len(words) == 0 {
		return errors.New(`the list is empty; name a provider, or remove the key to get ["tcp"]`)
	}
	*f.p = make([]Provider, len(words))
	for i, word := range words {
		(*f.p)[i] = Provider(word)
	}
	return nil
}

func (f providersField) check() error {
	return checkList(*f.p, func(p Provider) (Provider, error) { return ParseProvider(string(p)) })
}

func (f providersField) toml() string { return tomlList(*f.p) }

type interfacesField struct{ p *[]string }

func (f interfacesField) read(v *value) (err error) {
	*f.p, err = v.words(`["eth0", "eth1"]`)
	return err
}

func (f interfacesField) check() error {
	return checkList(*f.p, func(name string) (string, error) { return name, checkInterfaceName(name) })
}

func (f interfacesField) toml() string { return tomlList(*f.p) }

func checkInterfaceName(name string) error {
	odd := func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`,;"'[]*`, r) }
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, odd) {
		return fmt.Errorf(`%s is not the name of one interface or device; write each name whole, as in "eth0", with commas between them`, quote(name))
	}
	return nil
}

func checkList[S ~string](names []S, parse func(S) (S, error)) error {
	if len(names) > maxListLength {
		return fmt.Errorf("the list has %d names, and the limit is %d", len(names), maxListLength)
	}
	var seen []S
	for _, name := range names {
		parsed, err := parse(name)
		if err != nil {
			return err
		}
		if slices.Contains(seen, parsed) {
			return fmt.Errorf("%s is listed twice; keep one", quote(string(parsed)))
		}
		seen = append(seen, parsed)
	}
	return nil
}

// tomlList may use Go's quoting, because valid names are printable ASCII.
func tomlList[S ~string](names []S) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(string(name))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

type endpointField struct{ p *Endpoint }

func (f endpointField) read(v *value) error {
	word, err := v.word(`"rdm"`)
	if err != nil {
		return err
	}
	return f.p.UnmarshalText([]byte(word))
}

func (f endpointField) check() error { return f.p.check() }
func (f endpointField) toml() string { return strconv.Quote(f.p.String()) }

type bindField struct{ p *Bind }

func (f bindField) read(v *value) error {
	word, err := v.word(`"127.0.0.1"`)
	*f.p = Bind(word)
	return err
}

func (f bindField) check() error {
	_, err := f.p.parse()
	return err
}

func (f bindField) toml() string {
	if text := strings.TrimSpace(string(*f.p)); text != "" {
		return strconv.Quote(text)
	}
	return ""
}

type countField struct {
	p    *int
	most int64
}

func (f countField) read(v *value) error {
	n, err := v.integer()
	if err != nil {
		return err
	}
	*f.p = int(n)
	return f.inRange(n)
}

func (f countField) check() error {
	if *f.p == 0 {
		return nil
	}
	return f.inRange(int64(*f.p))
}

func (f countField) inRange(n int64) error {
	if n < 1 || n > f.most {
		return fmt.Errorf("%d is out of range; write a number from 1 to %d, or leave it unset to get the default", n, f.most)
	}
	return nil
}

func (f countField) toml() string {
	if *f.p == 0 {
		return ""
	}
	return strconv.Itoa(*f.p)
}

type durationField struct {
	p         *Duration
	zeroIsOff bool
}

func (f durationField) read(v *value) error {
	if f.zeroIsOff && v.kind == scalar && strings.EqualFold(strings.TrimSpace(v.text), "off") {
		*f.p = 0
		return nil
	}
	if err := f.p.set(v); err != nil {
		return err
	}
	if *f.p == 0 && !f.zeroIsOff {
		return fmt.Errorf("it cannot be 0; write %v or more, or leave it unset to get the default", minDuration)
	}
	return nil
}

func (f durationField) check() error {
	if d := *f.p; d != 0 && (d < minDuration || d > maxDuration) {
		return fmt.Errorf(`%v is out of range; write from %v to %v, with the unit, as in "1.5s"`, d, minDuration, maxDuration)
	}
	return nil
}

func (f durationField) toml() string {
	if *f.p == 0 {
		return ""
	}
	return strconv.Quote(f.p.String())
}

type switchField struct{ p **bool }

func (f switchField) read(v *value) error {
	on, err := v.boolean()
	*f.p = &on
	return err
}

func (f switchField) check() error { return nil }
func (f switchField) toml() string { return strconv.FormatBool(**f.p) }
