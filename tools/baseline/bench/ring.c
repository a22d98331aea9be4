#include <inttypes.h>

#include "bench.h"

enum { CACHE_LINE = 64, STAMP = sizeof(uint64_t) };

void ring_open(struct ring *ring, struct link *link, size_t size, size_t depth, bool one_place)
{
	size_t padded = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
	*ring = (struct ring){ .size = size, .stride = one_place ? 0 : padded, .depth = depth };
	ring->region = region_open(link, one_place ? padded : padded * depth);
	/* Slots differ only in their stamps, because a message may land in any of them. */
	for (size_t slot = 0; slot < depth; slot++) {
		pattern_fill(ring_slot(ring, slot), size, 0);
		*ring_stamp(ring, slot) = slot;
	}
}

void ring_verify(const struct ring *ring)
{
	for (size_t slot = 0; slot < ring->depth; slot++) {
		size_t at = STAMP + pattern_mismatch(ring_slot(ring, slot) + STAMP, ring->size - STAMP, STAMP);
		if (at < ring->size)
			die("wrong data: byte %zu of slot %zu", at, slot);
	}
}

void expect(const char *what, uint64_t got, uint64_t want)
{
	if (got != want)
		die("wrong data: %s is %" PRIu64 ", want %" PRIu64, what, got, want);
}
