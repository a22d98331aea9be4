/* weft-baseline: what plain C gets from libfabric, for Weft to be measured against. See ../README.md. */
#include <stdio.h>
#include <string.h>

#include "../fabric/library.h"
#include "bench.h"

enum { GRACE_S = 120, MAX_ACKS_IN_FLIGHT = 3 };

static const double warm_up_share = 0.1;

static void open_rings(struct bench *b)
{
	const struct options *o = &b->options;
	struct link *link = &b->pair.link;
	bool sends = b->pair.initiator != (o->work == WORK_READ);
	ring_open(sends ? &b->out : &b->in, link, o->size, o->depth, o->one_place);
	b->pair.own->remote = (sends ? &b->out : &b->in)->region.remote;
	/* The way back carries replies or acknowledgements, and in RMA nothing. */
	if (o->work == WORK_PINGPONG)
		ring_open(sends ? &b->in : &b->out, link, o->size, 1, false);
	if (o->work == WORK_RATE)
		ring_open(sends ? &b->in : &b->out, link, sizeof(uint64_t), MAX_ACKS_IN_FLIGHT, false);
	if (o->work == WORK_PINGPONG || o->work == WORK_RATE)
		post_receives(b);
}

static void run(struct bench *b, double seconds)
{
	static uint64_t (*const work[])(struct bench *) = {
		[WORK_WRITE] = run_rma, [WORK_READ] = run_rma, [WORK_PINGPONG] = run_pingpong, [WORK_RATE] = run_rate,
	};
	struct pair *pair = &b->pair;
	/* So that only this run's bytes can pass the check after it. */
	if (b->in.depth)
		memset(b->in.region.bytes, 0, b->in.region.length);
	pair_meet(pair);

	if (pair->initiator)
		meter_start(&b->meter, b->options.size, seconds);
	pair->own->operations = work[b->options.work](b);
	pair_meet(pair);

	ring_verify(&b->in);
	if (b->options.work != WORK_READ && !b->options.one_place)
		expect("the count of operations", pair->own->operations, pair->other->operations);
}

int main(int argc, char **argv)
{
	static struct bench b;
	b.options = parse_options(argc, argv);
	const struct options *o = &b.options;
	struct link *link = &b.pair.link;

	library_load();
	enum fi_ep_type type = strcmp(o->endpoint, "msg") == 0 ? FI_EP_MSG : FI_EP_RDM;
	pair_start(&b.pair, o->provider, type, (unsigned)(o->seconds * (1 + warm_up_share)) + GRACE_S);
	open_rings(&b);
	run(&b, o->seconds * warm_up_share);
	run(&b, o->seconds);

	char stack[64];
	snprintf(stack, sizeof stack, "%s", link->info->fabric_attr->prov_name);
	pair_meet(&b.pair);
	pair_part(&b.pair);
	link_hang_up(link);
	if (b.in.depth)
		region_close(&b.in.region);
	if (b.out.depth)
		region_close(&b.out.region);
	link_close(link);

	/* No figure is printed until the target's checks have passed too. */
	pair_finish(&b.pair);
	meter_report(&b.meter, o, stack, fi_version());
	return 0;
}
