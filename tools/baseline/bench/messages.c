/* The pingpong and rate benchmarks. */
#include "bench.h"

/* Set in the stamp of a run's last message. */
static const uint64_t LAST = 1ull << 63;

static void post_receive(struct bench *b, size_t slot)
{
	struct link *link = &b->pair.link;
	struct ring *in = &b->in;
	in->ops[slot].busy = true;
	POST(link, fi_recv(link->ep, ring_slot(in, slot), in->size, in->region.descriptor, FI_ADDR_UNSPEC, &in->ops[slot]));
}

void post_receives(struct bench *b)
{
	for (size_t slot = 0; slot < b->in.depth; slot++)
		post_receive(b, slot);
}

/* Waits for the next message and returns its stamp. The slot is the caller's until release. */
static uint64_t receive(struct bench *b)
{
	struct op *op = &b->in.ops[b->next_receive];
	link_await(&b->pair.link, op);
	expect("the length of a message", op->length, b->in.size);
	return *ring_stamp(&b->in, b->next_receive);
}

static void release(struct bench *b)
{
	post_receive(b, b->next_receive);
	b->next_receive = ring_after(&b->in, b->next_receive);
}

static void send(struct bench *b, size_t slot, uint64_t stamp)
{
	struct link *link = &b->pair.link;
	struct ring *out = &b->out;
	struct op *op = &out->ops[slot];
	link_await(link, op);
	*ring_stamp(out, slot) = stamp;
	if (out->size <= link->info->tx_attr->inject_size) {
		POST(link, fi_inject(link->ep, ring_slot(out, slot), out->size, link->peer));
		return;
	}
	op->busy = true;
	POST(link, fi_send(link->ep, ring_slot(out, slot), out->size, out->region.descriptor, link->peer, op));
}

static uint64_t ping(struct bench *b)
{
	uint64_t trips = 0;
	for (bool last = false; !last; trips++) {
		uint64_t began = meter_begin(&b->meter);
		last = b->meter.expired;
		uint64_t stamp = trips | (last ? LAST : 0);
		send(b, 0, stamp);
		/* Posting the receive after the send hides it behind the message's flight. */
		if (trips > 0)
			release(b);
		expect("the stamp of a reply", receive(b), stamp);
		if (began)
			meter_record(&b->meter, began);
	}
	meter_stop(&b->meter, 2 * trips);
	release(b);
	return 2 * trips;
}

static uint64_t pong(struct bench *b)
{
	uint64_t trips = 0;
	for (uint64_t stamp = 0; !(stamp & LAST); trips++) {
		stamp = receive(b);
		expect("the stamp of a message", stamp & ~LAST, trips);
		send(b, 0, stamp);
		release(b);
	}
	return 2 * trips;
}

uint64_t run_pingpong(struct bench *b) { return b->pair.initiator ? ping(b) : pong(b); }

/*
 * The receiver acknowledges each half window, and the sender stays within one
 * window, so a message always finds a posted receive. Without that, providers
 * queue without bound or fail.
 */
static uint64_t stream(struct bench *b)
{
	size_t depth = b->out.depth, slot = 0;
	uint64_t began[MAX_DEPTH], sent = 0, acknowledged = 0;
	for (bool last = false; !last || acknowledged < sent;) {
		if (!last && sent - acknowledged < depth) {
			began[slot] = meter_begin(&b->meter);
			last = b->meter.expired && sent + 1 >= depth;
			send(b, slot, sent++ | (last ? LAST : 0));
			slot = ring_after(&b->out, slot);
			continue;
		}
		uint64_t count = receive(b);
		release(b);
		if (count <= acknowledged || count > sent)
			die("wrong data: an acknowledgement is out of range");
		for (size_t done = acknowledged % depth; acknowledged < count; acknowledged++) {
			if (began[done])
				meter_record(&b->meter, began[done]);
			done = ring_after(&b->out, done);
		}
	}
	meter_stop(&b->meter, sent);
	return sent;
}

static uint64_t drain(struct bench *b)
{
	uint64_t received = 0, acknowledged = 0, half = (b->in.depth + 1) / 2;
	for (uint64_t stamp = 0; !(stamp & LAST);) {
		stamp = receive(b);
		expect("the stamp of a message", stamp & ~LAST, received++);
		release(b);
		if (received - acknowledged == half || stamp & LAST)
			send(b, 0, acknowledged = received);
	}
	return received;
}

uint64_t run_rate(struct bench *b) { return b->pair.initiator ? stream(b) : drain(b); }
