package memory

import (
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// maxProbed is the number of pages up to which touching each is cheaper than reading the process's map.
const maxProbed = 16

// protectionOf returns the least protection of any page of data, which is not empty.
func protectionOf(data []byte) protection {
	page := uintptr(os.Getpagesize())
	first, last := address(data)&^3, address(data[len(data)-1:])&^3
	// The map does not show where a file ends.
	least := min(probe(first), probe(last))
	if last-first > maxProbed*page {
		if mapped, ok := lookUp(first, last); ok {
			return min(least, mapped)
		}
	}
	for at := first&^(page-1) + page; at < last && least != inaccessible; at += page {
		least = min(least, probe(at))
	}
	return least
}

// probe has the kernel compare a word, and then OR zero into it, atomically. That
// changes nothing, and gives EFAULT where an access of ours would be a crash. The order
// matters: only the first waits for a page that userfaultfd supplies.
func probe(word uintptr) protection {
	const private = 128
	const wakeOp, orZero, compareAndRequeue = 5 | private, 2 << 28, 4 | private
	if _, _, errno := unix.Syscall6(unix.SYS_FUTEX, word, compareAndRequeue, 0, 0, word, 0); errno == unix.EFAULT {
		return inaccessible
	}
	if _, _, errno := unix.Syscall6(unix.SYS_FUTEX, word, wakeOp, 0, 0, word, orZero); errno == unix.EFAULT {
		return readOnly
	}
	return readWrite
}

func lookUp(first, last uintptr) (least protection, ok bool) {
	file, err := os.Open("/proc/self/maps")
	if err != nil {
		return inaccessible, false
	}
	defer file.Close()
	return protectionIn(file, first, last), true
}

func protectionIn(maps io.Reader, first, last uintptr) protection {
	least, next := readWrite, first
	for a := range areasIn(maps, first, last) {
		switch {
		case a.start > next || !strings.HasPrefix(a.rights, "r"):
			return inaccessible
		case !strings.HasPrefix(a.rights, "rw"):
			least = readOnly
		}
		if next = a.end; next > last {
			return least
		}
	}
	return inaccessible
}
