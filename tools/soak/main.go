//go:build linux

// Soak runs several Weft processes against each other on loopback, with random
// messages, RMA, atomics, cancels, revokes and closes, while it kills and
// suspends some of them, and with -link slows and cuts the network. It fails on a wrong byte, a hang, a crash, an error
// that nothing explains, and on growth in what the survivors hold.
//
//	go run ./tools/soak -endpoint rdm -operations 2500000 -kills 125 -seed 7
//
// The seed fixes each process's choices and the order of the faults. How they
// interleave is up to the scheduler, so a failure may take several runs to recur.
//
// It touches only the processes that it starts, which are copies of itself.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/weft-fabric/weft/config"
)

// plan is what one soak does. The supervisor hands it to each member.
type plan struct {
	Seed        uint64
	Provider    config.Provider
	Endpoint    config.Endpoint
	Operations  uint64
	Kills       int
	Victims     int
	PeerTimeout time.Duration
	Limit       time.Duration
	Link        bool
}

// steadyMembers are never killed or suspended. They must not lose each other,
// and they live long enough to show growth.
const steadyMembers = 2

// hangLimit tells a hang from a loaded machine.
const hangLimit = 45 * time.Second

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if os.Getenv(memberVariable) != "" {
		return runMember(os.Stdin, os.Stdout)
	}
	p, err := parsePlan(args)
	if err != nil {
		return err
	}
	return supervise(p, os.Stdout)
}

func parsePlan(args []string) (plan, error) {
	var p plan
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	flags.Uint64Var(&p.Seed, "seed", 1, "seed of every random choice")
	flags.TextVar(&p.Provider, "provider", config.TCP, "tcp, or shm, which takes -endpoint rdm")
	flags.TextVar(&p.Endpoint, "endpoint", config.EndpointMsg, "type of tcp endpoint: msg or rdm")
	flags.Uint64Var(&p.Operations, "operations", 100_000, "least number of successful operations; a message counts once")
	flags.IntVar(&p.Kills, "kills", 10, "number of processes to kill")
	flags.IntVar(&p.Victims, "victims", 2, "processes that suffer faults, beside the two that do not")
	flags.DurationVar(&p.PeerTimeout, "peer-timeout", 3*time.Second, "peer_timeout of every node")
	flags.DurationVar(&p.Limit, "limit", 20*time.Minute, "fail if the run takes longer")
	flags.BoolVar(&p.Link, "link", false, "run in a network namespace whose link is shaped, and suffers loss and outages")
	switch err := flags.Parse(args); {
	case err != nil:
		return p, err
	case flags.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case p.Provider != config.TCP && p.Provider != config.SHM:
		return p, errors.New("-provider must be tcp or shm")
	case p.Endpoint == config.EndpointAuto:
		return p, errors.New("-endpoint must be msg or rdm")
	case p.Victims < 1 || p.Kills < 0 || p.PeerTimeout <= 0 || p.Limit <= 0:
		return p, errors.New("-victims, -peer-timeout and -limit must be positive, and -kills not negative")
	}
	return p, nil
}
