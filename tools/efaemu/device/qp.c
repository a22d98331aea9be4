/* Queue pairs and their receive queues. */
#include "emu.h"

static int check_attributes(const struct ibv_qp_init_attr_ex *attr, const struct efadv_qp_init_attr *dv)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	if (attr->qp_type != IBV_QPT_DRIVER || dv->driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD)
		return EOPNOTSUPP;
	if (dv->flags & EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV && settings.needs_rx_cq_data)
		return EOPNOTSUPP;
	if (cap->max_send_wr > settings.send_depth || cap->max_recv_wr > settings.recv_depth ||
	    cap->max_send_sge > MAX_SEND_SGE || cap->max_recv_sge > MAX_RECV_SGE || cap->max_inline_data > MAX_INLINE)
		return EINVAL;
	return device_condition(pd_of(attr->pd)->device) == DEVICE_FAILED ? EIO : 0;
}

/* The lowest free number is taken, so that addresses are reused as early as they can be. */
static bool assign_number(struct qp *qp)
{
	struct device *d = qp->pd->device;
	for (unsigned qpn = 0; qpn < MAX_QPS; qpn++) {
		if (d->qps[qpn])
			continue;
		d->qps[qpn] = qp;
		qp->ibv.qp_base.qp_num = qpn;
		endpoint_reset(d, qpn);
		return true;
	}
	return false;
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
					 struct efadv_qp_init_attr *dv, uint32_t size)
{
	errno = check_attributes(attr, dv);
	if (errno)
		return NULL;
	struct qp *qp = allocate(sizeof *qp);
	qp->ibv.qp_base = (struct ibv_qp){
		.context = context,
		.qp_context = attr->qp_context,
		.pd = attr->pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.state = IBV_QPS_RESET,
		.qp_type = attr->qp_type,
	};
	post_install(&qp->ibv);
	qp->pd = pd_of(attr->pd);
	qp->cap = attr->cap;
	qp->unsolicited = dv->flags & EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV;
	qp->receives = allocate(qp->cap.max_recv_wr * sizeof *qp->receives);
	list_init(&qp->ops);
	list_init(&qp->batch);

	engine_lock();
	bool numbered = assign_number(qp);
	if (numbered) {
		cq_attach(qp);
		qp->pd->users++;
	}
	engine_unlock();
	if (numbered)
		return &qp->ibv.qp_base;
	free(qp->receives);
	free(qp);
	errno = ENOMEM;
	return NULL;
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp) { return &qp_of(qp)->ibv; }

/* No order is promised among the bytes of one operation. */
EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags) { return 0; }

EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	engine_lock();
	if (mask & IBV_QP_STATE)
		ibv->state = attr->qp_state;
	if (mask & IBV_QP_QKEY)
		qp_of(ibv)->qkey = attr->qkey;
	if (mask & IBV_QP_RNR_RETRY)
		qp_of(ibv)->rnr_retry = attr->rnr_retry;
	engine_unlock();
	return 0;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = qp_of(ibv);
	ibv_wr_abort(&qp->ibv);
	engine_lock();
	LIST_EACH(node, &qp->ops)
		op_abandon(OWNER(node, struct op, of_qp));
	cq_detach(qp);
	qp->pd->device->qps[ibv->qp_num] = NULL;
	qp->pd->users--;
	engine_unlock();
	free(qp->receives);
	free(qp);
	return 0;
}

static int post_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	if (qp->ibv.qp_base.state == IBV_QPS_RESET || (unsigned)wr->num_sge > qp->cap.max_recv_sge)
		return EINVAL;
	if (qp->receives_taken == qp->cap.max_recv_wr) {
		count(qp->pd->device, COUNT_FULL_QUEUES, 1);
		return ENOMEM;
	}
	struct receive *r = &qp->receives[(qp->receive_head + qp->receive_count++) % qp->cap.max_recv_wr];
	r->wr_id = wr->wr_id;
	r->sge_count = wr->num_sge;
	for (unsigned i = 0; i < r->sge_count; i++)
		r->sge[i] = wr->sg_list[i];
	qp->receives_taken++;
	return 0;
}

int qp_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err = 0;
	engine_lock();
	while (wr && !(err = post_receive(qp_of(qp), wr)))
		wr = wr->next;
	engine_unlock();
	if (err)
		*bad = wr;
	return err;
}

bool qp_take_receive(struct qp *qp, struct receive *out)
{
	if (!qp->receive_count)
		return false;
	*out = qp->receives[qp->receive_head];
	qp->receive_head = (qp->receive_head + 1) % qp->cap.max_recv_wr;
	qp->receive_count--;
	return true;
}
