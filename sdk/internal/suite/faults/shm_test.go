//go:build linux

package faults

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
)

// A process that is stopped or killed inside shm may hold a lock in shared
// memory, on which the others then spin inside libfabric for good. So every node
// here is in a child, which can be killed whatever it does.

var (
	dialledSHM = way{config.SHM, config.EndpointRDM, dialled}
	shmWays    = []way{dialledSHM, {config.SHM, config.EndpointRDM, greeted}}
)

// spawnSHM also returns the child's file in /dev/shm.
func spawnSHM(t *testing.T, peerTimeout time.Duration) (*child, string) {
	t.Helper()
	c := spawn(t, dialledSHM.config(peerTimeout))
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", c.PID()))
	require.NoError(t, err)
	file := string(regexp.MustCompile(`/dev/shm/weft-[0-9a-f]+`).Find(maps))
	require.FileExists(t, file)
	t.Cleanup(func() { c.Kill(); _ = os.Remove(file) })
	return c, file
}

// unstuck gives a survivor an order, and fails the test with its stacks if it hangs.
func unstuck(t *testing.T, survivor *child, o order) answer {
	t.Helper()
	o.Limit = hang / 2
	a := survivor.Ask(o)
	require.Empty(t, a.Stacks, "%s hangs", o.Verb)
	return a
}

func requireGone(t *testing.T, file string) {
	t.Helper()
	eventually(t, func() error {
		if _, err := os.Stat(file); !os.IsNotExist(err) {
			return fmt.Errorf("%s is still there", file)
		}
		return nil
	})
}

func TestSHMPeerThatIsKilledWhenIdleCanBeReplaced(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		survivor, _ := spawnSHM(t, w.killTimeout())
		victim, file := spawnSHM(t, w.killTimeout())
		survivor.connect(w, victim.contact)
		await(t, "the victim to stop polling", within(t, moment).Done())
		victim.Kill()
		a := unstuck(t, survivor, order{Verb: doDone})
		require.True(t, a.Lost, a.Err)
		requireGone(t, file)

		successor, _ := spawnSHM(t, w.killTimeout())
		require.Empty(t, unstuck(t, survivor, order{Verb: doConnect, Way: w, To: &successor.contact}).Err)
	})
}

// The provider ends an endpoint's operations in order, so those to other peers
// may wait for good behind the victim's. The survivor must live, and say so.
func TestSHMPeerThatIsKilledInMidStreamIsLost(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		survivor, _ := spawnSHM(t, brief())
		victim, file := spawnSHM(t, brief())
		survivor.flood(w, victim.contact)
		victim.Kill()
		for _, v := range []verb{doOutcome, doDone} {
			a := unstuck(t, survivor, order{Verb: v})
			require.True(t, a.Lost, "%s: %s", v, a.Err)
		}
		requireGone(t, file)

		successor, _ := spawnSHM(t, brief())
		a := unstuck(t, survivor, order{Verb: doConnect, Way: w, To: &successor.contact})
		require.True(t, a.Err == "" || a.Lost, a.Err)
	})
}

func TestSHMPeerThatIsSuspendedIsLostAndKeepsItsFile(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		survivor, _ := spawnSHM(t, brief())
		victim, file := spawnSHM(t, brief())
		survivor.connect(w, victim.contact)
		victim.Suspend()
		a := unstuck(t, survivor, order{Verb: doDone})
		require.True(t, a.Lost, a.Err)

		victim.Resume()
		survivor.connect(w, victim.contact)
		require.FileExists(t, file)
	})
}

func TestSHMPeerThatIsSuspendedBrieflyGoesOn(t *testing.T) {
	each(t, shmWays, func(t *testing.T, w way) {
		survivor, _ := spawnSHM(t, never)
		victim, _ := spawnSHM(t, never)
		survivor.connect(w, victim.contact)
		victim.Suspend()
		survivor.Tell(order{Verb: doFlood})
		await(t, "a moment to pass", within(t, moment).Done())
		victim.Resume()
		require.Empty(t, survivor.Hear().Err)
		require.Equal(t, floodChecksum(), victim.must(order{Verb: doChecksum, Count: floodSize}).CRC)
	})
}

func TestOpeningSHMRemovesOnlyTheFilesOfDeadNodes(t *testing.T) {
	t.Parallel()
	dead, deadFile := spawnSHM(t, never)
	living, livingFile := spawnSHM(t, never)
	dead.Kill()
	living.Suspend()
	require.FileExists(t, deadFile)
	othersFile := deadFile + ".not-ours"
	require.NoError(t, os.WriteFile(othersFile, nil, 0o600))
	t.Cleanup(func() { _ = os.Remove(othersFile) })
	// A young file is spared, since its owner may be about to lock it.
	for _, file := range []string{deadFile, livingFile, othersFile} {
		require.NoError(t, os.Chtimes(file, time.Time{}, time.Now().Add(-time.Hour)))
	}

	newcomer, ownFile := spawnSHM(t, never)
	require.NoFileExists(t, deadFile)
	require.FileExists(t, livingFile)
	require.FileExists(t, othersFile)

	require.NoError(t, newcomer.Wait())
	require.NoFileExists(t, ownFile)
}
