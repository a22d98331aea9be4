//go:build cgo && linux

package cuda_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-fabric/weft/sdk/internal/gpu"
	"github.com/weft-fabric/weft/sdk/internal/gpu/cuda"
	"github.com/weft-fabric/weft/tools/cudaemu"
	"github.com/weft-fabric/weft/tools/cudaemu/cudaapp"
	"github.com/weft-fabric/weft/tools/rig"
)

func TestMain(m *testing.M) {
	rig.Play(rig.Roles{"load": playLoad, "share": playShare})
	m.Run()
}

func playLoad(parent *rig.Parent) error {
	_, err := cuda.Load()
	parent.Send("unavailable=%t %v", errors.Is(err, gpu.ErrUnavailable), err)
	return nil
}

func TestADriverThatCannotWorkSaysWhy(t *testing.T) {
	cudaemu.Use(t)
	for setting, why := range map[string]string{
		"WEFT_LIBCUDA=/absent/libcuda.so.1": "/absent/libcuda.so.1: cannot open shared object file",
		"WEFT_LIBCUDA=libc.so.6":            "libc.so.6 has no cuInit",
		"CUDA_VISIBLE_DEVICES=":             "CUDA_ERROR_NO_DEVICE",
	} {
		assert.Contains(t, rig.Start(t, "load", rig.Env(setting)).Expect("unavailable=true"), why)
	}
}

type bench struct {
	gpu.GPU
	driver gpu.Driver
	app    *cudaapp.App
}

// open also checks that the test leaves nothing behind in the driver.
func open(t *testing.T) bench {
	cudaemu.Use(t)
	driver, err := cuda.Load()
	require.NoError(t, err)
	card, err := driver.Open(0)
	require.NoError(t, err)
	app := cudaapp.Open(t, 0)
	t.Cleanup(func() {
		app.Close()
		require.NoError(t, card.Close())
		for counter := range cudaapp.CopyCalls {
			assert.LessOrEqual(t, counter.Value(), 0, "counter %d", counter)
		}
	})
	return bench{card, driver, app}
}

func (b bench) alloc(t *testing.T, size int) gpu.Pointer {
	p, err := b.Alloc(size)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Free(p)) })
	return p
}

func (b bench) pinned(t *testing.T, size int) ([]byte, gpu.Pointer) {
	host, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	p, err := b.Pin(host)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(b.Unpin(p), unix.Munmap(host))) })
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(host)
	return host, p
}

func TestAllocationsAreZeroedAndLocated(t *testing.T) {
	b := open(t)
	p := b.alloc(t, 5000)
	require.Equal(t, make([]byte, 5000), b.app.Load(uintptr(p), 5000))
	found, err := b.driver.Locate(p.Add(4999))
	require.NoError(t, err)
	require.Equal(t, gpu.Allocation{Base: p, Size: 5000, Shareable: true}, found)

	_, err = b.Alloc(1 << 50)
	require.ErrorContains(t, err, "CUDA_ERROR_OUT_OF_MEMORY")
	_, err = b.driver.Open(len(b.driver.GPUs()))
	require.ErrorIs(t, err, gpu.ErrUnavailable)
	require.Regexp(t, `^[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.\d$`, b.Info().BusID)
}

func TestOtherAddressesAreNotGPUMemory(t *testing.T) {
	b := open(t)
	_, pinned := b.pinned(t, 4096)
	for p, why := range map[gpu.Pointer]string{0: "was freed", 0x1000: "was freed", pinned: "pinned host memory"} {
		_, err := b.driver.Locate(p)
		assert.ErrorIs(t, err, gpu.ErrBadMemory)
		assert.ErrorContains(t, err, why)
	}
}

func TestAReservationIsGoodAsFarAsItIsMapped(t *testing.T) {
	b := open(t)
	base, free := b.app.Reserve(4, 2)
	defer free()
	p := gpu.Pointer(base)
	found, err := b.driver.Locate(p)
	require.NoError(t, err)
	require.False(t, found.Shareable)
	require.NoError(t, b.CheckMapped(p.Add(1), 2*cudaapp.Granule-1))
	require.ErrorIs(t, b.CheckMapped(p.Add(1), 2*cudaapp.Granule), gpu.ErrBadMemory)
}

func TestAListOfPagesIsOneCall(t *testing.T) {
	const pages, size = 1024, 512
	for name, calls := range map[string]int{"0": 1, "1": pages} {
		t.Run("no_batch="+name, func(t *testing.T) {
			t.Setenv("WEFT_CUDAEMU_NO_BATCH", name)
			b := open(t)
			p := b.alloc(t, 2*pages*size)
			host, pinned := b.pinned(t, pages*size)
			var copies []gpu.Copy
			want := make([]byte, 2*pages*size)
			for i, place := range rand.Perm(pages) {
				copies = gpu.Append(copies, gpu.Copy{To: p.Add(2 * place * size), From: pinned.Add(i * size), Len: size})
				copy(want[2*place*size:][:size], host[i*size:])
			}
			before := cudaapp.CopyCalls.Value()
			require.NoError(t, b.Copy(copies))
			if !cudaemu.Real() {
				require.Equal(t, calls, cudaapp.CopyCalls.Value()-before)
			}
			require.True(t, bytes.Equal(want, b.app.Load(uintptr(p), len(want))))
		})
	}
}

func TestGoroutinesCopyFromAnyThreadPastABusyStream(t *testing.T) {
	const size = 1 << 20
	b := open(t)
	var group sync.WaitGroup
	var jobs []func()
	for i := range 8 {
		p := b.alloc(t, size)
		host, pinned := b.pinned(t, 2*size+i)
		jobs = append(jobs, func() {
			for length := 1; length <= size; length *= 32 {
				assert.NoError(t, b.Copy([]gpu.Copy{{To: p, From: pinned, Len: length}}))
				runtime.Gosched()
				assert.NoError(t, b.Copy([]gpu.Copy{{To: pinned.Add(size), From: p, Len: length}}))
				assert.True(t, bytes.Equal(host[:length], host[size:][:length]))
			}
		})
	}
	defer b.app.Hold()()
	for _, job := range jobs {
		group.Go(job)
	}
	group.Wait()
}

func TestAnEventIsReachedWithItsStream(t *testing.T) {
	b := open(t)
	release := b.app.Hold()
	event, err := b.Record(gpu.Stream(b.app.Stream))
	require.NoError(t, err)
	defer b.Forget(event)
	for _, want := range []bool{false, true} {
		reached, err := b.Reached(event)
		require.NoError(t, err)
		require.Equal(t, want, reached)
		release()
		b.app.Synchronize()
	}
}

func TestExportTakesARangeOfAnyAlignment(t *testing.T) {
	b := open(t)
	if !b.Info().Dmabuf {
		t.Skip("this real GPU exports no dmabuf")
	}
	page := os.Getpagesize()
	p := b.alloc(t, 4<<20)
	fd, err := b.Export(p.Add(page+100), page)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Close(fd)) }()
	if cudaemu.Real() {
		return
	}
	_, err = unix.Write(fd, []byte("from the NIC"))
	require.NoError(t, err)
	require.NoError(t, b.FlushWrites())
	require.Equal(t, "from the NIC", string(b.app.Load(uintptr(p.Add(page)), 12)))
}

func playShare(parent *rig.Parent) error {
	driver, err := cuda.Load()
	if err != nil {
		return err
	}
	card, err := driver.Open(0)
	if err != nil {
		return err
	}
	app := cudaapp.Open(cudaapp.Panic{}, 0)
	p := app.Alloc(4096)
	app.Store(p, []byte("ping"))
	handle, err := card.Share(gpu.Pointer(p))
	if err != nil {
		return err
	}
	parent.Send("handle %x", handle[:])
	_, err = parent.Line()
	parent.Send("holds %s", app.Load(p, 4))
	return err
}

func TestAnotherProcessMapsAnAllocation(t *testing.T) {
	b := open(t)
	owner := rig.Start(t, "share")
	var handle gpu.Handle
	_, err := hex.Decode(handle[:], fmt.Append(nil, owner.Expect("handle")))
	require.NoError(t, err)
	p, err := b.Map(handle)
	require.NoError(t, err)
	require.Equal(t, "ping", string(b.app.Load(uintptr(p), 4)))
	b.app.Store(uintptr(p), []byte("pong"))
	require.NoError(t, b.Unmap(p))
	owner.Send("look")
	require.Equal(t, "pong", owner.Expect("holds"))
}
