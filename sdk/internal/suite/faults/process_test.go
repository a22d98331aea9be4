//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/ofi"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

// inherited returns what a child process of this one has open, but for its standard files.
func inherited() (string, error) {
	listing, err := exec.Command("find", "/proc/self/fd/", "-lname", "socket:*", "-o", "-lname", "anon_inode:*").Output()
	return strings.TrimSpace(string(listing)), err
}

// playHeirs connects two nodes beside a socket of the application's that is meant to be inherited.
func playHeirs(parent *rig.Parent) error {
	w, err := rig.ReadSpec[way](parent)
	if err != nil {
		return err
	}
	own, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	ctx, cfg := context.Background(), w.config(never)
	a, errA := sdk.Open(ctx, cfg)
	b, errB := sdk.Open(ctx, cfg)
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	s, err := newService(b, cfg, "127.0.0.1:0")
	if err != nil {
		return err
	}
	if _, err := w.reach(ctx, a, s.contact); err != nil {
		return err
	}
	listing, err := inherited()
	parent.Send("/proc/self/fd/%d\n%q", own, listing)
	return err
}

func TestAChildProcessInheritsOnlyTheApplicationsDescriptors(t *testing.T) {
	t.Parallel()
	needLibrary(t)
	for _, w := range withSHM(tcpWays) {
		t.Run(w.String(), func(t *testing.T) {
			c := rig.Start(t, "heirs", rig.Spec(w))
			require.Equal(t, fmt.Sprintf("%q", c.Line()), c.Line())
		})
	}
}

func TestAForeignPeersConnectionIsKeptFromChildProcessesToo(t *testing.T) {
	t.Parallel()
	owner, node := spawn(t, dialledRDM.config(never)), open(t, dialledRDM.config(never))
	remote, err := node.AttachForeign(owner.must(order{Verb: doExport}).Foreign, windowSize)
	require.NoError(t, err)
	require.NoError(t, remote.Read(bounded(t), sdk.Bytes(make([]byte, 8)), 0))
	eventually(t, func() error {
		if listing := owner.must(order{Verb: doInherit}).Text; listing != "" {
			return errors.New(listing)
		}
		return nil
	})
}

// limit lowers one of a child's limits.
func (c *child) limit(resource int, to uint64) {
	var limit unix.Rlimit
	require.NoError(c.t, unix.Prlimit(c.PID(), resource, nil, &limit))
	limit.Cur = to
	require.NoError(c.t, unix.Prlimit(c.PID(), resource, &limit, nil))
}

// leaveDescriptors sets the limit at which a child can open just so many more, and returns it.
func (c *child) leaveDescriptors(spare int) (limit int) {
	for ; ; limit++ {
		if _, err := os.Lstat(fmt.Sprintf("/proc/%d/fd/%d", c.PID(), limit)); err == nil {
			continue
		}
		if spare--; spare < 0 {
			c.limit(unix.RLIMIT_NOFILE, uint64(limit))
			return limit
		}
	}
}

func (c *child) awaitLog(words string) {
	eventually(c.t, func() error {
		if !strings.Contains(c.Stderr(), words) {
			return fmt.Errorf("%v has not logged %q", c, words)
		}
		return nil
	})
}

// requireSleeps waits for a spell in which the child uses next to no processor. One that spins has none.
func (c *child) requireSleeps() {
	eventually(c.t, func() error {
		const spell = 500 * time.Millisecond
		before := c.must(order{Verb: doClock}).Usage.CPU
		time.Sleep(spell)
		if used := c.must(order{Verb: doClock}).Usage.CPU - before; used > spell/20 {
			return fmt.Errorf("%v used %v of %v", c, used, spell)
		}
		return nil
	})
}

func TestAServerOutOfDescriptorsStaysIdleSaysSoAndRecovers(t *testing.T) {
	each(t, defaultWays, func(t *testing.T, w way) {
		for _, spare := range []int{8, 9} { // a peer takes two, so either may be the one that is missing
			server := spawn(t, w.config(never))
			healthy := w.connect(t, open(t, w.config(never)), server.contact)
			limit := server.leaveDescriptors(spare)
			var clients []client
			var err error
			for err == nil {
				require.Less(t, len(clients), 20)
				var c client
				if c, err = w.reach(bounded(t), open(t, w.config(never)), server.contact); err == nil {
					clients = append(clients, c)
				}
			}
			named := fmt.Sprintf("the limit on file descriptors is %d", limit)
			require.ErrorContains(t, err, named)
			server.awaitLog(named)
			server.requireSleeps()
			healthy.requireWorks(t)

			for _, c := range clients {
				require.NoError(t, c.Close())
			}
			node := open(t, w.config(never))
			eventually(t, func() error { _, err := w.reach(bounded(t), node, server.contact); return err })
		}
	})
}

// A released or foreign peer goes straight to the fabric's port, where the provider accepts.
func TestAnEndpointOutOfDescriptorsStaysIdleSaysSoAndRecovers(t *testing.T) {
	t.Parallel()
	cfg := greetedRDM.config(never)
	server := spawn(t, cfg)
	healthy := greetedRDM.connect(t, open(t, cfg), server.contact)
	server.leaveDescriptors(0)
	var port string
	editAddress(t, server.Address, func(a *wire.Address) { port = ofi.DescribeName(cfg.Providers[0], a.Routes[0].Names[0]) })
	for range 3 {
		rawDial(t, port)
	}
	server.awaitLog("the limit on file descriptors is")
	server.requireSleeps()
	healthy.requireWorks(t)
	server.limit(unix.RLIMIT_NOFILE, 1024)
	greetedRDM.connect(t, open(t, cfg), server.contact)
}

func TestAClientOutOfDescriptorsIsToldTheLimit(t *testing.T) {
	each(t, withSHM(defaultWays), func(t *testing.T, w way) {
		server := spawn(t, w.config(never))
		for spare := range 2 {
			client := spawn(t, w.config(never))
			client.leaveDescriptors(spare)
			require.Contains(t, client.Ask(order{Verb: doConnect, Way: w, To: &server.contact}).Err, "the limit on file descriptors is")
			client.limit(unix.RLIMIT_NOFILE, 1024)
			client.connect(w, server.contact)
		}
	})
}

func TestAProcessOutOfMemoryIsToldTheLimitAndLosesNoMessage(t *testing.T) {
	t.Parallel()
	const size, room = 600 * mib, 512 * mib
	cfg := dialledMsg.config(never)
	receiver, node := spawn(t, cfg), open(t, cfg)
	peer := dialledMsg.connect(t, node, receiver.contact)
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", receiver.PID()))
	require.NoError(t, err)
	var pages uint64
	_, err = fmt.Sscan(string(statm), &pages)
	require.NoError(t, err)
	receiver.limit(unix.RLIMIT_AS, pages*uint64(os.Getpagesize())+room)

	message := alloc(t, node, size).All()
	background(func() error { return peer.SendSpan(context.Background(), idleTag, message) })
	for _, o := range []order{{Verb: doExpose, Count: size}, {Verb: doReceive}} {
		require.Regexp(t, "the limit on the process's address space is .*ulimit -v", receiver.Ask(o).Err)
	}
	require.Equal(t, 1, receiver.must(order{Verb: doStats}).Stats.Held)
	peer.requireWorks(t)
}
