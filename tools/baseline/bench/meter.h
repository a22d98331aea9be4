/* Times one run: when it ends, its rate, and a sample of its latencies. */
#pragma once

#include "../fabric/program.h"
#include "options.h"

struct meter {
	uint64_t began, deadline, elapsed; /* in ns */
	uint64_t operations;
	unsigned stride, countdown; /* one operation in stride is timed */
	bool expired;               /* the latest timed one began after the deadline */
	size_t samples;
};

void meter_start(struct meter *meter, size_t size, double seconds);

/* Call it as an operation begins. It returns the time if this one is to be timed, and otherwise 0. */
static inline uint64_t meter_begin(struct meter *meter)
{
	if (--meter->countdown)
		return 0;
	meter->countdown = meter->stride;
	uint64_t now = now_ns();
	meter->expired = now >= meter->deadline;
	return now;
}

/* Records the end of an operation for which meter_begin returned a time. */
void meter_record(struct meter *meter, uint64_t began);

void meter_stop(struct meter *meter, uint64_t operations);

/* Prints the result. stack is libfabric's name for the providers in use. */
void meter_report(const struct meter *meter, const struct options *options, const char *stack, uint32_t version);
