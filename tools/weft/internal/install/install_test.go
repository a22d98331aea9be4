//go:build install && linux

package install

import (
	"context"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/tools/rig"
)

const (
	weftModule = "github.com/weft-fabric/weft"
	version    = "v0.1.0"
	oldestGo   = "1.26.0"
)

// machine is a user's: it has Go, gcc and libfabric's runtime, no fabric header and no network.
type machine struct {
	t       *testing.T
	network *rig.Namespace
	env     []string
}

func (m machine) with(env ...string) machine {
	m.env = slices.Concat(m.env, env)
	return m
}

func (m machine) run(dir, name string, args ...string) string {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 8*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), m.env...), &stdout, &stderr
	require.NoError(m.t, m.network.Do(cmd.Run), "%s %s\n%s%s", name, args, &stdout, &stderr)
	return strings.TrimSpace(stdout.String())
}

func writeFile(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, data, 0o644))
}

// publishInGit returns a repository that has the checkout's present files, released as docs/releasing.md says.
func (m machine) publishInGit() string {
	root, repo := rig.Root(m.t), m.t.TempDir()
	files := m.run(root, "git", "-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(files, "\x00"), "\x00") {
		data, err := os.ReadFile(filepath.Join(root, name))
		if !errors.Is(err, fs.ErrNotExist) {
			require.NoError(m.t, err)
			writeFile(m.t, filepath.Join(repo, name), data)
		}
	}
	m.run(repo, "git", "init", "--quiet")
	m.run(repo, "git", "add", "--force", ".")
	m.run(repo, "git", "config", "user.name", "test")
	m.run(repo, "git", "config", "user.email", "test@example.com")
	m.run(repo, "git", "commit", "--quiet", "--message", "Copy the checkout")
	m.with("MAKEFLAGS=").run(repo, "make", "release", "VERSION="+version)
	return repo
}

// publishInProxy returns a file proxy with the archive of each published module.
// The go command makes them, as it does for a public proxy.
func (m machine) publishInProxy() string {
	cache := m.t.TempDir()
	for _, nested := range []string{"", "/sdk/cluster", "/sdk/otelweft"} {
		m.with("GOMODCACHE="+cache).run(cache, "go", "mod", "download", weftModule+nested+"@"+version)
	}
	return filepath.Join(cache, "cache", "download")
}

// build makes a module of a program in testdata, which it installs, and returns its folder.
func (m machine) build(program string, imports ...string) string {
	project := m.t.TempDir()
	require.NoError(m.t, os.CopyFS(project, os.DirFS(filepath.Join("testdata", program))))
	writeFile(m.t, filepath.Join(project, "go.mod"), []byte("module example.com/"+program+"\n\ngo "+oldestGo+"\n"))
	m.run(project, "go", append([]string{"get"}, imports...)...)
	m.run(project, "go", "get", ".")
	m.run(project, "go", "install")
	assert.Equal(m.t, oldestGo, m.run(project, "go", "list", "-m", "-f", "{{.GoVersion}}"), "Weft raised the program's go line")
	return project
}

// startEtcd returns the URL of a server in the machine's namespace, where its usual ports are free.
func (m machine) startEtcd() string {
	const url = "http://127.0.0.1:2379"
	program := filepath.Join(rig.Cache(m.t), "etcd", "etcd")
	if _, err := os.Stat(program); err != nil {
		rig.Missing(m.t, "etcd is not in the cache; run make cluster-deps")
	}
	rig.Exec(m.t, program, rig.In(m.network), rig.Env("ETCD_UNSUPPORTED_ARCH=arm64"),
		rig.Args("--data-dir", m.t.TempDir(), "--listen-client-urls", url, "--advertise-client-urls", url))
	return url
}

// hideHeaders returns an include folder that fails whoever includes a fabric
// header, so that the test means the same on a machine with the -dev packages.
func hideHeaders(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{"rdma/fabric.h", "rdma/fi_errno.h", "rdma/rdma_cma.h", "infiniband/verbs.h", "infiniband/efadv.h"} {
		writeFile(t, filepath.Join(dir, name), []byte("#error users have no -dev package\n"))
	}
	return dir
}

func linksNoFabricLibrary(t *testing.T, program string) {
	file, err := elf.Open(program)
	require.NoError(t, err)
	defer file.Close()
	libraries, err := file.ImportedLibraries()
	require.NoError(t, err)
	assert.NotRegexp(t, "fabric|verbs|rdma|efa", strings.Join(libraries, " "))
}

func TestAUserCanInstallAndRunATransfer(t *testing.T) {
	host := machine{t: t, network: rig.NewNamespace(t)}
	dependencies := "file://" + filepath.Join(host.run("", "go", "env", "GOMODCACHE"), "cache", "download")
	// The user's own git settings could sign the commit, or send the URL elsewhere.
	host.env = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	repo := host.publishInGit()
	// Both ways use one path, emptied in between, so that the second finds its packages compiled.
	modules := filepath.Join(t.TempDir(), "modules")
	host.env = append(host.env, "GOENV=off", "GOWORK=off", "GOTOOLCHAIN=local", "GOFLAGS=-modcacherw", "GOSUMDB=off",
		"GOPRIVATE=", "GONOPROXY=", "GOMODCACHE="+modules, "CPATH="+hideHeaders(t))

	git := []string{
		"GOPROXY=" + dependencies, "GOPRIVATE=" + weftModule, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + weftModule,
	}
	archives := []string{"GOPROXY=file://" + host.with(git...).publishInProxy() + "," + dependencies, "GOVCS=*:off"}

	for name, source := range map[string][]string{"from a git URL": git, "from module archives": archives} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, os.RemoveAll(modules))
			home := t.TempDir()
			user := machine{t, host.network, slices.Concat(host.env, source, []string{"GOBIN=" + home})}
			start := func(program string, args ...string) string {
				linksNoFabricLibrary(t, filepath.Join(home, program))
				return user.run(home, filepath.Join(home, program), args...)
			}

			user.run(home, "go", "install", weftModule+"/tools/weft@latest")
			assert.Equal(t, "weft version "+version, start("weft", "--version"))
			assert.Contains(t, start("weft", "demo", "--size", "5MiB"), "the two files are identical")

			project := user.build("app", weftModule+"/sdk@latest")
			assert.Equal(t, "installed and woven", start("app"))
			graph := user.run(project, "go", "mod", "graph")
			assert.Contains(t, graph, weftModule+"@"+version+" golang.org/x/sys@")
			assert.NotRegexp(t, `etcd|opentelemetry|prometheus|grpc|protobuf|gonum|modernc|golang.org/x/net`, graph)

			// The root module comes with these, at the version that their go.mod files name.
			user.build("member", weftModule+"/sdk/cluster@latest", weftModule+"/sdk/otelweft@latest")
			assert.Equal(t, "found and woven, measured by "+weftModule+"/sdk/otelweft", start("member", user.startEtcd()))
		})
	}
}
