package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/weft/internal/checkup"
	"github.com/weft-fabric/weft/tools/weft/internal/linkcheck"
)

// linkFlags holds the flags of a doctor between two hosts.
type linkFlags struct {
	listen, to string
	span       time.Duration
	// guarded says that a caller has to prove something.
	guarded bool
	dialer
}

func (f *linkFlags) addFlags(cmd *cobra.Command) {
	f.role, f.command = "other host", "doctor --listen"
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "", "wait at `HOST:PORT` for one check from another host")
	flags.StringVar(&f.to, "to", "", "check the links to the doctor that listens at `HOST:PORT`")
	flags.DurationVar(&f.span, "time", 100*time.Millisecond, "with --to, repeat each operation on each link for `DURATION`")
	f.dialer.addFlags(cmd)
}

func (f *linkFlags) wanted() bool { return f.listen != "" || f.to != "" }

// prepare checks the flags, and reads the credentials.
func (f *linkFlags) prepare(g *globals) (err error) {
	switch {
	case f.listen != "" && f.to != "":
		return usagef("give --listen on one host and --to on the other, not both")
	case f.span < 0 || f.span > time.Minute:
		return usagef("--time is %v; give 0 to 1m", f.span)
	case f.to != "":
		if _, err := checkDestinations("--to", []string{f.to}); err != nil {
			return err
		}
		return f.dialer.prepare(g.logger())
	case f.listen != "":
		if _, err := portOf("--listen", f.listen); err != nil {
			return err
		}
		f.options, f.guarded, err = f.access.listenOptions(g.logger())
		return err
	}
	return f.access.refuseFlags("--listen or --to")
}

// checkLinks examines this host, and then the way to the other.
func (d *doctor) checkLinks(ctx context.Context, f *linkFlags, out io.Writer) error {
	var findings strings.Builder
	report := checkup.NewReport(printer{out})
	d.Report = checkup.NewReport(&findings)
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only on a bad pointer.
	d.Add(checkup.OK, "weft", fmt.Sprintf("%s, %s, %s, kernel %s", buildVersion(), runtime.Version(), runtime.GOARCH, unix.ByteSliceToString(system.Release[:])), "")
	selection := d.examine()
	introduce := func() {
		report.Section("This host")
		report.Quote(findings.String())
	}
	if d.Failed() {
		introduce()
		return checkup.ErrBroken
	}
	side := linkcheck.Side{
		Host:   linkcheck.Host{Findings: findings.String(), Choices: selection.Choices},
		Config: d.config, Credentials: f.options, Report: report, Log: d.log,
	}
	node, err := side.OpenControl(ctx)
	if err != nil {
		introduce()
		return err
	}
	defer node.Close()
	if f.listen != "" {
		var listener *sdk.Listener
		if listener, err = node.Listen(f.listen, f.options...); err != nil {
			return err
		}
		if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() && !f.guarded {
			d.log.Warn("whoever reaches this port first gets this host's report; see --secret-file and --tls-ca")
		}
		fmt.Fprintf(out, "%s%s\n", listeningPrefix, listener.Addr())
		introduce()
		err = side.Serve(ctx, listener)
	} else {
		introduce()
		var peer *sdk.Peer
		if peer, err = f.dial(ctx, node, f.to); err == nil {
			err = side.Check(ctx, peer, f.to, f.span)
		}
	}
	if err != nil {
		return err
	}
	return report.ConcludeLinks()
}

// printer keeps what another host says from driving the terminal.
type printer struct{ io.Writer }

func (p printer) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.Writer, printable(string(text)))
	return len(text), err
}
