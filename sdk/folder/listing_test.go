package folder

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/sdk/internal/disk"
)

// unchecked encodes entries that add might refuse.
func unchecked(t testing.TB, entries ...entry) []byte {
	l := &listing{entries: append([]entry{{mode: fs.ModeDir | 0o755}}, entries...), blocks: make([]block, maxBlocks)}
	encoded, err := l.encode()
	require.NoError(t, err)
	return encoded
}

func TestAListingCannotNameAnythingOutsideItsFolder(t *testing.T) {
	link := func(parent entryID, target string) entry {
		return entry{parent: parent, name: "link", mode: fs.ModeSymlink, target: target}
	}
	sub := entry{name: "a", mode: fs.ModeDir}
	for why, cases := range map[string][][]entry{
		"no file may have that name": {
			{{name: ".."}}, {{name: "."}}, {{name: ""}}, {{name: "../x"}}, {{name: "/x"}}, {{name: "a\x00"}},
			{{name: disk.DraftName("a")}}, {{name: unfinishedName}},
		},
		"leaves the folder": {
			{link(0, "..")}, {link(0, "/tmp")}, {link(0, "")}, {sub, link(1, "../../x")}, {sub, link(1, "other-link/..")},
		},
		"not in a folder":   {{link(0, "."), {parent: 1, name: "x"}}, {{name: "a"}, {parent: 1, name: "x"}}, {{parent: 1, name: "x"}}},
		"listed twice":      {{{name: "link", mode: fs.ModeDir}, link(0, ".")}},
		"over the limit":    {{sub, {parent: 1, name: strings.Repeat("n", maxPath-1)}}},
		"is out of range":   {{{name: "a", size: maxBytes}, {name: "b", size: 1}}},
		"malformed listing": {{{name: strings.Repeat("n", maxPath+1)}}},
	} {
		for _, entries := range cases {
			_, err := decodeListing(unchecked(t, entries...))
			assert.ErrorContains(t, err, why, "%+v", entries)
		}
	}
	_, err := decodeListing(unchecked(t, sub, link(1, "./../a/b/")))
	assert.NoError(t, err)
}

func TestAListingPastTheLimitsIsRefused(t *testing.T) {
	for _, c := range []struct {
		size int64
		fit  int
	}{{0, maxEntries}, {1 << 40, maxListing / (32 * maxBlocks)}} {
		l := &listing{entries: make([]entry, 0, c.fit+1)}
		err := l.add(entry{mode: fs.ModeDir})
		for err == nil {
			err = l.add(entry{name: fmt.Sprintf("%07d", l.files), size: c.size})
		}
		require.ErrorIs(t, err, ErrTooLarge)
		assert.Equal(t, c.fit, l.files)
	}
}

func TestAFilesBlocksCoverItAndAreBoundedInNumber(t *testing.T) {
	for _, size := range []int64{0, 1, minBlock, minBlock + 1, minBlock * maxBlocks, minBlock*maxBlocks + 1, 1<<50 - 1} {
		l, err := decodeListing(unchecked(t, entry{name: "a", size: size}))
		require.NoError(t, err)
		assert.LessOrEqual(t, len(l.blocks), maxBlocks)
		var end int64
		for b := range l.blocks {
			offset, length := l.extent(blockID(b))
			require.Equal(t, end, offset)
			end += length
		}
		assert.Equal(t, size, end)
	}
}

// Later releases must read these, on the wire and on disk.
func TestTheFormatsAreThoseOfVersion1(t *testing.T) {
	assert.Equal(t, "\x00"+"\x00\x01\xed\x03\x00"+"\x00\x00\xa4\x03\x01a\x05"+strings.Repeat("\x00", 32)+"\x00\x02\x00\x01b\x01a",
		string(unchecked(t, entry{name: "a", mode: 0o644, size: 5}, entry{name: "b", mode: fs.ModeSymlink, target: "a"})))
	assert.Equal(t, "\x01\x06\x00why", string(control{kind: kindAbort, text: "why"}.encode()))
	assert.Equal(t, ".weft-1-ca978112ca1bbdcafac231b39a23dc4d.part", disk.DraftName("a"))
	_, err := decodeControl([]byte{version + 1})
	assert.ErrorContains(t, err, "upgrade the older")
}

func FuzzListing(f *testing.F) {
	f.Add(unchecked(f, entry{name: "a", mode: fs.ModeDir}, entry{name: "b", size: 3 << 20}, entry{parent: 1, name: "c", mode: fs.ModeSymlink, target: "../b"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := decodeListing(data)
		if err != nil {
			return
		}
		for id := range l.entries {
			assert.True(t, fs.ValidPath(strings.ToValidUTF8(l.path(entryID(id)), "?")))
		}
		encoded, err := l.encode()
		require.NoError(t, err)
		again, err := decodeListing(encoded)
		require.NoError(t, err)
		assert.Equal(t, l, again)
	})
}

func FuzzControl(f *testing.F) {
	f.Add(control{kind: kindKept, number: 1 << 40, text: "text"}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := decodeControl(data); err == nil && len(data) <= maxControl {
			again, err := decodeControl(m.encode())
			require.NoError(t, err)
			assert.Equal(t, m, again)
		}
	})
}
