/* The life of an op: delayed, cut into fragments, answered, perhaps retried or held, completed. */
#include "emu.h"

enum {
	STALL_BYTES = 60 << 20, /* of held reads, at which a device stops starting anything */
	RNR_FOR_EVER = 7,
	RNR_FIRST_WAIT = 50000, /* nanoseconds; it doubles RNR_DOUBLINGS times */
	RNR_DOUBLINGS = 8,
};

/* A fragment that awaits its answer. */
struct flight {
	struct op *op;
	uint32_t offset, length;
};

static void start_when_due(struct timer *t);

static struct device *device_for(const struct op *op) { return op->qp->pd->device; }

static void release_hold(struct op *op)
{
	struct device *d = device_for(op);
	if (!op->held)
		return;
	op->held = false;
	d->held_read_bytes -= op->length;
	if (d->held_read_bytes >= STALL_BYTES)
		return;
	LIST_EACH(node, &d->stalled) {
		list_remove(node);
		timer_start(&OWNER(node, struct op, queued)->timer, random_delay(), start_when_due);
	}
}

/* Unlinks op, which lives on only for the flights that point at it. */
void op_abandon(struct op *op)
{
	timer_stop(&op->timer);
	list_remove(&op->queued);
	list_remove(&op->of_qp);
	release_hold(op);
	op->qp = NULL;
	if (!op->unanswered)
		free(op);
}

static void complete(struct op *op, enum status status)
{
	static const enum ibv_wc_opcode opcodes[] = {
		[OP_SEND] = IBV_WC_SEND, [OP_READ] = IBV_WC_RDMA_READ, [OP_WRITE] = IBV_WC_RDMA_WRITE};
	if (status == STATUS_OK) {
		count(device_for(op), COUNT_SENDS + op->kind, 1);
		count(device_for(op), COUNT_SENT_BYTES + op->kind, op->length);
	}
	cq_complete(op->qp, (struct completion){.wr_id = op->wr_id, .opcode = opcodes[op->kind], .status = status});
	op_abandon(op);
}

static void time_out(struct timer *t)
{
	struct op *op = OWNER(t, struct op, timer);
	complete(op, device_for(op)->answered[op->port] ? STATUS_UNRESPONSIVE : STATUS_UNREACHABLE);
}

static void hold(struct op *op)
{
	op->held = op->kind == OP_READ && op->length;
	if (op->held) {
		device_for(op)->held_read_bytes += op->length;
		count(device_for(op), COUNT_HELD_READS, 1);
	}
	timer_start(&op->timer, op->held ? settings.read_hold : settings.peer_timeout, time_out);
}

/* Decides what becomes of an op that has nothing in flight and is on no queue. */
static void conclude(struct op *op)
{
	uint8_t limit = op->qp->rnr_retry;
	if (op->status == STATUS_SILENCE) {
		hold(op);
	} else if (op->status == STATUS_REMOTE_RNR && (limit == RNR_FOR_EVER || op->rnr_retries < limit)) {
		/* Only an op's last fragment needs a receive. */
		op->status = STATUS_OK;
		op->sent--;
		timer_start(&op->timer, (uint64_t)RNR_FIRST_WAIT << MIN(op->rnr_retries, RNR_DOUBLINGS), start_when_due);
		op->rnr_retries++;
	} else {
		complete(op, op->status);
	}
}

/* What the op's own device does to a fragment or an answer that passes through it now. */
static enum status local_fate(const struct op *op)
{
	if (device_condition(device_for(op)) == DEVICE_FAILED)
		return STATUS_INTERNAL_ERROR;
	return endpoint_cut_off(device_for(op), op->qp->ibv.qp_base.qp_num) ? STATUS_SILENCE : STATUS_OK;
}

static struct mr *local_mr(const struct op *op, unsigned i)
{
	const struct ibv_sge *sge = &op->sge[i];
	struct mr *mr = mr_find(op->qp->pd, sge->lkey, sge->addr, sge->length, op->kind == OP_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
	if (!mr)
		count(device_for(op), COUNT_BAD_LOCAL_KEYS, 1);
	return mr;
}

/* Keys and handles are checked for each fragment, since they can go while the op is under way. */
static enum status check(const struct op *op)
{
	if (op->length > (op->kind == OP_SEND ? MAX_MESSAGE : settings.max_rma_size)) {
		count(device_for(op), COUNT_OVERSIZED, 1);
		return STATUS_BAD_LENGTH;
	}
	if (!op->qp->pd->handles[op->port])
		return STATUS_INVALID_AH;
	for (unsigned i = 0; i < op->sge_count; i++)
		if (!local_mr(op, i))
			return STATUS_INVALID_LKEY;
	return local_fate(op);
}

static void start_when_due(struct timer *t)
{
	struct op *op = OWNER(t, struct op, timer);
	struct device *d = device_for(op);
	if (d->held_read_bytes >= STALL_BYTES) {
		count(d, COUNT_STALLS, 1);
		list_append(&d->stalled, &op->queued);
		return;
	}
	struct link *link = link_to(op->port);
	if (link) {
		list_append(&link->ready, &op->queued);
		return;
	}
	op->status = check(op);
	if (op->status == STATUS_OK)
		op->status = STATUS_SILENCE;
	conclude(op);
}

void op_submit(struct op *op)
{
	op->fragments = op->length ? (op->length + FRAGMENT_SIZE - 1) / FRAGMENT_SIZE : 1;
	/* The last byte of a transfer is not the last to arrive. */
	op->first_fragment = settings.max_delay ? random_below(op->fragments) : 0;
	timer_start(&op->timer, random_delay(), start_when_due);
}

static void gather(const struct op *op, const struct flight *f, uint8_t *to)
{
	if (op->is_inline) {
		memcpy(to, op->inline_data, op->length);
	} else if (op->kind == OP_WRITE) {
		mr_load(local_mr(op, 0), op->sge[0].addr + f->offset, to, f->length);
	} else {
		for (unsigned i = 0; i < op->sge_count; to += op->sge[i++].length)
			mr_load(local_mr(op, i), op->sge[i].addr, to, op->sge[i].length);
	}
}

static void send_fragment(struct link *link, struct op *op)
{
	struct flight f = {.op = op, .offset = (op->first_fragment + op->sent) % op->fragments * FRAGMENT_SIZE};
	f.length = MIN(op->length - f.offset, FRAGMENT_SIZE);
	op->sent++;
	op->unanswered++;
	struct request r = {
		.addr = op->remote_addr, .total = op->length, .offset = f.offset, .length = f.length,
		.rkey = op->rkey, .imm = op->imm, .qkey = op->qkey, .qpn = op->qpn, .port = op->port,
		.source = device_for(op)->port, .source_qpn = op->qp->ibv.qp_base.qp_num,
		.kind = op->kind, .has_imm = op->has_imm, .last = op->sent == op->fragments,
		.unsolicited = op->qp->unsolicited, .is_retry = op->rnr_retries > 0,
	};
	buffer_append(&link->out, &r, sizeof r);
	if (op->kind != OP_READ) {
		gather(op, &f, buffer_reserve(&link->out, f.length));
		link->out.tail += f.length;
	}
	buffer_append(&link->flights, &f, sizeof f);
	link->flight_bytes += sizeof r + f.length;
}

/* Immediate data announces the whole write, so it waits until the rest has been accepted. */
static bool can_send(const struct op *op)
{
	unsigned left = op->fragments - op->sent;
	return op->status == STATUS_OK && left && !(left == 1 && op->has_imm && op->unanswered);
}

/* Queues an op that has more to send, or concludes one that has nothing left to wait for. */
static void advance(struct link *link, struct op *op)
{
	if (can_send(op)) {
		if (list_empty(&op->queued))
			list_append(&link->ready, &op->queued);
		return;
	}
	list_remove(&op->queued);
	if (!op->unanswered)
		conclude(op);
}

/* Ops take turns, a fragment each, so small ones overtake large ones. */
void initiator_transmit(struct link *link)
{
	while (!list_empty(&link->ready) && link->flight_bytes < link->window) {
		struct op *op = OWNER(link->ready.next, struct op, queued);
		list_remove(&op->queued);
		op->status = check(op);
		if (op->status == STATUS_OK)
			send_fragment(link, op);
		advance(link, op);
	}
}

static enum status accept_answer(const struct flight *f, enum status status, const uint8_t *bytes)
{
	const struct op *op = f->op;
	enum status fate = local_fate(op);
	if (fate != STATUS_OK)
		return fate;
	if (status != STATUS_SILENCE)
		device_for(op)->answered[op->port] = true;
	if (status != STATUS_OK || op->kind != OP_READ)
		return status;
	struct mr *mr = local_mr(op, 0);
	if (!mr)
		return STATUS_INVALID_LKEY;
	mr_store(mr, op->sge[0].addr + f->offset, bytes, f->length);
	return STATUS_OK;
}

static void end_oldest_flight(struct link *link, enum status status, const uint8_t *bytes)
{
	struct flight f;
	memcpy(&f, buffer_front(&link->flights), sizeof f);
	buffer_consume(&link->flights, sizeof f);
	link->flight_bytes -= sizeof(struct request) + f.length;

	struct op *op = f.op;
	op->unanswered--;
	if (!op->qp) {
		if (!op->unanswered)
			free(op);
		return;
	}
	if (op->status == STATUS_OK)
		op->status = accept_answer(&f, status, bytes);
	advance(link, op);
}

void initiator_take_answers(struct link *link)
{
	struct answer a;
	while (buffer_length(&link->in) >= sizeof a) {
		memcpy(&a, buffer_front(&link->in), sizeof a);
		if (buffer_length(&link->in) < sizeof a + a.length)
			return;
		end_oldest_flight(link, a.status, buffer_front(&link->in) + sizeof a);
		buffer_consume(&link->in, sizeof a + a.length);
	}
}

/* The host at the other end has exited. */
void initiator_lose(struct link *link)
{
	while (buffer_length(&link->flights))
		end_oldest_flight(link, STATUS_SILENCE, NULL);
	LIST_EACH(node, &link->ready) {
		struct op *op = OWNER(node, struct op, queued);
		op->status = STATUS_SILENCE;
		advance(link, op);
	}
}
