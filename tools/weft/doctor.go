package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk/provider"
	"github.com/weft-fabric/weft/sys"
	"github.com/weft-fabric/weft/sys/efadv"
	"github.com/weft-fabric/weft/sys/rdmacm"
	"github.com/weft-fabric/weft/sys/verbs"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
	"github.com/weft-fabric/weft/tools/weft/internal/host"
)

const (
	// trialSize goes round the transfer's ring a few times.
	trialSize    = 8 << 20
	trialTimeout = time.Minute
)

func init() { subcommands = append(subcommands, newDoctorCommand) }

func newDoctorCommand(g *globals) *cobra.Command {
	var links linkFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Explain whether a configuration works here, and how to fix it",
		Long: `Check the configuration, the libraries, the device files and locked memory, say
why each provider is or is not usable, and end with a transfer between two
processes on each usable one. Nothing leaves this host.

The exit code is 0 if the configuration works here, even by a fallback.

With --listen on one host and --to on another, run every kind of operation between
them instead: on each link alone and on all together, for each provider that both
have. Every byte is checked. Both print the same report, of both hosts, with the
rates and without secrets. The exit code is 0 if nothing failed.

A shared secret (--secret-file or WEFT_SECRET) and TLS decide who may connect.`,
		Example: `  weft doctor
  weft doctor --config weft.toml
  weft doctor --provider efa-direct
  weft doctor --secret-file weft.key --listen :7000         # on one host
  weft doctor --secret-file weft.key --to 10.0.0.2:7000     # on another`,
		Args:              operands(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := links.prepare(g); err != nil {
				return err
			}
			cfg, err := g.config()
			if errors.As(err, new(usageError)) {
				return err
			}
			d := doctor{Report: checkup.NewReport(cmd.OutOrStdout()), host: host.Local(), config: cfg, log: g.logger()}
			if err != nil {
				d.Add(checkup.Failure, "config", err.Error(), "correct it; \"weft config\" with no file prints every key")
			} else if links.wanted() {
				return d.checkLinks(cmd.Context(), &links, cmd.OutOrStdout())
			} else {
				d.tryTransfers(cmd.Context(), d.examine())
			}
			if ctx := cmd.Context(); ctx.Err() != nil {
				return context.Cause(ctx) // The checks were cut short, so there is no verdict.
			}
			return d.Conclude()
		},
	}
	links.addFlags(cmd)
	return cmd
}

type doctor struct {
	*checkup.Report
	host   host.Host
	config config.Config
	log    *slog.Logger
}

// examine returns what the configuration selects, which is nothing if it is at fault.
func (d *doctor) examine() provider.Selection {
	d.Add(checkup.OK, "config", fmt.Sprintf("providers %v, endpoint %v", d.config.Providers, d.config.Endpoint), "")
	selection, selectErr := provider.Select(d.config)
	library, err := sys.Library()
	if err != nil {
		fix := "install libfabric 1.17 or later (apt install libfabric1, dnf install libfabric), or name its file in WEFT_LIBFABRIC"
		if errors.Is(err, sys.ErrUnsupported) {
			fix = "build weft on Linux, with CGO_ENABLED=1 and a C compiler"
		}
		d.Add(checkup.Failure, "libfabric", err.Error(), fix)
		return provider.Selection{}
	}
	d.Add(checkup.OK, "libfabric", fmt.Sprintf("%v, %s", library.Version, library.Path), "")

	exam := checkup.Exam{Report: d.Report, Host: d.host, Config: d.config, Library: library.Version, Selection: selection}
	exam.Hardware()
	d.checkRDMACore()
	exam.DeviceFiles()
	exam.Memory()
	exam.Providers()
	if selectErr != nil {
		if !errors.As(selectErr, new(*provider.Error)) {
			d.Add(checkup.Failure, "config", selectErr.Error(), "correct it; \"weft info\" lists the devices")
		}
		return provider.Selection{}
	}
	return selection
}

func (d *doctor) tryTransfers(ctx context.Context, selection provider.Selection) {
	for _, p := range d.config.Providers {
		if slices.ContainsFunc(selection.Choices, func(c provider.Choice) bool { return c.Provider == p }) && ctx.Err() == nil {
			d.checkGPUs(ctx, p)
			d.tryTransfer(ctx, p)
		}
	}
}

// checkRDMACore looks for the libraries under the configuration's providers.
// libfabric may have been built not to need one, so the providers have the last word.
func (d *doctor) checkRDMACore() {
	efa, ib := slices.ContainsFunc(d.config.Providers, checkup.IsEFA), slices.Contains(d.config.Providers, config.Verbs)
	for _, library := range []struct {
		name, fix string
		needed    bool
		load      func() (string, error)
	}{
		{"libibverbs", "install rdma-core (apt install libibverbs1 ibverbs-providers)", efa || ib, verbs.Load},
		{"librdmacm", "install rdma-core (apt install librdmacm1)", ib, rdmacm.Load},
		{"libefa", "run AWS's EFA installer, or apt install ibverbs-providers", efa, efadv.Load},
	} {
		if !library.needed {
			continue
		}
		if path, err := library.load(); err != nil {
			d.Add(checkup.Warning, library.name, err.Error(), library.fix)
		} else {
			d.Add(checkup.OK, library.name, path, "")
		}
	}
}

func (d *doctor) tryTransfer(ctx context.Context, p config.Provider) {
	ctx, cancel := context.WithTimeoutCause(ctx, trialTimeout, fmt.Errorf("no end within %v", trialTimeout))
	defer cancel()
	result, err := transferOnThisHost(ctx, confined(d.config, p), trialSize, d.log)
	if err == nil {
		d.Add(checkup.OK, "transfer", result, "")
		return
	}
	fix := "mend any warning above, then run again with -vv and FI_LOG_LEVEL=warn for libfabric's own account"
	// The fault may be the receiver's, which arrives as text.
	if checkup.IsEFA(p) && !strings.Contains(err.Error(), "locked-memory") {
		fix = "the security group must allow all traffic to and from itself; otherwise " + fix
	}
	d.Add(checkup.Failure, "transfer", fmt.Sprintf("%s: %v", p, err), fix)
}
