package table

import "github.com/weft-fabric/weft/gen/internal/model"

// Libfabric is package sys.
var Libfabric = &Library{
	Name: "libfabric", Project: "libfabric", Dir: "sys", Package: "sys",
	Oldest: model.NewRelease(1, 17),

	Roots:    Patterns{"rdma/fabric.h", "rdma/fi_*.h", "rdma/providers/fi_*.h"},
	Owns:     Patterns{"rdma/fabric.h", "rdma/fi_*.h", "rdma/providers/fi_*.h"},
	Optional: Patterns{"rdma/fi_ext_*.h", "rdma/fi_*_ext.h"},
	SkippedHeaders: []Skip{
		{Patterns{"rdma/fi_direct*.h"}, "only for a build that has one provider compiled into the application"},
		{Patterns{"rdma/fi_xpu_device*.h"}, "code that runs on a GPU"},
		{Patterns{"rdma/fi_ext_usnic.h"}, "packed structs, and functions that the library does not export"},
	},
	// fi_profile.h uses container_of, which fabric.h no longer defines.
	Prelude: "#define container_of(ptr, type, field) ((type *) ((char *)ptr - offsetof(type, field)))\n",

	Prefixes: []string{"fi_"},
	Skips: []Skip{
		{Patterns{"FI_DEPRECATED_*", "FI_FORMAT_PRINTF", "EXTERNALLY_VISIBLE", "FI_EXT_INI"}, "an attribute for the C compiler"},
		{Patterns{"FI_CHECK_OP", "count_of"}, "takes a C type or member; translated where inline functions use it"},
		{
			Patterns{"FI_LOG", "FI_LOG_SPARSE", "FI_WARN", "FI_WARN_*", "FI_TRACE", "FI_INFO", "FI_DBG", "FI_DBG_TRACE", "fi_log", "fi_param_define"},
			"variadic, and meant for providers",
		},
	},
	Macros: []Macro{
		{"uint32_t", "FI_VERSION", "uint32_t major, uint32_t minor"},
		{"uint32_t", "FI_MAJOR", "uint32_t version"},
		{"uint32_t", "FI_MINOR", "uint32_t version"},
		{"_Bool", "FI_VERSION_GE", "uint32_t v1, uint32_t v2"},
		{"_Bool", "FI_VERSION_LT", "uint32_t v1, uint32_t v2"},
	},
	// Some providers make a descriptor from a small integer, which Go's runtime
	// would take for a corrupt pointer.
	Retypes: []Retype{
		{Patterns{"desc", "*_desc"}, "unsafe.Pointer", "Desc"},
		{Patterns{"desc", "*_desc"}, "*unsafe.Pointer", "*Desc"},
	},
	TypedConstants: []TypedConstant{
		{Names: Patterns{"FI_ADDR_UNSPEC", "FI_ADDR_NOTAVAIL"}, Type: "Addr"},
		{Names: Patterns{"FI_ERRNO_*"}},
		{Header: "rdma/fi_errno.h", Names: Patterns{"FI_E*"}, Type: "Errno"},
	},

	NegatedErrors: true,
	PostsOn:       "*FidEp",
	Conventions: map[model.Convention]Patterns{
		model.Count:  {"fi_av_insert", "fi_av_insertsvc", "fi_av_insertsym", "fi_poll", "fi_?x_size_left"},
		model.Status: {"fi_cancel", "fi_profile_read_u64"},
		model.Value:  {"fi_log_enabled", "fi_log_ready"},
	},
	Releasers: Patterns{"fi_freeinfo", "fi_freeparams"},
	// No call that takes a context is here: the provider keeps the context and the buffers.
	Borrowers: Patterns{
		"fi_cq_read*", "fi_cq_sread*", "fi_cq_signal", "fi_eq_read*", "fi_eq_sread", "fi_trywait",
		"fi_cntr_read*", "fi_cntr_add*", "fi_cntr_set*", "fi_cntr_wait",
		"fi_inject", "fi_injectdata", "fi_inject_write", "fi_inject_writedata", "fi_inject_atomic", "fi_tinject", "fi_tinjectdata",
		"fi_getname", "fi_getpeer", "fi_getopt", "fi_av_lookup",
	},
	NullableStrings: Patterns{"node", "service"},
	// 2.6 copies as much of an fi_mr_attr as it knows, whatever API was asked for.
	Padded: []string{"*MrAttr"},

	Overview:   "fabric(7)",
	Parameters: libfabricParameters,
	SymbolVersions: []SymbolVersion{
		{"FABRIC_1.0", []string{"fi_version", "fi_strerror", "fi_tostr", "fi_log_enabled", "fi_param_get", "fi_getparams", "fi_freeparams"}},
		{"FABRIC_1.1", []string{"fi_fabric"}},
		{"FABRIC_1.4", []string{"fi_tostr_r"}},
		{"FABRIC_1.5", []string{"fi_open"}},
		{"FABRIC_1.6", []string{"fi_log_ready"}},
		{"FABRIC_1.8", []string{"fi_fabric2"}},
	},
	InfoSymbols: []string{"fi_getinfo", "fi_dupinfo", "fi_freeinfo"},
	// For a new release, look for fi_getinfo in its libfabric.map.in.
	InfoVersions: []InfoVersion{
		{model.NewRelease(1, 17), model.NewRelease(1, 19), "FABRIC_1.3"},
		{model.NewRelease(1, 20), model.NewRelease(1, 22), "FABRIC_1.7"},
		{model.NewRelease(2, 0), model.NewRelease(2, 4), "FABRIC_1.8"},
		{model.NewRelease(2, 5), model.NewRelease(2, 6), "FABRIC_1.9"},
	},
}
