package simulation

import (
	"time"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/device/sim"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

const (
	peerTimeout = time.Second
	// tolerated is a silence that must lose no peer.
	tolerated = peerTimeout * 79 / 100
	// eager and maxSize are small, so that few bytes take every path.
	eager   = 4 << 10
	maxSize = 24 << 10
)

// trouble is the worst that befalls a run.
type trouble string

const (
	// calm has only the conditions of its cables.
	calm trouble = "calm"
	// resets break connections. On a shared endpoint they come back.
	resets trouble = "resets"
	// silence is an outage or a suspension that is tolerated.
	silence trouble = "silence"
	// railLoss unplugs one of a node's devices, and leaves it others.
	railLoss trouble = "rail loss"
	// The rest end a node: its process dies, its host does, or it closes in mid-work.
	killing   trouble = "killing"
	powerLoss trouble = "power loss"
	closing   trouble = "closing"
)

type fabric struct {
	name    string
	profile func() sim.Profile
}

var fabrics = []fabric{{"stream", sim.Stream}, {"datagram", sim.Datagram}, {"connected", sim.Connected}}

// plan is what a run is to do. Its world chooses the rest as it goes.
type plan struct {
	Fabric       string
	Nodes, Rails int
	// Dialled says that nodes meet by a handshake, and not by greetings.
	Dialled    bool
	Cores      int
	Credit     int
	Conditions sim.Conditions
	Trouble    trouble
	// Cancels is the chance that an operation is given a context that ends.
	Cancels float64
	// CancelStep, unless zero, is the step at which each such context does.
	CancelStep int

	timeouts []time.Duration // of the first nodes, in place of peerTimeout
	lonely   bool            // each node has one more device, of that name, which reaches no peer
	profile  sim.Profile
	jobs     []job
}

func pick[T any](w *sim.World, choices ...T) T { return choices[w.IntN(len(choices))] }

// quietPlan has two nodes on a good network, and no work.
func quietPlan(f fabric) plan {
	p := plan{Fabric: f.name, Nodes: 2, Rails: 1, Cores: 2, Credit: 8192, Trouble: calm, profile: f.profile()}
	p.Dialled = !p.profile.Shared
	p.Conditions.Latency = 10 * time.Microsecond
	p.profile.Packet, p.profile.Eager, p.profile.MaxTransfer, p.profile.Receives = max(wire.MinPacket, eager/2), eager, 8<<10, 16
	return p
}

func atomics(ops ...device.AtomicOp) map[device.Atomic]bool {
	native := make(map[device.Atomic]bool)
	for _, op := range ops {
		native[device.Atomic{Op: op, Width: 8}] = true
	}
	return native
}

func randomPlan(w *sim.World) plan {
	p := quietPlan(pick(w, fabrics...))
	p.Nodes, p.Rails, p.Cores, p.Credit = pick(w, 2, 2, 3), pick(w, 1, 1, 2, 3), pick(w, 1, 2, 8), pick(w, 1, 3, 8192)
	p.Trouble, p.Cancels = pick(w, calm, calm, resets, resets, silence, railLoss, killing, powerLoss, closing), pick(w, 0, 0.1, 0.5)
	p.profile.Window = pick(w, 2, 8, 32)
	p.Conditions = sim.Conditions{
		Latency: pick(w, 5*time.Microsecond, 50*time.Microsecond, 2*time.Millisecond), Jitter: pick(w, 0, 20*time.Microsecond, 500*time.Microsecond),
		Rate: pick(w, 0, 1<<30, 1<<30, 4<<20), Refusal: pick(w, 0, 0, 0.1),
	}
	if !p.profile.Ordered {
		p.Conditions.Loss, p.Conditions.Duplication = pick(w, 0, 0, 0.02), pick(w, 0, 0.1)
	}
	p.Dialled = p.Dialled || w.Chance(0.3)
	if p.profile.Hardware {
		p.profile.NoWrite = w.Chance(0.15)
		p.profile.NoRead = p.profile.NoWrite && w.Chance(0.5)
		p.profile.NativeAtomics = pick(w, nil, atomics(device.Load, device.CompareAndSwap), atomics(device.Load, device.Add, device.CompareAndSwap))
	} else {
		p.profile.Gathers = w.Chance(0.5)
	}
	if p.Trouble == railLoss || p.Trouble == resets && !p.profile.Shared {
		p.Rails = max(p.Rails, 2)
	}
	for range 1 + w.IntN(4) {
		p.jobs = append(p.jobs, pick(w, jobs...))
	}
	return p
}

func (t trouble) fatal() bool { return t == killing || t == powerLoss || t == closing }
