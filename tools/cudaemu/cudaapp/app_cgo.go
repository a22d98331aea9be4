//go:build cgo && linux

package cudaapp

import (
	"bytes"
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Failer is what a failed call is reported to: a test, or [Panic].
type Failer interface{ Fatal(args ...any) }

// Panic is the Failer of a child process.
type Panic struct{}

// Fatal panics.
func (Panic) Fatal(args ...any) { panic(args[0]) }

// App is an application on one GPU, with a stream of its own.
type App struct {
	failer  Failer
	ordinal int
	context uintptr
	// Stream is where its work goes.
	Stream uintptr
}

// Open starts an application. It keeps its GPU's primary context for as long as the process lives.
func Open(failer Failer, ordinal int) *App {
	a := &App{failer: failer, ordinal: ordinal}
	a.must(call(0, "cuInit", 0))
	a.must(call(0, "cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&a.context)), uintptr(ordinal)))
	a.must(call(a.context, "cuStreamCreate", uintptr(unsafe.Pointer(&a.Stream)), nonBlocking))
	return a
}

const nonBlocking = 1

func (a *App) must(err error) {
	if err != nil {
		a.failer.Fatal(err)
	}
}

// Close destroys the stream.
func (a *App) Close() { a.must(call(a.context, "cuStreamDestroy_v2", a.Stream)) }

// Alloc is cuMemAlloc.
func (a *App) Alloc(size int) (p uintptr) {
	a.must(call(a.context, "cuMemAlloc_v2", uintptr(unsafe.Pointer(&p)), uintptr(size)))
	return p
}

// Free is cuMemFree.
func (a *App) Free(p uintptr) { a.must(call(a.context, "cuMemFree_v2", p)) }

// Granule is the size of each mapping that Reserve makes.
const Granule = 2 << 20

// Reserve reserves addresses, and maps the first few granules of them with cuMemCreate, as an allocator that grows does.
func (a *App) Reserve(granules, mapped int) (p uintptr, free func()) {
	const pinned, device, readWrite = 1, 1, 3
	properties := [8]int32{pinned, 0, device, int32(a.ordinal)}
	access := [3]int32{device, int32(a.ordinal), readWrite}
	a.must(call(a.context, "cuMemAddressReserve", uintptr(unsafe.Pointer(&p)), uintptr(granules*Granule), 0, 0, 0))
	for i := range uintptr(mapped) {
		var handle uintptr
		a.must(call(a.context, "cuMemCreate", uintptr(unsafe.Pointer(&handle)), Granule, uintptr(unsafe.Pointer(&properties)), 0))
		a.must(call(a.context, "cuMemMap", p+i*Granule, Granule, 0, handle, 0))
		a.must(call(a.context, "cuMemSetAccess", p+i*Granule, Granule, uintptr(unsafe.Pointer(&access)), 1))
		a.must(call(a.context, "cuMemRelease", handle))
	}
	return p, func() {
		a.must(call(a.context, "cuMemUnmap", p, uintptr(mapped*Granule)))
		a.must(call(a.context, "cuMemAddressFree", p, uintptr(granules*Granule)))
	}
}

// Load returns what a kernel that is launched now would find at p.
func (a *App) Load(p uintptr, length int) []byte {
	host, address, free := a.pinned(length)
	defer free()
	a.copy(address, p, length)
	return bytes.Clone(host)
}

// FlushWrites lets kernels see what a NIC has written, on a GPU that needs that. Any other refuses.
func (a *App) FlushWrites() {
	const currentContext, toOwner = 0, 100
	_ = call(a.context, "cuFlushGPUDirectRDMAWrites", currentContext, toOwner)
}

// Store puts data at p, and waits for that.
func (a *App) Store(p uintptr, data []byte) {
	host, address, free := a.pinned(len(data))
	defer free()
	copy(host, data)
	a.copy(p, address, len(data))
}

// Memcpy is cuMemcpyHtoD, of at most 4 KiB.
func (a *App) Memcpy(p uintptr, data []byte) {
	a.must(call(a.context, "cuMemcpyHtoD_v2", p, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data))))
}

// Capture calls f while the stream is being captured into a graph, and fails if that has spoilt it.
func (a *App) Capture(f func()) {
	const global = 0
	var graph uintptr
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	a.must(call(a.context, "cuStreamBeginCapture_v2", a.Stream, global))
	defer func() {
		a.must(call(a.context, "cuStreamEndCapture", a.Stream, uintptr(unsafe.Pointer(&graph))))
		a.must(call(a.context, "cuGraphDestroy", graph))
	}()
	f()
}

// Copier returns what makes one copy of size bytes between pinned memory and the GPU, as fast as the driver can.
func (a *App) Copier(size int) (run func(toGPU bool), done func()) {
	_, address, free := a.pinned(size)
	p := a.Alloc(size)
	return func(toGPU bool) {
		if toGPU {
			a.copy(p, address, size)
		} else {
			a.copy(address, p, size)
		}
	}, func() { free(); a.Free(p) }
}

// copy uses a stream of its own, so that it works while the application's is held.
func (a *App) copy(to, from uintptr, length int) {
	var stream uintptr
	a.must(call(a.context, "cuStreamCreate", uintptr(unsafe.Pointer(&stream)), nonBlocking))
	a.must(cmp.Or(call(a.context, "cuMemcpyAsync", to, from, uintptr(length), stream),
		call(a.context, "cuStreamSynchronize", stream), call(a.context, "cuStreamDestroy_v2", stream)))
}

func (a *App) pinned(length int) (host []byte, address uintptr, free func()) {
	host, err := unix.Mmap(-1, 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	a.must(err)
	address = uintptr(unsafe.Pointer(&host[0]))
	a.must(call(a.context, "cuMemHostRegister_v2", address, uintptr(length), 0))
	return host, address, func() { a.must(cmp.Or(call(a.context, "cuMemHostUnregister", address), unix.Munmap(host))) }
}

// Hold keeps the stream's later work from starting until release is called, as a long kernel would.
func (a *App) Hold() (release func()) {
	var pipe [2]int
	a.must(unix.Pipe2(pipe[:], unix.O_CLOEXEC))
	a.must(call(a.context, "cuLaunchHostFunc", a.Stream, blocker(), uintptr(pipe[0])))
	return sync.OnceFunc(func() { a.must(unix.Close(pipe[1])) })
}

// Fill launches work on the stream that sets length bytes at p, and does not wait for it.
func (a *App) Fill(p uintptr, value byte, length int) {
	a.must(call(a.context, "cuMemsetD8Async", p, uintptr(value), uintptr(length), a.Stream))
}

// Synchronize waits for the stream.
func (a *App) Synchronize() { a.must(call(a.context, "cuStreamSynchronize", a.Stream)) }

// Record returns an event that follows the stream's work so far.
func (a *App) Record() (event uintptr, destroy func()) {
	a.must(call(a.context, "cuEventCreate", uintptr(unsafe.Pointer(&event)), 0))
	a.must(call(a.context, "cuEventRecord", event, a.Stream))
	return event, func() { a.must(call(a.context, "cuEventDestroy_v2", event)) }
}
