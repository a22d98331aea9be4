package efaemu

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// MaxDevices is the most devices that one process can have.
const MaxDevices = 32

// None turns off a delay of [Options], where zero would choose the default.
const None time.Duration = -1

const maxQueueDepth = 1 << 16

// Options describes the devices of one process. The zero value is one device
// with the limits of the hardware, which delays, reorders and lags.
type Options struct {
	// Devices is the number of devices, from 1 (the default) to [MaxDevices].
	Devices int
	// Seed fixes the sequence of random choices. Which operation gets which
	// choice also depends on how threads are scheduled.
	Seed uint64

	// NeedsRxCQData selects the older kind of device, on which every write with
	// immediate data consumes a receive and efa-direct demands FI_RX_CQ_DATA.
	NeedsRxCQData bool
	// NoCompletionChannel selects a device that has no wait descriptor.
	NoCompletionChannel bool
	// NoRDMAWrite selects a device that cannot write, and NoRDMARead one that can
	// neither read nor write. Only plain efa does RMA on those, in software.
	NoRDMAWrite, NoRDMARead bool
	// WidensRights gives every registration every right, as libfabric does up to 2.4.
	WidensRights bool

	// Zone is the availability zone. An address of another zone cannot be inserted.
	Zone uint8
	// NUMANodes is the number of nodes over which the devices are spread, in order.
	// By default they belong to none.
	NUMANodes int
	// DevicesPerSwitch puts each so many devices, and a GPU, under a PCI switch.
	// By default there are no switches.
	DevicesPerSwitch int

	// MaxRMASize is the largest read or write, in bytes. The default is 1 GiB.
	MaxRMASize uint32
	// SendQueueDepth defaults to 4,096 and ReceiveQueueDepth to 8,192.
	// libfabric rounds each down to a power of two.
	SendQueueDepth, ReceiveQueueDepth int
	// LimitLockedMemory charges each registration against RLIMIT_MEMLOCK, even for root.
	LimitLockedMemory bool
	// WritablePages is the most pages of a registration that peers may write to, and
	// DevicePages of all on a device. The defaults are 1 Mi and 24 Mi. Pages count as
	// huge only if all of a registration is on huge pages.
	WritablePages, DevicePages uint32
	// RegistrationCost is how long each registration takes. By default it takes no time.
	RegistrationCost time.Duration

	// MaxDelay bounds the random wait before each operation starts and before
	// each completion appears. Most waits are far shorter. The default is 500 µs.
	MaxDelay time.Duration
	// WriteLag bounds how long the bytes of a write to this process may stay out
	// of its memory after the write has completed. The default is 5 ms.
	WriteLag time.Duration
	// PeerTimeout is how long a send, a write or an empty read waits for a
	// silent peer. The default is 500 ms.
	PeerTimeout time.Duration
	// ReadHold is how long any other read waits for one. The default is 190 s.
	ReadHold time.Duration

	// Unopenable lists devices, by index, that are discovered but whose domain
	// cannot be opened.
	Unopenable []int
	// Denied lists devices that the process has no permission to open. libfabric
	// then offers no EFA device at all.
	Denied []int
}

// DeviceName returns the name of the device with the given index: rdmap16s27,
// rdmap17s27 and so on. Its libfabric domain is that name followed by "-rdm".
func DeviceName(index int) string { return fmt.Sprintf("rdmap%ds27", pciBus(index)) }

func (o Options) devices() int { return cmp.Or(o.Devices, 1) }

// variables returns the settings as device/settings.c reads them.
func (o Options) variables() ([]string, error) {
	unopenable, unopenableErr := o.mask("Unopenable", o.Unopenable)
	denied, deniedErr := o.mask("Denied", o.Denied)
	err := errors.Join(
		within("Devices", o.devices(), 1, MaxDevices),
		within("SendQueueDepth", o.SendQueueDepth, 0, maxQueueDepth),
		within("ReceiveQueueDepth", o.ReceiveQueueDepth, 0, maxQueueDepth),
		within("NUMANodes", o.NUMANodes, 0, o.devices()),
		within("DevicesPerSwitch", o.DevicesPerSwitch, 0, MaxDevices-1),
		unopenableErr, deniedErr,
	)
	if err != nil {
		return nil, err
	}
	var env []string
	set := func(name string, value uint64) { env = append(env, fmt.Sprintf("WEFT_EFAEMU_%s=%d", name, value)) }
	set("DEVICES", uint64(o.devices()))
	set("SEED", o.Seed)
	set("NEEDS_RX_CQ_DATA", bit(o.NeedsRxCQData))
	set("NO_CHANNEL", bit(o.NoCompletionChannel))
	set("NO_RDMA_WRITE", bit(o.NoRDMAWrite || o.NoRDMARead))
	set("NO_RDMA_READ", bit(o.NoRDMARead))
	set("WIDENS_RIGHTS", bit(o.WidensRights))
	set("ZONE", uint64(o.Zone))
	set("WRITABLE_PAGES", uint64(cmp.Or(o.WritablePages, 1<<20)))
	set("DEVICE_PAGES", uint64(cmp.Or(o.DevicePages, 24<<20)))
	set("REGISTRATION_COST", nanoseconds(o.RegistrationCost, 0))
	set("MAX_RMA_SIZE", uint64(cmp.Or(o.MaxRMASize, 1<<30)))
	set("SEND_DEPTH", uint64(cmp.Or(o.SendQueueDepth, 4096)))
	set("RECEIVE_DEPTH", uint64(cmp.Or(o.ReceiveQueueDepth, 8192)))
	set("LIMIT_LOCKED_MEMORY", bit(o.LimitLockedMemory))
	set("MAX_DELAY", nanoseconds(o.MaxDelay, 500*time.Microsecond))
	set("WRITE_LAG", nanoseconds(o.WriteLag, 5*time.Millisecond))
	set("PEER_TIMEOUT", nanoseconds(o.PeerTimeout, 500*time.Millisecond))
	set("READ_HOLD", nanoseconds(o.ReadHold, 190*time.Second))
	set("UNOPENABLE", unopenable)
	set("DENIED", denied)
	return env, nil
}

func (o Options) mask(field string, indexes []int) (uint64, error) {
	var mask uint64
	for _, index := range indexes {
		if err := within("a device in "+field, index, 0, o.devices()-1); err != nil {
			return 0, err
		}
		mask |= 1 << index
	}
	return mask, nil
}

func within(what string, value, least, most int) error {
	if value < least || value > most {
		return fmt.Errorf("efaemu: %s is %d, and must be from %d to %d", what, value, least, most)
	}
	return nil
}

func bit(on bool) uint64 {
	if on {
		return 1
	}
	return 0
}

func nanoseconds(d, fallback time.Duration) uint64 { return uint64(max(cmp.Or(d, fallback), 0)) }
