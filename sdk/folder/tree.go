package folder

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
)

// tree is a folder on disk, with the listing by which its files are named.
type tree struct {
	*listing
	root *os.Root
	// followLinks lets reads leave root.
	followLinks bool
}

// where returns an entry's path as the user would write it.
func (t *tree) where(id entryID) string { return filepath.Join(t.root.Name(), t.path(id)) }

// fault names the entry in an error about it, in place of a draft or a bare name.
func (t *tree) fault(op string, id entryID, err error) error {
	if err == nil {
		return nil
	}
	return faultAt(op, t.where(id), err)
}

func faultAt(op, path string, err error) error {
	if errno := syscall.Errno(0); errors.As(err, &errno) {
		err = errno
	}
	return fmt.Errorf("%s %q: %w", op, path, err)
}

// cursor is one goroutine's way into a tree. It keeps the last folder open,
// since os.Root takes a system call for each part of a path.
type cursor struct {
	*tree
	at  entryID
	dir *os.Root
	buf []byte
}

func (c *cursor) close() {
	if c.dir != nil {
		_ = c.dir.Close()
		c.dir = nil
	}
}

// enter returns a folder, which is good until the next call.
func (c *cursor) enter(id entryID) (dir *os.Root, err error) {
	if c.dir == nil || c.at != id {
		c.close()
		if c.at = id; c.followLinks {
			c.dir, err = os.OpenRoot(c.root.Name() + "/" + c.path(id))
		} else {
			c.dir, err = c.root.OpenRoot(c.path(id))
		}
	}
	return c.dir, err
}

// beside opens the file called name in the folder that holds an entry.
func (c *cursor) beside(id entryID, name string, flags int) (*os.File, error) {
	dir, err := c.enter(c.entries[id].parent)
	if err != nil {
		return nil, err
	}
	flags |= syscall.O_NONBLOCK // A pipe may have taken the file's place.
	if c.followLinks {
		return os.OpenFile(dir.Name()+"/"+name, flags, 0)
	}
	return dir.OpenFile(name, flags, 0o600)
}

func (c *cursor) open(id entryID) (*os.File, error) {
	if id == 0 {
		return c.root.Open(".")
	}
	return c.beside(id, c.entries[id].name, os.O_RDONLY)
}

// names returns the names in a folder, in no order.
func (c *cursor) names(id entryID) (*os.Root, []string, error) {
	dir, err := c.enter(id)
	if err != nil {
		return nil, nil, err
	}
	file, err := dir.Open(".")
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(0)
	return dir, names, err
}

// hash returns the sum of what file holds in a block's place.
func (c *cursor) hash(ctx context.Context, file *os.File, b blockID) (digest, error) {
	if c.buf == nil {
		c.buf = make([]byte, chunkSize)
	}
	hash := sha256.New()
	for offset, left := c.extent(b); left > 0; {
		n, err := file.ReadAt(c.buf[:min(left, chunkSize)], offset)
		if err != nil {
			return digest{}, err
		} else if ctx.Err() != nil {
			return digest{}, context.Cause(ctx)
		}
		hash.Write(c.buf[:n])
		offset, left = offset+int64(n), left-int64(n)
	}
	return digest(hash.Sum(nil)), nil
}

func (t *tree) eachBlock(ctx context.Context, do func(*cursor, blockID) error) error {
	return t.each(ctx, len(t.blocks), func(c *cursor, i int) error { return do(c, blockID(i)) })
}

// each calls do for every number below n, on all processors, until one call fails.
func (t *tree) each(ctx context.Context, n int, do func(*cursor, int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			c := &cursor{tree: t}
			defer c.close()
			for i := next.Add(1) - 1; i < int64(n) && ctx.Err() == nil; i = next.Add(1) - 1 {
				if err := do(c, int(i)); err != nil {
					fail(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// absent reports whether err says that a file, or the wanted part of it, is not there.
func absent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) }
