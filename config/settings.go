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
	key    string
	assign func(*Config, *value) error
	check  func(*Config) error
	toml   func(*Config) string
	unset  string // what it means if the field is zero even after WithDefaults
}

var settings = []setting{
	define("providers", func(c *Config) *[]Provider { return &c.Providers }, readProviders, checkProviders, ""),
	define("endpoint", func(c *Config) *Endpoint { return &c.Endpoint }, readEndpoint, Endpoint.check, ""),
	define("interfaces", func(c *Config) *[]string { return &c.Interfaces }, readInterfaces, checkInterfaces, ""),
	define("bind", func(c *Config) *Bind { return &c.Bind }, readBind, Bind.check, "the provider chooses"),
	define("max_in_flight", func(c *Config) *int { return &c.MaxInFlight }, maxInFlight.read, maxInFlight.check, "it follows the provider's transmit depth"),
	define("crc_pool_threads", func(c *Config) *int { return &c.CRCPoolThreads }, maxCRCPoolThreads.read, maxCRCPoolThreads.check, "2 for each device"),
	define("progress_deadline", func(c *Config) *Duration { return &c.ProgressDeadline }, readTimeout, Duration.check, ""),
	define("peer_timeout", func(c *Config) *Duration { return &c.PeerTimeout }, readTimeout, Duration.check, ""),
	define("quiesce_writes", func(c *Config) **bool { return &c.QuiesceWrites }, readSwitch, func(*bool) error { return nil }, ""),
	define("liveness_probe", func(c *Config) *Duration { return &c.LivenessProbe }, readTimeoutOrOff, Duration.check, "no probe is made"),
	define("gpu_memory", func(c *Config) *GPU { return &c.GPUMemory }, readGPU, GPU.check, ""),
	define("gpu_bounce", func(c *Config) **bool { return &c.GPUBounce }, readSwitch, func(*bool) error { return nil }, ""),
	define("gpu_bounce_mib", func(c *Config) *int { return &c.GPUBounceMiB }, maxGPUBounceMiB.read, maxGPUBounceMiB.check, ""),
}

// define makes a setting. read refuses an explicit zero wherever that would
// silently mean the default, and check accepts the zero value.
func define[T any](key string, field func(*Config) *T, read func(*value) (T, error), check func(T) error, unset string) setting {
	return setting{
		key: key, unset: unset,
		check: func(c *Config) error { return check(*field(c)) },
		toml:  func(c *Config) string { return tomlValue(*field(c)) },
		assign: func(c *Config, v *value) (err error) {
			if v.kind == null {
				return nil
			}
			if *field(c), err = read(v); err != nil {
				return err
			}
			return check(*field(c))
		},
	}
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

// TOML returns the effective configuration, defaults included, as a file that
// [Load] reads back to the same. A key with no fixed default becomes a comment.
func (c Config) TOML() string {
	c = c.WithDefaults()
	var out strings.Builder
	for _, s := range settings {
		if text := s.toml(&c); text != s.toml(&Config{}) || s.unset == "" {
			fmt.Fprintf(&out, "%s = %s\n", s.key, text)
		} else {
			fmt.Fprintf(&out, "# %s is not set: %s\n", s.key, s.unset)
		}
	}
	return out.String()
}

// tomlValue may use Go's quoting, because valid names are printable ASCII and hold no space.
func tomlValue(field any) string {
	switch field := field.(type) {
	case int:
		return strconv.Itoa(field)
	case *bool:
		return strconv.FormatBool(field == nil || *field)
	case []Provider, []string:
		return strings.ReplaceAll(fmt.Sprintf("%q", field), " ", ", ")
	default:
		return strconv.Quote(strings.TrimSpace(fmt.Sprint(field)))
	}
}

func readProviders(v *value) ([]Provider, error) {
	providers, err := words[Provider](v, `["efa-direct", "tcp"]`)
	if err == nil && len(providers) == 0 {
		err = errors.New(`the list is empty; name a provider, or remove the key to get ["tcp"]`)
	}
	return providers, err
}

func checkProviders(providers []Provider) error { return checkList(providers, ParseProvider) }

func readInterfaces(v *value) ([]string, error) { return words[string](v, `["eth0", "eth1"]`) }

func checkInterfaces(names []string) error {
	return checkList(names, func(name string) (string, error) { return name, checkInterfaceName(name) })
}

func checkInterfaceName(name string) error {
	odd := func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`,;"'[]*`, r) }
	if name == "" || len(name) > maxNameLength || strings.ContainsFunc(name, odd) {
		return fmt.Errorf(`%s is not the name of one interface or device; write each name whole, as in "eth0", with commas between them`, quote(name))
	}
	return nil
}

func checkList[S ~string](names []S, parse func(string) (S, error)) error {
	if len(names) > maxListLength {
		return fmt.Errorf("the list has %d names, and the limit is %d", len(names), maxListLength)
	}
	var seen []S
	for _, name := range names {
		parsed, err := parse(string(name))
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

func readEndpoint(v *value) (e Endpoint, err error) {
	word, err := v.word(`"rdm"`)
	if err == nil {
		err = e.UnmarshalText([]byte(word))
	}
	return e, err
}

func readBind(v *value) (Bind, error) {
	word, err := v.word(`"127.0.0.1"`)
	return Bind(word), err
}

// A ceiling is the most that a count may be.
type ceiling int64

func (most ceiling) read(v *value) (int, error) {
	n, err := v.integer()
	if err == nil && (n < 1 || n > int64(most)) {
		err = most.refuse(n)
	}
	return int(n), err
}

func (most ceiling) check(n int) error {
	if n < 0 || n > int(most) {
		return most.refuse(int64(n))
	}
	return nil
}

func (most ceiling) refuse(n int64) error {
	return fmt.Errorf("%d is out of range; write a number from 1 to %d, or leave it unset to get the default", n, most)
}

func readTimeout(v *value) (d Duration, err error) {
	if err = d.set(v); err == nil && d == 0 {
		err = fmt.Errorf("it cannot be 0; write %v or more, or leave it unset to get the default", minDuration)
	}
	return d, err
}

func readTimeoutOrOff(v *value) (d Duration, err error) {
	if !strings.EqualFold(strings.TrimSpace(v.text), "off") {
		err = d.set(v)
	}
	return d, err
}

func readSwitch(v *value) (*bool, error) {
	text, err := v.word("true")
	if err != nil {
		return nil, err
	}
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return new(true), nil
	case "false", "no", "off", "0":
		return new(false), nil
	}
	return nil, fmt.Errorf("found %v; write true or false", v)
}
