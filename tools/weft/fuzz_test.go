//go:build linux

package main

import (
	"net"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

// FuzzCommandLine parses any arguments, and runs nothing. checkFlags relies on each value having one spelling.
func FuzzCommandLine(f *testing.F) {
	for _, line := range []string{
		"bench write --size 1.5MiB --page=4k --depth 3 --seconds 0.5", "bench pingpong --pause 1ms -vv", "demo --size 1GB",
		"send --to a:1 --to [::1]:2 file", "pull --secret-file key 10.0.0.1:7000 folder", "doctor --listen :0 --provider tcp",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		cmd, args, err := newRootCommand().Find(strings.Split(line, " "))
		if err != nil || cmd.ParseFlags(args) != nil || cmd.ValidateArgs(cmd.Flags().Args()) != nil {
			return
		}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if _, list := flag.Value.(pflag.SliceValue); !list {
				spelling := flag.Value.String()
				require.NoError(t, flag.Value.Set(spelling), flag.Name)
				require.Equal(t, spelling, flag.Value.String(), flag.Name)
			}
		})
	})
}

func FuzzProviderList(f *testing.F) {
	f.Add("shm, EFA-direct,other:psm3")
	f.Fuzz(func(t *testing.T, list string) {
		if cfg, err := (&globals{provider: list}).config(); err == nil && list != "" {
			require.Len(t, cfg.Providers, strings.Count(list, ",")+1)
		}
	})
}

func FuzzDestinations(f *testing.F) {
	f.Add("10.0.0.2:7000 [fd00::2%eth0]:07000 host:0")
	f.Fuzz(func(t *testing.T, list string) {
		distinct, err := checkDestinations("--to", strings.Split(list, " "))
		if err != nil {
			require.ErrorAs(t, err, new(usageError))
		}
		for _, address := range distinct {
			_, port, err := net.SplitHostPort(address)
			require.NoError(t, err)
			require.Regexp(t, `^0*[1-9][0-9]{0,4}$`, port)
		}
	})
}
