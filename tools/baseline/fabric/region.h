/* Registered memory, the pattern that fills it, and RMA on it. */
#pragma once

#include <rdma/fi_rma.h>

#include "link.h"

/* What a peer needs to reach a region. */
struct remote {
	uint64_t key;
	uint64_t address; /* of the first byte: 0, unless the provider wants FI_MR_VIRT_ADDR */
};

struct region {
	uint8_t *bytes;
	size_t length;
	struct fid_mr *mr;
	void *descriptor;
	struct remote remote;
};

/* Maps and registers zeroed memory, with every right. It stays mapped until the program exits. */
struct region region_open(struct link *link, size_t length);
void region_close(struct region *region);

/* Sets byte i to 1 + (i + shift) mod 251: never zero, and out of step with every power of two. */
void pattern_fill(uint8_t *bytes, size_t length, size_t shift);

/* Returns the index of the first byte that pattern_fill would change, or length if none. */
size_t pattern_mismatch(const uint8_t *bytes, size_t length, size_t shift);

/* Posts a write or read between the same offset of local and remote. A write completes once it is delivered. */
static inline void region_transfer(struct link *link, struct op *op, bool write, struct region *local,
				   struct remote remote, size_t offset, size_t length)
{
	struct iovec here = { local->bytes + offset, length };
	struct fi_rma_iov there = { remote.address + offset, length, remote.key };
	struct fi_msg_rma rma = {
		.msg_iov = &here, .desc = &local->descriptor, .iov_count = 1,
		.addr = link->peer, .rma_iov = &there, .rma_iov_count = 1, .context = op,
	};
	op->busy = true;
	if (write)
		POST(link, fi_writemsg(link->ep, &rma, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	else
		POST(link, fi_readmsg(link->ep, &rma, FI_COMPLETION));
}
