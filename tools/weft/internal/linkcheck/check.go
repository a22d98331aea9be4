package linkcheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
)

const (
	// A window has enough for a few chunks on each link.
	sizePerLink = 4 << 20
	maxSize     = 128 << 20
)

// Check is the dialling side. peer is the listening one, at address. Each kind of
// operation is repeated for about span. What fails is in the report, not in the error.
func (s *Side) Check(ctx context.Context, peer *sdk.Peer, address string, span time.Duration) error {
	c := checker{Side: s, conversation: converse(peer), address: address, span: span}
	greeting, err := c.ask(ctx, note{Step: stepGreet, Host: &s.Host})
	if err != nil || greeting.Host == nil {
		return fmt.Errorf("greet \"weft doctor --listen\" at %s: %w", address, cmp.Or(err, errStranger))
	}
	s.introduce(greeting.Host, peer)
	common := 0
	for _, p := range s.Config.Providers {
		ours, here := s.Host.choice(p)
		theirs, there := greeting.Host.choice(p)
		switch {
		case !here:
		case !there:
			err = c.report(ctx, finding{checkup.Warning, p.String(), "the other host does not offer it", ""})
		case p == config.SHM && ours.Scope != theirs.Scope:
			err = c.report(ctx, finding{checkup.OK, p.String(), "not checked: it is for peers on one host", ""})
		default:
			common++
			err = c.checkProvider(ctx, ours, theirs)
		}
		if err != nil {
			return err
		}
	}
	if common == 0 {
		err = c.report(ctx, finding{checkup.Failure, "providers", "the two hosts have none in common", "give both the same --provider or --config"})
	}
	return errors.Join(err, c.tell(ctx, note{Step: stepEnd}), peer.Shutdown(ctx))
}

type checker struct {
	*Side
	*conversation
	address string
	span    time.Duration
}

func (c *checker) report(ctx context.Context, f finding) error {
	if ctx.Err() != nil {
		return context.Cause(ctx) // The finding is of the interruption.
	}
	f.addTo(c.Report)
	_, err := c.ask(ctx, note{Step: stepPrint, Finding: f})
	return err
}

func (c *checker) checkProvider(ctx context.Context, ours, theirs provider.Choice) error {
	p := ours.Provider
	var links []link
	if !ours.OnDemand && !theirs.OnDemand {
		links = pairUp(ours.Devices, theirs.Devices)
	}
	if len(links) > 1 {
		for _, l := range links {
			title := fmt.Sprintf("%s to %s", label(l.here), label(l.there))
			if err := c.checkRound(ctx, title, round{p, l.here.Name, sizePerLink}, l.there.Name); err != nil {
				return err
			}
		}
	}
	return c.checkRound(ctx, "as configured", round{p, "", min(max(len(links), 1)*sizePerLink, maxSize)}, "")
}

func label(d provider.Device) string {
	if d.Addr.IsValid() {
		return fmt.Sprintf("%s (%v)", d.Name, d.Addr)
	}
	return d.Name
}

func (c *checker) checkRound(ctx context.Context, title string, ours round, theirDevice string) error {
	theirs := ours
	theirs.Device = theirDevice
	var lines []string
	offer, err := c.ask(ctx, note{Step: stepOpen, Round: theirs})
	if err == nil {
		lines, err = c.exercise(ctx, ours, offer)
	}
	_, closing := c.ask(ctx, note{Step: stepClose})
	f := finding{Verdict: checkup.OK, Subject: ours.Provider.String()}
	if err = cmp.Or(err, closing); err != nil {
		f.Verdict, f.Fix, lines = checkup.Failure, fixFor(ours.Provider), append(lines, err.Error())
	}
	f.Text = title + "\n" + strings.Join(lines, "\n")
	return c.report(ctx, f)
}

func fixFor(p config.Provider) string {
	fix := "check the cable, the route and the firewall, which must let the fabric's own ports through"
	if checkup.IsEFA(p) {
		fix = "both hosts must be in one availability zone, and their security group must allow all traffic to and from itself"
	}
	return fix + ";\n     -vv and FI_LOG_LEVEL=warn give libfabric's own account"
}
