/* The ibv_wr_* calls, which build a batch of ops and hand it over whole or not at all. */
#include "emu.h"

static struct qp *owner(struct ibv_qp_ex *qp) { return qp_of(&qp->qp_base); }
static struct op *newest(struct ibv_qp_ex *qp) { return OWNER(owner(qp)->batch.prev, struct op, of_qp); }

static struct op *add(struct ibv_qp_ex *qp, enum op_kind kind, uint32_t rkey, uint64_t addr)
{
	struct op *op = allocate(sizeof *op);
	*op = (struct op){.qp = owner(qp), .wr_id = qp->wr_id, .kind = kind, .rkey = rkey, .remote_addr = addr};
	if ((kind == OP_READ && settings.no_rdma_read) || (kind == OP_WRITE && settings.no_rdma_write))
		op->qp->batch_error = EOPNOTSUPP;
	list_init(&op->queued);
	list_append(&owner(qp)->batch, &op->of_qp);
	return op;
}

static void set_imm(struct op *op, __be32 imm)
{
	op->has_imm = true;
	op->imm = imm;
}

static void wr_start(struct ibv_qp_ex *qp) { owner(qp)->batch_error = 0; }
static void wr_send(struct ibv_qp_ex *qp) { add(qp, OP_SEND, 0, 0); }
static void wr_send_imm(struct ibv_qp_ex *qp, __be32 imm) { set_imm(add(qp, OP_SEND, 0, 0), imm); }
static void wr_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr) { add(qp, OP_READ, rkey, addr); }
static void wr_write(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr) { add(qp, OP_WRITE, rkey, addr); }

static void wr_write_imm(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t addr, __be32 imm)
{
	set_imm(add(qp, OP_WRITE, rkey, addr), imm);
}

static void wr_set_sge_list(struct ibv_qp_ex *qp, size_t n, const struct ibv_sge *list)
{
	struct op *op = newest(qp);
	if (op->kind == OP_SEND ? n > op->qp->cap.max_send_sge : n != 1) {
		op->qp->batch_error = EINVAL;
		return;
	}
	op->sge_count = n;
	for (size_t i = 0; i < n; i++) {
		op->sge[i] = list[i];
		op->length += list[i].length;
	}
}

static void wr_set_inline_data_list(struct ibv_qp_ex *qp, size_t n, const struct ibv_data_buf *list)
{
	struct op *op = newest(qp);
	op->is_inline = true;
	if (op->kind != OP_SEND)
		op->qp->batch_error = EINVAL;
	for (size_t i = 0; i < n; i++) {
		if (list[i].length > op->qp->cap.max_inline_data - op->length) {
			op->qp->batch_error = EINVAL;
			return;
		}
		if (list[i].length)
			memcpy(op->inline_data + op->length, list[i].addr, list[i].length);
		op->length += list[i].length;
	}
}

static void wr_set_ud_addr(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct op *op = newest(qp);
	op->port = OWNER(ah, struct ah, ibv)->port;
	op->qpn = qpn;
	op->qkey = qkey;
}

static void wr_abort(struct ibv_qp_ex *qp)
{
	LIST_EACH(node, &owner(qp)->batch)
		free(OWNER(node, struct op, of_qp));
	list_init(&owner(qp)->batch);
}

static int wr_complete(struct ibv_qp_ex *ibv)
{
	struct qp *qp = owner(ibv);
	struct device *d = qp->pd->device;
	unsigned n = 0;
	LIST_EACH(node, &qp->batch)
		n++;

	engine_lock();
	int err = ibv->qp_base.state == IBV_QPS_RTS ? qp->batch_error : EINVAL;
	if (!err && qp->sends_taken + n > qp->cap.max_send_wr) {
		count(d, COUNT_FULL_QUEUES, 1);
		err = ENOMEM;
	}
	if (!err) {
		qp->sends_taken += n;
		LIST_EACH(node, &qp->batch) {
			list_remove(node);
			list_append(&qp->ops, node);
			op_submit(OWNER(node, struct op, of_qp));
		}
	} else if (n > 1) {
		/* libfabric has reported success for all but the last: they were posted with FI_MORE. */
		count(d, COUNT_LOST_POSTS, n - 1);
	}
	engine_unlock();
	wr_abort(ibv);
	return err;
}

void post_install(struct ibv_qp_ex *qp)
{
	qp->wr_start = wr_start;
	qp->wr_complete = wr_complete;
	qp->wr_abort = wr_abort;
	qp->wr_send = wr_send;
	qp->wr_send_imm = wr_send_imm;
	qp->wr_rdma_read = wr_read;
	qp->wr_rdma_write = wr_write;
	qp->wr_rdma_write_imm = wr_write_imm;
	qp->wr_set_sge_list = wr_set_sge_list;
	qp->wr_set_inline_data_list = wr_set_inline_data_list;
	qp->wr_set_ud_addr = wr_set_ud_addr;
}
