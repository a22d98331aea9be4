package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/disk"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

const (
	// A file of minDirect bytes or more is written past the page cache, which saves
	// a copy, in chunks that are multiples of directUnit.
	minDirect  = 8 << 20
	directUnit = 64 << 10
)

// replacement writes a draft, and renames it over the real name once it is
// whole and synced. Where it can, the draft has no name until then, so that not
// even SIGKILL leaves anything behind. Elsewhere the next receiver removes it.
type replacement struct {
	name string // as the user gave it

	dir, target, draft string
	file               *os.File
	direct             *os.File // the same file, past the page cache; may be nil
	named              bool     // the draft is in dir
	written            int64
}

// createUnnamed is a variable so that tests can stand in for a file system that refuses it.
var createUnnamed = openUnnamed

func (r *replacement) Begin(header transfer.Header) error {
	old, err := r.inspect()
	if err != nil {
		return err
	}
	dir, name, err := resolve(r.name)
	if err != nil {
		return pathError("write", r.name, err)
	}
	r.dir, r.target = dir, filepath.Join(dir, name)
	r.draft = filepath.Join(dir, r.draftPrefix()+rand.Text()+draftSuffix)

	// A new file gets the sender's permissions less the umask, as with cp.
	mode := header.Mode.Perm() | 0o600
	if old != nil {
		mode = 0o600
	}
	if r.file, err = createUnnamed(dir, mode); err != nil {
		if r.file, err = os.OpenFile(r.draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode); err != nil {
			return pathError("create a file in", dir, err)
		}
		r.named = true
	}
	_ = disk.Taken(r.file) // The lock tells sweep that this draft is in use.
	if header.Size >= minDirect {
		r.direct = openDirect(r.file)
	}
	if old != nil {
		disk.Inherit(r.file, r.target, old)
	}
	if err := disk.Reserve(r.file, header.Size); err != nil {
		return fmt.Errorf("reserve %d bytes for %s: %w", header.Size, r.name, err)
	}
	if r.direct != nil {
		_ = r.file.Truncate(header.Size) // Writes that extend a file take turns.
	}
	return nil
}

const draftSuffix = ".part"

// draftPrefix is shared by all drafts of one target. Each has a name of its own,
// so that two receivers cannot rename each other's.
func (r *replacement) draftPrefix() string {
	return strings.TrimSuffix(disk.DraftName(filepath.Base(r.target)), draftSuffix) + "-"
}

// sweep removes the drafts of this target that killed receivers left, as far as it may.
func (r *replacement) sweep() {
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
func (r *replacement) inspect() (fs.FileInfo, error) {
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
		return nil, pathError("write", r.name, err)
	}
	return old, nil
}

func (r *replacement) Write(p []byte) (int, error) {
	if err := r.StoreAt(p, r.written); err != nil {
		return 0, err
	}
	r.written += int64(len(p))
	return len(p), nil
}

func (r *replacement) StoreAt(chunk []byte, offset int64) error {
	if r.direct != nil && (offset|int64(len(chunk)))%directUnit == 0 {
		if _, err := r.direct.WriteAt(chunk, offset); err == nil {
			return nil
		}
	}
	if err := disk.WriteBehind(r.file, chunk, offset); err != nil {
		return pathError("write", r.name, err)
	}
	return nil
}

func (r *replacement) Commit(ctx context.Context) error {
	if err := r.file.Sync(); err != nil {
		return pathError("sync", r.name, err)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !r.named {
		if err := giveName(r.file, r.draft); err != nil {
			return pathError("create", r.name, err)
		}
		r.named = true
	}
	_ = r.direct.Close() // The sync has spoken for it.
	if err := r.file.Close(); err != nil {
		return pathError("close", r.name, err)
	}
	if err := os.Rename(r.draft, r.target); err != nil {
		return pathError("replace", r.name, err)
	}
	r.named = false
	if err := disk.SyncPath(r.dir, r.target); err != nil {
		return fmt.Errorf("%s is whole, but may not survive a crash: %w", r.name, err)
	}
	return nil
}

func (r *replacement) Close() error {
	_, _ = r.direct.Close(), r.file.Close() // Either Commit has closed them, or the bytes do not matter.
	if !r.named {
		return nil
	}
	r.named = false
	return os.Remove(r.draft)
}
