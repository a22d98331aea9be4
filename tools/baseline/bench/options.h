/* The command line of weft-baseline. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum work { WORK_WRITE, WORK_READ, WORK_PINGPONG, WORK_RATE };

enum { MAX_DEPTH = 256 };

struct options {
	enum work work;
	const char *work_name, *provider, *endpoint;
	size_t size, depth;
	double seconds;
	bool one_place, json;
};

/* Returns checked options with their defaults filled in, or exits. */
struct options parse_options(int argc, char **argv);
