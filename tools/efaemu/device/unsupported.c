/* Calls that libfabric may make and that must not reach the real libraries with an emulated handle. */
#include "emu.h"

static void *unsupported(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

/* These two failing keeps the provider off the hardware's rings, which are not emulated. */
EXPORT int efadv_query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t size) { return EOPNOTSUPP; }
EXPORT int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq, uint32_t size) { return EOPNOTSUPP; }

EXPORT int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t size) { return EOPNOTSUPP; }
EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey) { return EOPNOTSUPP; }
EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr) { return unsupported(); }
EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr) { return unsupported(); }

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *user, struct ibv_comp_channel *channel, int vector)
{
	return unsupported();
}
