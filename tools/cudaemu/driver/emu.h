/* What the parts of the stand-in driver share. One lock guards it all; copies run outside it. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Has the header declare each version of a function under its symbol. */
#define __CUDA_API_VERSION_INTERNAL
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#define EXPORT __attribute__((visibility("default")))

enum { GPUS = 2 };

struct CUctx_st {
	int retained;
	unsigned flags;
};

enum counter { ALLOCATIONS, PINNED_BYTES, IMPORTS, STREAMS, EVENTS, COPY_CALLS, COPIED_BYTES, FLUSHES, COUNTERS };
extern int64_t counters[COUNTERS];

extern pthread_mutex_t lock;
static inline void unlock(int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

/* Starts a call that needs a current context. */
#define IN_CONTEXT \
	LOCKED; \
	if (current_gpu() < 0) \
		return CUDA_ERROR_INVALID_CONTEXT

/* Starts one that may not be made while another thread captures a graph, unless this thread has asked to. */
#define NOT_IN_CAPTURE \
	if (spoils_capture()) \
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
bool spoils_capture(void);

/* Returns the ordinal of the thread's context, or -1. */
int current_gpu(void);
long setting(const char *name, long otherwise);
/* Ends the process for a misuse that a real driver would let corrupt memory. */
_Noreturn void violation(const char *what);

/* A range that the driver knows: pinned host memory, or a GPU's. */
struct range;
/* Returns the range that holds all of the bytes, and keeps it from being freed until range_release; or NULL. */
struct range *range_hold(CUdeviceptr p, size_t length);
void range_release(struct range *r);
bool range_syncs(CUdeviceptr p);
bool range_on_host(const struct range *r);
/* These are the GPU's own accesses. They need a hold, and no lock. */
void range_copy(struct range *to, CUdeviceptr to_at, struct range *from, CUdeviceptr from_at, size_t length);
void range_set(struct range *to, CUdeviceptr at, unsigned char value, size_t length);
