package ofi

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sys"
)

// Source selects a device. Its zero fields leave the choice to the provider.
type Source struct {
	Domain string
	Addr   netip.AddrPort
	// GPU has it opened for a GPU's memory too, if it can be.
	GPU bool
}

// Description is what a provider says of one device and address.
type Description struct {
	Domain, Fabric string
	Stack          string // the providers, such as "tcp;ofi_rxm"
	Driver         string
	Addr           netip.Addr
	MaxTransfer    int
	Inject         int
	TransmitDepth  int
	ReceiveDepth   int
	Atomics        bool
	Pins           bool
}

// LoadLibrary loads libfabric with its registration cache off, if that is still possible.
func LoadLibrary() error {
	fitUniverse()
	if err := sys.DisableMRCache(); err != nil && !errors.Is(err, sys.ErrMRCacheOn) {
		return err
	}
	return nil
}

// Expect sets what ofi_rxm must know before libfabric initialises, if verbs may be
// used. Receives must be shared, or closing a connection posts one to its freed
// endpoint. And Address.Reconnect needs the removal of an address to close its connection.
func Expect(providers []config.Provider) {
	if !slices.Contains(providers, config.Verbs) {
		return
	}
	setDefault("FI_OFI_RXM_USE_SRX", "1")
	if keepsBrokenConnections(config.Verbs) {
		setDefault("FI_AV_REMOVE_CLEANUP", "1")
	}
}

func keepsBrokenConnections(provider config.Provider) bool {
	library, _ := sys.Library()
	return traits.KeepsBrokenConnections(provider, library.Version)
}

// hint is one demand on a provider, in words and in fi_info.
type hint struct {
	missing string
	apply   func(*query)
}

// query is the arguments of fi_getinfo.
type query struct {
	hints         *sys.Info
	node, service string
	flags         uint64
}

// hintsFor lists the SDK's demands, from the most basic on.
func hintsFor(provider config.Provider, endpoint config.Endpoint, source Source, atomics bool) []hint {
	t := traits.Of(provider, endpoint)
	kind := sys.FI_EP_RDM
	if endpoint == config.EndpointMsg {
		kind = sys.FI_EP_MSG
	}
	hints := []hint{{fmt.Sprintf("it has no provider %q, or that finds no device (hint fabric_attr.prov_name)", provider.Name()),
		func(q *query) { q.hints.FabricAttr.ProvName = sys.CString(provider.Name()) }}}
	if fabric := provider.Fabric(); fabric != "" {
		hints = append(hints, hint{fmt.Sprintf("the provider has no fabric %q; efa-direct needs libfabric 2.1 or later (hint fabric_attr.name)", fabric),
			func(q *query) { q.hints.FabricAttr.Name = sys.CString(fabric) }})
	}
	hints = append(hints,
		hint{fmt.Sprintf("the provider has no %v endpoint (hint ep_attr.type)", kind), func(q *query) { q.hints.EpAttr.Type = kind }},
		hint{"the device cannot do both FI_MSG and FI_RMA (hint caps)", func(q *query) {
			if q.hints.Caps = sys.FI_MSG | sys.FI_RMA; atomics {
				q.hints.Caps |= sys.FI_ATOMIC
			}
			if provider == config.EFA {
				q.hints.Caps |= sys.FI_REMOTE_COMM // alone, it keeps libfabric's shm out of traffic within a host
			}
		}},
		hint{"the provider needs a mode beyond FI_CONTEXT2 and FI_RX_CQ_DATA (hint mode)", func(q *query) {
			q.hints.Mode = sys.FI_CONTEXT | sys.FI_CONTEXT2 | sys.FI_RX_CQ_DATA | uint64(provider.Mode())
		}},
		hint{"the provider needs a way of registering memory that Weft lacks (hint domain_attr.mr_mode)", func(q *query) {
			q.hints.DomainAttr.MrMode = mrModes
		}},
		hint{"the provider is not FI_THREAD_SAFE (hint domain_attr.threading)", func(q *query) {
			q.hints.DomainAttr.Threading = sys.FI_THREAD_SAFE
			q.hints.DomainAttr.DataProgress, q.hints.DomainAttr.ControlProgress = sys.FI_PROGRESS_MANUAL, sys.FI_PROGRESS_MANUAL
		}})
	if source.Domain != "" && !t.OnDemand {
		hints = append(hints, hint{fmt.Sprintf("the provider has no domain %q (hint domain_attr.name)", source.Domain),
			func(q *query) { q.hints.DomainAttr.Name = sys.CString(source.Domain) }})
	}
	if source.Addr.Addr().IsValid() {
		hints = append(hints, hint{fmt.Sprintf("the provider has no device with the address %v (hint src_addr)", source.Addr.Addr()), func(q *query) {
			q.node, q.service, q.flags = source.Addr.Addr().String(), strconv.Itoa(int(source.Addr.Port())), sys.FI_SOURCE
		}})
	}
	return hints
}

const mrModes = sys.FI_MR_LOCAL | sys.FI_MR_VIRT_ADDR | sys.FI_MR_ALLOCATED | sys.FI_MR_PROV_KEY

// ask returns what matches the hints. Until a hint narrows them, it offers every mode.
func ask(hints []hint) (found *sys.Info, err error) {
	var q query
	if q.hints, err = sys.Allocinfo(); err != nil {
		return nil, err
	}
	defer sys.Freeinfo(q.hints)
	q.hints.Mode = sys.FI_CONTEXT | sys.FI_CONTEXT2 | sys.FI_RX_CQ_DATA | sys.FI_MSG_PREFIX | sys.FI_ASYNC_IOV
	q.hints.DomainAttr.MrMode = mrModes | sys.FI_MR_RAW | sys.FI_MR_MMU_NOTIFY | sys.FI_MR_RMA_EVENT | sys.FI_MR_ENDPOINT
	for _, h := range hints {
		h.apply(&q)
	}
	err = sys.Getinfo(sys.APIVersion(), q.node, q.service, q.flags, q.hints, &found)
	return found, err
}

// find returns the list that fi_getinfo gives, to be freed, and its usable
// entries. If there are none, the error names the hint that was refused, where
// libfabric says only "No data available".
func find(provider config.Provider, endpoint config.Endpoint, source Source) (list *sys.Info, usable []*sys.Info, err error) {
	if err := descriptor.Need(openDescriptors); err != nil {
		return nil, nil, err
	}
	if err := LoadLibrary(); err != nil {
		return nil, nil, err
	}
	if err := sys.DisableMRCache(); err != nil && provider == config.Verbs {
		return nil, nil, err
	}
	if list = askForGPUs(provider, endpoint, source); list == nil && traits.Of(provider, endpoint).Atomics {
		list, _ = ask(hintsFor(provider, endpoint, source, true))
	}
	hints := hintsFor(provider, endpoint, source, false)
	if list == nil {
		list, err = ask(hints)
	}
	if err != nil {
		return nil, nil, explain(hints, err)
	}
	if usable = sift(provider, list, source); len(usable) == 0 {
		sys.Freeinfo(list)
		return nil, nil, errors.New("it offers only layers or addresses that Weft does not use; on verbs, give the device an IP address")
	}
	if provider == config.EFA {
		for _, info := range usable {
			info.TxAttr.Size, info.RxAttr.Size = min(info.TxAttr.Size, plainEFADepth), min(info.RxAttr.Size, plainEFADepth)
		}
	}
	return list, usable, nil
}

// plainEFADepth bounds the queues of plain efa, which pins 9 KiB for each entry: over 100 MiB a device at their full depth.
const plainEFADepth = 1024

func explain(hints []hint, err error) error {
	library, _ := sys.Library()
	for i := range hints {
		found, cause := ask(hints[:i+1])
		if cause != nil {
			return &refusal{fmt.Sprintf("libfabric %v: %s", library.Version, hints[i].missing), cause}
		}
		sys.Freeinfo(found)
	}
	return err
}

// refusal says which of the SDK's demands a provider turned down.
type refusal struct {
	text  string
	cause error
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.cause }

// sift keeps the entries of one stack of providers, the thinnest. Nearly every
// interface has a link-local address, so one of those counts only if it was asked for.
func sift(provider config.Provider, list *sys.Info, source Source) (usable []*sys.Info) {
	best := ""
	for info := list; info != nil; info = info.Next {
		d := describe(info)
		if fabric := provider.Fabric(); fabric != "" && d.Fabric != fabric ||
			strings.Contains(d.Stack, "ofi_rxd") || strings.HasSuffix(d.Domain, "-xrc") ||
			traits.Of(provider, config.EndpointRDM).UsesIP && (!d.Addr.IsValid() || d.Addr.IsLinkLocalUnicast() && d.Addr.Is6() && !source.Addr.Addr().IsValid()) {
			continue
		}
		if best == "" || strings.Count(d.Stack, ";") < strings.Count(best, ";") {
			best = d.Stack
		}
		usable = append(usable, info)
	}
	return slices.DeleteFunc(usable, func(info *sys.Info) bool { return describe(info).Stack != best })
}

func describe(info *sys.Info) Description {
	d := Description{
		Domain:        sys.GoString(info.DomainAttr.Name),
		Fabric:        sys.GoString(info.FabricAttr.Name),
		Stack:         sys.GoString(info.FabricAttr.ProvName),
		MaxTransfer:   toInt(info.EpAttr.MaxMsgSize),
		Inject:        toInt(info.TxAttr.InjectSize),
		TransmitDepth: toInt(info.TxAttr.Size),
		ReceiveDepth:  toInt(info.RxAttr.Size),
		Atomics:       info.Caps&sys.FI_ATOMIC != 0,
		Pins:          info.DomainAttr.MrMode&sys.FI_MR_LOCAL != 0,
	}
	if info.Nic != nil && info.Nic.DeviceAttr != nil {
		d.Driver = sys.GoString(info.Nic.DeviceAttr.Driver)
	}
	switch info.AddrFormat {
	case sys.FI_SOCKADDR, sys.FI_SOCKADDR_IN, sys.FI_SOCKADDR_IN6:
		d.Addr = (*sys.Sockaddr)(info.SrcAddr).AddrPort().Addr()
	}
	return d
}

func toInt(n uint64) int { return int(min(n, math.MaxInt)) }

// Discover describes each device and address of a provider that the SDK can
// use, in the provider's order. It may be called at any time.
func Discover(provider config.Provider, endpoint config.Endpoint, source Source) ([]Description, error) {
	list, usable, err := find(provider, endpoint, source)
	if err != nil {
		return nil, err
	}
	defer sys.Freeinfo(list)
	var found []Description
	for _, info := range usable {
		d := describe(info)
		if !slices.ContainsFunc(found, func(e Description) bool { return e.Domain == d.Domain && e.Addr == d.Addr }) {
			found = append(found, d)
		}
	}
	return found, nil
}
