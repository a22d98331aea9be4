//go:build install && linux

package install

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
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
	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/weft-fabric/weft/tools/rig"
)

var release = module.Version{Path: "github.com/weft-fabric/weft", Version: "v0.1.0"}

// machine is a user's: it has Go, gcc and libfabric's runtime, no fabric header and no network.
type machine struct {
	t       *testing.T
	network *rig.Namespace
	env     []string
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

// publishInGit returns a repository that has the checkout's present files, tagged as the release.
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
	m.run(repo, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Release")
	m.run(repo, "git", "tag", release.Version)
	return repo
}

// publishInProxy returns a file proxy that has the repository's release as a module zip.
func publishInProxy(t *testing.T, repo string) string {
	proxy := t.TempDir()
	versions := filepath.Join(proxy, release.Path, "@v")
	goMod, err := os.ReadFile(filepath.Join(repo, "go.mod"))
	require.NoError(t, err)
	writeFile(t, filepath.Join(versions, "list"), []byte(release.Version+"\n"))
	writeFile(t, filepath.Join(versions, release.Version+".mod"), goMod)
	writeFile(t, filepath.Join(versions, release.Version+".info"), fmt.Appendf(nil, `{"Version":%q}`, release.Version))
	archive, err := os.Create(filepath.Join(versions, release.Version+".zip"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(zip.CreateFromDir(archive, release, repo), archive.Close()))
	return proxy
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

	for name, source := range map[string][]string{
		"from a git URL": {
			"GOPROXY=" + dependencies, "GOPRIVATE=" + release.Path, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + release.Path,
		},
		"from a module zip": {"GOPROXY=file://" + publishInProxy(t, repo) + "," + dependencies, "GOVCS=*:off"},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, os.RemoveAll(modules))
			home := t.TempDir()
			user := machine{t, host.network, slices.Concat(host.env, source, []string{"GOBIN=" + home})}

			user.run(home, "go", "install", release.Path+"/tools/weft@latest")
			weft := filepath.Join(home, "weft")
			assert.Equal(t, "weft version "+release.Version, user.run(home, weft, "--version"))
			assert.Contains(t, user.run(home, weft, "demo", "--size", "5MiB"), "the two files are identical")
			linksNoFabricLibrary(t, weft)

			project := filepath.Join(home, "project")
			require.NoError(t, os.CopyFS(project, os.DirFS("testdata/app")))
			user.run(project, "go", "mod", "init", "example.com/app")
			user.run(project, "go", "get", release.Path+"/sdk@latest")
			user.run(project, "go", "install")
			app := filepath.Join(home, "app")
			assert.Equal(t, "installed and woven", user.run(home, app))
			linksNoFabricLibrary(t, app)
		})
	}
}
