package rail

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/descriptor"
	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/op"
)

// On tcp, a shared endpoint opens and closes connections as it sees fit. A survey
// finds them: to keep them from child processes, and to tell when a lost peer has none left.

// surveyEvery bounds how long a connection that nothing announced stays inheritable.
const surveyEvery = time.Second

// sockets is what a rail knows of those connections. Its lock is a leaf.
type sockets struct {
	surveyedAt atomic.Int64 // by the scheduler

	mu      sync.Mutex
	origins map[netip.AddrPort]netip.AddrPort // from the far end of an incoming connection to that node's port
}

// HasSockets reports whether the device has connections that only a survey finds.
func (r *Rail) HasSockets() bool { return r.Shared && r.Listens }

func (r *Rail) listener() descriptor.Socket {
	if d, ok := r.Device.(device.Surveyor); ok {
		return d.Listener()
	}
	return descriptor.Socket{}
}

// survey returns the device's TCP sockets. It needs the rail's lock.
func (r *Rail) survey() ([]descriptor.Socket, error) {
	d, ok := r.Device.(device.Surveyor)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	r.sockets.surveyedAt.Store(int64(r.Table.Scheduler.Now()))
	all, err := d.Survey()
	if err != nil {
		return nil, err
	}
	r.sockets.mu.Lock()
	defer r.sockets.mu.Unlock()
	if len(r.sockets.origins) > 0 {
		standing := make(map[netip.AddrPort]netip.AddrPort, len(r.sockets.origins))
		for _, s := range all {
			if port, ok := r.sockets.origins[s.Remote]; ok {
				standing[s.Remote] = port
			}
		}
		r.sockets.origins = standing
	}
	return all, nil
}

// SurveyIfDue is for the rail's own goroutine. If that has just been woken, it may be for a
// connection. The caller sees the marked rails driven.
func (r *Rail) SurveyIfDue(woken bool) (marked op.Rails) {
	due := r.Table.Scheduler.Now()-time.Duration(r.sockets.surveyedAt.Load()) >= surveyEvery || r.sockets.surveyedAt.Load() == 0
	if !due && !woken || !r.mu.TryLock() {
		return 0
	}
	if r.listener().Pending() {
		r.step(false)
		due = true
	}
	if due {
		_, _ = r.survey() // the next one may do better
	}
	return r.unlock()
}

// FindSocket follows the first contact over a shared endpoint. If the link's socket is news, it
// calls found under the peer's lock. The caller holds none.
func (l *Link) FindSocket(found func()) {
	r := l.Rail
	if !r.HasSockets() {
		return
	}
	r.Exclusively(func() {
		all, _ := r.survey() // if none is found, none is told
		r.hold(l.owner)
		i := slices.IndexFunc(all, func(s descriptor.Socket) bool { return s.Remote == l.Port })
		if i >= 0 && l.state == Up && l.Socket != all[i] {
			l.Socket = all[i]
			found()
		}
	})
}

// ClaimOrigin notes the port from which the peer connects. The first claim to a connection stands.
func (l *Link) ClaimOrigin(port uint16) {
	s, origin := &l.Rail.sockets, netip.AddrPortFrom(l.Port.Addr(), port)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, claimed := s.origins[origin]; l.Rail.HasSockets() && !claimed {
		if s.origins == nil {
			s.origins = make(map[netip.AddrPort]netip.AddrPort)
		}
		s.origins[origin] = l.Port
	}
}

// Disconnected reports whether the shared endpoint is known to have no connection that could be
// the link's: one to its port, or one from its host that no other node has claimed. The caller holds no lock.
func (l *Link) Disconnected() (none bool) {
	r := l.Rail
	r.Exclusively(func() {
		all, err := r.survey()
		r.sockets.mu.Lock()
		defer r.sockets.mu.Unlock()
		none = err == nil && !slices.ContainsFunc(all, func(s descriptor.Socket) bool {
			owner, claimed := r.sockets.origins[s.Remote]
			return l.hadPort(s.Remote) || s.Local == r.listener().Local && s.Remote.Addr() == l.Port.Addr() && (!claimed || l.hadPort(owner))
		})
	})
	return none
}

// movePort remembers the last, since a connection to an endpoint that the peer has replaced may still deliver.
func (l *Link) movePort(port netip.AddrPort) {
	if l.Port.IsValid() && l.Port != port {
		l.formerPorts = append(l.formerPorts, l.Port)
	}
	l.Port = port
}

func (l *Link) hadPort(port netip.AddrPort) bool {
	return port == l.Port || slices.Contains(l.formerPorts, port)
}

// shed turns away the connections that the device has no descriptor to accept. It
// reports whether none is left waiting, and needs the rail's lock.
func (r *Rail) shed() bool {
	listener := r.listener()
	if !listener.Pending() {
		return true
	}
	err := descriptor.Need(1)
	return err == nil || r.Host.Starved(listener, err)
}
