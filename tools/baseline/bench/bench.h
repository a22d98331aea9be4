/* One side of a benchmark: its buffers, and the four kinds of work. ../README.md defines each. */
#pragma once

#include "meter.h"
#include "options.h"
#include "pair.h"

/* The buffers of the operations in flight, used in turn. */
struct ring {
	struct region region;
	size_t size, stride, depth;
	struct op ops[MAX_DEPTH];
};

struct bench {
	struct options options;
	struct pair pair;
	struct ring out; /* what this side sends, writes from, or lets the other read */
	struct ring in;  /* where bytes arrive */
	struct meter meter;
	size_t next_receive; /* the slot of in that the next message lands in */
};

/* With one_place, all the slots are the same memory. */
void ring_open(struct ring *ring, struct link *link, size_t size, size_t depth, bool one_place);

static inline uint8_t *ring_slot(const struct ring *ring, size_t slot) { return ring->region.bytes + slot * ring->stride; }
static inline size_t ring_after(const struct ring *ring, size_t slot) { return slot + 1 == ring->depth ? 0 : slot + 1; }

/* The first eight bytes of a slot are its stamp, and the rest is the pattern. */
static inline uint64_t *ring_stamp(const struct ring *ring, size_t slot) { return (uint64_t *)ring_slot(ring, slot); }

/* Exits unless every slot holds the pattern. */
void ring_verify(const struct ring *ring);

/* Exits unless got is want. */
void expect(const char *what, uint64_t got, uint64_t want);

/* Each is called on both sides for one run, and returns the operations that this side counted. */
uint64_t run_rma(struct bench *b);
uint64_t run_pingpong(struct bench *b);
uint64_t run_rate(struct bench *b);

/* Posts a receive in every slot of in. From then on, the runs keep them posted. */
void post_receives(struct bench *b);
