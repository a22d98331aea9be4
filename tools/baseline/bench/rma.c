/* The write and read benchmarks. */
#include "bench.h"

static uint64_t initiate(struct bench *b, bool writing)
{
	struct link *link = &b->pair.link;
	struct ring *ring = writing ? &b->out : &b->in;
	struct remote remote = b->pair.other->remote;
	bool stamped = !b->options.one_place; /* a buffer that is always in flight cannot be changed */
	uint64_t began[MAX_DEPTH], posted = 0, completed = 0;

	for (size_t slot = 0; completed < posted || !b->meter.expired; slot = ring_after(ring, slot)) {
		if (posted >= ring->depth) {
			link_await(link, &ring->ops[slot]);
			if (began[slot])
				meter_record(&b->meter, began[slot]);
			if (!writing && stamped)
				expect("the stamp of a read", *ring_stamp(ring, slot), slot);
			completed++;
		}
		if (b->meter.expired && posted >= ring->depth)
			continue;
		/* A read that moved nothing would leave a stamp that no slot has. */
		if (stamped)
			*ring_stamp(ring, slot) = writing ? posted : UINT64_MAX;
		began[slot] = meter_begin(&b->meter);
		region_transfer(link, &ring->ops[slot], writing, &ring->region, remote, slot * ring->stride, ring->size);
		posted++;
	}
	meter_stop(&b->meter, completed);
	return completed;
}

/* RMA tells its target nothing, so the target counts the writes by the stamps that they left. */
static uint64_t count_writes(const struct ring *in)
{
	uint64_t count = 0;
	for (size_t slot = 0; slot < in->depth; slot++) {
		expect("the slot of a write", *ring_stamp(in, slot) % in->depth, slot);
		count += *ring_stamp(in, slot) / in->depth + 1;
	}
	return count;
}

uint64_t run_rma(struct bench *b)
{
	bool writing = b->options.work == WORK_WRITE;
	uint64_t operations = b->pair.initiator ? initiate(b, writing) : 0;
	/* The target does all its work here, by polling. */
	pair_meet(&b->pair);
	return !b->pair.initiator && writing && !b->options.one_place ? count_writes(&b->in) : operations;
}
