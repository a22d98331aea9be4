package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

const (
	// commitInterval is how often whole drafts are synced, together, and renamed.
	commitInterval = time.Second
	// manyFiles are committed sooner, so that the last commit is a short one.
	manyFiles = 1024
	// renameRun is how many neighbours one processor renames, since a folder has one lock.
	renameRun = 128
	// fewFiles is the most that are synced one by one. A sync of their file
	// system is far quicker for more, but also waits for other programs' writes.
	fewFiles = 32
)

// commitUntil commits whole drafts as they come, and last after done is closed.
func (t *target) commitUntil(done <-chan struct{}) error {
	c := &cursor{tree: &t.tree}
	defer c.close()
	for {
		select {
		case <-done:
			return t.commit(c)
		case <-t.many:
		case <-time.After(commitInterval):
		}
		if err := t.commit(c); err != nil {
			return err
		}
	}
}

func (t *target) commit(c *cursor) error {
	t.mu.Lock()
	batch := t.whole
	t.whole = nil
	t.mu.Unlock()
	slices.Sort(batch)
	openDraft := func(id entryID) (*os.File, error) {
		return c.beside(id, disk.DraftName(t.entries[id].name), os.O_RDONLY)
	}
	if err := t.sync(batch, openDraft); err != nil {
		return err
	}
	runs := slices.Collect(slices.Chunk(batch, renameRun))
	// Even a pull that was cancelled puts in place what is whole.
	return t.each(context.Background(), len(runs), func(c *cursor, run int) error {
		for _, id := range runs[run] {
			e := &t.entries[id]
			dir, err := c.enter(e.parent)
			if err == nil {
				err = dir.Rename(disk.DraftName(e.name), e.name)
			}
			if err != nil {
				return t.fault("replace", id, err)
			}
		}
		return nil
	})
}

// sync makes files and folders durable.
func (t *target) sync(ids []entryID, open func(entryID) (*os.File, error)) error {
	synced := map[disk.Device]bool{}
	for _, id := range ids {
		e, device := &t.entries[id], t.states[id].device
		if !e.mode.IsDir() {
			device = t.states[e.parent].device
		}
		if synced[device] {
			continue
		}
		file, err := open(id)
		if errors.Is(err, fs.ErrPermission) {
			disk.SyncAll() // Its new permissions shut out even its owner.
			return nil
		} else if err != nil {
			return t.fault("sync", id, err)
		}
		if err = errors.ErrUnsupported; len(ids) > fewFiles {
			err = disk.SyncFileSystem(file)
			synced[device] = err == nil
		}
		if errors.Is(err, errors.ErrUnsupported) {
			if e.mode.IsDir() {
				err = disk.SyncDir(file)
			} else {
				err = file.Sync()
			}
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return t.fault("sync", id, err)
		}
	}
	return nil
}

// finish makes the links, sets the permissions of what was not written, and
// syncs that. A file that was kept may be one that nobody has synced yet.
func (t *target) finish() error {
	c := &cursor{tree: &t.tree}
	defer c.close()
	unsynced := []entryID{0}
	// A folder comes after what it holds, since it may become read-only.
	for id := entryID(len(t.entries) - 1); id > 0; id-- {
		e := &t.entries[id]
		dir, err := c.enter(e.parent)
		switch {
		case err != nil:
		case e.mode.Type() == fs.ModeSymlink:
			err = link(dir, e)
		case e.mode.IsDir() || t.states[id].current:
			unsynced = append(unsynced, id)
			err = permit(dir, e)
		}
		if err != nil {
			return t.fault("finish", id, err)
		}
	}
	if err := t.sync(unsynced, c.open); err != nil {
		return err
	}
	if err := t.root.Remove(unfinishedName); err != nil {
		return err
	}
	return t.fault("sync", 0, disk.SyncDir(t.lock))
}

func link(dir *os.Root, e *entry) error {
	if target, err := dir.Readlink(e.name); err == nil && target == e.target {
		return nil
	}
	draft := disk.DraftName(e.name)
	if err := dir.Symlink(e.target, draft); err != nil {
		return err
	}
	return dir.Rename(draft, e.name)
}

// permit leaves alone what is right, which may be another user's, and a folder's set-group-id and sticky bits.
func permit(dir *os.Root, e *entry) error {
	info, err := dir.Lstat(e.name)
	if err != nil || info.Mode().Perm() == e.mode.Perm() {
		return err
	}
	mode := e.mode.Perm()
	if e.mode.IsDir() {
		mode |= info.Mode() & (fs.ModeSetgid | fs.ModeSticky)
	}
	return dir.Chmod(e.name, mode)
}
