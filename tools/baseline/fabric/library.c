/*
 * Only the six set-up functions below are forwarded. The data path is inline in
 * libfabric's headers, so it costs what it does in a program linked as usual.
 */
#include "library.h"

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "program.h"

#if FI_MAJOR_VERSION != 1 || FI_MINOR_VERSION != 17
#error "the symbol versions below go with the struct layouts of libfabric 1.17's headers"
#endif

static void *library;

static void *find(const char *name, const char *version)
{
	void *symbol = dlvsym(library, name, version);
	if (!symbol)
		die("libfabric 1.17 or later is needed: %s", dlerror());
	return symbol;
}

#define REAL(function, version) ((__typeof__(function) *)find(#function, version))

void library_load(void)
{
	/* Keeps a library that Debian's libfabric links from taking over the signal handlers. */
	setenv("IPATH_NO_BACKTRACE", "1", 1);
	/* Left alone, tcp prefers the outward interface. */
	setenv("FI_TCP_IFACE", "lo", 1);

	const char *path = getenv("WEFT_LIBFABRIC");
	library = dlopen(path && *path ? path : "libfabric.so.1", RTLD_NOW);
	if (!library)
		die("%s; install libfabric, or name its file in WEFT_LIBFABRIC", dlerror());
}

uint32_t fi_version(void) { return REAL(fi_version, "FABRIC_1.0")(); }
const char *fi_strerror(int code) { return REAL(fi_strerror, "FABRIC_1.0")(code); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo, "FABRIC_1.3")(info); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo, "FABRIC_1.3")(info); }

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	return REAL(fi_getinfo, "FABRIC_1.3")(version, node, service, flags, hints, info);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return REAL(fi_fabric, "FABRIC_1.1")(attr, fabric, context);
}
