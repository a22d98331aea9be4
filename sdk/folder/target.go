package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

// ownerAccess is what a pull needs of each folder while it runs.
const ownerAccess fs.FileMode = 0o700

// target is the folder that a pull writes.
type target struct {
	tree
	lock     *os.File
	states   []state // by entry
	strays   []stray
	progress meter
	kept     atomic.Int64 // bytes

	mu    sync.Mutex
	whole []entryID     // drafts that wait for a commit
	many  chan struct{} // says that they are manyFiles
}

// state is how far one entry has come.
type state struct {
	old     fs.FileInfo // what had its name, if anything
	drafted bool        // an earlier pull left a draft
	current bool        // old is right as it is
	device  disk.Device // of a folder

	reserve sync.Once
	left    atomic.Int32 // blocks that the draft lacks
}

// stray is a draft that an earlier pull left, and that this one has no use for.
type stray struct {
	dir  entryID
	name string
}

func openTarget(dir string, l *listing, progress func(done, total int64)) (*target, error) {
	err := os.Mkdir(dir, l.entries[0].mode.Perm()|ownerAccess)
	if err == nil {
		err = disk.SyncPath(dir+"/..", dir)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	t := &target{tree: tree{listing: l, root: root}, states: make([]state, len(l.entries)),
		progress: meter{report: progress, total: l.bytes}, many: make(chan struct{}, 1)}
	if t.lock, err = root.Open("."); err == nil && disk.Taken(t.lock) {
		err = fmt.Errorf("another pull is writing %q", dir)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *target) close() {
	_ = t.lock.Close()
	_ = t.root.Close()
}

// holder says where a block is to be found on this host.
type holder uint8

const (
	nowhere holder = iota
	inOld
	inDraft
)

// prepare makes the folders, and stores in drafts all that need not be fetched.
// It returns which blocks must be. What is in the way is found before anything changes.
func (t *target) prepare(ctx context.Context) (missing []bool, err error) {
	t.progress.add(0)
	if err := t.survey(ctx); err != nil {
		return nil, err
	}
	holders := make([]holder, len(t.blocks))
	err = t.eachBlock(ctx, func(c *cursor, b blockID) error {
		if holders[b] = t.locate(ctx, c, b); holders[b] != nowhere {
			t.kept.Add(t.length(b))
			t.progress.add(t.length(b))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for id, e := range t.entries {
		s := &t.states[id]
		s.left.Store(int32(e.blockCount()))
		s.current = e.mode.IsRegular() && s.hadFile() && s.old.Size() == e.size &&
			!slices.ContainsFunc(holders[e.first:][:e.blockCount()], func(h holder) bool { return h != inOld })
	}
	if err := t.begin(ctx); err != nil {
		return nil, err
	}
	missing = make([]bool, len(t.blocks))
	return missing, t.eachBlock(ctx, func(c *cursor, b blockID) error {
		id := t.blocks[b].file
		if missing[b] = holders[b] == nowhere; missing[b] || t.states[id].current {
			return nil
		}
		return t.fault("write", id, t.reuse(ctx, c, b, holders[b]))
	})
}

func (s *state) hadFile() bool { return s.old != nil && s.old.Mode().IsRegular() }

// survey notes what has each entry's name, and what drafts there are.
func (t *target) survey(ctx context.Context) (err error) {
	if t.states[0].old, err = t.lock.Stat(); err != nil {
		return err
	}
	c := &cursor{tree: &t.tree}
	defer c.close()
	end := entryID(1)
	for id := range entryID(len(t.entries)) {
		first := end
		for int(end) < len(t.entries) && t.entries[end].parent == id {
			end++
		}
		if t.entries[id].mode.IsDir() && t.states[id].old != nil {
			if err := t.surveyFolder(ctx, c, id, first, end); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *target) surveyFolder(ctx context.Context, c *cursor, folder, first, end entryID) error {
	dir, names, err := c.names(folder)
	if err != nil {
		return t.fault("list", folder, err)
	}
	slices.Sort(names)
	drafts := map[string]bool{}
	for _, name := range names {
		if disk.IsDraft(name) {
			drafts[name] = true
		}
	}
	for id := first; id < end && ctx.Err() == nil; id++ {
		e, s := &t.entries[id], &t.states[id]
		if _, there := slices.BinarySearch(names, e.name); there {
			if s.old, err = dir.Lstat(e.name); err != nil {
				return t.fault("inspect", id, err)
			} else if s.old.IsDir() != e.mode.IsDir() {
				return fmt.Errorf("%q is a folder on one side and not on the other; move it away", t.where(id))
			}
		}
		if len(drafts) > 0 && e.mode.IsRegular() {
			name := disk.DraftName(e.name)
			if info, err := dir.Lstat(name); err == nil && info.Mode().IsRegular() {
				s.drafted = true
				delete(drafts, name)
			}
		}
	}
	for name := range drafts {
		t.strays = append(t.strays, stray{folder, name})
	}
	return context.Cause(ctx)
}

// locate prefers the old file, which needs no rewriting if it has every block.
// What cannot be read is fetched.
func (t *target) locate(ctx context.Context, c *cursor, b blockID) holder {
	id := t.blocks[b].file
	holds := func(name string) bool {
		file, err := c.beside(id, name, os.O_RDONLY)
		if err != nil {
			return false
		}
		defer file.Close()
		sum, err := c.hash(ctx, file, b)
		return err == nil && sum == t.blocks[b].sum
	}
	switch s, name := &t.states[id], t.entries[id].name; {
	case s.hadFile() && holds(name):
		return inOld
	case s.drafted && holds(disk.DraftName(name)):
		return inDraft
	}
	return nowhere
}

// begin marks the folder as unfinished, and clears the way for the drafts.
func (t *target) begin(ctx context.Context) error {
	mark, err := t.root.OpenFile(unfinishedName, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		err = errors.Join(mark.Close(), disk.SyncDir(t.lock))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return t.fault("create a file in", 0, err)
	}
	t.states[0].device = disk.StampOf(t.states[0].old).Device
	c := &cursor{tree: &t.tree}
	defer c.close()
	for id := entryID(1); int(id) < len(t.entries) && ctx.Err() == nil; id++ {
		if err := t.makeWay(c, id); err != nil {
			return t.fault("create", id, err)
		}
	}
	for _, s := range t.strays {
		dir, err := c.enter(s.dir)
		if err == nil {
			err = dir.Remove(s.name)
		}
		if err != nil {
			return t.fault("remove a draft in", s.dir, err)
		}
	}
	return context.Cause(ctx)
}

func (t *target) makeWay(c *cursor, id entryID) error {
	e, s := &t.entries[id], &t.states[id]
	dir, err := c.enter(e.parent)
	switch {
	case err != nil:
		return err
	case e.mode.IsDir() && s.old == nil:
		s.device = t.states[e.parent].device
		return dir.Mkdir(e.name, e.mode.Perm()|ownerAccess)
	case e.mode.IsDir():
		if s.device = disk.StampOf(s.old).Device; s.old.Mode()&ownerAccess != ownerAccess {
			return dir.Chmod(e.name, s.old.Mode()|ownerAccess)
		}
	case s.drafted && s.current:
		return dir.Remove(disk.DraftName(e.name))
	case s.drafted:
		return dir.Chmod(disk.DraftName(e.name), 0o600) // It may have been whole, and read-only.
	}
	return nil
}

// reuse stores a block that this host has.
func (t *target) reuse(ctx context.Context, c *cursor, b blockID, from holder) error {
	id := t.blocks[b].file
	draft, err := t.openDraft(c, id)
	if err != nil {
		return err
	}
	defer draft.Close()
	if from == inOld {
		old, err := c.open(id)
		if err != nil {
			return err
		}
		defer old.Close()
		offset, length := t.extent(b)
		if _, err := io.Copy(io.NewOffsetWriter(draft, offset), io.NewSectionReader(old, offset, length)); err != nil {
			return err
		}
		if sum, err := c.hash(ctx, draft, b); err != nil {
			return err
		} else if sum != t.blocks[b].sum {
			return errors.New("another program is changing it")
		}
	}
	return t.stored(draft, b)
}

func (t *target) openDraft(c *cursor, id entryID) (*os.File, error) {
	e := &t.entries[id]
	draft, err := c.beside(id, disk.DraftName(e.name), os.O_RDWR|os.O_CREATE)
	if err == nil && e.size > minBlock {
		if t.states[id].reserve.Do(func() { err = disk.Reserve(draft, e.size) }); err != nil {
			_ = draft.Close()
		}
	}
	return draft, err
}

// write leaves a small file's bytes in the cache, so that a commit writes many at once.
func (t *target) write(draft *os.File, id entryID, data []byte, offset int64) error {
	if t.entries[id].size > minBlock {
		return disk.WriteBehind(draft, data, offset)
	}
	_, err := draft.WriteAt(data, offset)
	return err
}

// stored closes a draft in which a block has been checked. After its last, it waits for a commit.
func (t *target) stored(draft *os.File, b blockID) error {
	id := t.blocks[b].file
	e, s := &t.entries[id], &t.states[id]
	if s.left.Add(-1) > 0 {
		return draft.Close()
	}
	if s.drafted {
		if err := draft.Truncate(e.size); err != nil {
			return err
		}
	}
	if s.hadFile() {
		disk.Inherit(draft, t.where(id), s.old)
	}
	if err := errors.Join(draft.Chmod(e.mode), draft.Close()); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.whole = append(t.whole, id); len(t.whole) == manyFiles && len(t.many) == 0 {
		t.many <- struct{}{}
	}
	return nil
}
