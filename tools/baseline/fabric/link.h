/* One endpoint on loopback with one peer. Every function exits the program on an error. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>

struct address {
	size_t length;
	uint8_t bytes[256];
};

/* The context of one posted operation. */
struct op {
	struct fi_context2 provider_scratch;
	bool busy;
	size_t length; /* of a received message */
};

struct link {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	struct fid_av *av;   /* FI_EP_RDM only */
	struct fid_eq *eq;   /* FI_EP_MSG only */
	struct fid_pep *pep; /* FI_EP_MSG only */
};

/* Opens the domain, and returns the address at which the other side can reach this one. */
struct address link_open(struct link *link, const char *provider, enum fi_ep_type type);

/* Makes other the peer. On FI_EP_MSG one side dials and the other does not, and both wait. */
void link_join(struct link *link, const struct address *other, bool dial);

/* Closes the endpoint, which ends its posted receives. Regions can be closed after that. */
void link_hang_up(struct link *link);
void link_close(struct link *link);

/* Drives the provider once, and clears busy on each operation that has completed. */
void link_poll(struct link *link);

/* Returns result, unless it is one of libfabric's errors. */
ssize_t check(ssize_t result, const char *what);

static inline void link_await(struct link *link, const struct op *op)
{
	while (op->busy)
		link_poll(link);
}

/* Repeats a posting call, driving the provider in between, until it is taken. */
#define POST(link, call)                                     \
	do {                                                 \
		ssize_t result_;                             \
		while ((result_ = (call)) == -FI_EAGAIN)     \
			link_poll(link);                     \
		if (result_)                                 \
			check(result_, #call);               \
	} while (0)
