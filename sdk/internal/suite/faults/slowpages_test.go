//go:build linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

// exposeSlow returns the token of a window whose pages each take delay when they are
// first touched, by the kernel too, as those of a file on a slow disk do.
func exposeSlow(node *sdk.Node, size int, delay time.Duration) (token sdk.Token, err error) {
	const api, register, zeroPage, missing = 0xc018aa3f, 0xc020aa00, 0xc020aa04, 1 // of linux/userfaultfd.h
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return token, err
	}
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // there may be none anyway
	memory[0], memory[size-1] = 1, 1               // Register looks at both ends
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	control := func(request uintptr, args [4]uint64) {
		if errno == 0 {
			_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&args)))
		}
	}
	control(api, [4]uint64{0xaa})
	control(register, [4]uint64{uint64(reflect.ValueOf(memory).Pointer()), uint64(size), missing})
	if errno != 0 {
		return token, fmt.Errorf("userfaultfd: %w", errno)
	}
	go func() {
		var fault [4]uint64
		for page := uint64(os.Getpagesize()); ; errno = 0 {
			if _, _, failed := unix.Syscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&fault)), unsafe.Sizeof(fault)); failed == 0 {
				time.Sleep(delay)
				control(zeroPage, [4]uint64{fault[2] &^ (page - 1), page})
			}
		}
	}()
	region, err := node.Register(memory)
	if err != nil {
		return token, err
	}
	window, err := region.Expose(0, size, sdk.ReadWrite)
	if err != nil {
		return token, err
	}
	return window.Token(), nil
}

func (c *child) exposeSlow(size int, delay time.Duration) sdk.Token {
	a := c.Ask(order{Verb: doExposeSlow, Count: size, Delay: delay})
	if strings.Contains(a.Err, "userfaultfd") {
		rig.Missing(c.t, "the right to slow the kernel's page faults down; run as root: "+a.Err)
	}
	require.Empty(c.t, a.Err)
	return a.Token
}

func TestPagesThatNeverComeHoldUpNoCallAndNoOtherPeer(t *testing.T) {
	t.Parallel()
	for name, access := range map[string]func(context.Context, *sdk.Remote) error{
		"read":  func(ctx context.Context, r *sdk.Remote) error { return r.Read(ctx, sdk.Bytes(make([]byte, 8)), mib/2) },
		"write": func(ctx context.Context, r *sdk.Remote) error { return r.Write(ctx, sdk.Bytes(make([]byte, mib)), 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := dialledSHM.config(never)
			node, owner := open(t, cfg), spawn(t, cfg)
			defer owner.Kill()
			stalled, other := dialledSHM.connect(t, node, owner.contact), dialledSHM.connect(t, node, owner.contact)
			remote, err := stalled.Attach(bounded(t), owner.exposeSlow(mib, time.Hour))
			require.NoError(t, err)

			ctx := within(t, moment)
			require.ErrorIs(t, await(t, "the deadline", background(func() error { return access(ctx, remote) })), context.DeadlineExceeded)
			owner.measure() // which collects its garbage
			other.requireWorks(t)
			require.NoError(t, echoAll(bounded(t), []*sdk.Peer{stalled.Peer}))
		})
	}
}

func TestAnApplicationsOwnMappingOfAFileIsServedAndMayShrink(t *testing.T) {
	t.Parallel()
	file, err := os.CreateTemp("/var/tmp", "weft-test-") // which is on a disk more often than /tmp is
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, errors.Join(os.Remove(file.Name()), file.Truncate(windowSize)))
	memory, err := unix.Mmap(int(file.Fd()), 0, windowSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })

	cfg, ctx := dialledSHM.config(never), bounded(t)
	node := open(t, cfg)
	owner := serve(t, node, cfg)
	region, err := node.Register(memory)
	require.NoError(t, err)
	window, err := region.Expose(0, windowSize, sdk.ReadWrite)
	require.NoError(t, err)
	owner.Token = window.Token()
	c := dialledSHM.connect(t, open(t, cfg), owner.contact)

	sent := background(func() error { return node.Peers()[0].SendSpan(ctx, idleTag, region.Span(windowSize-mib, mib)) })
	m, err := c.Recv(ctx, idleTag, make([]byte, mib))
	require.NoError(t, errors.Join(err, await(t, "the send", sent)))
	require.Equal(t, sdk.Checksum(memory[windowSize-mib:]), sdk.Checksum(m.Data))

	require.NoError(t, file.Truncate(0))
	require.ErrorContains(t, c.remote.Read(ctx, sdk.Bytes(make([]byte, mib)), 0), "a page of the memory is missing")
	require.NoError(t, echoAll(ctx, []*sdk.Peer{c.Peer}))
}
