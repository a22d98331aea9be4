/* Registered memory: keys, rights, pinning, and writes that reach it after they were acknowledged. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "emu.h"

#undef ibv_reg_mr

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

enum { MAX_LAGGING = 64 };

/*
 * A key is a slot and that slot's generation. All devices share the table, so
 * one device's key is never valid on another.
 */
static struct mr *table[MAX_MRS];
static uint32_t last_key[MAX_MRS];
static unsigned next_slot;
static uint64_t locked_bytes;

struct lagging_write {
	struct list of_device;
	struct timer timer;
	struct mr *mr;
	uint8_t *to;
	size_t length;
	uint8_t bytes[];
};

static uintptr_t page_start(const void *p) { return (uintptr_t)p & -(uintptr_t)getpagesize(); }

static size_t page_span(const void *p, size_t length)
{
	return page_start((const char *)p + length - 1) + getpagesize() - page_start(p);
}

/* Reports whether a page that is present is a file's or shared, which is quick to learn. */
static bool file_backed(const void *p)
{
	uint64_t entry = 0;
	int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	bool known = pread(pagemap, &entry, sizeof entry, (uintptr_t)p / getpagesize() * sizeof entry) == sizeof entry;
	close(pagemap);
	return !known || entry >> 61 & 1;
}

/* Reports whether p is in a shared mapping of a file on a disk, which Linux 6.5 and later let no device write. */
static bool on_disk(const void *p)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned long start = 0, end = 0;
	char line[4200], sharing = 0;
	int path = 0;
	while (maps && end <= (uintptr_t)p && fgets(line, sizeof line, maps))
		sscanf(line, "%lx-%lx %*3c%c %*s %*s %*s %n", &start, &end, &sharing, &path);
	if (maps)
		fclose(maps);
	if (sharing != 's' || (uintptr_t)p < start || (uintptr_t)p >= end)
		return false;
	struct statfs fs;
	line[strcspn(line, "\n")] = 0;
	return !statfs(line + path, &fs) && fs.f_type != TMPFS_MAGIC && fs.f_type != RAMFS_MAGIC && fs.f_type != HUGETLBFS_MAGIC;
}

/* Faults the pages in as pinning does, which fails on a hole, on too few rights, or on a disk. */
static bool pin(void *p, size_t length, bool writable)
{
	int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	if (madvise(NULL, 0, advice)) /* before Linux 5.14 */
		return !msync((void *)page_start(p), page_span(p, length), MS_ASYNC);
	return !madvise((void *)page_start(p), page_span(p, length), advice) && !(writable && file_backed(p) && on_disk(p));
}

static bool may_lock(uint64_t bytes)
{
	struct rlimit limit;
	return !settings.limit_locked_memory || getrlimit(RLIMIT_MEMLOCK, &limit) || locked_bytes + bytes <= limit.rlim_cur;
}

static bool has_pages_for(const struct mr *mr)
{
	if (mr->access & IBV_ACCESS_REMOTE_WRITE && mr->pages > settings.writable_pages)
		return false;
	return mr->device->pages + mr->pages <= settings.device_pages;
}

/* The caller sleeps, as it would on the device's command queue. */
static void await_device(const struct device *d)
{
	static atomic_uint under_way;
	count(d, COUNT_REGISTRATIONS, 1);
	count(d, COUNT_OVERLAPPED_REGISTRATIONS, under_way++ > 0);
	struct timespec left = {settings.registration_cost / 1000000000, settings.registration_cost % 1000000000};
	while (settings.registration_cost && nanosleep(&left, &left))
		;
	under_way--;
}

static bool assign_key(struct mr *mr)
{
	for (unsigned tries = 0; tries < MAX_MRS; tries++) {
		unsigned slot = next_slot++ % MAX_MRS;
		if (table[slot])
			continue;
		table[slot] = mr;
		last_key[slot] = (last_key[slot] + MAX_MRS) | slot;
		mr->ibv.lkey = mr->ibv.rkey = last_key[slot];
		return true;
	}
	return false;
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, unsigned access)
{
	const unsigned remote = (settings.no_rdma_read ? 0 : IBV_ACCESS_REMOTE_READ) | (settings.no_rdma_write ? 0 : IBV_ACCESS_REMOTE_WRITE);
	const unsigned known = IBV_ACCESS_LOCAL_WRITE | remote;
	access &= ~IBV_ACCESS_OPTIONAL_RANGE;
	if (settings.widens_rights)
		access |= settings.no_rdma_write ? remote : known;
	await_device(pd_of(pd)->device);
	bool writable = access & IBV_ACCESS_LOCAL_WRITE;
	errno = access & ~known ? EOPNOTSUPP
		: !length || (access & IBV_ACCESS_REMOTE_WRITE && !writable) ? EINVAL
		: device_condition(pd_of(pd)->device) == DEVICE_FAILED ? EIO
		: !pin(addr, length, writable) ? EFAULT
		: 0;
	if (errno)
		return NULL;

	struct mr *mr = allocate(sizeof *mr);
	*mr = (struct mr){
		.ibv = {.context = pd->context, .pd = pd, .addr = addr, .length = length},
		.device = pd_of(pd)->device,
		.iova = iova,
		.locked = page_span(addr, length),
		.pages = pages_needed(addr, length),
		.access = access,
	};
	engine_lock();
	bool fits = may_lock(mr->locked) && has_pages_for(mr) && assign_key(mr);
	if (fits) {
		locked_bytes += mr->locked;
		mr->device->pages += mr->pages;
		pd_of(pd)->users++;
	}
	engine_unlock();
	if (fits)
		return &mr->ibv;
	free(mr);
	errno = ENOMEM;
	return NULL;
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

/* A dmabuf is the stand-in CUDA driver's: a memfd, whose position is the start of the range. */
EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access)
{
	if ((offset ^ iova) % getpagesize())
		return errno = EINVAL, NULL;
	uint8_t *mapping = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, lseek(fd, 0, SEEK_CUR));
	if (mapping == MAP_FAILED)
		return NULL;
	struct ibv_mr *ibv = ibv_reg_mr_iova2(pd, mapping + offset, length, iova, access);
	if (!ibv)
		return munmap(mapping, offset + length), NULL;
	struct mr *mr = OWNER(ibv, struct mr, ibv);
	mr->mapping = mapping, mr->mapped = offset + length;
	return ibv;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *ibv)
{
	struct mr *mr = OWNER(ibv, struct mr, ibv);
	engine_lock();
	mr_settle(mr);
	table[ibv->lkey % MAX_MRS] = NULL;
	locked_bytes -= mr->locked;
	mr->device->pages -= mr->pages;
	pd_of(ibv->pd)->users--;
	engine_unlock();
	if (mr->mapping)
		munmap(mr->mapping, mr->mapped);
	free(mr);
	return 0;
}

struct mr *mr_find(const struct pd *pd, uint32_t key, uint64_t addr, uint64_t length, unsigned access)
{
	struct mr *mr = table[key % MAX_MRS];
	if (!mr || mr->ibv.lkey != key || mr->ibv.pd != &pd->ibv || (mr->access & access) != access)
		return NULL;
	if (addr < mr->iova || length > mr->ibv.length || addr - mr->iova > mr->ibv.length - length)
		return NULL;
	return mr;
}

/* Hardware would use the pinned pages of memory unmapped while registered; here they are gone. */
static bool still_mapped(struct mr *mr, void *p, size_t length)
{
	if (!msync((void *)page_start(p), page_span(p, length), MS_ASYNC))
		return true;
	count(mr->device, COUNT_UNMAPPED_ACCESSES, 1);
	return false;
}

static void land(struct lagging_write *w)
{
	if (still_mapped(w->mr, w->to, w->length))
		memcpy(w->to, w->bytes, w->length);
	w->mr->device->lagging_count--;
	timer_stop(&w->timer);
	list_remove(&w->of_device);
	free(w);
}

static void land_when_due(struct timer *t) { land(OWNER(t, struct lagging_write, timer)); }

void mr_settle(struct mr *mr)
{
	LIST_EACH(node, &mr->device->lagging) {
		struct lagging_write *w = OWNER(node, struct lagging_write, of_device);
		if (w->mr == mr)
			land(w);
	}
}

/* Translates addr. A device sees its own accesses to the same bytes in order, so earlier writes land first. */
static uint8_t *reach(struct mr *mr, uint64_t addr, size_t length)
{
	uint8_t *p = (uint8_t *)mr->ibv.addr + (addr - mr->iova);
	LIST_EACH(node, &mr->device->lagging) {
		struct lagging_write *w = OWNER(node, struct lagging_write, of_device);
		if (w->to < p + length && p < w->to + w->length)
			land(w);
	}
	return p;
}

void mr_load(struct mr *mr, uint64_t addr, void *to, size_t length)
{
	if (!length)
		return;
	uint8_t *from = reach(mr, addr, length);
	if (still_mapped(mr, from, length))
		memcpy(to, from, length);
	else
		memset(to, 0xdb, length);
}

void mr_store(struct mr *mr, uint64_t addr, const void *from, size_t length)
{
	if (!length)
		return;
	uint8_t *to = reach(mr, addr, length);
	if (still_mapped(mr, to, length))
		memcpy(to, from, length);
}

void mr_store_lazily(struct mr *mr, uint64_t addr, const void *from, size_t length)
{
	struct device *d = mr->device;
	if (!length || !settings.write_lag || random_below(2)) {
		mr_store(mr, addr, from, length);
		return;
	}
	if (d->lagging_count == MAX_LAGGING)
		land(OWNER(d->lagging.next, struct lagging_write, of_device));
	struct lagging_write *w = malloc(sizeof *w + length);
	if (!w)
		fatal("hold a write");
	*w = (struct lagging_write){.mr = mr, .to = reach(mr, addr, length), .length = length};
	memcpy(w->bytes, from, length);
	list_append(&d->lagging, &w->of_device);
	d->lagging_count++;
	count(d, COUNT_LAGGED_WRITES, 1);
	timer_start(&w->timer, settings.write_lag / 2 + random_below(settings.write_lag / 2), land_when_due);
}
