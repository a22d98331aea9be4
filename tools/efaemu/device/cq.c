/* Completion queues and their channels. */
#include <fcntl.h>
#include <unistd.h>

#include "emu.h"

struct channel {
	struct ibv_comp_channel ibv;
	int write_fd;
};

/* What a channel's pipe carries. */
struct event {
	struct ibv_cq *cq;
	void *context;
};

struct cq {
	struct ibv_cq_ex ibv;
	struct efadv_cq dv;
	struct list entries;
	atomic_int count;
	unsigned users;
	bool armed, overran;
	struct completion current; /* belongs to the polling thread */
};

struct entry {
	struct list of_cq, of_qp; /* it joins the queue when its timer fires */
	struct timer timer;
	struct qp *qp;
	struct completion completion;
};

static struct cq *cq_of(struct ibv_cq_ex *cq) { return OWNER(cq, struct cq, ibv); }
static struct cq *cq_of_plain(struct ibv_cq *cq) { return cq_of((struct ibv_cq_ex *)cq); }
static bool is_receive(const struct entry *e) { return e->completion.opcode & IBV_WC_RECV; }

static struct cq *queue_for(const struct entry *e)
{
	const struct ibv_qp *qp = &e->qp->ibv.qp_base;
	return cq_of_plain(is_receive(e) ? qp->recv_cq : qp->send_cq);
}

static void discard(struct entry *e)
{
	if (!list_empty(&e->of_cq))
		queue_for(e)->count--;
	timer_stop(&e->timer);
	list_remove(&e->of_cq);
	list_remove(&e->of_qp);
	free(e);
}

static void publish(struct entry *e)
{
	struct cq *cq = queue_for(e);
	if (cq->count == cq->ibv.cqe) {
		struct device *d = e->qp->pd->device;
		if (!cq->overran)
			fprintf(stderr, "efaemu: %s: a completion queue of %d entries overran; completions are lost\n", d->ibv.name, cq->ibv.cqe);
		cq->overran = true;
		count(d, COUNT_CQ_OVERRUNS, 1);
		discard(e);
		return;
	}
	list_append(&cq->entries, &e->of_cq);
	cq->count++;
	if (cq->armed && cq->ibv.channel) {
		struct event event = {ibv_cq_ex_to_cq(&cq->ibv), cq->ibv.cq_context};
		cq->armed = false;
		/* A full pipe is readable already. */
		if (write(OWNER(cq->ibv.channel, struct channel, ibv)->write_fd, &event, sizeof event) < 0 && errno != EAGAIN)
			fatal("signal a completion channel");
	}
}

static void publish_when_due(struct timer *t) { publish(OWNER(t, struct entry, timer)); }

void cq_complete(struct qp *qp, struct completion c)
{
	struct entry *e = allocate(sizeof *e);
	e->qp = qp;
	e->completion = c;
	e->completion.qpn = qp->ibv.qp_base.qp_num;
	list_init(&e->of_cq);
	list_append(&qp->completions, &e->of_qp);
	if (c.status)
		count(qp->pd->device, COUNT_ERRORS, 1);
	uint64_t delay = random_delay();
	if (delay)
		timer_start(&e->timer, delay, publish_when_due);
	else
		publish(e);
}

void cq_attach(struct qp *qp)
{
	list_init(&qp->completions);
	cq_of_plain(qp->ibv.qp_base.send_cq)->users++;
	cq_of_plain(qp->ibv.qp_base.recv_cq)->users++;
}

/* A destroyed queue pair's completions are never seen, and nothing is flushed. */
void cq_detach(struct qp *qp)
{
	LIST_EACH(node, &qp->completions)
		discard(OWNER(node, struct entry, of_qp));
	cq_of_plain(qp->ibv.qp_base.send_cq)->users--;
	cq_of_plain(qp->ibv.qp_base.recv_cq)->users--;
}

static enum ibv_wc_status verbs_status(enum status status)
{
	switch (status) {
	case STATUS_OK: return IBV_WC_SUCCESS;
	case STATUS_INTERNAL_ERROR:
	case STATUS_INVALID_AH: return IBV_WC_LOC_QP_OP_ERR;
	case STATUS_INVALID_LKEY: return IBV_WC_LOC_PROT_ERR;
	case STATUS_BAD_LENGTH: return IBV_WC_LOC_LEN_ERR;
	case STATUS_REMOTE_BAD_ADDRESS: return IBV_WC_REM_ACCESS_ERR;
	case STATUS_REMOTE_ABORT: return IBV_WC_REM_ABORT_ERR;
	case STATUS_REMOTE_BAD_QPN: return IBV_WC_REM_INV_RD_REQ_ERR;
	case STATUS_REMOTE_RNR: return IBV_WC_RNR_RETRY_EXC_ERR;
	case STATUS_REMOTE_BAD_LENGTH: return IBV_WC_REM_INV_REQ_ERR;
	case STATUS_UNRESPONSIVE:
	case STATUS_UNREACHABLE: return IBV_WC_RESP_TIMEOUT_ERR;
	default: return IBV_WC_REM_OP_ERR;
	}
}

static int next_poll(struct ibv_cq_ex *ibv)
{
	struct cq *cq = cq_of(ibv);
	if (!cq->count)
		return ENOENT;
	engine_lock();
	bool found = cq->count;
	if (found) {
		struct entry *e = OWNER(cq->entries.next, struct entry, of_cq);
		cq->current = e->completion;
		ibv->wr_id = e->completion.wr_id;
		ibv->status = verbs_status(e->completion.status);
		if (!is_receive(e))
			e->qp->sends_taken--;
		else if (!e->completion.unsolicited)
			e->qp->receives_taken--;
		discard(e);
	}
	engine_unlock();
	return found ? 0 : ENOENT;
}

static int start_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	if (!cq_of(cq)->count)
		engine_assist();
	return next_poll(cq);
}

static void end_poll(struct ibv_cq_ex *cq) {}
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *cq) { return cq_of(cq)->current.opcode; }
static uint32_t read_vendor_err(struct ibv_cq_ex *cq) { return cq_of(cq)->current.status; }
static uint32_t read_byte_len(struct ibv_cq_ex *cq) { return cq_of(cq)->current.length; }
static __be32 read_imm_data(struct ibv_cq_ex *cq) { return cq_of(cq)->current.imm; }
static uint32_t read_qp_num(struct ibv_cq_ex *cq) { return cq_of(cq)->current.qpn; }
static uint32_t read_src_qp(struct ibv_cq_ex *cq) { return cq_of(cq)->current.source_qpn; }
static unsigned read_wc_flags(struct ibv_cq_ex *cq) { return cq_of(cq)->current.has_imm ? IBV_WC_WITH_IMM : 0; }
static bool is_unsolicited(struct efadv_cq *dv) { return OWNER(dv, struct cq, dv)->current.unsolicited; }

static uint32_t read_slid(struct ibv_cq_ex *cq)
{
	const struct completion *c = &cq_of(cq)->current;
	return c->source_known ? c->source : UNKNOWN_PORT;
}

/* The device gives a sender's GID only when it has no address handle to name it by. */
static int read_sgid(struct efadv_cq *dv, union ibv_gid *gid)
{
	const struct completion *c = &OWNER(dv, struct cq, dv)->current;
	if (c->source_known)
		return -ENOENT;
	*gid = port_gid(c->source);
	return 0;
}

EXPORT struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
					 struct efadv_cq_init_attr *dv, uint32_t size)
{
	if (attr->cqe < 1 || attr->cqe > 1 << 20) {
		errno = EINVAL;
		return NULL;
	}
	struct cq *cq = allocate(sizeof *cq);
	cq->ibv = (struct ibv_cq_ex){
		.context = context,
		.channel = attr->channel,
		.cq_context = attr->cq_context,
		.cqe = attr->cqe,
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_vendor_err,
		.read_byte_len = read_byte_len,
		.read_imm_data = read_imm_data,
		.read_qp_num = read_qp_num,
		.read_src_qp = read_src_qp,
		.read_wc_flags = read_wc_flags,
		.read_slid = read_slid,
	};
	cq->dv = (struct efadv_cq){.wc_read_sgid = read_sgid, .wc_is_unsolicited = is_unsolicited};
	list_init(&cq->entries);
	return &cq->ibv;
}

EXPORT struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq) { return &cq_of(cq)->dv; }

EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	engine_lock();
	bool busy = cq_of_plain(ibv)->users;
	engine_unlock();
	if (busy)
		return EBUSY;
	free(cq_of_plain(ibv));
	return 0;
}

/* Arming is for one event, and entries that are queued already do not cause it. */
int cq_request_notify(struct ibv_cq *cq, int solicited_only)
{
	engine_lock();
	cq_of_plain(cq)->armed = true;
	engine_unlock();
	return 0;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	int fds[2];
	if (pipe2(fds, O_CLOEXEC))
		return NULL;
	fcntl(fds[1], F_SETFL, O_NONBLOCK);
	struct channel *channel = allocate(sizeof *channel);
	*channel = (struct channel){.ibv = {.context = context, .fd = fds[0]}, .write_fd = fds[1]};
	return &channel->ibv;
}

EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *ibv)
{
	struct channel *channel = OWNER(ibv, struct channel, ibv);
	close(channel->write_fd);
	close(ibv->fd);
	free(channel);
	return 0;
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	struct event event;
	if (read(channel->fd, &event, sizeof event) != sizeof event)
		return -1;
	*cq = event.cq;
	*context = event.context;
	return 0;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned n) {}
