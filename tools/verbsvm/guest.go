package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	modulePath = "github.com/weft-fabric/weft"
	guestBin   = "/usr/local/bin"
	systemLib  = "/usr/lib/x86_64-linux-gnu"
)

//go:embed init.sh
var initScript string

// libraryLine matches a path in ldd's output.
var libraryLine = regexp.MustCompile(`(?m)(/.*) \(0x[0-9a-f]+\)$`)

// guest gathers what one boot needs.
type guest struct {
	*request
	work  string // a temporary folder
	tools string // this module's tools folder
	parts string // what install.sh unpacked
	image image
	env   []string
}

// execute boots a guest, copies the job's output to out, and returns its exit status.
func (r *request) execute(ctx context.Context, out io.Writer) (status int, err error) {
	g := &guest{request: r, image: image{}}
	if g.work, err = os.MkdirTemp("", "verbsvm-"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(g.work)) }()
	for _, step := range []func(context.Context) error{g.install, g.addSystem, g.addStack, g.addExtras, g.addJob} {
		if err := step(ctx); err != nil {
			return 0, err
		}
	}
	return g.boot(ctx, out)
}

func (g *guest) install(ctx context.Context) error {
	root, err := output(ctx, "go", "list", "-m", "-f", "{{.Dir}}", modulePath)
	if err != nil {
		return err
	}
	g.tools = filepath.Join(root, "tools")
	g.parts, err = output(ctx, "bash", filepath.Join(g.tools, "verbsvm", "install.sh"))
	return err
}

func address(device int) string { return fmt.Sprintf("10.77.%d.1", device) }

func (g *guest) addSystem(ctx context.Context) error {
	user := "root"
	if g.unprivileged {
		user = "user"
	}
	var addresses []string
	for device := range g.devices {
		addresses = append(addresses, address(device))
	}
	for name, text := range map[string]string{
		"/init": initScript,
		"/settings": fmt.Sprintf("user=%s locked_kib=%s lifetime=%.0f addresses=%s\n",
			user, g.lockedKiB, (g.timeout + time.Minute).Seconds(), quote(strings.Join(addresses, " "))),
		"/etc/passwd": "root:x:0:0::/tmp:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n",
		"/etc/group":  "root:x:0:\nuser:x:1000:\n",
		// Without these two, libfabric's verbs provider finds nothing.
		"/etc/hosts":         "127.0.0.1 localhost\n" + address(0) + " guest\n",
		"/etc/nsswitch.conf": "hosts: files\n",
	} {
		g.image.add(name, node{text: text})
	}
	for _, dir := range []string{"/dev", "/proc", "/sys", "/tmp", "/run"} {
		g.image.add(dir, node{isDir: true})
	}
	g.image.add("/bin/busybox", node{source: filepath.Join(g.parts, "bin", "busybox")})
	g.env = []string{"PATH=" + guestBin + ":/bin", "WEFT_TEST_BIND=" + address(0), "CI=" + os.Getenv("CI")}

	modules, err := os.ReadDir(filepath.Join(g.parts, "modules"))
	for _, module := range modules {
		g.image.add("/modules/"+module.Name(), node{source: filepath.Join(g.parts, "modules", module.Name())})
	}
	for _, name := range []string{"ibv_devices", "ibv_devinfo", "ibv_rc_pingpong", "rping"} {
		err = errors.Join(err, g.addProgram(ctx, filepath.Join(g.parts, "bin", name)))
	}
	return errors.Join(err, g.addProgram(ctx, "ip"), g.addProgram(ctx, "rdma"))
}

// addStack adds the libraries that programs open at run time, which ldd cannot see.
func (g *guest) addStack(ctx context.Context) error {
	deps := []string{"env", "-u", "WEFT_LIBFABRIC", "bash", filepath.Join(g.tools, "setup", "deps.sh"), "libfabric"}
	if g.stack == condaStack {
		deps[len(deps)-1] = "libfabric-2.6"
	}
	libfabric, err := output(ctx, deps[0], deps[1:]...)
	if err != nil {
		return err
	}
	lib, etc := systemLib, "/etc"
	if g.stack == condaStack {
		lib = filepath.Dir(libfabric)
		etc = filepath.Join(lib, "..", "etc")
		g.env = append(g.env, "LD_LIBRARY_PATH="+lib)
	}
	g.env = append(g.env, "WEFT_LIBFABRIC="+libfabric)
	g.image.add(filepath.Join(etc, "libibverbs.d", "rxe.driver"), node{text: "driver rxe\n"})

	libraries, err := filepath.Glob(filepath.Join(lib, "libibverbs", "librxe-*.so"))
	if len(libraries) == 0 {
		return errors.Join(fmt.Errorf("%s has no Soft-RoCE driver", lib), err)
	}
	// glibc opens libgcc_s to cancel a thread.
	for _, library := range append(libraries, libfabric, systemLib+"/libgcc_s.so.1") {
		err = errors.Join(err, g.image.mirror(library), g.addNeeded(ctx, library))
	}
	return err
}

func (g *guest) addExtras(ctx context.Context) error {
	for _, name := range g.files {
		if err := g.image.mirror(name); err != nil {
			return fmt.Errorf("-file: %w", err)
		}
	}
	for _, name := range g.programs {
		program, err := findProgram(name)
		if err != nil && strings.Contains(name, "/") {
			program, err = g.buildProgram(ctx, name)
		}
		if err == nil {
			err = g.addProgram(ctx, program)
		}
		if err != nil {
			return fmt.Errorf("-program %s: %w", name, err)
		}
	}
	return nil
}

// findProgram also looks where ordinary users' PATH does not.
func findProgram(name string) (string, error) {
	if path, err := exec.LookPath("/usr/sbin/" + name); err == nil {
		return path, nil
	}
	return exec.LookPath(name)
}

func (g *guest) addProgram(ctx context.Context, name string) error {
	path, err := findProgram(name)
	if err != nil {
		return err
	}
	g.image.add(filepath.Join(guestBin, filepath.Base(path)), node{source: path})
	return g.addNeeded(ctx, path)
}

// addNeeded adds the shared libraries that file is linked against.
func (g *guest) addNeeded(ctx context.Context, file string) error {
	listing, err := exec.CommandContext(ctx, "ldd", file).Output()
	if errors.As(err, new(*exec.ExitError)) {
		return nil // a static program or a script
	}
	for _, match := range libraryLine.FindAllSubmatch(listing, -1) {
		err = errors.Join(err, g.image.mirror(string(match[1])))
	}
	return err
}

// output runs a program of the host and returns what it printed.
func output(ctx context.Context, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(text)), nil
}
