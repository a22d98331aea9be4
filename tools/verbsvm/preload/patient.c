/*
 * Gives each connection in the guest an acknowledgement timeout that never expires.
 *
 * Soft-RoCE does not stop that timer when an answer comes, so every two seconds
 * it sends again whatever is in flight just then. Since Linux 6.0 a fenced atomic
 * that is sent again waits for itself for ever, and libfabric fences every atomic.
 * The guest's network loses nothing, so it needs no such timer.
 */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

enum { LEVEL_ID = 0, ACK_TIMEOUT = 3 };

/* The library comes with libfabric, whose symbols are not global. */
static void *real(const char *name) { return dlsym(dlopen("librdmacm.so.1", RTLD_LAZY), name); }

static int call_patiently(const char *name, void *id, void *parameters)
{
	int (*set_option)(void *, int, int, void *, size_t) = real("rdma_set_option");
	int (*call)(void *, void *) = real(name);
	uint8_t exponent = 30; /* 73 minutes */
	if (set_option(id, LEVEL_ID, ACK_TIMEOUT, &exponent, sizeof exponent))
		return -1;
	return call(id, parameters);
}

int rdma_connect(void *id, void *parameters) { return call_patiently("rdma_connect", id, parameters); }

int rdma_accept(void *id, void *parameters) { return call_patiently("rdma_accept", id, parameters); }
