#ifndef WEFT_LOGRING_H
#define WEFT_LOGRING_H

#include <stddef.h>
#include <stdint.h>

struct weft_log_record {
	int64_t seconds, nanoseconds;
	int level, subsystem, line;
	char provider[32];
	char function[96];
	char message[1024]; // as much as fi_log formats
};

int weft_log_start(size_t capacity, size_t name_offset, uint64_t filtered_flag);
int weft_log_fd(void);
void weft_log_set_level(int level);
int weft_log_take(struct weft_log_record *record);
int weft_log_lost(void);

// The two members of struct fi_ops_log that the ring provides.
int weft_log_enabled(const void *provider, int level, int subsystem, uint64_t flags);
void weft_log_write(const void *provider, int level, int subsystem, const char *function, int line, const char *message);

#endif
