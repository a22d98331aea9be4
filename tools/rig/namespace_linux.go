package rig

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Namespace is a private network namespace: a host of its own, with loopback up
// and no way out but the links that [Connect] gives it. It has no name, so the
// kernel removes it with its last user however the test process ends.
type Namespace struct {
	t      testing.TB
	handle *os.File
	ip     string // the path of iproute2's program
	links  int
}

// NewNamespace makes a namespace that lasts until the test ends. The test is
// [Missing] something if it lacks iproute2 or the right to make one.
func NewNamespace(t testing.TB) *Namespace {
	t.Helper()
	ns := &Namespace{t: t}
	var err error
	if ns.ip, err = exec.LookPath("ip"); err != nil {
		Missing(t, "the ip program; run tools/setup/deps.sh apt iproute2")
	}
	err = onThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		ns.handle, err = os.Open(threadNamespace)
		return err
	})
	if errors.Is(err, unix.EPERM) {
		Missing(t, "the right to make network namespaces; run as root, or under `unshare -Urn`")
	}
	if err != nil {
		t.Fatalf("make a network namespace: %v", err)
	}
	t.Cleanup(func() { _ = ns.handle.Close() })
	ns.IP("link", "set", "lo", "up")
	return ns
}

// Do calls f on a thread inside the namespace. Sockets that f opens stay in the
// namespace afterwards; goroutines that it starts are outside.
func (ns *Namespace) Do(f func() error) error { return onThread(ns.enter, f) }

// IP runs iproute2's ip inside the namespace and returns its output.
func (ns *Namespace) IP(args ...string) string {
	ns.t.Helper()
	return ns.output("", ns.ip, args...)
}

// output runs a program in the namespace, and fails the test if that fails.
func (ns *Namespace) output(input, program string, args ...string) string {
	ns.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	var output []byte
	err := ns.Do(func() (err error) {
		output, err = cmd.CombinedOutput()
		return err
	})
	if err != nil {
		ns.t.Fatalf("%v: %v: %s", cmd, err, output)
	}
	return string(output)
}

// enter moves the calling thread into ns. A nil ns leaves it where it is.
func (ns *Namespace) enter() error {
	if ns == nil {
		return nil
	}
	// A client may still be dialling when the test's clean-up closes the handle.
	raw, err := ns.handle.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return err
}

// onThread calls move and then f on a thread of their own, which ends with
// them: no other goroutine can find itself in a namespace that move entered.
func onThread(move, f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		// The main thread cannot end, and /proc/self/net follows it. Holding it
		// here makes the next attempt land on another.
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			result <- onThread(move, f)
			return
		}
		err := move()
		if err == nil {
			err = f()
		}
		result <- err
	}()
	return <-result
}

// Interface is one end of a link between two namespaces.
type Interface struct {
	// Name is veth0 for a namespace's first link, veth1 for its second, and so on.
	Name string
	// Addr is its IPv4 address.
	Addr netip.Addr

	ns *Namespace
}

// Connect joins a and b with a veth pair on the network 10.99.subnet.0/24,
// where a is host 1 and b is host 2. It returns the two ends once both are up.
func Connect(a, b *Namespace, subnet uint8) (inA, inB Interface) {
	a.t.Helper()
	inA, inB = a.nextInterface(subnet, 1), b.nextInterface(subnet, 2)
	a.IP("link", "add", inA.Name, "type", "veth", "peer", "name", inB.Name,
		"netns", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), b.handle.Fd()))
	for _, end := range []Interface{inA, inB} {
		end.ns.IP("address", "add", end.Addr.String()+"/24", "dev", end.Name)
		end.Up()
	}
	inA.awaitRunning()
	inB.awaitRunning()
	return inA, inB
}

func (ns *Namespace) nextInterface(subnet, host uint8) Interface {
	name := fmt.Sprintf("veth%d", ns.links)
	ns.links++
	return Interface{Name: name, Addr: netip.AddrFrom4([4]byte{10, 99, subnet, host}), ns: ns}
}

// awaitRunning waits for the carrier, which the kernel reports up to a second
// late. libfabric does not list an interface before then.
func (i Interface) awaitRunning() {
	i.ns.t.Helper()
	deadline := time.Now().Add(defaultTimeout)
	for !strings.Contains(i.ns.IP("link", "show", i.Name), "state UP") {
		if time.Now().After(deadline) {
			i.ns.t.Fatalf("%s has no carrier after %v", i.Name, defaultTimeout)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Down cuts the link, as pulling its cable would: neither side gets a reset.
func (i Interface) Down() {
	i.ns.t.Helper()
	i.ns.IP("link", "set", i.Name, "down")
}

// Up undoes [Interface.Down].
func (i Interface) Up() {
	i.ns.t.Helper()
	i.ns.IP("link", "set", i.Name, "up")
}
