package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/internal/disk"
	"github.com/weft-fabric/weft/tools/weft/internal/transfer"
)

// replacement writes a draft, and renames it over the real name once it is
// whole and synced. Where it can, the draft has no name until then, so that not
// even SIGKILL leaves anything behind.
type replacement struct {
	name string // as the user gave it

	dir, target, draft string
	file               *os.File
	named              bool // the draft is in dir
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
	r.draft = filepath.Join(dir, ".weft-"+rand.Text()+".part")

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
	if old != nil {
		disk.Inherit(r.file, r.target, old)
	}
	if err := disk.Reserve(r.file, header.Size); err != nil {
		return fmt.Errorf("reserve %d bytes for %s: %w", header.Size, r.name, err)
	}
	return nil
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
	if err := disk.WriteBehind(r.file, p, r.written); err != nil {
		return 0, pathError("write", r.name, err)
	}
	r.written += int64(len(p))
	return len(p), nil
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
	if err := r.file.Close(); err != nil {
		return pathError("close", r.name, err)
	}
	if err := os.Rename(r.draft, r.target); err != nil {
		return pathError("replace", r.name, err)
	}
	r.named = false
	if err := disk.SyncPath(r.dir); err != nil {
		return fmt.Errorf("%s is whole, but may not survive a crash: %w", r.name, err)
	}
	return nil
}

func (r *replacement) Close() error {
	if r.file != nil {
		_ = r.file.Close() // Either Commit has closed it, or its bytes do not matter.
	}
	if !r.named {
		return nil
	}
	r.named = false
	return os.Remove(r.draft)
}
