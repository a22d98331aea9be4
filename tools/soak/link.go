//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/tools/rig"
)

// link is the loopback of a network namespace of the soak's own, which it slows down,
// makes lossy and cuts. Only the supervisor's thread is in the namespace, with the
// processes that it starts.
type link struct {
	healAt                   time.Time // zero unless it is lossy or cut
	reshapes, spells, breaks int
}

const linkMTU = 9000

var linkRates = []rig.Rate{200 * rig.Mbit, rig.Gbit, 5 * rig.Gbit}

// newLink moves the calling thread, which must stay locked.
func newLink() (*link, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, fmt.Errorf("-link needs the right to make a network namespace: %w", err)
	}
	return new(link), command("", "ip", "link", "set", "lo", "up", "mtu", fmt.Sprint(linkMTU))
}

func command(input string, words ...string) error {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", cmd, err, output)
	}
	return nil
}

// strike changes the rate, and starts a spell of loss or an outage, in turn. Neither is
// an excuse to lose a peer.
func (l *link) strike(random *rand.Rand, peerTimeout time.Duration) error {
	rate, length := linkRates[random.IntN(len(linkRates))], time.Duration(random.Int64N(int64(peerTimeout*3/4)))
	l.reshapes++
	if err := command("", rig.ShapeCommand("lo", rate, linkMTU)...); err != nil {
		return err
	}
	percent, count := 2.0, &l.spells
	if l.spells > l.breaks {
		percent, count = 100, &l.breaks
	}
	*count++
	l.healAt = time.Now().Add(length)
	return lose(percent)
}

// heal ends a fault whose time is up. A nil link has none.
func (l *link) heal(now time.Time) error {
	if l == nil || l.healAt.IsZero() || now.Before(l.healAt) {
		return nil
	}
	l.healAt = time.Time{}
	return lose(0)
}

func lose(percent float64) error { return command(rig.LossRules("lo", percent), "nft", "-f", "-") }
