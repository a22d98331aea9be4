#include "meter.h"

#include <inttypes.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * Reading the clock costs a tenth of a small shm operation, so few of those are
 * timed. The stride is prime, so as not to keep time with the depth.
 */
enum { SMALL_SIZE = 64 << 10, SMALL_STRIDE = 61, MAX_SAMPLES = 1 << 18 };

/* The latest samples, in ns. */
static uint64_t latencies[MAX_SAMPLES];

void meter_start(struct meter *meter, size_t size, double seconds)
{
	memset(latencies, 0, sizeof latencies); /* takes the page faults now */
	*meter = (struct meter){ .began = now_ns(), .stride = size < SMALL_SIZE ? SMALL_STRIDE : 1, .countdown = 1 };
	meter->deadline = meter->began + (uint64_t)(seconds * 1e9);
}

void meter_record(struct meter *meter, uint64_t began)
{
	latencies[meter->samples++ % MAX_SAMPLES] = now_ns() - began;
}

void meter_stop(struct meter *meter, uint64_t operations)
{
	meter->elapsed = now_ns() - meter->began;
	meter->operations = operations;
}

static int ascending(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
	return (x > y) - (x < y);
}

void meter_report(const struct meter *meter, const struct options *o, const char *stack, uint32_t version)
{
	size_t count = meter->samples < MAX_SAMPLES ? meter->samples : MAX_SAMPLES;
	qsort(latencies, count, sizeof *latencies, ascending);
	/* A ping-pong's samples are round trips, and its latency is one way. */
	double ns_per_us = o->work == WORK_PINGPONG ? 2e3 : 1e3;
	double p50 = (double)latencies[count / 2] / ns_per_us, p99 = (double)latencies[count * 99 / 100] / ns_per_us;
	double seconds = (double)meter->elapsed / 1e9;
	double ops_per_s = (double)meter->operations / seconds, gb_per_s = ops_per_s * (double)o->size / 1e9;

	if (!o->json) {
		printf("%s of %zu bytes, depth %zu, on %s %s (libfabric %u.%u): %.3f GB/s, %.0f ops/s, p50 %.2f us, p99 %.2f us\n",
		       o->work_name, o->size, o->depth, stack, o->endpoint, FI_MAJOR(version), FI_MINOR(version),
		       gb_per_s, ops_per_s, p50, p99);
		return;
	}
	printf("{\"benchmark\": \"%s\", \"provider\": \"%s\", \"endpoint\": \"%s\", \"size\": %zu, \"depth\": %zu, "
	       "\"libfabric\": \"%u.%u\", \"stack\": \"%s\", \"operations\": %" PRIu64 ", \"seconds\": %.9g, "
	       "\"gb_per_s\": %.6g, \"ops_per_s\": %.9g, \"latency_us_p50\": %.3f, \"latency_us_p99\": %.3f, "
	       "\"allocs_per_op\": 0}\n",
	       o->work_name, o->provider, o->endpoint, o->size, o->depth, FI_MAJOR(version), FI_MINOR(version), stack,
	       meter->operations, seconds, gb_per_s, ops_per_s, p50, p99);
}
