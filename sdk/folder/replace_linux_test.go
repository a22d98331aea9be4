package folder

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/disk"
	"github.com/weft-fabric/weft/tools/rig"
)

// withEachDraft runs test in an empty folder, with unnamed drafts and as on a file system that has none.
func withEachDraft(t *testing.T, test func(*testing.T)) {
	for _, name := range []string{"unnamed", "named"} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			defer unix.Umask(unix.Umask(0o022))
			if name == "named" {
				createUnnamed = func(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }
				defer func() { createUnnamed = disk.CreateUnnamed }()
			}
			test(t)
		})
	}
}

// write returns an output that holds "new", and is not yet committed.
func write(t *testing.T, path string, mode fs.FileMode) *Replacement {
	t.Helper()
	output, err := Replace(path)
	require.NoError(t, err)
	require.NoError(t, output.Begin(3, mode))
	_, err = io.WriteString(output, "new")
	require.NoError(t, err)
	return output
}

func store(t *testing.T, path string, mode fs.FileMode) {
	t.Helper()
	output := write(t, path, mode)
	require.NoError(t, output.Commit(t.Context()))
	require.NoError(t, output.Close())
}

// entriesHere returns each file's content and each link's target under the current folder.
func entriesHere(t *testing.T) map[string]string {
	t.Helper()
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if target, linkErr := os.Readlink(path); linkErr == nil {
			found[path] = "-> " + target
		} else if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(path)
			found[path] = string(data)
		}
		return err
	}))
	return found
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Lstat(path)
	require.NoError(t, err)
	return info
}

func TestOnlyACommitChangesTheFolder(t *testing.T) {
	withEachDraft(t, func(t *testing.T) {
		longest := strings.Repeat("n", 255)
		require.NoError(t, os.WriteFile("out", []byte("older"), 0o644))
		stopped, stop := context.WithCancel(t.Context())
		stop()
		for _, path := range []string{"out", longest} {
			require.NoError(t, write(t, path, 0o644).Close())
			output := write(t, path, 0o644)
			require.ErrorIs(t, output.Commit(stopped), context.Canceled)
			require.NoError(t, output.Close())
		}
		assert.Equal(t, map[string]string{"out": "older"}, entriesHere(t))

		store(t, "out", 0o644)
		store(t, longest, 0o644)
		assert.Equal(t, map[string]string{"out": "new", longest: "new"}, entriesHere(t))
	})
}

func TestACommitThatFailsLeavesNoDraft(t *testing.T) {
	withEachDraft(t, func(t *testing.T) {
		output := write(t, "out", 0o644)
		require.NoError(t, os.Mkdir("out", 0o755))
		assert.ErrorContains(t, output.Commit(t.Context()), "replace out: ")
		require.NoError(t, output.Close())
		assert.Empty(t, entriesHere(t))
	})
}

func TestTheNextReceiverRemovesAKilledOnesDraftAndNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	createUnnamed = func(string, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }
	defer func() { createUnnamed = disk.CreateUnnamed }()
	live, killed := write(t, "out", 0o644), write(t, "out", 0o644)
	require.NoError(t, killed.file.Close())
	require.Len(t, entriesHere(t), 2)
	store(t, "out", 0o644)
	require.NoError(t, live.Commit(t.Context()))
	assert.Equal(t, map[string]string{"out": "new"}, entriesHere(t))
}

func TestTheACLAndAttributesAreTheOlderFiles(t *testing.T) {
	const (
		access = "system.posix_acl_access"
		// user::rw-, user:12345:rw-, group::---, mask::rw-, other::---
		acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\x39\x30\x00\x00" +
			"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	)
	attribute := func(path, name string) string {
		buf := make([]byte, 256)
		n, _ := unix.Getxattr(path, name, buf)
		return string(buf[:max(n, 0)])
	}
	withEachDraft(t, func(t *testing.T) {
		require.NoError(t, errors.Join(os.WriteFile("shared", nil, 0o600), os.WriteFile("plain", nil, 0o640)))
		if err := errors.Join(unix.Setxattr("shared", access, []byte(acl), 0), unix.Setxattr("shared", "user.origin", []byte("here"), 0)); err != nil {
			rig.Missing(t, "a file system with ACLs and extended attributes: "+err.Error())
		}
		store(t, "shared", 0o644)
		assert.Equal(t, acl, attribute("shared", access))
		assert.Equal(t, "here", attribute("shared", "user.origin"))

		require.NoError(t, unix.Setxattr(".", "system.posix_acl_default", []byte(acl), 0))
		store(t, "plain", 0o644)
		assert.Empty(t, attribute("plain", access), "the folder's default does not widen a file that had none")
	})
}

func TestLinksAreFollowedAndKept(t *testing.T) {
	withEachDraft(t, func(t *testing.T) {
		require.NoError(t, os.MkdirAll("deep/er", 0o755))
		require.NoError(t, os.WriteFile("deep/old", []byte("older"), 0o644))
		want := map[string]string{"deep/old": "new", "deep/absent": "new", "deep/beside": "new"}
		for link, target := range map[string]string{"first": "deep/er/second", "deep/er/second": "../old", "dangling": "deep/absent", "folder": "deep/er"} {
			require.NoError(t, os.Symlink(target, link))
			want[link] = "-> " + target
		}
		for _, path := range []string{"first", "dangling", "folder/../beside"} {
			store(t, path, 0o644)
		}
		assert.Equal(t, want, entriesHere(t))
	})
}

func TestPermissionsAreTheOlderFilesOrElseTheSenders(t *testing.T) {
	withEachDraft(t, func(t *testing.T) {
		for sent, want := range map[fs.FileMode]fs.FileMode{0o600: 0o600, 0o777: 0o755, 0o444: 0o644} {
			store(t, sent.String(), sent)
			assert.Equal(t, want, stat(t, sent.String()).Mode())
		}
		require.NoError(t, os.WriteFile("out", nil, 0o600))
		owner := os.Getuid()
		if owner == 0 {
			owner = 12345
		}
		require.NoError(t, errors.Join(os.Chown("out", owner, -1), os.Chmod("out", 0o660|fs.ModeSetuid)))
		store(t, "out", 0o777)
		assert.Equal(t, fs.FileMode(0o660), stat(t, "out").Mode())
		assert.EqualValues(t, owner, stat(t, "out").Sys().(*syscall.Stat_t).Uid)
	})
}

func TestAnImpossibleOutputIsRefusedAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.Symlink("loop", "loop"), os.Symlink(".", "here"), os.WriteFile("file", nil, 0o644),
		unix.Mknod("socket", unix.S_IFSOCK|0o666, 0)))
	for path, why := range map[string]string{
		"absent/out":             "no such file",
		"file/out":               "not a directory",
		"loop":                   "too many levels",
		"socket":                 "not a file that can be replaced",
		strings.Repeat("n", 256): "name too long",
	} {
		_, err := Replace(path)
		assert.ErrorContains(t, err, why, path)
	}
}

func TestAFolderIsAnOutputButTakesNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Symlink(".", "here"))
	for _, path := range []string{".", "here", "absent/"} {
		output, err := Replace(path)
		require.NoError(t, err)
		assert.ErrorContains(t, output.Begin(0, 0), "is a directory", path)
	}
	assert.Equal(t, map[string]string{"here": "-> ."}, entriesHere(t))
}

func TestWriteProtectionIsRespected(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, errors.Join(os.Chmod(".", 0o777), os.WriteFile("locked", nil, 0o444), os.Mkdir("shut", 0o555),
		os.Mkdir("drop", 0o700), os.Chmod("drop", 0o333)))
	defer func() { assert.NoError(t, os.Chmod("drop", 0o700)) }()
	refusals := make(chan error)
	go func() {
		// Root may write anything, so this thread alone becomes nobody, and then ends.
		runtime.LockOSThread()
		const nobody = 65534
		if os.Getuid() == 0 {
			_, _, _ = unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody)
		}
		if os.Getuid() != 0 {
			for _, path := range []string{"locked", "shut/out", "drop/out"} {
				_, err := Replace(path)
				refusals <- err
			}
		}
		close(refusals)
	}()
	err, ok := <-refusals
	if !ok {
		rig.Missing(t, "the right to give up root")
	}
	assert.EqualError(t, err, "write locked: permission denied")
	assert.EqualError(t, <-refusals, "create a file in shut: permission denied")
	assert.NoError(t, <-refusals, "a folder need not be readable")
}
