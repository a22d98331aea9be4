package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

// ErrChanged means that a file was written to while it was being listed or sent.
var ErrChanged = disk.ErrChanged

// snapshot is a folder as one scan found it. It never changes.
type snapshot struct {
	*listing
	encoded []byte
	began   time.Time
	// stamps has each entry's, so that the next scan need hash only what has changed.
	stamps []disk.Stamp
}

// scan lists and hashes a folder. earlier may be nil.
func scan(ctx context.Context, dir string, o options, earlier *snapshot) (*snapshot, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := &snapshot{listing: new(listing), began: time.Now()}
	t := &tree{listing: s.listing, root: root, followLinks: o.followLinks}
	if err := s.walk(ctx, t, o); err != nil {
		return nil, err
	}
	known, hashed := earlier.settled(), meter{report: o.progress, total: s.bytes}
	err = t.eachBlock(ctx, func(c *cursor, b blockID) (err error) {
		id := s.blocks[b].file
		if first, ok := known[s.stamps[id]]; ok {
			s.blocks[b].sum = earlier.blocks[first+b-s.entries[id].first].sum
		} else {
			s.blocks[b].sum, err = hashUnchanged(ctx, c, b, s.stamps[id])
		}
		hashed.add(s.length(b))
		return t.fault("read", id, err)
	})
	if err != nil {
		return nil, err
	}
	if s.encoded, err = s.encode(); err != nil {
		return nil, err
	}
	if earlier != nil && slices.Equal(s.encoded, earlier.encoded) {
		s.listing, s.encoded = earlier.listing, earlier.encoded // Pullers share one copy.
	}
	return s, nil
}

// settled returns the first block of each file whose sums hold as long as its stamp does.
func (s *snapshot) settled() map[disk.Stamp]blockID {
	if s == nil {
		return nil
	}
	known := make(map[disk.Stamp]blockID, s.files)
	for id, stamp := range s.stamps {
		if e := &s.entries[id]; e.mode.IsRegular() && stamp.SettledBy(s.began) {
			known[stamp] = e.first
		}
	}
	return known
}

func hashUnchanged(ctx context.Context, c *cursor, b blockID, stamp disk.Stamp) (digest, error) {
	file, err := c.open(c.blocks[b].file)
	if err != nil {
		return digest{}, err
	}
	defer file.Close()
	sum, readErr := c.hash(ctx, file, b)
	info, err := file.Stat()
	if err == nil && disk.StampOf(info) != stamp {
		return digest{}, ErrChanged
	}
	return sum, errors.Join(readErr, err)
}

func (s *snapshot) walk(ctx context.Context, t *tree, o options) error {
	top, err := t.root.Stat(".")
	if err != nil {
		return err
	}
	if err := s.note(entry{}, top); err != nil {
		return err
	}
	c := &cursor{tree: t}
	defer c.close()
	for id := entryID(0); int(id) < len(s.entries); id++ {
		if !s.entries[id].mode.IsDir() {
			continue
		}
		dir, names, err := c.names(id)
		if err != nil {
			return t.fault("list", id, err)
		}
		slices.Sort(names)
		for _, name := range names {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if err := s.visit(dir, entry{parent: id, name: name}, o); err != nil {
				return faultAt("list", t.where(id)+"/"+name, err)
			}
		}
	}
	return nil
}

func (s *snapshot) visit(dir *os.Root, e entry, o options) error {
	if e.name == unfinishedName {
		s.unfinished = true
	}
	if e.name == unfinishedName || disk.IsDraft(e.name) {
		return nil
	}
	info, err := dir.Lstat(e.name)
	if err == nil && info.Mode().Type() == fs.ModeSymlink {
		if o.followLinks {
			info, err = os.Stat(dir.Name() + "/" + e.name)
		} else {
			e.target, err = dir.Readlink(e.name)
		}
	} else if absent(err) {
		return nil // It has been removed since the folder was read.
	}
	switch {
	case err != nil:
		return err
	case !slices.Contains(entryKinds, info.Mode().Type()):
		o.log.Warn("left out a pipe, socket or device", "folder", s.path(e.parent), "name", e.name)
		return nil
	case info.IsDir() && s.within(e.parent, disk.StampOf(info)):
		return syscall.ELOOP
	}
	return s.note(e, info)
}

// within reports whether a folder is, or lies in, the one with this stamp.
func (s *snapshot) within(id entryID, stamp disk.Stamp) bool {
	for id != 0 && s.stamps[id] != stamp {
		id = s.entries[id].parent
	}
	return s.stamps[id] == stamp
}

func (s *snapshot) note(e entry, info fs.FileInfo) error {
	if e.mode = info.Mode() & (fs.ModeType | fs.ModePerm); e.mode.IsRegular() {
		e.size = info.Size()
	}
	s.stamps = append(s.stamps, disk.StampOf(info))
	return s.add(e)
}
