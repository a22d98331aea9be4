#include "link.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

#define CHECK(call) check(call, #call)

enum { CQ_SIZE = 4096, CQ_BATCH = 64, CONNECT_TIMEOUT_MS = 30000 };

ssize_t check(ssize_t result, const char *what)
{
	if (result < 0)
		die("%s: %s", what, fi_strerror((int)-result));
	return result;
}

static struct fi_info *discover(const char *provider, enum fi_ep_type type)
{
	bool shm = strcmp(provider, "shm") == 0;
	struct fi_info *hints = fi_allocinfo(), *info;
	if (!hints)
		die("out of memory");
	hints->fabric_attr->prov_name = strdup(provider);
	hints->ep_attr->type = type;
	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->addr_format = shm ? FI_FORMAT_UNSPEC : FI_SOCKADDR_IN;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	/* One thread that polls: the provider needs no lock and no thread of its own. */
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	/* Given FI_MR_VIRT_ADDR, shm checks neither keys nor bounds, so Weft never offers it there. */
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | (shm ? 0 : FI_MR_VIRT_ADDR);

	int result = fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), shm ? NULL : "127.0.0.1", NULL,
				shm ? 0 : FI_SOURCE, hints, &info);
	if (result)
		die("libfabric offers no such %s endpoint on loopback: %s", provider, fi_strerror(-result));
	fi_freeinfo(hints);
	return info;
}

static void open_endpoint(struct link *link, struct fi_info *info)
{
	CHECK(fi_endpoint(link->domain, info, &link->ep, NULL));
	CHECK(fi_ep_bind(link->ep, link->av ? &link->av->fid : &link->eq->fid, 0));
	CHECK(fi_ep_bind(link->ep, &link->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_enable(link->ep));
}

struct address link_open(struct link *link, const char *provider, enum fi_ep_type type)
{
	*link = (struct link){ .info = discover(provider, type), .peer = FI_ADDR_UNSPEC };
	struct fi_cq_attr cq_attr = { .size = CQ_SIZE, .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE };
	CHECK(fi_fabric(link->info->fabric_attr, &link->fabric, NULL));
	CHECK(fi_domain(link->fabric, link->info, &link->domain, NULL));
	CHECK(fi_cq_open(link->domain, &cq_attr, &link->cq, NULL));

	if (type == FI_EP_RDM) {
		struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
		CHECK(fi_av_open(link->domain, &av_attr, &link->av, NULL));
		open_endpoint(link, link->info);
	} else {
		struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
		CHECK(fi_eq_open(link->fabric, &eq_attr, &link->eq, NULL));
		CHECK(fi_passive_ep(link->fabric, link->info, &link->pep, NULL));
		CHECK(fi_pep_bind(link->pep, &link->eq->fid, 0));
		CHECK(fi_listen(link->pep));
	}

	struct address own = { .length = sizeof own.bytes };
	CHECK(fi_getname(link->pep ? &link->pep->fid : &link->ep->fid, own.bytes, &own.length));
	return own;
}

static struct fi_info *await_event(struct link *link, uint32_t wanted)
{
	uint32_t event;
	struct fi_eq_cm_entry entry;
	ssize_t result = fi_eq_sread(link->eq, &event, &entry, sizeof entry, CONNECT_TIMEOUT_MS, 0);
	if (result == -FI_EAVAIL) {
		struct fi_eq_err_entry error = { 0 };
		CHECK(fi_eq_readerr(link->eq, &error, 0));
		result = -abs(error.err);
	}
	check(result, "connect");
	if (event != wanted)
		die("connect: got event %u, want %u", event, wanted);
	return entry.info;
}

static void close_listener(struct link *link)
{
	CHECK(fi_close(&link->pep->fid));
	link->pep = NULL;
}

void link_join(struct link *link, const struct address *other, bool dial)
{
	if (link->av) {
		if (CHECK(fi_av_insert(link->av, other->bytes, 1, &link->peer, 0, NULL)) != 1)
			die("the provider refused the peer's address");
		return;
	}
	if (dial) {
		open_endpoint(link, link->info);
		CHECK(fi_connect(link->ep, other->bytes, NULL, 0));
	} else {
		struct fi_info *request = await_event(link, FI_CONNREQ);
		open_endpoint(link, request);
		CHECK(fi_accept(link->ep, NULL, 0));
		fi_freeinfo(request);
	}
	await_event(link, FI_CONNECTED);
	/* Otherwise every poll would look at its socket too. */
	close_listener(link);
}

void link_poll(struct link *link)
{
	struct fi_cq_msg_entry entries[CQ_BATCH];
	ssize_t count = fi_cq_read(link->cq, entries, CQ_BATCH);
	if (count == -FI_EAGAIN)
		return;
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = { 0 };
		CHECK(fi_cq_readerr(link->cq, &error, 0));
		die("an operation failed: %s", fi_strerror(abs(error.err)));
	}
	check(count, "fi_cq_read");
	for (ssize_t i = 0; i < count; i++) {
		struct op *op = entries[i].op_context;
		op->length = entries[i].len;
		op->busy = false;
	}
}

void link_hang_up(struct link *link) { CHECK(fi_close(&link->ep->fid)); }

void link_close(struct link *link)
{
	if (link->av)
		CHECK(fi_close(&link->av->fid));
	CHECK(fi_close(&link->cq->fid));
	/* ofi_rxm keeps the domain busy for good if the peer hung up on something in flight. */
	int closed = fi_close(&link->domain->fid);
	if (closed == -FI_EBUSY)
		return;
	CHECK(closed);
	if (link->eq)
		CHECK(fi_close(&link->eq->fid));
	CHECK(fi_close(&link->fabric->fid));
	fi_freeinfo(link->info);
}
