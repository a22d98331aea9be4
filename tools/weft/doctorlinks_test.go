//go:build linux && cgo

package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/efaemu"
	"github.com/weft-fabric/weft/tools/rig"
)

// everyFigure matches the lines of a round in which every operation worked.
const everyFigure = `\n +round trip .* µs, 1 MiB messages .*B/s, write with notice .*B/s, flush .* µs\n` +
	` +write .*B/s, read .*B/s, write pages .*B/s, read pages .*B/s\n +32-bit atomics .* µs, 64-bit atomics .* µs\n +revoke works; `

// reportOf returns what a doctor printed of the links, and its exit code.
func reportOf(t *testing.T, doctor *rig.Child) (string, int) {
	t.Helper()
	for !strings.HasPrefix(doctor.Line(), "Between them") {
		continue
	}
	var report string
	for last := false; !last; {
		line := doctor.Line()
		report += line + "\n"
		last = strings.Contains(report, "as configured") && (strings.HasSuffix(line, "sent again") || strings.HasSuffix(line, "own account"))
	}
	return report, exitCode(t, doctor.Wait())
}

func TestDoctorChecksEachLinkBetweenTwoHostsAndNamesTheBrokenOne(t *testing.T) {
	t.Parallel()
	a, b := rig.NewNamespace(t), rig.NewNamespace(t)
	a1, b1 := rig.Connect(a, b, 1)
	a2, b2 := rig.Connect(a, b, 2)
	check := func() (string, int) {
		start := func(ns *rig.Namespace, first, second rig.Interface, args ...string) *rig.Child {
			return rig.Start(t, "weft", rig.In(ns), rig.Env(testEnv...), rig.Env("WEFT_BIND=", "WEFT_INTERFACES="+first.Name+","+second.Name), rig.Args(args...))
		}
		listener := start(a, a1, a2, "doctor", "--listen", a1.Addr.String()+":0")
		report, code := reportOf(t, start(b, b1, b2, "doctor", "--to", listener.Expect("listening on"), "--time", "0"))
		sameReport, sameCode := reportOf(t, listener)
		assert.Equal(t, report, sameReport)
		assert.Equal(t, code, sameCode)
		return report, code
	}
	link := func(from, to rig.Interface) string {
		return ` +tcp +\S+ \(` + from.Addr.String() + `\) to \S+ \(` + to.Addr.String() + `\)`
	}

	report, code := check()
	assert.Zero(t, code, report)
	assert.Regexp(t, "ok"+link(b1, a1)+everyFigure+"msg endpoints on "+b1.Name+";", report)
	assert.Regexp(t, "ok"+link(b2, a2)+everyFigure+"msg endpoints on "+b2.Name+";", report)
	assert.Regexp(t, "ok +tcp +as configured"+everyFigure+"msg endpoints on "+b1.Name+", "+b2.Name, report)

	b.IP("route", "add", "unreachable", a2.Addr.String())
	report, code = check()
	assert.Equal(t, exitFailure, code)
	assert.Regexp(t, "ok"+link(b1, a1)+everyFigure, report)
	assert.Regexp(t, "FAIL"+link(b2, a2)+`\n.*\n +fix: `, report)
}

func TestDoctorChecksEachLinkOfAnEmulatedEFA(t *testing.T) {
	t.Parallel()
	_, env := efaemu.Start(t, efaemu.Options{Devices: 2})
	listener := startWeft(t, env, "doctor", "--provider", "efa-direct", "--listen", "127.0.0.1:0")
	r := runWeft(t, env, "doctor", "--provider", "efa-direct", "--to", listener.Expect("listening on"), "--time", "0")
	require.Zero(t, r.code, "%s%s", r.stdout, r.stderr)
	for _, title := range []string{"rdmap16s27-rdm to rdmap16s27-rdm", "rdmap17s27-rdm to rdmap17s27-rdm", "as configured"} {
		assert.Regexp(t, "ok +efa-direct +"+title+everyFigure, r.stdout)
	}
	assert.NoError(t, listener.Wait())
}

func TestDoctorFailsHostsThatShareNoProvider(t *testing.T) {
	t.Parallel()
	listener := startWeft(t, nil, "doctor", "--provider", "shm", "--listen", "127.0.0.1:0")
	r := runWeft(t, nil, "doctor", "--to", listener.Expect("listening on"))
	assert.Equal(t, exitFailure, r.code)
	assert.Regexp(t, `FAIL +providers +the two hosts have none in common`, r.stdout)
	failsWith(t, listener, "not everything works")
}

func TestDoctorAndBenchServeOnlyACallerWithTheRightCredentials(t *testing.T) {
	t.Parallel()
	const secret = "correct horse battery staple"
	ca, withSecret := certify(t, nil, "ca"), []string{"WEFT_SECRET=" + secret}
	trust := []string{"--tls-ca", ca.certFile}
	server, client := certify(t, ca, "127.0.0.1").flags(trust...), certify(t, ca, "caller").flags(trust...)
	for _, call := range []string{"doctor --time 0 --to", "bench write --seconds 0.02 --connect", "bench stream --seconds 0.02 --connect"} {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			args := strings.Fields(call)
			listener := startWeft(t, withSecret, append([]string{args[0], "--listen", "127.0.0.1:0"}, server...)...)
			args = append(args, listener.Expect("listening on"))
			failsWith(t, startWeft(t, nil, append(args, client...)...), "only one side has a shared secret")
			failsWith(t, startWeft(t, withSecret, append(args, trust...)...), "certificate required")
			r := runWeft(t, withSecret, append(args, client...)...)
			require.Zero(t, r.code, "%s%s", r.stdout, r.stderr)
			require.NoError(t, listener.Wait())
			assert.NotContains(t, r.stdout+r.stderr+listener.Stderr(), secret)
			assert.NotContains(t, r.stdout, "weft-token")
		})
	}
}

func TestDoctorAndBenchRefuseFlagsThatDoNotGoTogether(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"doctor --listen 127.0.0.1:0 --to 127.0.0.1:1": "not both",
		"doctor --to 127.0.0.1:0":                      "not 0",
		"doctor --to 127.0.0.1:1 --time -1s":           "--time is -1s",
		"doctor --tls":                                 "need --listen or --to",
		"doctor --tls --listen 127.0.0.1:0":            "for the side that dials",
		"bench write --secret-file key":                "need --listen or --connect",
	} {
		r := runWeft(t, nil, strings.Fields(args)...)
		assert.Equal(t, exitUsage, r.code, args)
		assert.Contains(t, r.stderr, want, args)
	}
}
