//go:build cgo && linux && (amd64 || arm64)

#include "ring.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <time.h>

static atomic_int max_level;

// The lock guards all that changes after weft_log_start. The eventfd is readable exactly while count > 0.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
	struct weft_log_record *records;
	size_t capacity, first, count, name_offset;
	uint64_t filtered_flag;
	int lost, fd;
} ring = {.fd = -1};

static int open_fd(void) {
	if (ring.fd < 0)
		ring.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return ring.fd;
}

int weft_log_fd(void) {
	pthread_mutex_lock(&lock);
	int fd = open_fd();
	pthread_mutex_unlock(&lock);
	return fd;
}

int weft_log_start(size_t capacity, size_t name_offset, uint64_t filtered_flag) {
	pthread_mutex_lock(&lock);
	ring.capacity = capacity;
	ring.name_offset = name_offset;
	ring.filtered_flag = filtered_flag;
	int ok = open_fd() >= 0 && (ring.records = calloc(capacity, sizeof *ring.records));
	pthread_mutex_unlock(&lock);
	return ok;
}

void weft_log_set_level(int level) {
	atomic_store(&max_level, level);
}

int weft_log_enabled(const void *provider, int level, int subsystem, uint64_t flags) {
	(void)provider;
	(void)subsystem;
	return level <= atomic_load_explicit(&max_level, memory_order_relaxed) && !(flags & ring.filtered_flag);
}

void weft_log_write(const void *provider, int level, int subsystem, const char *function, int line, const char *message) {
	int saved_errno = errno;
	const char *name = provider ? *(const char *const *)((const char *)provider + ring.name_offset) : NULL;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);

	pthread_mutex_lock(&lock);
	if (ring.count < ring.capacity) {
		struct weft_log_record *r = &ring.records[(ring.first + ring.count) % ring.capacity];
		r->seconds = now.tv_sec;
		r->nanoseconds = now.tv_nsec;
		r->level = level;
		r->subsystem = subsystem;
		r->line = line;
		snprintf(r->provider, sizeof r->provider, "%s", name ? name : "");
		snprintf(r->function, sizeof r->function, "%s", function ? function : "");
		snprintf(r->message, sizeof r->message, "%s", message ? message : "");
		if (ring.count++ == 0)
			eventfd_write(ring.fd, 1);
	} else if (ring.lost < INT32_MAX) {
		ring.lost++;
	}
	pthread_mutex_unlock(&lock);
	errno = saved_errno;
}

int weft_log_take(struct weft_log_record *record) {
	pthread_mutex_lock(&lock);
	int found = ring.count > 0;
	if (found) {
		eventfd_t value;
		*record = ring.records[ring.first];
		ring.first = (ring.first + 1) % ring.capacity;
		if (--ring.count == 0) {
			ring.first = 0; // a quiet log then touches only the first pages
			eventfd_read(ring.fd, &value);
		}
	}
	pthread_mutex_unlock(&lock);
	return found;
}

int weft_log_lost(void) {
	pthread_mutex_lock(&lock);
	int lost = ring.lost;
	ring.lost = 0;
	pthread_mutex_unlock(&lock);
	return lost;
}
