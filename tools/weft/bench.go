package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/bench/trial"
	"github.com/weft-fabric/weft/tools/weft/internal/bench"
)

func init() { subcommands = append(subcommands, newBenchCommand) }

// benchFlags holds the flags that every benchmark takes.
type benchFlags struct {
	*globals
	listen, connect        string
	endpoint               string
	profile, targetProfile string
	json                   bool
	spawned                bool
	access                 access
}

func newBenchCommand(g *globals) *cobra.Command {
	f := &benchFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure latency and throughput, on this host or between two",
		Long: `Run a benchmark between two processes: on loopback, or with --listen on one host
and --connect on another. The listener serves one benchmark, whichever it is asked
for, and exits. Every receiver counts and checks what arrives, and no figure is
printed unless the checks of both sides pass.

A shared secret (--secret-file or WEFT_SECRET) and TLS decide who may run one.
Without them, whoever reaches the listener may.`,
		Example: `  weft bench write --size 1MiB --crc
  weft bench pingpong --provider shm --json
  weft bench --listen 10.0.0.5:7000          # on one host
  weft bench read --connect 10.0.0.5:7000    # on another`,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.listen == "" || len(args) > 0 {
				return needSubcommand(cmd, args)
			}
			return f.run(cmd, trial.Plan{})
		},
		SuggestionsMinimumDistance: 2,
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.listen, "listen", "", "be the target, at `HOST:PORT`")
	flags.StringVar(&f.connect, "connect", "", "use the target at `HOST:PORT`, and start none here")
	flags.StringVar(&f.endpoint, "endpoint", "", "use endpoints of `TYPE` auto, msg or rdm")
	flags.StringVar(&f.profile, "cpuprofile", "", "write this process's CPU profile of the timed run to `FILE`")
	flags.StringVar(&f.targetProfile, "target-cpuprofile", "", "write that of the target, if it is started here, to `FILE`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object")
	flags.BoolVar(&f.spawned, "spawned", false, "be the target that another weft bench has started")
	flags.Lookup("spawned").Hidden = true
	f.access.addDialFlags(flags)

	for _, kind := range benchKinds {
		cmd.AddCommand(kind.command(f))
	}
	return cmd
}

// benchKind describes one benchmark's command.
type benchKind struct {
	work  trial.Work
	short string
	flags func(*pflag.FlagSet, *trial.Plan)
}

var benchKinds = []benchKind{
	{trial.Write, "RMA writes through a queue", benchTransferFlags},
	{trial.Read, "RMA reads through a queue", benchTransferFlags},
	{trial.FetchAdd, "Atomic fetch-and-add on one word", func(flags *pflag.FlagSet, plan *trial.Plan) {
		flags.IntVar(&plan.Depth, "depth", 0, "make `N` at a time through a queue, in place of one blocking call")
	}},
	{trial.PingPong, "One-way latency of blocking Send and Recv", func(flags *pflag.FlagSet, plan *trial.Plan) {
		flags.DurationVar(&plan.Pause, "pause", 0, "idle for `DURATION` before each round trip, to time the first message after it")
		flags.IntVar(&plan.Posted, "posted", 0, "keep `N` receives waiting on other tags, on each side")
	}},
	{trial.Rate, "Messages a second through a queue", func(flags *pflag.FlagSet, plan *trial.Plan) {
		benchDepthFlag(flags, plan)
		flags.IntVar(&plan.Senders, "senders", 0, "send from `N` goroutines in blocking Send, with no queue")
	}},
	{trial.Stream, "Writes to a fabnet stream", func(*pflag.FlagSet, *trial.Plan) {}},
	{trial.Idle, "The CPU use of two connected nodes that are silent", func(*pflag.FlagSet, *trial.Plan) {}},
	{trial.Register, "Registering memory that lies inside a live region", func(flags *pflag.FlagSet, plan *trial.Plan) {
		flags.IntVar(&plan.Regions, "regions", 10, "keep `N` regions live")
	}},
}

func benchDepthFlag(flags *pflag.FlagSet, plan *trial.Plan) {
	flags.IntVar(&plan.Depth, "depth", 0, "use `N` buffers in turn, with as many operations in flight (default: by the size)")
}

func benchTransferFlags(flags *pflag.FlagSet, plan *trial.Plan) {
	benchDepthFlag(flags, plan)
	flags.BoolVar(&plan.CRC, "crc", false, "compute each transfer's CRC-32C")
	flags.BoolVar(&plan.OnePlace, "one-place", false, "use one buffer on each side for all transfers, as ucx_perftest does")
	flags.StringVar((*string)(&plan.Memory), "memory", "", "keep both sides' buffers in memory of `KIND` host, or cuda for GPU 0")
	flags.Var((*trial.Bytes)(&plan.Page), "page", "make each transfer a scattered list of pages of this size")
}

func (k benchKind) command(f *benchFlags) *cobra.Command {
	plan := trial.Plan{Work: k.work}
	plan.Size = plan.WithDefaults().Size
	cmd := &cobra.Command{
		Use:   string(k.work),
		Short: k.short,
		Args:  operands(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			plan = plan.WithDefaults()
			if err := plan.Validate(); err != nil {
				return usageError{err}
			}
			return f.run(cmd, plan)
		},
	}
	flags := cmd.Flags()
	flags.Var((*trial.Bytes)(&plan.Size), "size", "the size of one operation, such as 4096 or 1MiB")
	flags.Float64Var(&plan.Seconds, "seconds", 2, "time a run of `S` seconds, after a warm-up of a tenth of that")
	flags.IntVar(&plan.Busy, "busy", 0, "keep `N` goroutines computing beside the benchmark, on each side")
	k.flags(flags, &plan)
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, plan trial.Plan) error {
	local := f.listen == "" && f.connect == ""
	switch {
	case f.listen != "" && f.connect != "":
		return usagef("give --listen on one host and --connect on the other, not both")
	case f.targetProfile != "" && !local:
		return usagef("--target-cpuprofile is for a target that is started here; give the listener --cpuprofile")
	case f.targetProfile != "" && f.targetProfile == f.profile:
		return usagef("--cpuprofile and --target-cpuprofile name the same file")
	}
	for flag, address := range map[string]string{"--listen": f.listen, "--connect": f.connect} {
		if _, err := portOf(flag, address); address != "" && err != nil {
			return err
		}
	}
	cfg, err := f.benchConfig(local || f.spawned)
	if err != nil {
		return err
	}
	ctx, contender := cmd.Context(), bench.Contender{Config: cfg, Logger: f.logger()}
	if err := f.credentials(&contender); err != nil {
		return err
	}
	if f.spawned {
		ctx = trial.WithParent(ctx)
	}

	var result trial.Result
	err = f.withProfile(func(profile io.Writer) (err error) {
		switch {
		case local:
			result, err = trial.InitiateChild(ctx, contender, plan, f.targetArgs(), profile)
		case f.connect != "":
			result, err = trial.Initiate(ctx, contender, plan, f.connect, profile)
		case len(contender.Credentials) > 0:
			err = f.serveAdmitted(ctx, contender, cmd.OutOrStdout(), profile)
		default:
			err = trial.ListenAndServe(ctx, contender, f.listen, cmd.OutOrStdout(), profile)
		}
		return err
	})
	if err != nil || f.listen != "" {
		return err
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), result)
	return err
}

func (f *benchFlags) benchConfig(loopback bool) (config.Config, error) {
	cfg, err := f.config()
	if err != nil {
		return cfg, err
	}
	if f.endpoint != "" {
		if err := cfg.Endpoint.UnmarshalText([]byte(f.endpoint)); err != nil {
			return cfg, usagef("--endpoint: %w", err)
		}
	}
	if loopback {
		// A later provider that is fallen back on follows the handshake's route, which is loopback too.
		providers := cfg.Providers
		cfg = confined(cfg, providers[0])
		cfg.Providers = providers
	}
	return cfg, cfg.Validate()
}

// targetArgs returns the command line of a target with this process's configuration.
func (f *benchFlags) targetArgs() []string {
	args := []string{"bench", "--spawned", "--listen=127.0.0.1:0"}
	for flag, value := range map[string]string{
		"--config": f.configFile, "--provider": f.provider, "--endpoint": f.endpoint, "--cpuprofile": f.targetProfile,
	} {
		if value != "" {
			args = append(args, flag+"="+value)
		}
	}
	if f.verbosity > 0 {
		args = append(args, "-"+strings.Repeat("v", f.verbosity))
	}
	return args
}

// withProfile calls run with the file that --cpuprofile names, or with nil.
func (f *benchFlags) withProfile(run func(io.Writer) error) error {
	if f.profile == "" {
		return run(nil)
	}
	file, err := os.Create(f.profile)
	if err != nil {
		return err
	}
	return errors.Join(run(file), file.Close())
}
