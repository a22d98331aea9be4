// A device that only writes down what it is asked. It is compiled against the real
// headers, so it shows whether Go and C agree on where everything is.
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char journal[1024];

static void note(const char *format, ...) {
	va_list args;
	va_start(args, format);
	size_t used = strlen(journal);
	vsnprintf(journal + used, sizeof journal - used, format, args);
	va_end(args);
}

const char *take_journal(void) {
	static char taken[sizeof journal];
	strcpy(taken, journal);
	journal[0] = 0;
	return taken;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad) {
	for (; wr; wr = wr->next) {
		if (wr->opcode != IBV_WR_RDMA_WRITE_WITH_IMM) {
			*bad = wr;
			return ENOMEM;
		}
		note("write qp=%u id=%lu length=%u to=%lu rkey=%u imm=%u;", qp->qp_num, wr->wr_id, wr->sg_list[wr->num_sge - 1].length,
		     wr->wr.rdma.remote_addr, wr->wr.rdma.rkey, __builtin_bswap32(wr->imm_data));
	}
	return 0;
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc) {
	for (int i = 0; i < count; i++)
		wc[i] = (struct ibv_wc){.wr_id = 100 + i, .status = IBV_WC_REM_ACCESS_ERR, .invalidated_rkey = 9};
	return count > 0 ? count : -1;
}

static void wr_rdma_read(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t from) {
	note("read id=%lu rkey=%u from=%lu;", qp->wr_id, rkey, from);
}

static int wr_complete(struct ibv_qp_ex *qp) {
	return EINVAL;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr) {
	cq->wr_id = 55;
	return 0;
}

static int next_poll(struct ibv_cq_ex *cq) {
	return ENOENT;
}

static uint8_t read_sl(struct ibv_cq_ex *cq) {
	return 200;
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr) {
	static struct ibv_cq_ex cq;
	if (attr->cqe == 0) {
		errno = EMFILE;
		return NULL;
	}
	cq = (struct ibv_cq_ex){.context = context, .start_poll = start_poll, .next_poll = next_poll, .read_sl = read_sl};
	return &cq;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size) {
	attr->lid = port;
	return size <= sizeof *attr ? 0 : EINVAL;
}

// An old device's verbs_context starts at create_cq_ex. What would lie before
// that is still filled in, and is not the caller's to use.
struct ibv_qp_ex *open_queue_pair(int old) {
	static struct verbs_context verbs;
	static struct ibv_qp_ex qp;
	verbs = (struct verbs_context){
		.query_port = query_port,
		.create_cq_ex = create_cq_ex,
		.alloc_null_mr = old ? (void *)abort : NULL,
		.sz = sizeof verbs - (old ? offsetof(struct verbs_context, create_cq_ex) : 0),
		.context = {.ops = {.post_send = post_send, .poll_cq = poll_cq}, .abi_compat = __VERBS_ABI_IS_EXTENDED},
	};
	qp = (struct ibv_qp_ex){.qp_base = {.context = &verbs.context, .qp_num = 17}, .wr_rdma_read = wr_rdma_read, .wr_complete = wr_complete};
	journal[0] = 0;
	return &qp;
}
