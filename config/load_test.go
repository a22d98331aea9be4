package config_test

import (
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/tools/rig/diff"
)

func TestMain(m *testing.M) {
	// The developer's own overrides must not reach these tests.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "WEFT_") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// full sets every field to something other than its default.
func full() config.Config {
	return config.Config{
		Providers:        []config.Provider{config.Verbs, config.EFADirect, config.Other("cxi")},
		Endpoint:         config.EndpointRDM,
		Interfaces:       []string{"ib0", "rdmap16s27"},
		Bind:             "[fd00::5]:7100",
		MaxInFlight:      2000,
		CRCPoolThreads:   3,
		ProgressDeadline: config.Duration(2250 * time.Millisecond),
		PeerTimeout:      config.Duration(90 * time.Second),
		QuiesceWrites:    new(false),
		LivenessProbe:    config.Duration(40 * time.Millisecond),
		GPUMemory:        config.CUDA,
		GPUBounce:        new(false),
		GPUBounceMiB:     16,
	}
}

const fullTOML = `providers = ["verbs", "efa-direct", "other:cxi"]
endpoint = "rdm"
interfaces = ["ib0", "rdmap16s27"]
bind = "[fd00::5]:7100"
max_in_flight = 2000
crc_pool_threads = 3
progress_deadline = "2.25s"
peer_timeout = "1m30s"
quiesce_writes = false
liveness_probe = "40ms"
gpu_memory = "cuda"
gpu_bounce = false
gpu_bounce_mib = 16
`

const fullJSON = `{
  "providers": ["verbs", "efa-direct", "other:cxi"], "endpoint": "rdm",
  "interfaces": ["ib0", "rdmap16s27"], "bind": "[fd00::5]:7100",
  "max_in_flight": 2000, "crc_pool_threads": 3,
  "progress_deadline": {"secs": 2, "nanos": 250000000}, "peer_timeout": "1m30s",
  "quiesce_writes": false, "liveness_probe": "40ms",
  "gpu_memory": "cuda", "gpu_bounce": false, "gpu_bounce_mib": 16
}`

// edited is fullTOML with each old text replaced by the new one after it.
func edited(pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(fullTOML, pairs[i]) {
			panic("the sample has no " + pairs[i])
		}
	}
	return strings.NewReplacer(pairs...).Replace(fullTOML)
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func load(t *testing.T, name, content string) (config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	return config.Load(name)
}

var spellingsOfFull = map[string]string{
	"TOML":                         fullTOML,
	"JSON":                         fullJSON,
	"JSON under weft":              `{"port": 80, "weft": ` + fullJSON + `}`,
	"weft table":                   "title = 'app'\nbind = ':80'\n[weft]\n" + fullTOML + "[log]\nmax_in_flight = 0\n",
	"dma-libfabric table":          "[[shard]]\nid = 1\n[shard.disk]\nat = 1979-05-27\n[[shard]]\nid = 2\n[dma-libfabric]\n" + fullTOML,
	"dotted keys":                  "weft." + strings.ReplaceAll(strings.TrimSpace(fullTOML), "\n", "\nweft."),
	"inline table":                 "weft = {" + strings.ReplaceAll(strings.TrimSpace(fullTOML), "\n", ", ") + "}",
	"inline serde duration":        edited(`"2.25s"`, `{ secs = 2, nanos = 250_000_000 }`, `"1m30s"`, `{ secs = 90 }`),
	"serde duration table":         edited("progress_deadline = \"2.25s\"\n", "") + "[progress_deadline]\nsecs = 2\nnanos = 250000000\n",
	"dotted serde duration":        edited(`progress_deadline = "2.25s"`, "progress_deadline.secs = 2\nprogress_deadline.nanos = 250000000"),
	"units in words":               edited(`"2.25s"`, `"2250 MS"`, `"1m30s"`, `"1 min 30 seconds"`, `"40ms"`, `"40000µs"`),
	"case and space":               edited(`"verbs"`, `" Verbs "`, `"efa-direct"`, `"EFA_Direct"`, `"other:cxi"`, `"Other: CXI"`, `"rdm"`, `"FI_EP_RDM"`, `"[fd`, `" [fd`),
	"lists as text":                edited(`["verbs", "efa-direct", "other:cxi"]`, `"verbs, efa-direct,other:cxi"`, `["ib0", "rdmap16s27"]`, `["ib0,rdmap16s27"]`),
	"quoted scalars":               edited(`2000`, `"2000"`, `false`, `"No"`),
	"other number forms":           edited(`2000`, `0x7d0`, `= 3`, `= 3.0`),
	"Windows":                      "\ufeff" + strings.TrimSpace(edited("\n", "\r\n")) + "\x1a",
	"JSON with a BOM":              "\ufeff\r\n" + fullJSON,
	"bare carriage returns":        edited("\n", "\r"),
	"PowerShell's UTF-16":          inUTF16(binary.LittleEndian, "\ufeff"+edited("\n", "\r\n")),
	"big-endian UTF-16":            inUTF16(binary.BigEndian, "\ufeff"+fullJSON),
	"two marks, and Latin-1":       "\ufeff\ufeff# r\xe9seau\n" + fullTOML,
	"a table that is opened again": "[weft]\n" + edited("bind", "[app]\n[weft]\nbind"),
	"Latin-1 in a comment":         "# r\xe9seau\n" + fullTOML,
	"pasted from a web page":       edited(" = ", "\u00a0=\u00a0"),
}

func TestEverySpellingLoadsAlike(t *testing.T) {
	for name, content := range spellingsOfFull {
		t.Run(name, func(t *testing.T) {
			got, err := load(t, "weft.conf", content)
			require.NoError(t, err)
			diff.Require(t, full(), got)
		})
	}
}

func TestFilesThatSetNothingMeanTheDefaults(t *testing.T) {
	want := config.Config{
		Providers:        []config.Provider{config.TCP},
		ProgressDeadline: config.Duration(time.Second),
		PeerTimeout:      config.Duration(5 * time.Second),
		QuiesceWrites:    new(true),
		GPUMemory:        config.NoGPU,
		GPUBounce:        new(true),
		GPUBounceMiB:     64,
	}
	diff.Require(t, want, config.Default())
	for _, content := range []string{
		"", "\ufeff\n", "# nothing yet", "{}", `{"weft": null}`, "[weft]\n[app]\nport = 1",
		`{"interfaces": [], "bind": null, "max_in_flight": null, "peer_timeout": {"secs": 5, "nanos": 0}}`,
		"bind = ''\ninterfaces = ''\nliveness_probe = 0\nendpoint = 'auto'",
		"liveness_probe = 'off'", `{"liveness_probe": "Off"}`,
	} {
		got, err := load(t, "weft.conf", content)
		require.NoError(t, err, content)
		require.Equal(t, want, got, content)
	}
}

var refusals = []struct {
	content string
	line    int
	key     string
	fix     string
}{
	{"\n\ncrc_threads = 2", 3, "crc_threads", `did you mean "crc_pool_threads"?`},
	{"[weft]\nprovider = 'tcp'", 2, "provider", `did you mean "providers"?`},
	{"timeout = '3s'", 1, "timeout", `did you mean "peer_timeout"?`},
	{"{\n\"maxInFlight\": 1}", 2, "maxInFlight", `did you mean "max_in_flight"?`},
	{"colour = 'red'", 1, "colour", "the keys are providers, endpoint,"},
	{"[dma_libfabric]\nbind = '::1'", 1, "dma_libfabric", "did you mean [dma-libfabric]?"},
	{"bind = '::1'\n[app]\nport = 1", 2, "app", "put Weft's keys in a [weft] table"},
	{"[weft]\n[weft.tuning]\nx = 1", 2, "tuning", "unknown key"},
	{"[weft]\n[dma-libfabric]", 2, "dma-libfabric", "merge the two"},
	{"[[weft]]\nbind = '::1'", 1, "weft", "write one table, [weft]"},
	{"providers = ['shm']\n[weft]\n[app]", 1, "providers", "move it in"},
	{"bind = '::1'\n[weft]", 1, "bind", "move it in"},
	{"bind = '::1'\r\n\r\nbind = '::2'", 3, "bind", "set twice"},
	{"{\"bind\": \"::1\",\n\"bind\": \"::2\"}", 2, "bind", "set twice"},

	{"providers = ['tcp', 'vrebs']", 1, "providers", `did you mean "verbs"?`},
	{"providers = ['cxi']", 1, "providers", "other:NAME"},
	{"providers = ['other:']", 1, "providers", "names no provider"},
	{"providers = []", 1, "providers", "name a provider"},
	{"providers = ['tcp', 'TCP']", 1, "providers", `"tcp" is listed twice`},
	{"providers = [['tcp']]", 1, "providers", "write a list of names"},
	{`{"providers": [null]}`, 1, "providers", "found null"},
	{"endpoint = 'rdma'", 1, "endpoint", `did you mean "rdm"?`},
	{"endpoint = ['msg']", 1, "endpoint", "write a single value"},
	{"interfaces = 'eth0 eth1'", 1, "interfaces", "commas between them"},
	{`interfaces = "eth\u001b[2J"`, 1, "interfaces", `"eth\x1b[2J"`},
	{"interfaces = '" + strings.Repeat("a,", 257) + "'", 1, "interfaces", "the limit is 256"},
	{"bind = 'localhost'", 1, "bind", "host names are not resolved"},
	{"bind = '10.0.0.5:70000'", 1, "bind", "not an IP address with an optional port"},
	{"bind = '224.0.0.1'", 1, "bind", "multicast"},
	{"max_in_flight = 0", 1, "max_in_flight", "from 1 to 1048576, or leave it unset"},
	{"max_in_flight = -4", 1, "max_in_flight", "from 1 to 1048576"},
	{"max_in_flight = 1.000", 1, "max_in_flight", "plain digits"},
	{"max_in_flight = 99999999999999999999", 1, "max_in_flight", "not a whole number in range"},
	{"crc_pool_threads = 1025", 1, "crc_pool_threads", "from 1 to 1024"},
	{"quiesce_writes = 'maybe'", 1, "quiesce_writes", "true or false"},
	{"peer_timeout = 30", 1, "peer_timeout", `write "30ms" or "30s"`},
	{"peer_timeout = '0s'", 1, "peer_timeout", "cannot be 0"},
	{"peer_timeout = '-1s'", 1, "peer_timeout", "from 1ms to 720h"},
	{"peer_timeout = '1,5s'", 1, "peer_timeout", `such as "1.5s"`},
	{"peer_timeout = '1 5s'", 1, "peer_timeout", `such as "1.5s"`},
	{"gpu_memory = 'cdua'", 1, "gpu_memory", `"cuda"`},
	{"gpu_memory = true", 1, "gpu_memory", "none, cuda"},
	{"gpu_bounce_mib = 0", 1, "gpu_bounce_mib", "from 1 to 65536"},
	{"liveness_probe = true", 1, "liveness_probe", "not a duration"},
	{"peer_timeout = 'off'", 1, "peer_timeout", "not a duration"},
	{"peer_timeout = { sec = 1 }", 1, "peer_timeout", "{ secs = 1, nanos"},
	{"peer_timeout = { secs = 1, secs = 2 }", 1, "peer_timeout", "secs is set twice"},
	{"peer_timeout = { secs = 18446744074 }", 1, "peer_timeout", "whole number from 0 to"},
	{"peer_timeout = { secs = 1, nanos = -1 }", 1, "peer_timeout", "from 0 to 999999999"},

	{"\nendpoint = “rdm”", 2, "", "not valid TOML"},
	{"bind = '::1'\r\n\r\npeer_timeout = 5s\r\n\r\nendpoint = 'rdm'", 3, "", "not valid TOML"},
	{inUTF16(binary.LittleEndian, "\ufeff# one\r\nendpoint: rdm\r\n# three"), 2, "", "not valid TOML"},
	{"providers = [tcp]", 1, "", `text needs quotes; write "tcp"`},
	{"providers = [\n  'tcp',\n  efa-direct,\n]", 3, "", `write "efa-direct"`},
	{"interfaces = [ib0]", 1, "", `write "ib0"`},
	{"peer_timeout = 5s", 1, "", `write "5s"`},
	{"bind = 10.0.0.5:7000", 1, "", `write "10.0.0.5:7000"`},
	{"max_in_flight =\nbind = '::1'", 1, "", "not valid TOML"},
	{"\nproviders = ['tcp'\n\n", 2, "", "not valid TOML"},
	{"{\n\"bind\": \"::1\",\n}", 3, "", "not valid JSON: invalid character '}'"},
	{"{}\n{}", 2, "", "after top-level value"},
	{"{\"bind\":\n", 1, "", "unexpected end"},

	{strings.Repeat("a.", 400_000) + "a = 1", 1, "a", "unknown table"},
	{"x = " + strings.Repeat("[", 10_001), 1, "", "nested more than"},
	{"x = " + strings.Repeat("{a=", 10_001), 1, "", "nested more than"},
	{`{"x":` + strings.Repeat("[", 10_001), 1, "", "exceeded max depth"},
	{"bind = '" + strings.Repeat("9", 1_000_000) + "'", 1, "bind", `9"... is not`},
	{strings.Repeat("#", 1<<20+1), 0, "", "larger than the limit of 1 MiB"},
	{"\x7fELF\x02\x01\x01\x00\x00", 0, "", "not text"},
	{inUTF16(binary.LittleEndian, fullTOML), 0, "", "UTF-16 without a byte order mark; save it as UTF-8"},
	{inUTF16(binary.BigEndian, fullJSON), 0, "", "UTF-16 without a byte order mark; save it as UTF-8"},
}

func TestRefusalsGiveFileLineKeyAndFix(t *testing.T) {
	for _, c := range refusals {
		t.Run(c.key+" "+c.fix, func(t *testing.T) {
			got, err := load(t, "weft.conf", c.content)
			require.Zero(t, got)
			var problem *config.Error
			require.ErrorAs(t, err, &problem)
			require.Contains(t, problem.Reason, c.fix)
			require.Equal(t, config.Error{File: "weft.conf", Line: c.line, Key: c.key, Reason: problem.Reason}, *problem)
			require.Less(t, len(err.Error()), 400)
		})
	}
}

func TestProblemsAreReportedTogetherUpToTen(t *testing.T) {
	_, err := load(t, "a.toml", "binds = '::1'\n\npeer_timeout = 2.5\n")
	require.EqualError(t, err, `a.toml:1: binds: unknown key; did you mean "bind"?`+"\n"+
		`a.toml:3: peer_timeout: 2.5 has no unit; write "2.5ms" or "2.5s"`)

	_, err = load(t, "a.toml", strings.Repeat("x = 1\n", 100_000))
	require.ErrorContains(t, err, "a.toml:10: x: ")
	require.Equal(t, "a.toml: there is more; mend these first", strings.Split(err.Error(), "\n")[10])
}

func TestTheFileNameExplainsAWrongFormat(t *testing.T) {
	_, err := load(t, "weft.json", `["tcp", "shm"]`)
	require.ErrorContains(t, err, "write one object")
}

func TestAFileAtTheSizeLimitLoads(t *testing.T) {
	got, err := load(t, "weft.toml", fullTOML+strings.Repeat("#", 1<<20-len(fullTOML)))
	require.NoError(t, err)
	diff.Require(t, full(), got)
}

func TestUnreadableFiles(t *testing.T) {
	_, err := config.Load(filepath.Join(t.TempDir(), "absent.toml"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "absent.toml")
	_, err = config.Load(t.TempDir())
	require.ErrorContains(t, err, "is a directory")
	_, err = config.Load("/dev/zero")
	require.ErrorContains(t, err, "larger than the limit")
}

func TestPrintedConfigLoadsAgain(t *testing.T) {
	require.Equal(t, fullTOML, full().TOML())
	got, err := load(t, "weft.toml", config.Config{}.TOML())
	require.NoError(t, err)
	diff.Require(t, config.Default(), got)
}
