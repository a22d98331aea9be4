package folder

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

const (
	maxEntries = 1 << 20
	maxListing = 128 << 20
	maxPath    = 4095
	maxBytes   = 1 << 60

	// A file of over 4 GiB has longer blocks, so that its listing does not grow.
	minBlock  = 1 << 20
	maxBlocks = 4096

	// unfinishedName marks a folder that a pull has begun to change, and holds nothing.
	unfinishedName = ".weft-1.unfinished"
)

// ErrTooLarge means that a folder's listing is past the limits.
var ErrTooLarge = errors.New("the listing is past the limit of 1,048,576 entries and 128 MiB; send the folder in parts")

type (
	entryID int32 // an index in listing.entries
	blockID int32 // an index in listing.blocks
	digest  [sha256.Size]byte
)

// listing describes a folder. The first entry is the folder itself, and the
// others are in the order of their parents, and then of their names.
type listing struct {
	entries []entry
	blocks  []block
	// unfinished says that files may be missing, so that it can only supply blocks.
	unfinished bool

	files int
	bytes int64
}

type entry struct {
	parent entryID
	name   string
	mode   fs.FileMode // permissions, with ModeDir or ModeSymlink
	size   int64       // of a file
	target string      // of a link

	first             blockID
	depth, pathLength int
}

// block is the unit of checking, and so of resuming. An empty file has one.
type block struct {
	file entryID
	sum  digest
}

func (e *entry) blockSize() int64 { return minBlock * max(1, divideUp(e.size, minBlock*maxBlocks)) }

func (e *entry) blockCount() int {
	if !e.mode.IsRegular() {
		return 0
	}
	return int(max(1, divideUp(e.size, e.blockSize())))
}

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// extent returns where in its file a block lies.
func (l *listing) extent(b blockID) (offset, length int64) {
	e := &l.entries[l.blocks[b].file]
	offset = int64(b-e.first) * e.blockSize()
	return offset, min(e.blockSize(), e.size-offset)
}

func (l *listing) length(b blockID) int64 {
	_, length := l.extent(b)
	return length
}

func (l *listing) path(id entryID) string {
	var names []string
	for ; id != 0; id = l.entries[id].parent {
		names = append(names, l.entries[id].name)
	}
	slices.Reverse(names)
	return cmp.Or(path.Join(names...), ".")
}

// add appends an entry, with blocks whose sums are yet to be set. It holds all
// the rules of a listing, for one that is made here as for one from a peer.
func (l *listing) add(e entry) error {
	id := entryID(len(l.entries))
	switch {
	case id > maxEntries:
		return ErrTooLarge
	case e.size < 0 || e.size > maxBytes-l.bytes:
		return errors.New("its size is out of range")
	case id == 0 && (!e.mode.IsDir() || e.parent != 0 || e.name != ""):
		return errors.New("it is not a folder")
	case id > 0:
		if err := l.place(&e); err != nil {
			return err
		}
	}
	if len(l.blocks)+e.blockCount() > maxListing/sha256.Size {
		return ErrTooLarge
	}
	e.first = blockID(len(l.blocks))
	for range e.blockCount() {
		l.blocks = append(l.blocks, block{file: id})
	}
	if e.mode.IsRegular() {
		l.files++
		l.bytes += e.size
	}
	l.entries = append(l.entries, e)
	return nil
}

// place checks that e has a name of its own inside the folder.
func (l *listing) place(e *entry) error {
	last := &l.entries[len(l.entries)-1]
	switch {
	case e.parent < 0 || int(e.parent) >= len(l.entries) || !l.entries[e.parent].mode.IsDir():
		return errors.New("it is not in a folder")
	case e.name == "" || e.name == "." || e.name == ".." || strings.ContainsAny(e.name, "/\x00") ||
		disk.IsDraft(e.name) || e.name == unfinishedName:
		return errors.New("no file may have that name")
	case e.parent < last.parent || e.parent == last.parent && e.name <= last.name:
		return errors.New("it is listed twice, or out of order")
	}
	parent := &l.entries[e.parent]
	e.depth, e.pathLength = parent.depth+1, parent.pathLength+len("/")+len(e.name)
	if e.pathLength-len("/") > maxPath || len(e.target) > maxPath {
		return fmt.Errorf("its path is over the limit of %d bytes", maxPath)
	}
	if e.mode.Type() == fs.ModeSymlink && !staysInside(e.target, parent.depth) {
		return fmt.Errorf("%w, to %q", ErrLinkOutside, e.target)
	}
	return nil
}

// ErrLinkOutside means that a symbolic link leads, or might lead, out of the
// folder: see [WithLinksFollowed].
var ErrLinkOutside = errors.New("it is a link that leaves the folder")

// staysInside reports whether a link this many folders down leads to a place in
// the top one. ".." may not follow a name, since that may be a link itself.
func staysInside(target string, depth int) bool {
	for name := range strings.SplitSeq(target, "/") {
		switch name {
		case "", ".":
		case "..":
			if depth--; depth < 0 {
				return false
			}
		default:
			depth = 0
		}
	}
	return target != "" && target[0] != '/' && !strings.Contains(target, "\x00")
}

// entryKinds gives the kinds of entry their numbers on the wire.
var entryKinds = []fs.FileMode{0, fs.ModeDir, fs.ModeSymlink}

// encode returns the listing's form on the wire: 1 if it is unfinished or else 0,
// and for each entry its parent, kind, permissions and name. Then a file has its
// size and its blocks' sums, and a link its target. Numbers are uvarints, and
// text follows its length.
func (l *listing) encode() ([]byte, error) {
	b := []byte{0}
	if l.unfinished {
		b[0] = 1
	}
	number := func(n int64) { b = binary.AppendUvarint(b, uint64(n)) }
	text := func(s string) {
		number(int64(len(s)))
		b = append(b, s...)
	}
	for _, e := range l.entries {
		number(int64(e.parent))
		number(int64(slices.Index(entryKinds, e.mode.Type())))
		number(int64(e.mode.Perm()))
		text(e.name)
		switch e.mode.Type() {
		case 0:
			number(e.size)
			for _, block := range l.blocks[e.first:][:e.blockCount()] {
				b = append(b, block.sum[:]...)
			}
		case fs.ModeSymlink:
			text(e.target)
		}
		if len(b) > maxListing {
			return nil, ErrTooLarge
		}
	}
	return b, nil
}

func decodeListing(data []byte) (*listing, error) {
	d := decoder{rest: data}
	l := &listing{unfinished: d.number(1) == 1}
	for len(d.rest) > 0 || len(l.entries) == 0 {
		e := entry{parent: entryID(d.number(maxEntries))}
		e.mode = entryKinds[d.number(int64(len(entryKinds)-1))] | fs.FileMode(d.number(int64(fs.ModePerm)))
		e.name = string(d.take(d.number(maxPath)))
		var sums []byte
		switch e.mode.Type() {
		case 0:
			e.size = d.number(maxBytes)
			sums = d.take(int64(e.blockCount()) * sha256.Size)
		case fs.ModeSymlink:
			e.target = string(d.take(d.number(maxPath)))
		}
		if d.failed {
			return nil, fmt.Errorf("%w: a malformed listing", errProtocol)
		}
		first := len(l.blocks)
		if err := l.add(e); err != nil {
			return nil, fmt.Errorf("the source lists %q: %w", e.name, err)
		}
		for i := range l.blocks[first:] {
			l.blocks[first+i].sum = digest(sums[i*sha256.Size:])
		}
	}
	return l, nil
}

// decoder takes a peer's bytes apart. What is not there, or out of range, reads as zero.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(most int64) int64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 || value > uint64(most) {
		*d = decoder{failed: true}
		return 0
	}
	d.rest = d.rest[n:]
	return int64(value)
}

func (d *decoder) take(n int64) (taken []byte) {
	if n > int64(len(d.rest)) {
		*d = decoder{failed: true}
		return nil
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}
