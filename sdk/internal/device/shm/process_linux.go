package shm

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/device"
	"github.com/weft-fabric/weft/sdk/internal/wire"
)

// beacon is a page at a random address, by which peers know this process's memory. A process id may pass
// to a stranger at any moment, so each of their calls starts at the beacon, where a stranger has
// nothing mapped, and the kernel stops at the first fault.
type beacon struct {
	// words has the value, and then a word for peers to write to.
	words *[2]uint64
	value uint64
}

func (b *beacon) address() uint64 { return uint64(uintptr(unsafe.Pointer(b.words))) }

var beacons struct {
	sync.Mutex
	own *beacon
}

// ownBeacon lasts as long as the process, since a peer may be paused just ahead of a call.
func ownBeacon() (*beacon, error) {
	beacons.Lock()
	defer beacons.Unlock()
	if beacons.own == nil {
		// The kernel picks the address itself if this one is taken, or beyond its range.
		hint := unsafe.Add(nil, 1<<46+wire.Random()%(1<<44)&^0xffff)
		page, err := unix.MmapPtr(-1, 0, hint, uintptr(os.Getpagesize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			return nil, fmt.Errorf("map a page: %w", err)
		}
		b := &beacon{words: (*[2]uint64)(page), value: wire.Random()}
		b.words[0], beacons.own = b.value, b
	}
	return beacons.own, nil
}

// process is a peer whose memory the kernel lets this one reach, unless pid is zero.
type process struct {
	pid    int
	beacon uintptr
}

func findProcess(pid int, beacon, value uint64) process {
	var found [8]byte
	if pid != 0 {
		local, remote := []unix.Iovec{{Base: &found[0], Len: 8}}, []unix.RemoteIovec{{Base: uintptr(beacon), Len: 8}}
		if _, err := unix.ProcessVMReadv(pid, local, remote, 0); err == nil && word(found[:], 0) == value {
			return process{pid, uintptr(beacon)}
		}
	}
	return process{}
}

// vectors is the arguments of one call.
type vectors struct {
	local   [1 + device.MaxBatch]unix.Iovec
	remote  [1 + device.MaxBatch]unix.RemoteIovec
	scratch byte
}

// move does posts of one verb in one call. It returns how many are done, and why the next is not.
func (p *process) move(v *vectors, base uint64, posts []device.Post) (moved int, err error) {
	v.local[0], v.remote[0] = unix.Iovec{Base: &v.scratch, Len: 1}, unix.RemoteIovec{Base: p.beacon + 8, Len: 1}
	for i := range posts {
		post := &posts[i]
		v.local[1+i] = unix.Iovec{Base: unsafe.SliceData(post.Local), Len: uint64(len(post.Local))}
		v.remote[1+i] = unix.RemoteIovec{Base: uintptr(base + uint64(post.Address)), Len: len(post.Local)}
	}
	call := unix.ProcessVMReadv
	if posts[0].Verb == device.Write {
		call = unix.ProcessVMWritev
	}
	n, err := call(p.pid, v.local[:1+len(posts)], v.remote[:1+len(posts)], 0)
	if clear(v.local[:1+len(posts)]); err != nil {
		return 0, err
	}
	for n--; moved < len(posts); moved++ {
		if n -= len(posts[moved].Local); n < 0 {
			return moved, device.ErrBadPage
		}
	}
	return moved, nil
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data)))) }
