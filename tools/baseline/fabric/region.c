#include "region.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "program.h"

enum { HUGE_PAGE = 2 << 20, PATTERN_PERIOD = 251 };

/* Huge pages, where the kernel grants them, make its copies and its page pinning cheaper. */
static uint8_t *map(size_t length)
{
	size_t whole_pages = (length + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
	uint8_t *bytes = mmap(NULL, whole_pages + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		die("map %zu bytes: %s", length, strerror(errno));
	bytes += -(uintptr_t)bytes % HUGE_PAGE;
	madvise(bytes, whole_pages, MADV_HUGEPAGE);
	return bytes;
}

struct region region_open(struct link *link, size_t length)
{
	struct region region = { .bytes = map(length), .length = length };
	/* Ignored by a provider that picks keys itself. */
	uint32_t key;
	if (getrandom(&key, sizeof key, 0) != sizeof key)
		die("getrandom: %s", strerror(errno));
	uint64_t rights = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	check(fi_mr_reg(link->domain, region.bytes, length, rights, 0, key, 0, &region.mr, NULL), "fi_mr_reg");
	region.descriptor = fi_mr_desc(region.mr);
	region.remote.key = fi_mr_key(region.mr);
	if (link->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		region.remote.address = (uintptr_t)region.bytes;
	return region;
}

void region_close(struct region *region) { check(fi_close(&region->mr->fid), "close a region"); }

static uint8_t pattern_at(size_t position) { return (uint8_t)(1 + position % PATTERN_PERIOD); }

void pattern_fill(uint8_t *bytes, size_t length, size_t shift)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_at(i + shift);
}

size_t pattern_mismatch(const uint8_t *bytes, size_t length, size_t shift)
{
	size_t i = 0;
	while (i < length && bytes[i] == pattern_at(i + shift))
		i++;
	return i;
}
