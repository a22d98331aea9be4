/* Finding, opening and describing devices; protection domains and address handles. */
#include <fcntl.h>

#include "emu.h"

#undef ibv_query_port

enum { VENDOR_AMAZON = 0x1d0f, PART_WITHOUT_UNSOLICITED = 0xefa1, PART_WITH_UNSOLICITED = 0xefa2, FIRST_BUS = 16 };

/* A GID is this prefix, the zone, and the port, high byte first. */
static const uint8_t gid_prefix[13] = {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0x0e, 0xfa, 0, 0xff, 0xfe};

struct device devices[MAX_DEVICES];

union ibv_gid port_gid(port_t port)
{
	union ibv_gid gid;
	memcpy(gid.raw, gid_prefix, sizeof gid_prefix);
	gid.raw[13] = settings.zone;
	gid.raw[14] = port >> 8;
	gid.raw[15] = port & 0xff;
	return gid;
}

/* Runs at first use, so that a preloaded shell or compiler never joins the network. */
static void join_network(void)
{
	settings_load();
	int dir = open(settings.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0)
		fatal(settings.dir);
	control_open(dir);
	unsigned host = links_open(dir);
	for (unsigned i = 0; i < settings.devices; i++) {
		struct device *d = &devices[i];
		d->index = i;
		d->port = host * MAX_DEVICES + i;
		list_init(&d->lagging);
		list_init(&d->stalled);
		d->ibv.node_type = IBV_NODE_UNSPECIFIED;
		d->ibv.transport_type = IBV_TRANSPORT_UNSPECIFIED;
		snprintf(d->ibv.name, sizeof d->ibv.name, "rdmap%us27", FIRST_BUS + i);
		snprintf(d->ibv.dev_name, sizeof d->ibv.dev_name, "uverbs%u", i);
		snprintf(d->ibv.dev_path, sizeof d->ibv.dev_path, "%s/class/infiniband_verbs/uverbs%u", settings.sysfs, i);
		snprintf(d->ibv.ibdev_path, sizeof d->ibv.ibdev_path, "%s/class/infiniband/rdmap%us27", settings.sysfs, FIRST_BUS + i);
	}
	engine_start();
}

EXPORT struct ibv_device **ibv_get_device_list(int *n)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, join_network);
	struct ibv_device **list = allocate((settings.devices + 1) * sizeof *list);
	for (unsigned i = 0; i < settings.devices; i++)
		list[i] = &devices[i].ibv;
	if (n)
		*n = settings.devices;
	return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }
EXPORT const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void) { return IBV_FORK_UNNEEDED; }
EXPORT int ibv_fork_init(void) { return 0; }

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	if (settings.denied >> OWNER(device, struct device, ibv)->index & 1) {
		errno = EACCES;
		return NULL;
	}
	struct ibv_context *context = allocate(sizeof *context);
	context->device = device;
	context->cmd_fd = context->async_fd = -1;
	context->num_comp_vectors = settings.no_channel ? 1 : 32;
	context->ops.post_recv = qp_post_recv;
	context->ops.req_notify_cq = cq_request_notify;
	return context;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	free(context);
	return 0;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){
		.fw_ver = "0.0.0.0",
		.node_guid = port_gid(device_of(context)->port).global.interface_id,
		.max_mr_size = UINT64_C(96) << 30,
		.page_size_cap = ~UINT64_C(4095),
		.vendor_id = VENDOR_AMAZON,
		.vendor_part_id = settings.needs_rx_cq_data ? PART_WITHOUT_UNSOLICITED : PART_WITH_UNSOLICITED,
		.max_qp = MAX_QPS,
		.max_qp_wr = settings.send_depth,
		.max_sge = MAX_SEND_SGE,
		.max_sge_rd = 1,
		.max_cq = 2 * MAX_QPS,
		.max_cqe = 1 << 20,
		.max_mr = MAX_MRS,
		.max_pd = MAX_QPS,
		.max_ah = MAX_PORTS,
		.max_pkeys = 1,
		.phys_port_cnt = 1,
	};
	return 0;
}

EXPORT int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size)
{
	struct efadv_device_attr all = {
		.max_sq_wr = settings.send_depth,
		/* The device counts receive descriptors, one for each scatter entry. */
		.max_rq_wr = settings.recv_depth * MAX_RECV_SGE,
		.max_sq_sge = MAX_SEND_SGE,
		.max_rq_sge = MAX_RECV_SGE,
		.inline_buf_size = MAX_INLINE,
		.device_caps = EFADV_DEVICE_ATTR_CAPS_RNR_RETRY | EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID,
		.max_rdma_size = settings.no_rdma_read ? 0 : settings.max_rma_size,
	};
	if (!settings.no_rdma_read)
		all.device_caps |= EFADV_DEVICE_ATTR_CAPS_RDMA_READ;
	if (!settings.no_rdma_write)
		all.device_caps |= EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE;
	if (!settings.needs_rx_cq_data && !settings.no_rdma_write)
		all.device_caps |= EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV;
	memset(attr, 0, size);
	memcpy(attr, &all, MIN(size, sizeof all));
	return 0;
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat)
{
	enum { WIDTH_4X = 2, SPEED_EDR = 32 };
	if (port != 1)
		return EINVAL;
	struct ibv_port_attr attr = {
		.state = device_condition(device_of(context)) == DEVICE_FAILED ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = 1,
		.max_msg_sz = MAX_MESSAGE,
		.pkey_tbl_len = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
	};
	/* This symbol's structure ends before the members that later releases added. */
	memcpy(compat, &attr, offsetof(struct ibv_port_attr, flags));
	return 0;
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	if (port != 1 || index != 0) {
		errno = EINVAL;
		return -1;
	}
	*gid = port_gid(device_of(context)->port);
	return 0;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct device *d = device_of(context);
	if (settings.unopenable >> d->index & 1 || device_condition(d) == DEVICE_FAILED) {
		errno = EIO;
		return NULL;
	}
	struct pd *pd = allocate(sizeof *pd);
	pd->ibv.context = context;
	pd->device = d;
	return &pd->ibv;
}

EXPORT int ibv_dealloc_pd(struct ibv_pd *ibv)
{
	engine_lock();
	bool busy = pd_of(ibv)->users;
	engine_unlock();
	if (busy)
		return EBUSY;
	free(pd_of(ibv));
	return 0;
}

EXPORT struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	const uint8_t *gid = attr->grh.dgid.raw;
	unsigned port = gid[14] << 8 | gid[15];
	if (memcmp(gid, gid_prefix, sizeof gid_prefix) || gid[13] != settings.zone || port >= MAX_PORTS) {
		errno = EINVAL;
		return NULL;
	}
	struct ah *ah = allocate(sizeof *ah);
	*ah = (struct ah){.ibv = {.context = pd->context, .pd = pd}, .port = port};
	engine_lock();
	pd_of(pd)->handles[port]++;
	pd_of(pd)->users++;
	engine_unlock();
	return &ah->ibv;
}

EXPORT int ibv_destroy_ah(struct ibv_ah *ibv)
{
	struct ah *ah = OWNER(ibv, struct ah, ibv);
	engine_lock();
	pd_of(ibv->pd)->handles[ah->port]--;
	pd_of(ibv->pd)->users--;
	engine_unlock();
	free(ah);
	return 0;
}

EXPORT int efadv_query_ah(struct ibv_ah *ibv, struct efadv_ah_attr *attr, uint32_t size)
{
	if (size < sizeof *attr)
		return EINVAL;
	memset(attr, 0, size);
	attr->ahn = OWNER(ibv, struct ah, ibv)->port;
	return 0;
}
