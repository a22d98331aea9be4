/* The target's side: checks each fragment, carries it out and answers it. */
#include "emu.h"

static struct completion arrival(const struct qp *qp, const struct request *r, enum ibv_wc_opcode opcode)
{
	return (struct completion){
		.opcode = opcode,
		.length = r->total,
		.has_imm = r->has_imm,
		.imm = r->imm,
		.source = r->source,
		.source_qpn = r->source_qpn,
		.source_known = qp->pd->handles[r->source],
	};
}

static bool take_receive(struct qp *qp, const struct request *r, struct receive *out)
{
	if (qp_take_receive(qp, out))
		return true;
	if (!r->is_retry)
		count(qp->pd->device, COUNT_MISSING_RECEIVES, 1);
	return false;
}

static enum status scatter(struct qp *qp, const struct receive *receive, const uint8_t *bytes, size_t length)
{
	struct mr *mrs[MAX_RECV_SGE];
	size_t room = 0;
	for (unsigned i = 0; i < receive->sge_count; i++) {
		const struct ibv_sge *sge = &receive->sge[i];
		mrs[i] = mr_find(qp->pd, sge->lkey, sge->addr, sge->length, IBV_ACCESS_LOCAL_WRITE);
		if (!mrs[i]) {
			count(qp->pd->device, COUNT_BAD_LOCAL_KEYS, 1);
			return STATUS_INVALID_LKEY;
		}
		room += sge->length;
	}
	if (length > room) {
		count(qp->pd->device, COUNT_OVERSIZED, 1);
		return STATUS_BAD_LENGTH;
	}
	for (unsigned i = 0; length; i++) {
		size_t n = MIN(length, receive->sge[i].length);
		mr_store(mrs[i], receive->sge[i].addr, bytes, n);
		bytes += n;
		length -= n;
	}
	return STATUS_OK;
}

static enum status serve_send(struct qp *qp, const struct request *r, const uint8_t *bytes)
{
	struct receive receive;
	if (!take_receive(qp, r, &receive))
		return STATUS_REMOTE_RNR;
	struct completion c = arrival(qp, r, IBV_WC_RECV);
	c.wr_id = receive.wr_id;
	c.status = scatter(qp, &receive, bytes, r->length);
	count(qp->pd->device, COUNT_RECEIVES, c.status == STATUS_OK);
	cq_complete(qp, c);
	if (c.status == STATUS_OK)
		return STATUS_OK;
	return c.status == STATUS_BAD_LENGTH ? STATUS_REMOTE_BAD_LENGTH : STATUS_REMOTE_ABORT;
}

/* Such a write never lags, since its completion at the target promises its bytes. */
static enum status serve_write_with_imm(struct qp *qp, struct mr *mr, const struct request *r, const uint8_t *bytes)
{
	struct receive receive = {0};
	if (r->unsolicited != qp->unsolicited)
		return STATUS_REMOTE_FEATURE_MISMATCH;
	if (r->last && !qp->unsolicited && !take_receive(qp, r, &receive))
		return STATUS_REMOTE_RNR;
	mr_store(mr, r->addr + r->offset, bytes, r->length);
	if (r->last) {
		struct completion c = arrival(qp, r, IBV_WC_RECV_RDMA_WITH_IMM);
		c.wr_id = receive.wr_id;
		c.unsolicited = qp->unsolicited;
		count(qp->pd->device, COUNT_RECEIVES, 1);
		cq_complete(qp, c);
	}
	return STATUS_OK;
}

static enum status serve_rma(struct qp *qp, const struct request *r, const uint8_t *bytes, uint8_t *read_into)
{
	struct device *d = qp->pd->device;
	if (!qp->pd->handles[r->source]) {
		count(d, COUNT_UNKNOWN_PEERS, 1);
		return STATUS_REMOTE_UNKNOWN_PEER;
	}
	struct mr *mr = mr_find(qp->pd, r->rkey, r->addr, r->total, r->kind == OP_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
	if (!mr) {
		count(d, COUNT_REFUSED_ACCESSES, 1);
		return STATUS_REMOTE_BAD_ADDRESS;
	}
	enum status status = STATUS_OK;
	if (r->kind == OP_READ) {
		/* A read of no bytes never crosses the bus, and so pushes nothing ahead of it. */
		if (r->length)
			mr_settle(mr);
		mr_load(mr, r->addr + r->offset, read_into, r->length);
	} else if (r->has_imm) {
		status = serve_write_with_imm(qp, mr, r, bytes);
	} else {
		mr_store_lazily(mr, r->addr + r->offset, bytes, r->length);
	}
	if (status == STATUS_OK)
		count(d, COUNT_SERVED_BYTES, r->length);
	return status;
}

static enum status serve(const struct request *r, const uint8_t *bytes, uint8_t *read_into)
{
	unsigned index = r->port % MAX_DEVICES;
	if (index >= settings.devices || endpoint_cut_off(&devices[index], r->qpn))
		return STATUS_SILENCE;
	struct qp *qp = r->qpn < MAX_QPS ? devices[index].qps[r->qpn] : NULL;
	if (!qp || qp->qkey != r->qkey || qp->ibv.qp_base.state < IBV_QPS_RTR)
		return STATUS_REMOTE_BAD_QPN;
	return r->kind == OP_SEND ? serve_send(qp, r, bytes) : serve_rma(qp, r, bytes, read_into);
}

void responder_serve(struct buffer *requests, struct buffer *answers)
{
	struct request r;
	while (buffer_length(requests) >= sizeof r) {
		memcpy(&r, buffer_front(requests), sizeof r);
		size_t carried = r.kind == OP_READ ? 0 : r.length, wanted = r.length - carried;
		if (buffer_length(requests) < sizeof r + carried)
			return;
		struct answer a;
		uint8_t *room = buffer_reserve(answers, sizeof a + wanted);
		a.status = serve(&r, buffer_front(requests) + sizeof r, room + sizeof a);
		a.length = a.status == STATUS_OK ? wanted : 0;
		memcpy(room, &a, sizeof a);
		answers->tail += sizeof a + a.length;
		buffer_consume(requests, sizeof r + carried);
	}
}
