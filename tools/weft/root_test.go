//go:build linux && cgo

package main

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMistakesGetAClearErrorAndTheRightExitCode(t *testing.T) {
	t.Parallel()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer busy.Close()
	dir := t.TempDir()
	words := strings.NewReplacer("DIR", dir, "OUT", filepath.Join(dir, "out"), "FILE", fileWith(t, []byte("providers = 7")),
		"BLANK", fileWith(t, []byte("\n")), "NOBODY", freeAddress(t), "BUSY", busy.Addr().String(), "''", "")
	const recv, send = "recv --listen 127.0.0.1:0 ", "send --to NOBODY "
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"", exitUsage, "Available Commands"},
		{"sned", exitUsage, "did you mean send?"},
		{"help sned", exitUsage, `unknown command "sned"`},
		{"completion csh", exitUsage, `unknown command "csh"`},
		{"info --jsno", exitUsage, "unknown flag: --jsno"},
		{"info extra", exitUsage, `unexpected argument "extra"`},
		{"doctor --provider tpc", exitUsage, "tcp"},
		{"demo --size lots", exitUsage, "is not a size"},
		{"demo --size -1", exitUsage, "is not a size"},
		{"config FILE --config FILE", exitUsage, "name one file"},
		{"send FILE", exitUsage, "--to HOST:PORT is missing"},
		{"send --to 127.0.0.1 FILE", exitUsage, "is not HOST:PORT"},
		{"send --to 127.0.0.1:70000 FILE", exitUsage, "up to 65535"},
		{"send --to 127.0.0.1:0 FILE", exitUsage, "not 0"},
		{send, exitUsage, "FILE is missing"},
		{send + "--secret hunter2 FILE", exitUsage, "unknown flag: --secret"},
		{send + "--tls-cert FILE FILE", exitUsage, "go together"},
		{send + "--to '' FILE", exitUsage, "--to is empty"},
		{send + "--wait 1s --wait 2s FILE", exitUsage, `--wait is given twice, as "1s" and as "2s"`},
		{"--provider tcp " + send + "--provider=shm FILE", exitUsage, "--provider is given twice"},
		{recv + "--listen 127.0.0.1:1 OUT", exitUsage, "--listen is given twice"},
		{"info --json --json=false", exitUsage, "--json is given twice"},
		{send + "-v -v --wait 0 --wait 0s FILE", exitFailure, "nothing listens"},
		{"serve --listen :0 OUT", exitUsage, "--allow-anyone"},
		{"pull OUT", exitUsage, "DIR is missing"},
		{"pull OUT NOBODY", exitUsage, "is not HOST:PORT"},
		{"recv OUT", exitUsage, "--listen HOST:PORT is missing"},
		{recv + "''", exitUsage, "OUT is empty"},
		{recv + "--secret-file '' OUT", exitUsage, "--secret-file is empty"},
		{recv + "--tls-ca FILE OUT", exitUsage, "--tls-ca needs --tls-cert"},

		{"config FILE", exitFailure, "providers"},
		{"config OUT", exitFailure, "no such file"},
		{send + "OUT", exitFailure, "no such file"},
		{"serve OUT", exitFailure, "no such file"},
		{"serve FILE", exitFailure, "not a directory"},
		{"pull --wait 0 NOBODY OUT", exitFailure, "nothing listens"},
		{send + "--tls-ca FILE FILE", exitFailure, "holds no PEM certificate"},
		{send + "--provider other:absent FILE", exitFailure, "weft doctor"},
		{recv + "OUT/below", exitFailure, "no such file"},
		{recv + "--secret-file BLANK OUT", exitFailure, "is empty"},
		{recv + "--secret-file /dev/zero OUT", exitFailure, "over the limit"},
		{recv + "--tls-cert FILE --tls-key FILE OUT", exitFailure, "failed to find any PEM data"},
		{"recv --listen BUSY OUT", exitFailure, "address already in use"},
	} {
		t.Run(c.args, func(t *testing.T) {
			args := strings.Fields(c.args)
			for i := range args {
				args[i] = words.Replace(args[i])
			}
			got := runWeft(t, nil, args...)
			assert.Equal(t, c.code, got.code)
			assert.Contains(t, got.stderr, c.want)
			assert.Empty(t, got.stdout)
			assert.NoFileExists(t, filepath.Join(dir, "out"))
		})
	}
}

func TestAnEmptySecretIsNotTakenForNone(t *testing.T) {
	t.Parallel()
	failsWith(t, startWeft(t, []string{"WEFT_SECRET="}, "recv", "--listen", "127.0.0.1:0", fileWith(t, nil)), "WEFT_SECRET is empty")
}

func TestHelpVersionAndCompletionNeedNoLibrary(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--help":                      "Examples:",
		"info -h":                     "  --json   ", // Not "--json[=true|false]", as pflag 1.1 has it.
		"help recv":                   "--secret-file FILE",
		"--version":                   "weft version ",
		"completion bash":             "__start_weft",
		"completion zsh":              "#compdef weft",
		"completion fish":             "complete -c weft",
		"__complete send --provider ": "efa-direct\n",
		"__complete do":               "doctor",
		"config":                      `providers = ["tcp"]`,
	} {
		got := runWeft(t, []string{"WEFT_LIBFABRIC=/absent"}, strings.Split(args, " ")...)
		assert.Zero(t, got.code, args)
		assert.Contains(t, got.stdout, want, args)
	}
}

func TestEveryExampleOfTheHelpParses(t *testing.T) {
	t.Parallel()
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Name() == "help" || cmd.Name() == "completion" {
			return
		}
		assert.True(t, cmd.Example != "" || cmd.Parent() != cmd.Root(), "%s has no example", cmd.CommandPath())
		for line := range strings.Lines(cmd.Example) {
			_, line, _ = strings.Cut(line, "weft ")
			if end := strings.IndexAny(line, "#|>&"); end >= 0 {
				line = line[:end]
			}
			if strings.TrimSpace(line) == "" {
				continue
			}
			found, args, err := newRootCommand().Find(strings.Fields(line))
			require.NoError(t, err, line)
			assert.True(t, found.HasParent(), line)
			require.NoError(t, found.ParseFlags(args), line)
			assert.NoError(t, found.ValidateArgs(found.Flags().Args()), line)
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRootCommand())
}

func TestTheFlagOverridesTheEnvironmentAndThatTheFile(t *testing.T) {
	t.Parallel()
	file := fileWith(t, []byte("providers = ['verbs']\nmax_in_flight = 7\ncrc_pool_threads = 3\n"))
	got := runWeft(t, []string{"WEFT_PROVIDERS=efa", "WEFT_MAX_IN_FLIGHT=9"}, "config", file, "--provider", "shm,tcp")
	require.Zero(t, got.code, got.stderr)
	for _, line := range []string{`providers = ["shm", "tcp"]`, "max_in_flight = 9", "crc_pool_threads = 3"} {
		assert.Contains(t, got.stdout, line+"\n")
	}
	assert.Equal(t, got, runWeft(t, nil, "config", "--config", fileWith(t, []byte(got.stdout))), "the output is a valid file")
}
