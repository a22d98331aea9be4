//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime/pprof"
	"slices"
	"sync"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
)

// member is one process of the soak. It is a client of every other member, and
// a server to them all.
type member struct {
	enrolment
	node  *sdk.Node
	noise noise
	// fail reports a fault in the SDK. In a real member it does not return.
	fail    func(error)
	clients sync.WaitGroup
	servers sync.WaitGroup
	// lastClient closes when the latest client of a member has ended. It is obey's.
	lastClient map[memberID]chan struct{}

	mu         sync.Mutex
	counts     tally
	quarantine map[uintptr]int // the size of each region that Close kept, by its address
}

func openMember(e enrolment, fail func(error)) (*member, contact, error) {
	m, self := &member{enrolment: e, noise: newNoise(e.Plan.Seed), fail: fail, quarantine: make(map[uintptr]int)}, contact{ID: e.ID}
	var err error
	m.node, err = sdk.Open(context.Background(), config.Config{
		Providers: []config.Provider{e.Plan.Provider}, Endpoint: e.Plan.Endpoint, Bind: "127.0.0.1", CRCPoolThreads: crcThreads,
		PeerTimeout: config.Duration(e.Plan.PeerTimeout), ProgressDeadline: config.Duration(hangLimit),
	}, sdk.WithCredit(96, 1<<20)) // little, so that bursts run out of it
	if err != nil {
		return nil, self, err
	}
	listener, err := m.node.Listen("127.0.0.1:0", sdk.WithSecret(e.Secret))
	if err == nil {
		self.Address, err = m.node.Address()
	}
	if err != nil {
		return nil, self, errors.Join(err, m.node.Close())
	}
	self.Listen = listener.Addr().String()
	m.servers.Go(func() {
		for err := error(nil); err == nil; {
			_, err = listener.Accept(context.Background()) // the peer makes itself known to serve
		}
	})
	m.servers.Go(m.serve)
	return m, self, nil
}

func runMember(in io.Reader, out io.Writer) error {
	var e enrolment
	input := json.NewDecoder(in)
	if err := input.Decode(&e); err != nil {
		return fmt.Errorf("read the enrolment: %w", err)
	}
	var failing sync.Mutex
	m, self, err := openMember(e, func(err error) {
		failing.Lock()
		fmt.Fprintf(os.Stderr, "soak: member %d: %v\n", e.ID, err)
		if errors.Is(err, context.DeadlineExceeded) {
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
		}
		os.Exit(1)
	})
	if err != nil {
		return err
	}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for o := (order{}); input.Decode(&o) == nil; o = (order{}) {
			orders <- o
		}
	}()
	return errors.Join(m.obey(self, orders, json.NewEncoder(out)), m.shutdown())
}

// obey follows orders until there are no more, and reports meanwhile.
func (m *member) obey(self contact, orders <-chan order, reports *json.Encoder) error {
	partners := make(map[memberID]context.CancelFunc)
	m.lastClient = make(map[memberID]chan struct{})
	defer m.follow(nil, partners)
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for r := (report{Ready: &self}); ; {
		r.Tally = m.tally()
		if err := reports.Encode(r); err != nil {
			return err
		}
		r = report{}
		select {
		case <-ticker.C:
		case o, ok := <-orders:
			if !ok {
				return nil
			}
			if !o.Measure {
				m.follow(o.Roster, partners)
				continue
			}
			var err error
			if r.Usage, err = m.measure(); err != nil {
				return err
			}
		}
	}
}

// follow starts a client for each member that is new, and winds down the others.
func (m *member) follow(roster []contact, partners map[memberID]context.CancelFunc) {
	for id, drop := range partners {
		if !slices.ContainsFunc(roster, func(c contact) bool { return c.ID == id }) {
			drop()
			delete(partners, id)
		}
	}
	for _, c := range roster {
		if c.ID == m.ID || partners[c.ID] != nil {
			continue
		}
		listed, drop := context.WithCancel(context.Background())
		partners[c.ID] = drop
		random := rand.New(rand.NewPCG(m.Plan.Seed, uint64(m.ID)<<32|uint64(c.ID)))
		// One that is listed again may still have a client, which would share its connection by address and its lanes.
		earlier, done := m.lastClient[c.ID], make(chan struct{})
		m.lastClient[c.ID] = done
		m.clients.Go(func() {
			defer close(done)
			if earlier != nil {
				<-earlier
			}
			for listed.Err() == nil {
				if err := m.session(listed, c, random); err != nil {
					m.fail(fmt.Errorf("as a client of member %d: %w", c.ID, err))
				}
			}
		})
	}
}

// shutdown ends the node while other members are still using it.
func (m *member) shutdown() error {
	m.clients.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), hangLimit)
	defer cancel()
	err := m.node.Shutdown(ctx)
	m.servers.Wait()
	if errors.Is(err, sdk.ErrPeerLost) {
		return nil
	}
	return err
}

func (m *member) count(t tally) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.add(t)
}

func (m *member) tally() tally {
	m.mu.Lock()
	t := m.counts
	m.mu.Unlock()
	s := m.node.Stats()
	for _, kind := range []sdk.OpStats{s.Recv, s.Read, s.Write, s.Atomic} {
		t.Operations += kind.Count - kind.Errors
		t.Bytes += kind.Bytes
	}
	return t
}

// release closes a region. Only an RDM endpoint, or shm, has an excuse not to free it.
func (m *member) release(r *sdk.Region) error {
	start, size := reflect.ValueOf(r.Bytes()).Pointer(), r.Len()
	if err := r.Close(); !m.excused(err) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Quarantined += uint64(size)
	m.quarantine[start] = size
	return nil
}

func (m *member) excused(err error) bool {
	return errors.Is(err, sdk.ErrQuarantined) && m.Plan.Endpoint == config.EndpointRDM
}

// disconnected reports whether err is how an operation ends with its connection.
func (m *member) disconnected(err error) bool {
	return errors.Is(err, sdk.ErrPeerLost) || errors.Is(err, sdk.ErrClosed) || m.excused(err)
}
