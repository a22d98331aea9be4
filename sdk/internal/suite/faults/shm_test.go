//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/internal/device/shm"
	"github.com/weft-fabric/weft/sdk/internal/wire"
	"github.com/weft-fabric/weft/tools/rig"
)

var (
	dialledSHM = way{config.SHM, config.EndpointAuto, dialled}
	addedSHM   = way{config.SHM, config.EndpointRDM, added}
	shmWays    = []way{dialledSHM, addedSHM}
)

func withSHM(ways []way) []way { return append(ways[:len(ways):len(ways)], dialledSHM) }

// socketsOf returns a node's files in /dev/shm.
func socketsOf(t *testing.T, address sdk.Address) (paths []string) {
	editAddress(t, address, func(a *wire.Address) {
		name := a.Routes[0].Names[0]
		paths = []string{filepath.Join(shm.Folder, string(name)), shm.ContactPath(name)}
	})
	return paths
}

// exposeHeap gives a service a window that no peer can map.
func exposeHeap(t *testing.T, node *sdk.Node, s *service) {
	region, err := node.Register(make([]byte, windowSize))
	require.NoError(t, err)
	t.Cleanup(func() { _ = region.Close() })
	s.region = region
	s.window, err = region.Expose(0, windowSize, sdk.ReadWrite)
	require.NoError(t, err)
	s.Token = s.window.Token()
}

func mapsRegion(t *testing.T, c *child) (count int) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", c.PID()))
	require.NoError(t, err)
	return strings.Count(string(maps), "weft-region")
}

func TestANodeLeavesNoSocketBehindThoughItIsKilled(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		node, killed, closed := open(t, w.config(never)), spawn(t, w.config(never)), spawn(t, w.config(never))
		w.connect(t, node, killed.contact)
		paths := append(socketsOf(t, killed.Address), socketsOf(t, closed.Address)...)
		for _, path := range paths {
			require.FileExists(t, path)
		}
		killed.Kill()
		require.NoError(t, closed.Wait())
		for _, path := range paths {
			eventually(t, func() error {
				if _, err := os.Stat(path); err == nil {
					return fmt.Errorf("%s is still there", path)
				}
				return nil
			})
		}
		_, err := node.AddPeer(bounded(t), killed.Address)
		require.ErrorIs(t, err, sdk.ErrPeerLost)
	})
}

func TestAClientThatIsStoppedAgainAndAgainAndThenKilledHarmsNoOther(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		node, owner, writer := flooded(t, w, never)
		writer.must(order{Verb: doChatter})
		healthy := w.connect(t, open(t, w.config(never)), owner.contact)
		for range 50 {
			writer.Suspend()
			healthy.requireWorks(t)
			writer.Resume()
			healthy.requireWorks(t)
		}
		writer.Suspend()
		w.connect(t, open(t, w.config(never)), owner.contact)
		writer.Kill()
		requirePeers(t, node, 2)
		healthy.requireWorks(t)
		w.connect(t, open(t, w.config(never)), owner.contact)
	})
}

// chatter has small messages echoed until that fails.
func chatter(peer *sdk.Peer) (err error) {
	for err == nil {
		err = echoAll(context.Background(), []*sdk.Peer{peer})
	}
	return err
}

func TestAMappedWindowNeedsNothingOfASuspendedOwner(t *testing.T) {
	t.Parallel()
	owner := spawn(t, dialledSHM.config(brief()))
	c := dialledSHM.connect(t, open(t, dialledSHM.config(brief())), owner.contact)
	owner.Suspend()
	ctx, word := bounded(t), c.remote.Word64(0)
	require.NoError(t, c.remote.Write(ctx, sdk.Bytes([]byte{41}), 0))
	old, err := word.Add(ctx, 1)
	require.NoError(t, err)
	require.EqualValues(t, 41, old)

	// Its own copies are no sign of the owner's life.
	for err == nil {
		err = c.remote.Read(ctx, sdk.Bytes(make([]byte, 8)), 0)
		time.Sleep(time.Millisecond)
	}
	require.ErrorIs(t, err, sdk.ErrPeerLost)
	owner.Resume()
	require.Equal(t, sdk.Checksum([]byte{42}), owner.must(order{Verb: doChecksum, Count: 1}).CRC)
}

func TestAPeerMapsOnlyWhatItHasATokenForAndOnlyUntilThatIsRevoked(t *testing.T) {
	t.Parallel()
	cfg := dialledSHM.config(never)
	node, c := open(t, cfg), spawn(t, cfg)
	owner, own := serve(t, node, cfg), mapsRegion(t, c)
	alloc(t, node, mib)
	peer := dialledSHM.connect(t, node, c.contact)
	sent := background(func() error { return peer.SendSpan(bounded(t), idleTag, alloc(t, node, mib).All()) })
	c.must(order{Verb: doReceive})
	require.NoError(t, await(t, "the message to be read", sent))
	require.Equal(t, own, mapsRegion(t, c))

	c.connect(dialledSHM, owner.contact)
	require.Equal(t, own+1, mapsRegion(t, c))
	require.NoError(t, owner.window.Revoke(bounded(t)))
	eventually(t, func() error {
		if mapsRegion(t, c) != own {
			return errors.New("the region is still mapped")
		}
		return nil
	})
}

// With a peer_timeout of an hour, a Revoke that waited for the peer would hang.
func TestRevokeDoesNotWaitForAPausedPeerThatIsOutsideTheWindow(t *testing.T) {
	t.Parallel()
	_, windows, client := cached(t, dialledSHM, 3, sdk.ReadWrite)
	client.Suspend()
	for _, window := range windows {
		require.NoError(t, window.Revoke(bounded(t)))
		fill(window.Bytes(), poison)
	}
	client.Resume()
	client.must(order{Verb: doReadValues})
	client.must(order{Verb: doOutcome})
	client.must(order{Verb: doExercise})
}

// A flooding writer is nearly always inside a copy. If it is stopped between two, the test starts again.
func TestAWriterSuspendedInMidCopyQuarantinesTheMemoryUntilItIsDone(t *testing.T) {
	t.Parallel()
	for _, memory := range []string{"mapped", "heap"} {
		for name, finish := range map[string]func(*child){"killed": func(c *child) { c.Kill() }, "resumed": func(c *child) { c.Resume() }} {
			t.Run(memory+"/"+name, func(t *testing.T) {
				t.Parallel()
				cfg := dialledSHM.config(brief())
				node := open(t, cfg)
				for tries := 0; ; tries++ {
					require.Less(t, tries, 20)
					owner, writer := serve(t, node, cfg), spawn(t, cfg)
					if memory == "heap" {
						exposeHeap(t, node, owner)
					}
					writer.flood(dialledSHM, owner.contact)
					writer.Suspend()
					err := owner.window.Revoke(bounded(t))
					if err != nil {
						require.ErrorIs(t, err, sdk.ErrQuarantined)
						await(t, "a moment to pass", within(t, moment).Done())
						requireOpen(t, owner.window.Freed())
						finish(writer)
					}
					await(t, "the window to be freed", owner.window.Freed())
					fill(owner.region.Bytes(), poison)
					if err == nil {
						writer.Resume()
						writer.Ask(order{Verb: doOutcome})
					}
					await(t, "a moment to pass", within(t, moment).Done())
					requireFilled(t, owner.region.Bytes(), poison)
					if require.NoError(t, owner.region.Close()); err != nil {
						return
					}
				}
			})
		}
	}
}

func TestALostWriterInMidCopyKeepsOtherWritersOutUntilItIsDone(t *testing.T) {
	t.Parallel()
	node, owner, writer := flooded(t, dialledSHM, brief())
	other := dialledSHM.connect(t, open(t, dialledSHM.config(never)), owner.contact)
	writer.Suspend()
	requirePeers(t, node, 1)
	require.NoError(t, echoAll(bounded(t), []*sdk.Peer{other.Peer})) // the owner's word comes before the echo
	err := overwrite(t, other)
	require.NoError(t, other.remote.Read(bounded(t), sdk.Bytes(make([]byte, 8)), 0))

	writer.Resume()
	writer.requireFloodLost()
	if err != nil { // or it was stopped between two copies
		require.ErrorIs(t, err, sdk.ErrQuarantined)
		eventually(t, func() error { return overwrite(t, other) })
	}
	requireFilled(t, owner.region.Bytes()[:floodSize], poison)
}

// The child cannot see this process, or may not touch it, so only one side has process_vm_readv.
func TestBytesMoveBetweenContainers(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]uintptr{
		"process ids": unix.CLONE_NEWPID, "capabilities": unix.CLONE_NEWUSER,
		"everything": unix.CLONE_NEWPID | unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWIPC,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.NewNamespace(t) // for the right to make one
			cfg := addedSHM.config(never)
			// It has no libfabric at all, and no network.
			node, c := open(t, cfg), spawnAt(t, cfg, ":0", rig.Isolated(flags), rig.Env("WEFT_LIBFABRIC=/absent"))
			owner := serve(t, node, cfg)
			c.connect(addedSHM, owner.contact)
			exposeHeap(t, node, owner)
			c.flood(addedSHM, owner.contact)
			require.NoError(t, owner.window.Revoke(bounded(t)))
			requireFilled(t, owner.region.Bytes()[:floodSize], floodByte)
			addedSHM.connect(t, node, c.contact)
		})
	}
}

// playCramped connects two nodes once a /dev/shm of its own is full.
func playCramped(parent *rig.Parent) error {
	ctx, cfg := context.Background(), addedSHM.config(never)
	if err := unix.Mount("tmpfs", shm.Folder, "tmpfs", 0, "size=64k,nr_inodes=5"); err != nil {
		return err
	}
	a, errA := sdk.Open(ctx, cfg)
	b, errB := sdk.Open(ctx, cfg)
	if err := errors.Join(errA, errB); err != nil {
		return err
	}
	parent.Send("%v", os.WriteFile(filepath.Join(shm.Folder, "filler"), make([]byte, mib), 0o600))
	s, err := newService(b, cfg, "127.0.0.1:0")
	if err != nil {
		return err
	}
	c, err := addedSHM.reach(ctx, a, s.contact)
	if err != nil {
		return err
	}
	parent.Send("%v", c.exercise(ctx))
	_, err = sdk.Open(ctx, cfg)
	parent.Send("%v", err)
	return nil
}

func TestAFullDevSHMStopsOnlyANewNodeWhichSaysSo(t *testing.T) {
	t.Parallel()
	rig.NewNamespace(t) // for the right to make one
	c := rig.Start(t, "cramped", rig.Isolated(unix.CLONE_NEWNS))
	require.Contains(t, c.Line(), "no space left")
	require.Equal(t, "<nil>", c.Line())
	require.Contains(t, c.Line(), "/dev/shm: no space left")
}

func TestAServerWithFewDescriptorsLeftWorksOrNamesTheLimit(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		server := spawn(t, w.config(never))
		healthy, before := w.connect(t, open(t, w.config(never)), server.contact), server.measure()
		for spare := range 5 {
			limit := server.leaveDescriptors(spare)
			node := open(t, w.config(never))
			if c, err := w.reach(bounded(t), node, server.contact); err == nil {
				c.requireWorks(t)
				require.NoError(t, c.Close())
			} else {
				require.ErrorContains(t, err, fmt.Sprintf("the limit on file descriptors is %d", limit))
				require.Less(t, spare, 4)
			}
			healthy.requireWorks(t)
			server.limit(unix.RLIMIT_NOFILE, 1024)
			server.requireBackTo(before)
		}
	})
}

func TestTenThousandRegionsFitInFewDescriptors(t *testing.T) {
	t.Parallel()
	cfg, ctx := dialledSHM.config(never), bounded(t)
	owner := spawn(t, cfg)
	owner.limit(unix.RLIMIT_NOFILE, 1024)
	tokens := owner.must(order{Verb: doExposeMany, Count: 10000}).Tokens
	remotes, err := dialledSHM.connect(t, open(t, cfg), owner.contact).AttachAll(ctx, tokens)
	require.NoError(t, err)
	require.Len(t, remotes, 10000)
	for _, remote := range remotes {
		var got [1]byte
		require.NoError(t, remote.Read(ctx, sdk.Bytes(got[:]), 0))
		require.EqualValues(t, floodByte, got[0])
	}
	require.Less(t, owner.measure().Descriptors, 512)
}
