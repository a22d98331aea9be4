package sdk_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/config"
	"github.com/weft-fabric/weft/sdk"
	"github.com/weft-fabric/weft/tools/rig"
)

func (c *trial) mapFile(node *sdk.Node, path string, size int) *sdk.Region {
	c.Helper()
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	require.NoError(c, err)
	defer file.Close()
	return c.keepRegion(node.MapFile(file, size))
}

func (c *trial) readFile(path string) []byte {
	c.Helper()
	data, err := os.ReadFile(path)
	require.NoError(c, err)
	return data
}

func (c *trial) inMemory(path string) bool {
	c.Helper()
	var fs unix.Statfs_t
	require.NoError(c, unix.Statfs(path, &fs))
	return fs.Type == unix.TMPFS_MAGIC || fs.Type == unix.RAMFS_MAGIC
}

// requireClean checks that the kernel has written back every page of a mapped
// file. It cannot tell on a file system that lives in memory.
func (c *trial) requireClean(path string, memory []byte) {
	c.Helper()
	if c.inMemory(path) {
		return
	}
	entry := regexp.MustCompile(fmt.Sprintf(`(?ms)^%x-.*?Shared_Dirty: +(\d+).*?Private_Dirty: +(\d+)`, uintptr(unsafe.Pointer(&memory[0]))))
	dirty := entry.FindStringSubmatch(string(c.readFile("/proc/self/smaps")))
	require.NotNil(c, dirty)
	require.Equal(c, []string{"0", "0"}, dirty[1:], "dirty KiB after a flush")
}

func TestMapFileKeepsAFilesBytesAndExtendsIt(t *testing.T) {
	conform(t, func(c *trial) {
		node, path := c.open(), filepath.Join(c.TempDir(), "data")
		require.NoError(c, os.WriteFile(path, []byte("old"), 0o600))
		region := c.mapFile(node, path, 5000)
		want := append([]byte("old"), make([]byte, 4997)...)
		c.same(want, region.Bytes())
		region.Bytes()[4999], want[4999] = 1, 1
		require.NoError(c, region.Close())
		c.same([]byte("ol"), c.mapFile(node, path, 2).Bytes())
		c.same(want, c.readFile(path))

		writeOnly, err := os.OpenFile(path, os.O_WRONLY, 0)
		require.NoError(c, err)
		defer writeOnly.Close()
		require.ErrorContains(c, errorOf(node.MapFile(writeOnly, 8)), "reading")
		c.refused(errorOf(node.MapFile(writeOnly, 0)), sdk.ErrInvalid)
		c.refused(errorOf(node.MapFile(nil, 8)), sdk.ErrInvalid)
	})
}

func TestFlushEndsAfterEarlierWritesAreOnDisk(t *testing.T) {
	conformAlways(t, func(c *trial) {
		const writes, skip = 8, 100
		size := scaled(16*kib, 300*kib, 4*mib)
		cfg := c.config()
		cfg.QuiesceWrites = new(false)
		d, path := c.connect(c.openWith(cfg), c.open()), filepath.Join(c.TempDir(), "log")
		region := c.mapFile(d.b, path, skip+writes*size)
		window, err := region.Expose(skip, writes*size, sdk.ReadWrite)
		require.NoError(c, err)
		remote, queue := c.attach(d.toB, window.Token()), c.queue(d.a, writes+1)
		for round := range 2 {
			source := c.holding(d.a, noise(round, writes*size))
			var ops []sdk.Op
			for i := range writes {
				ops = append(ops, remote.WriteOp(sdk.OpID(i), source.Span(i*size, size), int64(i*size)))
			}
			c.submit(queue, append(ops, remote.FlushOp(writes, 0, remote.Len()))...)
			assert.NotContains(c, c.succeed(queue, writes), sdk.OpID(writes), "the flush ended before a write")
			assert.Equal(c, sdk.OpFlush, c.succeed(queue, 1)[writes].Kind)
			c.requireClean(path, region.Bytes())
			c.same(slices.Concat(make([]byte, skip), source.Bytes()), c.readFile(path))
		}
		require.NoError(c, remote.Flush(c.ctx, 5001, 3))
		require.NoError(c, remote.Flush(c.ctx, remote.Len(), 0))
		c.refused(remote.Flush(c.ctx, 1, remote.Len()), sdk.ErrOutOfRange)
		c.refused(remote.Flush(c.ctx, 0, -1), sdk.ErrOutOfRange)
		c.refused(c.attach(d.toB, c.expose(region, sdk.ReadOnly).Token()).Flush(c.ctx, 0, 1), sdk.ErrReadOnly)
	})
}

func TestFlushOfMemoryThatCannotPersistIsAnError(t *testing.T) {
	conform(t, func(c *trial) {
		d := c.duo()
		for _, region := range []*sdk.Region{c.alloc(d.b, 64), c.keepRegion(d.b.Register(make([]byte, 64))), c.keepRegion(d.b.Register(c.mmap(64)))} {
			c.refused(c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token()).Flush(c.ctx, 0, 64), errors.ErrUnsupported)
		}
	})
}

// failSyncs has the kernel answer this process's every later msync with EIO.
func failSyncs() error {
	const (
		load, equals, answer  = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		number, thirdArgument = 0, 32 // offsets in struct seccomp_data
	)
	// Only MS_SYNC fails: the emulated EFA device looks for unmapped memory with MS_ASYNC.
	filter := []unix.SockFilter{
		{Code: load, K: number},
		{Code: equals, K: unix.SYS_MSYNC, Jf: 3},
		{Code: load, K: thirdArgument},
		{Code: equals, K: unix.MS_SYNC, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EIO)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestAFailedSyncReachesTheCaller(t *testing.T) {
	conform(t, func(c *trial) {
		o := c.startOwner(c.open(), 64*kib, filepath.Join(c.TempDir(), "log"))
		require.NoError(c, o.remote.Flush(c.ctx, 0, 64*kib))
		o.Ask("break-sync")
		require.NoError(c, o.remote.Write(c.ctx, sdk.Bytes([]byte("record")), 0))
		require.ErrorContains(c, o.remote.Flush(c.ctx, 0, 6), unix.EIO.Error())
		require.NoError(c, o.remote.Read(c.ctx, sdk.Bytes(make([]byte, 6)), 0), "the peer is still there")
		require.NoError(c, o.Wait())
	})
}

// thinDisk mounts, in a namespace of its own, a file system whose device has less
// room than it claims. At each line of input that room is taken away, or given back.
const thinDisk = `set -e
mount -t tmpfs -o size=16m tmpfs "$1" && cd "$1"
truncate -s 64m image && mkfs.ext4 -q -O ^has_journal image && mkdir disk && mount -o loop image disk
echo ready
read -r _ && { cat /dev/zero >ballast 2>/dev/null || echo full; }
read -r _ && rm ballast && echo mended
read -r _`

func TestAFlushAfterTheDiskFailedNeverSucceeds(t *testing.T) {
	conform(t, func(c *trial) {
		const size = 2 * mib
		if !scaled(false, false, true) || c.provider == config.Verbs {
			c.Skip("it mounts a disk: set WEFT_TEST_FULL=1, and not on verbs, whose guest has none")
		}
		if _, err := exec.LookPath("mkfs.ext4"); err != nil || os.Geteuid() != 0 {
			rig.Missing(c, "root, and mkfs.ext4 from e2fsprogs")
		}
		dir := c.TempDir()
		disk := rig.Exec(c.T, "unshare", rig.Args("--mount", "sh", "-c", thinDisk, "sh", dir))
		disk.Expect("ready")
		d := c.duo()
		region := c.mapFile(d.b, filepath.Join("/proc", strconv.Itoa(disk.PID()), "root", dir, "disk", "log"), size)
		remote := c.attach(d.toB, c.expose(region, sdk.ReadWrite).Token())
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(1, 4*kib)), 0))
		require.NoError(c, remote.Flush(c.ctx, 0, size))

		disk.Send("")
		disk.Expect("full")
		require.NoError(c, remote.Write(c.ctx, sdk.Bytes(noise(2, size)), 0))
		require.ErrorContains(c, remote.Flush(c.ctx, 0, size), "sync")
		disk.Send("")
		disk.Expect("mended")
		require.ErrorContains(c, remote.Flush(c.ctx, 0, size), "sync", "the kernel has dropped those pages, and says so only once")
	})
}
