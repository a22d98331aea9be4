package table

// The default symbol versions of rdma-core 65, as `readelf --dyn-syms` shows them. A
// function that is not listed is bound at the installed library's default version.

var verbsVersions = []SymbolVersion{
	{"IBVERBS_1.0", []string{"ibv_create_comp_channel", "ibv_destroy_comp_channel", "ibv_rate_to_mult", "mult_to_ibv_rate"}},
	{"IBVERBS_1.1", []string{
		"ibv_ack_async_event", "ibv_ack_cq_events", "ibv_alloc_pd", "ibv_attach_mcast", "ibv_close_device",
		"ibv_create_ah", "ibv_create_ah_from_wc", "ibv_create_cq", "ibv_create_qp", "ibv_create_srq",
		"ibv_dealloc_pd", "ibv_dereg_mr", "ibv_destroy_ah", "ibv_destroy_cq", "ibv_destroy_qp",
		"ibv_destroy_srq", "ibv_detach_mcast", "ibv_event_type_str", "ibv_fork_init", "ibv_free_device_list",
		"ibv_get_async_event", "ibv_get_cq_event", "ibv_get_device_guid", "ibv_get_device_list", "ibv_get_device_name",
		"ibv_init_ah_from_wc", "ibv_modify_qp", "ibv_modify_srq", "ibv_node_type_str", "ibv_open_device",
		"ibv_port_state_str", "ibv_query_device", "ibv_query_gid", "ibv_query_pkey", "ibv_query_port",
		"ibv_query_qp", "ibv_query_srq", "ibv_rate_to_mbps", "ibv_reg_mr", "ibv_rereg_mr",
		"ibv_resize_cq", "ibv_resolve_eth_l2_from_gid", "ibv_wc_status_str", "mbps_to_ibv_rate",
	}},
	{"IBVERBS_1.5", []string{"ibv_get_pkey_index"}},
	{"IBVERBS_1.6", []string{"ibv_qp_to_qp_ex"}},
	{"IBVERBS_1.7", []string{"ibv_reg_mr_iova"}},
	{"IBVERBS_1.8", []string{"ibv_reg_mr_iova2"}},
	{"IBVERBS_1.9", []string{"ibv_get_device_index"}},
	{"IBVERBS_1.10", []string{
		"ibv_import_device", "ibv_import_mr", "ibv_import_pd", "ibv_query_ece", "ibv_set_ece",
		"ibv_unimport_mr", "ibv_unimport_pd",
	}},
	{"IBVERBS_1.11", []string{"_ibv_query_gid_ex", "_ibv_query_gid_table"}},
	{"IBVERBS_1.12", []string{"ibv_reg_dmabuf_mr"}},
	{"IBVERBS_1.13", []string{"ibv_import_dm", "ibv_is_fork_initialized", "ibv_unimport_dm"}},
	{"IBVERBS_1.14", []string{"ibv_query_qp_data_in_order"}},
	{"IBVERBS_1.15", []string{"ibv_alloc_dmah", "ibv_dealloc_dmah", "ibv_reg_mr_ex"}},
	{"IBVERBS_1.16", []string{"ibv_dm_export_dmabuf_fd", "ibv_query_port_speed"}},
	{"IBVERBS_1.17", []string{"ibv_alloc_buf", "ibv_free_buf", "ibv_reg_buf_mr"}},
	{"IBVERBS_1.18", []string{
		"_ibv_query_comp_cntr_caps", "ibv_create_comp_cntr", "ibv_destroy_comp_cntr", "ibv_export_buf_dmabuf_fd", "ibv_inc_comp_cntr",
		"ibv_inc_err_comp_cntr", "ibv_qp_attach_comp_cntr", "ibv_read_comp_cntr", "ibv_read_err_comp_cntr", "ibv_set_comp_cntr",
		"ibv_set_err_comp_cntr",
	}},
	// Its version, IBVERBS_PRIVATE_N, changes with the drivers' ABI.
	{"", []string{"ibv_wr_opcode_str"}},
}

var rdmacmVersions = []SymbolVersion{
	{"RDMACM_1.0", []string{
		"rdma_accept", "rdma_ack_cm_event", "rdma_bind_addr", "rdma_connect", "rdma_create_ep",
		"rdma_create_event_channel", "rdma_create_id", "rdma_create_qp", "rdma_create_qp_ex", "rdma_destroy_ep",
		"rdma_destroy_event_channel", "rdma_destroy_id", "rdma_destroy_qp", "rdma_disconnect", "rdma_event_str",
		"rdma_free_devices", "rdma_freeaddrinfo", "rdma_get_cm_event", "rdma_get_devices", "rdma_get_dst_port",
		"rdma_get_request", "rdma_get_src_port", "rdma_getaddrinfo", "rdma_join_multicast", "rdma_leave_multicast",
		"rdma_listen", "rdma_migrate_id", "rdma_notify", "rdma_reject", "rdma_resolve_addr",
		"rdma_resolve_route", "rdma_set_option",
	}},
	{"RDMACM_1.1", []string{"rdma_join_multicast_ex"}},
	{"RDMACM_1.2", []string{"rdma_establish", "rdma_init_qp_attr"}},
	{"RDMACM_1.3", []string{"rdma_get_remote_ece", "rdma_reject_ece", "rdma_set_local_ece"}},
	{"RDMACM_1.4", []string{"rdma_query_addrinfo", "rdma_resolve_addrinfo", "rdma_write_cm_event"}},
}

var efadvVersions = []SymbolVersion{
	{"EFA_1.0", []string{"efadv_create_driver_qp"}},
	{"EFA_1.1", []string{"efadv_create_qp_ex", "efadv_query_ah", "efadv_query_device"}},
	{"EFA_1.2", []string{"efadv_cq_from_ibv_cq_ex", "efadv_create_cq"}},
	{"EFA_1.3", []string{"efadv_query_mr"}},
	{"EFA_1.4", []string{"efadv_query_cq", "efadv_query_qp_wqs"}},
	{"EFA_1.5", []string{"efadv_get_max_rq_depth", "efadv_get_max_sq_depth"}},
	{"EFA_1.6", []string{"efadv_qp_from_ibv_qp_ex"}},
	{"EFA_1.7", []string{"efadv_create_comp_cntr"}},
}
