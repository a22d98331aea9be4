/* The pages that a registration costs. The driver picks one page size for all of it: the largest that fits every part. */
#include <inttypes.h>
#include <unistd.h>

#include "emu.h"

enum { HUGE_PAGE = 2 << 20 };

static uint64_t pages_of(uintptr_t start, uintptr_t end, uint64_t size) { return (end - 1) / size - start / size + 1; }

/* The kernel tells only of whole mappings, so a small page anywhere in one counts against every part of it. */
static bool all_huge(uintptr_t start, uintptr_t end)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	if (!smaps)
		fatal("read /proc/self/smaps");
	bool inside = false, huge = true;
	uint64_t resident = 0, anonymous_huge;
	for (char line[512]; huge && fgets(line, sizeof line, smaps);) {
		uintptr_t from, to;
		if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " ", &from, &to) == 2)
			inside = from < end && start < to;
		else if (inside && sscanf(line, "AnonHugePages: %" SCNu64, &anonymous_huge) == 1)
			huge = anonymous_huge == resident; /* hugetlbfs counts as neither */
		else if (inside)
			sscanf(line, "Rss: %" SCNu64, &resident);
	}
	fclose(smaps);
	return huge;
}

uint64_t pages_needed(const void *p, size_t length)
{
	uintptr_t start = (uintptr_t)p, end = start + length;
	uint64_t small = pages_of(start, end, getpagesize());
	/* Looking is slow, so a registration that is far from the limits is charged for small pages. */
	if (small < MIN(settings.writable_pages, settings.device_pages) / 4 || !all_huge(start, end))
		return small;
	return pages_of(start, end, HUGE_PAGE);
}
