/*
 * A GPU's memory is a memfd, which the device address does not map: the CPU faults there.
 * The file has two copies of it, and then a header. The GPU works on the second. Once a
 * dmabuf is exported it keeps the first one current too; that is what a NIC reads and
 * writes, and the GPU sees those writes only after a flush.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "emu.h"

enum kind { PINNED, ALLOCATED, RESERVED, IMPORTED };
enum { GRANULE = 2 << 20 };
static const size_t CAPACITY = (size_t)16 << 30;

struct header {
	/* A flush must not undo a store of the GPU's that has reached only one copy. */
	pthread_mutex_t storing;
	bool exported;
};

struct range {
	struct range *next;
	enum kind kind;
	CUdeviceptr base;
	size_t size, span;
	/* Of a reservation: what is mapped, from its start, and which granules begin a mapping. */
	size_t mapped;
	uint64_t starts;
	int gpu, fd, holds, opened;
	bool syncs;
	ino_t inode;
	uint8_t *bus, *memory;
	struct header *header;
};

struct handle {
	pid_t pid;
	int fd, gpu;
	ino_t inode;
	size_t size;
};

static struct range *ranges;

static size_t whole_pages(size_t size) { return (size + getpagesize() - 1) & -(size_t)getpagesize(); }

static struct range *find(CUdeviceptr p)
{
	struct range *r = ranges;
	while (r && (p < r->base || p - r->base >= r->size))
		r = r->next;
	return r;
}

/* Takes over fd, or makes a file if that is -1. */
static struct range *add_device_range(enum kind kind, size_t size, int gpu, int fd)
{
	size_t span = whole_pages(size), length = 2 * span + sizeof(struct header);
	bool fresh = fd < 0;
	struct stat file;
	if (fresh && ((fd = memfd_create("cudaemu", MFD_CLOEXEC)) < 0 || ftruncate(fd, length)))
		violation("cannot make a memfd");
	/* The page beyond keeps two allocations from ever being neighbours. */
	void *address = mmap(NULL, span + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint8_t *bus = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	struct range *r = malloc(sizeof *r);
	if (address == MAP_FAILED || bus == MAP_FAILED || !r || fstat(fd, &file))
		violation("cannot map an allocation");
	*r = (struct range){
		.next = ranges, .kind = kind, .base = (CUdeviceptr)address, .size = size, .span = span, .mapped = kind == RESERVED ? 0 : size,
		.gpu = gpu, .fd = fd, .inode = file.st_ino, .bus = bus, .memory = bus + span, .header = (struct header *)(bus + 2 * span),
	};
	if (fresh) {
		pthread_mutexattr_t shared;
		pthread_mutexattr_init(&shared);
		pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
		pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
		pthread_mutex_init(&r->header->storing, &shared);
		/* A real driver zeroes nothing. */
		memset(r->memory, 0xcd, size < 4096 ? size : 4096);
	}
	counters[kind == IMPORTED ? IMPORTS : ALLOCATIONS]++;
	return ranges = r;
}

static CUresult remove_range(CUdeviceptr base, enum kind kind)
{
	struct range **link = &ranges, *r;
	while (*link && ((*link)->base != base || (*link)->kind != kind))
		link = &(*link)->next;
	if (!(r = *link))
		return CUDA_ERROR_INVALID_VALUE;
	if (r->holds)
		violation("memory was freed, unpinned or unmapped while a copy of it was under way");
	*link = r->next;
	if (kind == PINNED) {
		counters[PINNED_BYTES] -= r->size;
	} else {
		counters[kind == IMPORTED ? IMPORTS : ALLOCATIONS]--;
		munmap((void *)r->base, r->span + 1);
		munmap(r->bus, 2 * r->span + sizeof *r->header);
		close(r->fd);
	}
	free(r);
	return CUDA_SUCCESS;
}

struct range *range_hold(CUdeviceptr p, size_t length)
{
	struct range *r = find(p);
	if (!r || length > r->mapped || p - r->base > r->mapped - length)
		return NULL;
	r->holds++;
	return r;
}

void range_release(struct range *r) { r->holds--; }

bool range_on_host(const struct range *r) { return r->kind == PINNED; }

static uint8_t *begin_store(struct range *r, CUdeviceptr at)
{
	if (r->header && pthread_mutex_lock(&r->header->storing))
		pthread_mutex_consistent(&r->header->storing);
	return r->memory + (at - r->base);
}

static void end_store(struct range *r, CUdeviceptr at, size_t length)
{
	if (!r->header)
		return;
	if (r->header->exported)
		memcpy(r->bus + (at - r->base), r->memory + (at - r->base), length);
	pthread_mutex_unlock(&r->header->storing);
}

void range_copy(struct range *to, CUdeviceptr to_at, struct range *from, CUdeviceptr from_at, size_t length)
{
	memmove(begin_store(to, to_at), from->memory + (from_at - from->base), length);
	end_store(to, to_at, length);
}

void range_set(struct range *to, CUdeviceptr at, unsigned char value, size_t length)
{
	memset(begin_store(to, at), value, length);
	end_store(to, at, length);
}

CUresult cuMemAlloc_v2(CUdeviceptr *p, size_t size)
{
	IN_CONTEXT;
	NOT_IN_CAPTURE;
	if (!size || size > CAPACITY)
		return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	*p = add_device_range(ALLOCATED, size, current_gpu(), -1)->base;
	return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr p)
{
	IN_CONTEXT;
	return remove_range(p, ALLOCATED);
}

/* A reservation is mapped from its start on, and once: enough for an allocator that grows. */
CUresult cuMemAddressReserve(CUdeviceptr *p, size_t size, size_t alignment, CUdeviceptr wish, unsigned long long flags)
{
	LOCKED;
	if (!size || size % GRANULE || size / GRANULE > 64)
		return CUDA_ERROR_INVALID_VALUE;
	*p = add_device_range(RESERVED, size, 0, -1)->base;
	return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size, const CUmemAllocationProp *properties, unsigned long long flags)
{
	*handle = properties->location.id + 1;
	return size % GRANULE || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE
		       ? CUDA_ERROR_INVALID_VALUE
		       : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr p, size_t size, size_t offset, CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	LOCKED;
	struct range *r = find(p);
	if (!r || r->kind != RESERVED || p != r->base + r->mapped || size > r->size - r->mapped)
		return CUDA_ERROR_INVALID_VALUE;
	r->starts |= (uint64_t)1 << r->mapped / GRANULE;
	r->mapped += size;
	r->gpu = handle - 1;
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr p, size_t size, const CUmemAccessDesc *access, size_t count)
{
	return count == 1 && access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return CUDA_SUCCESS; }
CUresult cuMemUnmap(CUdeviceptr p, size_t size) { return CUDA_SUCCESS; }

CUresult cuMemAddressFree(CUdeviceptr p, size_t size)
{
	LOCKED;
	return remove_range(p, RESERVED);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr p)
{
	IN_CONTEXT;
	struct range *r = find(p);
	if (!r || p - r->base >= r->mapped)
		return CUDA_ERROR_NOT_FOUND;
	size_t start = 0, end = r->mapped;
	for (size_t at = 0; r->kind == RESERVED && at < end; at += GRANULE)
		if (r->starts >> at / GRANULE & 1)
			*(at <= p - r->base ? &start : &end) = at;
	*base = r->base + start, *size = end - start;
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *p, size_t size, unsigned flags)
{
	IN_CONTEXT;
	CUdeviceptr base = (CUdeviceptr)p;
	for (struct range *r = ranges; r; r = r->next)
		if (base < r->base + r->size && r->base < base + size)
			return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	struct range *r = malloc(sizeof *r);
	if (!r)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*r = (struct range){.next = ranges, .kind = PINNED, .base = base, .size = size, .mapped = size, .gpu = current_gpu(), .memory = p};
	ranges = r;
	counters[PINNED_BYTES] += size;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
	IN_CONTEXT;
	return remove_range((CUdeviceptr)p, PINNED);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *asked, void **answers, CUdeviceptr p)
{
	LOCKED;
	struct range *r = find(p);
	if (r && p - r->base >= r->mapped)
		r = NULL;
	for (unsigned i = 0; i < count; i++) {
		switch (asked[i]) {
		case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
			*(unsigned *)answers[i] = !r ? 0 : r->kind == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
			break;
		case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(bool *)answers[i] = false; break;
		case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE: *(bool *)answers[i] = r && r->kind == ALLOCATED; break;
		case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)answers[i] = r ? r->gpu : CU_DEVICE_INVALID; break;
		case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(CUdeviceptr *)answers[i] = r ? r->base : 0; break;
		case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)answers[i] = r ? r->size : 0; break;
		default: return CUDA_ERROR_INVALID_VALUE;
		}
	}
	return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute which, CUdeviceptr p)
{
	LOCKED;
	struct range *r = find(p);
	if (!r || which != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return CUDA_ERROR_INVALID_VALUE;
	if (r->kind == RESERVED)
		return CUDA_ERROR_NOT_SUPPORTED;
	return r->syncs = *(const unsigned *)value, CUDA_SUCCESS;
}

bool range_syncs(CUdeviceptr p)
{
	LOCKED;
	return find(p) && find(p)->syncs;
}

static int reopen(pid_t pid, int fd)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
	return open(path, O_RDWR | O_CLOEXEC);
}

/* The descriptor's position says where in the file the range starts. The emulated EFA device reads that. */
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr p, size_t size, CUmemRangeHandleType type, unsigned long long flags)
{
	IN_CONTEXT;
	struct range *r = find(p);
	if (!r || r->kind == PINNED || (p | size) % getpagesize() || p - r->base + size > whole_pages(r->mapped) ||
	    type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || flags)
		return CUDA_ERROR_INVALID_VALUE;
	int fd = *(int *)handle = reopen(getpid(), r->fd);
	if (fd < 0 || lseek(fd, p - r->base, SEEK_SET) < 0)
		return CUDA_ERROR_OUT_OF_MEMORY;
	begin_store(r, r->base);
	size_t stale = r->header->exported ? 0 : r->size;
	r->header->exported = true;
	end_store(r, r->base, stale);
	return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target, CUflushGPUDirectRDMAWritesScope scope)
{
	IN_CONTEXT;
	counters[FLUSHES]++;
	for (struct range *r = ranges; r; r = r->next) {
		if (r->kind != PINNED && r->kind != IMPORTED && r->gpu == current_gpu() && r->header->exported) {
			memcpy(begin_store(r, r->base), r->bus, r->size);
			end_store(r, r->base, 0);
		}
	}
	return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr p)
{
	IN_CONTEXT;
	struct range *r = find(p);
	if (!r || r->kind != ALLOCATED || r->base != p)
		return CUDA_ERROR_INVALID_VALUE;
	struct handle h = {getpid(), r->fd, r->gpu, r->inode, r->size};
	memcpy(memset(out, 0, sizeof *out), &h, sizeof h);
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *p, CUipcMemHandle in, unsigned flags)
{
	IN_CONTEXT;
	struct handle h;
	struct stat file;
	memcpy(&h, &in, sizeof h);
	if (h.pid == getpid())
		return CUDA_ERROR_INVALID_CONTEXT;
	struct range *r = ranges;
	while (r && (r->kind != IMPORTED || r->inode != h.inode))
		r = r->next;
	if (!r) {
		int fd = reopen(h.pid, h.fd);
		if (fd < 0 || fstat(fd, &file) || file.st_ino != h.inode)
			return close(fd), CUDA_ERROR_INVALID_HANDLE;
		r = add_device_range(IMPORTED, h.size, h.gpu, fd);
	}
	r->opened++;
	*p = r->base;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr p)
{
	IN_CONTEXT;
	struct range *r = find(p);
	return r && r->kind == IMPORTED && --r->opened ? CUDA_SUCCESS : remove_range(p, IMPORTED);
}
