package folder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

const (
	// A file of minDirect bytes or more is written past the page cache, which saves
	// a copy, in chunks that are multiples of directUnit.
	minDirect  = 8 << 20
	directUnit = 64 << 10
)

// Replacement gives one file the promises of a pull, whatever its bytes come from. It writes a draft, and renames
// that over the real name once it is whole and synced. Where it can, the draft has no name until then, so that not
// even SIGKILL leaves anything behind. Elsewhere the next [Replace] of that name removes it.
type Replacement struct {
	name string // as the user gave it

	dir, target, draft string
	file               *os.File
	direct             *os.File // the same file, past the page cache; may be nil
	named              bool     // the draft is in dir
	written            int64
}

// createUnnamed is a variable so that tests can stand in for a file system that refuses it.
var createUnnamed = disk.CreateUnnamed

// Replace checks that a file can be written at path, through any symbolic links, so that a mistake shows before
// its bytes are asked for. A path that can only be a folder passes if that can be written in, and fails at Begin.
func Replace(path string) (*Replacement, error) {
	trial := &Replacement{name: strings.TrimRight(path, "/")}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		trial.name = path + "/" + rand.Text()
	}
	if err := errors.Join(trial.Begin(0, 0), trial.Close()); err != nil {
		return nil, err
	}
	trial.sweep()
	return &Replacement{name: path}, nil
}

// Begin makes the draft, with room for size bytes. A new file gets mode less the umask, as with cp. One that
// replaces another gets that one's owner, permissions and attributes.
func (r *Replacement) Begin(size int64, mode fs.FileMode) error {
	old, err := r.inspect()
	if err != nil {
		return err
	}
	dir, name, err := realPlace(r.name)
	if err != nil {
		return errorAt("write", r.name, err)
	}
	r.dir, r.target = dir, filepath.Join(dir, name)
	r.draft = filepath.Join(dir, r.draftPrefix()+rand.Text()+draftSuffix)

	if mode = mode.Perm() | 0o600; old != nil {
		mode = 0o600
	}
	if r.file, err = createUnnamed(dir, mode); err != nil {
		if r.file, err = os.OpenFile(r.draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return errorAt("create a file in", dir, err)
		}
		r.named = true
	}
	_ = disk.Taken(r.file) // The lock tells sweep that this draft is in use.
	if size >= minDirect {
		r.direct = disk.OpenDirect(r.file)
	}
	if old != nil {
		disk.Inherit(r.file, r.target, old)
	}
	if err := disk.Reserve(r.file, size); err != nil {
		return fmt.Errorf("reserve %d bytes for %s: %w", size, r.name, err)
	}
	if r.direct != nil {
		_ = r.file.Truncate(size) // Writes that extend a file take turns.
	}
	return nil
}

const draftSuffix = ".part"

// draftPrefix is shared by all drafts of one target. Each has a name of its own,
// so that two receivers cannot rename each other's.
func (r *Replacement) draftPrefix() string {
	return strings.TrimSuffix(disk.DraftName(filepath.Base(r.target)), draftSuffix) + "-"
}

// sweep removes the drafts of this target that killed receivers left, as far as it may.
func (r *Replacement) sweep() {
	entries, _ := os.ReadDir(r.dir)
	prefix := r.draftPrefix()
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), prefix) || !disk.IsDraft(entry.Name()) || !entry.Type().IsRegular() {
			continue
		}
		if draft, err := os.OpenFile(filepath.Join(r.dir, entry.Name()), os.O_WRONLY, 0); err == nil {
			if !disk.Taken(draft) {
				_ = os.Remove(draft.Name())
			}
			_ = draft.Close()
		}
	}
}

// inspect returns the file that is to be replaced, if there is one.
func (r *Replacement) inspect() (fs.FileInfo, error) {
	old, err := os.Stat(r.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
	case old.IsDir():
		return nil, fmt.Errorf("%s is a directory; name the file to write in it", r.name)
	case !old.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file that can be replaced; to write it in place, redirect \"-\" to it", r.name)
	default:
		// A rename would ignore the file's own write protection.
		err = unix.Access(r.name, unix.W_OK)
	}
	if err != nil {
		return nil, errorAt("write", r.name, err)
	}
	return old, nil
}

// Write adds to what it has written before.
func (r *Replacement) Write(p []byte) (int, error) {
	if err := r.StoreAt(p, r.written); err != nil {
		return 0, err
	}
	r.written += int64(len(p))
	return len(p), nil
}

// StoreAt writes a chunk at an offset. Several may be stored at once.
func (r *Replacement) StoreAt(chunk []byte, offset int64) error {
	if r.direct != nil && (offset|int64(len(chunk)))%directUnit == 0 {
		if _, err := r.direct.WriteAt(chunk, offset); err == nil {
			return nil
		}
	}
	if err := disk.WriteBehind(r.file, chunk, offset); err != nil {
		return errorAt("write", r.name, err)
	}
	return nil
}

// Commit syncs the draft, and puts it in place unless ctx has ended by then.
func (r *Replacement) Commit(ctx context.Context) error {
	if err := r.file.Sync(); err != nil {
		return errorAt("sync", r.name, err)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !r.named {
		if err := disk.GiveName(r.file, r.draft); err != nil {
			return errorAt("create", r.name, err)
		}
		r.named = true
	}
	_ = r.direct.Close() // The sync has spoken for it.
	if err := r.file.Close(); err != nil {
		return errorAt("close", r.name, err)
	}
	if err := os.Rename(r.draft, r.target); err != nil {
		return errorAt("replace", r.name, err)
	}
	r.named = false
	if err := disk.SyncPath(r.dir, r.target); err != nil {
		return fmt.Errorf("%s is whole, but may not survive a crash: %w", r.name, err)
	}
	return nil
}

// Close discards a draft that was not committed.
func (r *Replacement) Close() error {
	_, _ = r.direct.Close(), r.file.Close() // Either Commit has closed them, or the bytes do not matter.
	if !r.named {
		return nil
	}
	r.named = false
	return os.Remove(r.draft)
}

// maxFollowed is the kernel's own limit.
const maxFollowed = 40

// realPlace returns the real folder and the name that path leads to, whether or
// not a file is there yet.
func realPlace(path string) (dir, name string, err error) {
	for range maxFollowed {
		// Neither Dir nor Join will do: they drop "link/.." without following it.
		if dir, name = filepath.Split(path); name == "" {
			return "", "", syscall.EISDIR
		}
		if dir, err = filepath.EvalSymlinks(dir + "."); err != nil {
			return "", "", err
		}
		if path, err = os.Readlink(filepath.Join(dir, name)); err != nil {
			return dir, name, nil // It is no link; opening it will find any other fault.
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", "", syscall.ELOOP
}

// errorAt names the path that the user gave, in place of a draft's.
func errorAt(op, path string, err error) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno
	}
	return fmt.Errorf("%s %s: %w", op, path, err)
}
