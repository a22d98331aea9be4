package table

import "github.com/weft-fabric/weft/gen/internal/model"

var oldestRDMACore = model.NewRelease(44, 0)

// Verbs is package sys/verbs.
var Verbs = &Library{
	Name: "verbs", Project: "rdma-core", Dir: "sys/verbs", Package: "verbs",
	Oldest: oldestRDMACore,

	Roots: Patterns{"infiniband/verbs.h", "infiniband/sa.h"},
	Owns:  Patterns{"infiniband/*.h"},
	SkippedHeaders: []Skip{
		{Patterns{"infiniband/ib_user_ioctl_verbs.h"}, "the kernel's interface; what verbs_api.h renames is bound under its ibv_ name"},
	},

	Prefixes: []string{"ibv_"},
	Skips: []Skip{
		{Patterns{"vext_field_avail", "verbs_get_ctx_op", "RDMA_UAPI_PTR"}, "takes a C type or member; translated where the headers use it"},
	},
	Macros: []Macro{
		{"int", "ibv_query_port", "struct ibv_context *context, uint8_t port_num, struct ibv_port_attr *port_attr"},
		{"struct ibv_mr *", "ibv_reg_mr", "struct ibv_pd *pd, void *addr, size_t length, int access"},
		{"struct ibv_mr *", "ibv_reg_mr_iova", "struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access"},
	},

	Conventions: map[model.Convention]Patterns{
		model.Count: {"ibv_poll_cq", "ibv_get_device_index", "ibv_get_pkey_index", "ibv_*_dmabuf_fd"},
		model.Value: {"ibv_rate_to_*", "ibv_query_qp_data_in_order"},
		model.Coded: {"ibv_rereg_mr"},
	},
	Releasers: Patterns{"ibv_free_device_list", "ibv_ack_*"},
	// A work request is copied as it is posted, and names its buffers by number.
	Borrowers: Patterns{
		"ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv", "ibv_post_wq_recv",
		"ibv_poll_cq", "ibv_req_notify_cq", "ibv_start_poll", "ibv_next_poll", "ibv_end_poll", "ibv_wc_read_*",
		"ibv_wr_start", "ibv_wr_complete", "ibv_wr_abort", "ibv_wr_send", "ibv_wr_send_imm", "ibv_wr_send_inv",
		"ibv_wr_rdma_*", "ibv_wr_atomic_cmp_swp", "ibv_wr_atomic_fetch_add", "ibv_wr_set_*",
		"ibv_get_cq_event",
	},
	SymbolVersions: verbsVersions,
}

// RDMACM is package sys/rdmacm.
var RDMACM = &Library{
	Name: "rdmacm", Project: "rdma-core", Dir: "sys/rdmacm", Package: "rdmacm",
	Imports: Verbs, Oldest: oldestRDMACore,

	Roots:    Patterns{"rdma/rdma_cma.h"},
	Owns:     Patterns{"rdma/rdma_*.h"},
	Prefixes: []string{"rdma_"},

	Conventions:     map[model.Convention]Patterns{model.Coded: {"rdma_getaddrinfo"}},
	Releasers:       Patterns{"rdma_destroy_event_channel", "rdma_destroy_ep", "rdma_destroy_qp", "rdma_free_devices", "rdma_freeaddrinfo"},
	NullableStrings: Patterns{"node", "service"},
	Overview:        "rdma_cm(7)",
	SymbolVersions:  rdmacmVersions,
}

// EFADV is package sys/efadv.
var EFADV = &Library{
	Name: "efadv", Project: "rdma-core", Dir: "sys/efadv", Package: "efadv",
	Imports: Verbs, Oldest: oldestRDMACore,

	Roots:    Patterns{"infiniband/efadv.h"},
	Owns:     Patterns{"infiniband/efa*.h"},
	Prefixes: []string{"efadv_"},

	Conventions:    map[model.Convention]Patterns{model.Count: {"efadv_get_max_?q_depth"}},
	Borrowers:      Patterns{"efadv_wc_*", "efadv_wr_*"},
	Overview:       "efadv(7)",
	SymbolVersions: efadvVersions,
}
