/* How both programs fail, read numbers and tell the time. */
#pragma once

#include <stdint.h>
#include <time.h>

#define EXIT_USAGE 2

/* Prints the message after the program's name, and exits with status. */
_Noreturn void quit(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define die(...) quit(1, __VA_ARGS__)

/* Reads a decimal number from least to most, or exits with a message that names what. */
uint64_t parse_number(const char *what, const char *text, uint64_t least, uint64_t most);

static inline uint64_t now_ns(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (uint64_t)t.tv_sec * 1000000000 + (uint64_t)t.tv_nsec;
}
