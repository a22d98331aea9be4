package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// An image is the guest's file system, by absolute path. Everything in it
// belongs to root, and anyone may read and run it.
type image map[string]node

// A node is a folder, or a file that holds text or a copy of the host's file source.
type node struct {
	isDir        bool
	text, source string
}

func (im image) add(name string, n node) {
	im[name] = n
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		im[dir] = node{isDir: true}
	}
}

// mirror copies a file or folder of the host to the same path in the guest.
func (im image) mirror(name string) error {
	name, err := filepath.Abs(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		im.add(name, node{source: name})
		return nil
	}
	return fs.WalkDir(os.DirFS(name), ".", func(inner string, entry fs.DirEntry, err error) error {
		if err == nil {
			full := path.Join(name, inner)
			im.add(full, node{isDir: entry.IsDir(), source: full})
		}
		return err
	})
}

// save writes the image as an initramfs: a cpio archive in the "newc" format.
// It is not compressed, since an emulated CPU is slow to undo that.
func (im image) save(name string) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	// In sorted order a folder comes before what is in it.
	for _, name := range slices.Sorted(maps.Keys(im)) {
		err = errors.Join(err, im[name].write(out, name[1:]))
	}
	return errors.Join(err, node{}.write(out, "TRAILER!!!"), out.Flush(), file.Close())
}

func (n node) write(out io.Writer, name string) error {
	const directory, regular = 0o040755, 0o100755
	mode, size, content := regular, int64(len(n.text)), io.Reader(strings.NewReader(n.text))
	if n.isDir {
		mode = directory
	} else if n.source != "" {
		file, err := os.Open(n.source)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		size, content = info.Size(), file
	}
	// inode, mode, owner, group, links, time, size, four device numbers, name size, checksum
	header := fmt.Sprintf("070701%08x%08x%016x%08x%08x%08x%032x%08x%08x%s\x00", 0, mode, 0, 1, 0, size, 0, len(name)+1, 0, name)
	_, err := io.Copy(out, io.MultiReader(strings.NewReader(header), padding(int64(len(header))), io.LimitReader(content, size), padding(size)))
	return err
}

func padding(size int64) io.Reader { return strings.NewReader("\x00\x00\x00"[:-size&3]) }
