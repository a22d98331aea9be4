// Package device says what the engine needs of whatever moves its bytes: package ofi
// implements that on libfabric, and package sim on a made-up network. A device knows
// nothing of the protocol, and code above it asks for a capability, never for a provider's name.
//
// A device has no lock of its own for posting. Its rail's lock serializes all calls on
// it and on its links, except those that say otherwise.
package device

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/traits"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// Device is one open device.
type Device interface {
	// Capabilities may be called at any time, and its result never changes.
	Capabilities() *Capabilities
	// Name returns the address that peers connect or send to. It may be called at any time.
	Name() wire.Name
	// CheckName refuses a name that is not of this device's form. It may be called at any time.
	CheckName(name wire.Name) error

	// OpenLink returns the way to the device with a checked name. On a shared endpoint that works at
	// once, and peers at one name get equal links. Otherwise the other side gets hello in a
	// Request, and nothing but receives may be posted until an Event says that the link is connected.
	OpenLink(name wire.Name, hello []byte) (Link, error)
	// NextEvent returns the next news of connections, if there is any.
	NextEvent() (Event, bool)

	// Run tries up to MaxBatch posts, sets the outcome of each, and then reaps up to MaxBatch
	// completions, which are good until the next Run. If patient, it may poll a few times for them.
	Run(posts []Post, patient bool) []Completion
	// More reports whether the last Run may have left completions behind.
	More() bool

	Registrar
	Sleeper

	// Close closes the device, its links and its registrations. Nothing completes afterwards.
	Close() error
}

// Capabilities is what a device can do.
type Capabilities struct {
	traits.Traits
	// Shared says that all links use one endpoint, on which receives are posted with no link.
	// Closing such a link stops nothing that is in flight.
	Shared bool
	// Pins says that local memory must be registered too.
	Pins bool
	// MaxMessage and MaxTransfer are the sizes of the largest send, and read or write.
	MaxMessage, MaxTransfer int
	// TransmitDepth and ReceiveDepth are how many posts an endpoint takes at once, and
	// Contexts how many may be under way on the whole device.
	TransmitDepth, ReceiveDepth, Contexts int
	// MaxChunks, unless zero, is how many of those may be reads, writes and atomics, beyond one for each link.
	MaxChunks int
	// KeyMask has the bits of a key that the device uses.
	KeyMask Key
	// NativeAtomics has the operations that the device does itself.
	NativeAtomics map[Atomic]bool
	// AtomicsFault says why it has none, if it claimed some and they failed a test.
	AtomicsFault error
}

// Link is a device's way to one peer.
type Link interface {
	// Close ends a connection, whose posts touch no memory afterwards, though they may never
	// complete. On a shared endpoint it undoes one OpenLink, and nothing may be in flight.
	Close()
}

// Event is a Request, or news of a Link: that it is connected if Err is nil, and otherwise
// that it is dead. It may be neither, and is then to be ignored.
type Event struct {
	Request Request
	Link    Link
	Err     error
}

// Request is a peer's wish to connect. It must be accepted or rejected before the next NextEvent.
type Request interface {
	// Hello returns what the peer gave to OpenLink, perhaps with padding.
	Hello() []byte
	// Accept returns the link. An Event says when it is connected.
	Accept() (Link, error)
	Reject()
}

// Sleeper parks the one goroutine that drives a device when nobody else does. Its
// methods need no lock, except CanSleep.
type Sleeper interface {
	// Rest forgets earlier interruptions. Call it before looking for reasons to stay awake.
	Rest()
	// Interrupt ends Sleep or Wait, now or at their next call. Any goroutine may call it.
	Interrupt()
	// Sleep pauses for at most limit.
	Sleep(limit time.Duration)
	// CanSleep reports whether the device has nothing for the caller, and will end Wait when it has.
	CanSleep() bool
	// Wait is Sleep until the device has work, and reports whether that ended it. Call CanSleep first.
	Wait(limit time.Duration) bool
	// Wakes reports whether Wait can be relied on to return when there is work.
	Wakes() bool
	// Disarm undoes what Wait arranged, which would slow down those who poll.
	Disarm()
}

// What follows is optional, for a device or for its links.

// Renewer is a device whose shared endpoint can be replaced, which ends all that is in flight.
type Renewer interface {
	// CloseEndpoint comes first. Its completions are then reaped.
	CloseEndpoint()
	// Renew opens the new endpoint, which has a new name.
	Renew() error
}

// Displacer is a device on which a new process may get the place of one that died.
type Displacer interface {
	// Displaced returns the link of a process that must be gone if name is a living one's, or nil.
	Displaced(name wire.Name) Link
	// Evict removes such a link, whoever holds it. That must come before OpenLink of the new name.
	Evict(Link)
}

// Numberer is a device that may keep a count of packets with each entry of its address vector.
type Numberer interface {
	// Entry returns the link that OpenLink would share for a checked name, or nil.
	Entry(name wire.Name) Link
	// Forget drops the count for a checked name, and any entry, to which nothing may be posted afterwards.
	Forget(name wire.Name)
}

// Pinner is a device whose registrations may count against the locked-memory limit.
type Pinner interface {
	// Pinned returns the bytes of those that do. It may be called at any time.
	Pinned() int64
}

// Surveyor is a device that makes TCP sockets as it sees fit.
type Surveyor interface {
	// Listener returns the socket that peers connect to.
	Listener() descriptor.Socket
	// Survey keeps all of them from child processes, and returns them. It takes time for each.
	Survey() ([]descriptor.Socket, error)
}

// Socketed is a link that may have a TCP socket of its own, once it is connected.
type Socketed interface{ Socket() descriptor.Socket }

// Reconnecter is a link whose connection stays broken after a refused access, until it is dropped.
type Reconnecter interface{ Reconnect() }

// Tap is a link whose next packet can be read where it lies, with no Run. Its methods need the rail's lock, and a link that is up.
type Tap interface {
	// Peek waits a few microseconds for that packet. It returns nil at once if a Run has anything else to do.
	// The peer can still change the bytes, so each is to be read once.
	Peek() []byte
	// Consume passes the packet that Peek returned. Without it, the next Run receives that.
	Consume(packet []byte)
}

// Injector is a link that can send a packet with no Run, and without the rail's lock.
type Injector interface {
	// Inject sends the packet that a head of up to MaxHead bytes and a body make up, if that can be done now. It
	// is then delivered unless the link fails. Inject may be called from the link's connecting until its Close.
	Inject(head, body []byte) (sent bool)
}

// MaxHead holds a packet's header and a frame's.
const MaxHead = wire.HeaderSize + wire.FrameHeaderSize
