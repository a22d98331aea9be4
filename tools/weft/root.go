package main

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft-fabric/weft/config"
)

// subcommands holds a constructor for each command. A command's file adds its
// own, in init.
var subcommands []func(*globals) *cobra.Command

// globals holds the flags that every command takes.
type globals struct {
	configFile string
	provider   string
	verbosity  int
}

func newRootCommand() *cobra.Command {
	g := new(globals)
	root := &cobra.Command{
		Use:   "weft",
		Short: "Move files and folders by RMA over libfabric, measure a fabric, and diagnose a host",
		Example: `  weft demo                                 # a transfer on this host
  weft recv --listen :7000 copy.bin         # on one host
  weft send --to 10.0.0.2:7000 model.bin    # on another
  weft serve --secret-file weft.key --listen :7000 models    # for any number of hosts
  weft pull --secret-file weft.key 10.0.0.1:7000 models      # on each of them
  weft doctor --provider efa-direct         # why does it not work?`,
		Version:           buildVersion(),
		PersistentPreRunE: checkFlags,
		SilenceErrors:     true,
		SilenceUsage:      true,
		Args:              cobra.ArbitraryArgs,
		RunE:              needSubcommand,

		SuggestionsMinimumDistance: 2,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	flags := root.PersistentFlags()
	flags.StringVar(&g.configFile, "config", "", "read the configuration from `FILE` (TOML or JSON)")
	flags.StringVar(&g.provider, "provider", "", "use provider `NAME`: tcp, shm, efa-direct, efa, verbs or other:NAME")
	flags.CountVarP(&g.verbosity, "verbose", "v", "log what happens; twice for debugging detail")

	for _, build := range subcommands {
		root.AddCommand(build(g))
	}
	addCompletion(root)
	return root
}

// needSubcommand is the RunE of a command that only groups others.
func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		_ = cmd.Help() // It reports its own errors.
		return usagef("name a command")
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

// operands accepts exactly one argument for each name, such as "FILE".
func operands(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usagef("%s is missing", names[len(args)])
		case len(args) > len(names):
			return usagef("unexpected argument %q", args[len(names)])
		case slices.Contains(args, ""):
			return usagef("%s is empty", names[slices.Index(args, "")])
		}
		return nil
	}
}

// config returns the effective configuration: --provider overrides WEFT_*
// variables, which override --config.
func (g *globals) config() (config.Config, error) {
	var chosen []config.Provider
	if g.provider != "" {
		for name := range strings.SplitSeq(g.provider, ",") {
			p, err := config.ParseProvider(name)
			if err != nil {
				return config.Config{}, usagef("--provider: %w", err)
			}
			chosen = append(chosen, p)
		}
	}
	cfg, err := g.load()
	if err != nil || chosen == nil {
		return cfg, err
	}
	cfg.Providers = chosen
	return cfg, cfg.Validate()
}

func (g *globals) load() (config.Config, error) {
	if g.configFile == "" {
		return config.FromEnv()
	}
	return config.Load(g.configFile)
}

// logger writes to standard error: warnings, and with --verbose more, and the time.
func (g *globals) logger() *slog.Logger {
	level := slog.LevelWarn - slog.Level(g.verbosity)*(slog.LevelWarn-slog.LevelInfo)
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if g.verbosity == 0 && len(groups) == 0 && a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	return slog.New(slog.NewTextHandler(logWriter{interactive()}, options))
}
