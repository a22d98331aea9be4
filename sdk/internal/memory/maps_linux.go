package memory

import (
	"bufio"
	"io"
	"iter"
	"strconv"
	"strings"
)

// area is an entry of /proc/self/maps, or of smaps.
type area struct {
	start, end uintptr
	rights     string
	// device and path are its file's. Without one, the device is noDevice.
	device, path string
	// flags are its VmFlags, which only smaps has.
	flags string
}

const noDevice = "00:00"

// areasIn yields those that have any byte from first to last. It reads lines such as
// "7f0000000000-7f0000021000 rw-p 00000000 00:00 0", which are in order, and no more of them than it must.
func areasIn(maps io.Reader, first, last uintptr) iter.Seq[area] {
	return func(yield func(area) bool) {
		var a area // waits for its flags, unless it is empty
		for lines := bufio.NewScanner(maps); lines.Scan(); {
			head, rest, _ := strings.Cut(lines.Text(), " ")
			from, to, begins := strings.Cut(head, "-")
			if !begins {
				if head == "VmFlags:" {
					a.flags = rest
				}
				continue
			}
			if a.end != 0 && !yield(a) {
				return
			}
			start, _ := strconv.ParseUint(from, 16, 64)
			end, _ := strconv.ParseUint(to, 16, 64)
			if a = (area{}); uintptr(start) > last {
				return
			}
			if uintptr(end) > first {
				var fields [5]string
				copy(fields[:], strings.SplitN(rest, " ", len(fields)))
				a = area{start: uintptr(start), end: uintptr(end), rights: fields[0], device: fields[2], path: strings.TrimSpace(fields[4])}
			}
		}
		if a.end != 0 {
			yield(a)
		}
	}
}
