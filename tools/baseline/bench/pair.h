/* The two processes of a benchmark. Outside the timed run, they talk through a shared page. */
#pragma once

#include <stdatomic.h>

#include "../fabric/region.h"

struct notice {
	_Alignas(128) atomic_uint meetings; /* how many this side has come to */
	struct address address;
	struct remote remote;
	uint64_t operations; /* in the run that just ended */
};

struct pair {
	bool initiator; /* the parent, which keeps the time; the child is the target */
	struct notice *own, *other;
	struct link link;
};

/* Forks, and links the two sides. If one fails, or timeout_s passes, both exit. */
void pair_start(struct pair *pair, const char *provider, enum fi_ep_type type, unsigned timeout_s);

/* Drives the link until the other side has come to the same call. */
void pair_meet(struct pair *pair);

/* Returns once neither side will poll again, so that neither sees the other hang up. */
void pair_part(struct pair *pair);

/* Exits in the target. In the initiator, returns if the target exited with success. */
void pair_finish(struct pair *pair);
