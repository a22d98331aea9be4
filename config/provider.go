package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/sys"
)

// Provider selects a libfabric provider, and a fabric where the provider has
// several. Use one of the constants, [Other] or [ParseProvider].
type Provider string

// The providers that Weft is tested on.
const (
	// TCP runs on any IP network.
	TCP Provider = "tcp"
	// SHM runs between the processes of one host.
	SHM Provider = "shm"
	// EFADirect is AWS's Elastic Fabric Adapter with nothing between the caller and the device.
	EFADirect Provider = "efa-direct"
	// EFA is the same adapter under libfabric's own reliability and tagging protocol.
	EFA Provider = "efa"
	// Verbs runs on InfiniBand and RoCE.
	Verbs Provider = "verbs"
)

const otherPrefix = "other:"

var namedProviders = []Provider{TCP, SHM, EFADirect, EFA, Verbs}

// Mode is a set of libfabric mode bits, such as [sys.FI_CONTEXT2]: duties that a
// provider puts on its caller.
type Mode uint64

// Other selects any libfabric provider by its name, such as "cxi". Weft is not
// tested on those that have no constant here; for those that do, Other returns
// the constant.
func Other(name string) Provider { return Provider(otherPrefix + name).canonical() }

// ParseProvider reads a provider as a file spells it: "tcp", "shm",
// "efa-direct", "efa", "verbs" or "other:NAME". Case and surrounding space do
// not matter.
func ParseProvider(text string) (Provider, error) {
	name, isOther := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), otherPrefix)
	name = strings.TrimSpace(name)
	if p := Provider(strings.ReplaceAll(name, "_", "-")); slices.Contains(namedProviders, p) {
		return p, nil
	}
	if !isOther {
		return "", fmt.Errorf("unknown provider %s; %s, or %sNAME for another of libfabric's",
			quote(text), suggest(name, namedProviders), otherPrefix)
	}
	// A semicolon stacks providers, as in verbs;ofi_rxm.
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-;"
	if name == "" || len(name) > maxNameLength || strings.Trim(name, allowed) != "" {
		return "", fmt.Errorf("%s names no provider; write a name that `fi_info -l` lists, as in \"other:cxi\"", quote(text))
	}
	return Provider(otherPrefix + name), nil
}

// canonical mends the spelling of a provider that did not come through
// ParseProvider: some decoders fill a string type without asking it.
func (p Provider) canonical() Provider {
	if parsed, err := ParseProvider(string(p)); err == nil {
		return parsed
	}
	return p
}

// String returns the provider as a file spells it.
func (p Provider) String() string { return string(p.canonical()) }

// Name returns libfabric's name for the provider, fi_fabric_attr's prov_name.
func (p Provider) Name() string {
	if p.canonical() == EFADirect {
		return string(EFA)
	}
	return strings.TrimPrefix(p.String(), otherPrefix)
}

// Fabric returns the name of the fabric to ask for, or "" if any will do. The
// efa provider has two, and without a name may answer with either.
func (p Provider) Fabric() string {
	if p = p.canonical(); p == EFADirect || p == EFA {
		return string(p)
	}
	return ""
}

// Mode returns the mode bits that a caller must offer for the provider to be
// found on every device that it supports.
func (p Provider) Mode() Mode {
	switch p.canonical() {
	case EFADirect:
		return sys.FI_CONTEXT2 | sys.FI_RX_CQ_DATA
	case Verbs:
		return sys.FI_RX_CQ_DATA
	default:
		return 0
	}
}

// MarshalText implements [encoding.TextMarshaler].
func (p Provider) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler] with [ParseProvider].
func (p *Provider) UnmarshalText(text []byte) error {
	parsed, err := ParseProvider(string(text))
	if err == nil {
		*p = parsed
	}
	return err
}
