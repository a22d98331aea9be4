/* The lock, the timers, and the thread that makes the device work while nobody polls it. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <time.h>

#include "emu.h"

#define NEVER UINT64_MAX
enum { AT_ONCE = 1, NANOSECONDS = 1000000000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint waiters;
static int alarm_fd = -1;
static uint64_t alarm_due = NEVER;
static _Atomic uint64_t work_due = NEVER;

/* A binary heap, earliest first, that starts at slot 1. */
static struct timer **heap;
static size_t heap_count, heap_capacity;

static uint64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return (uint64_t)t.tv_sec * NANOSECONDS + t.tv_nsec;
}

static void heap_set(size_t slot, struct timer *t)
{
	heap[slot] = t;
	t->slot = slot;
}

/* Puts t in the heap, starting from a vacant slot. */
static void heap_place(size_t slot, struct timer *t)
{
	for (; slot > 1 && heap[slot / 2]->due > t->due; slot /= 2)
		heap_set(slot, heap[slot / 2]);
	for (size_t child; (child = 2 * slot) <= heap_count; slot = child) {
		if (child < heap_count && heap[child + 1]->due < heap[child]->due)
			child++;
		if (heap[child]->due >= t->due)
			break;
		heap_set(slot, heap[child]);
	}
	heap_set(slot, t);
}

void timer_start(struct timer *t, uint64_t delay, void (*fire)(struct timer *))
{
	if (heap_count + 2 > heap_capacity) {
		heap_capacity = 2 * heap_capacity + 64;
		heap = realloc(heap, heap_capacity * sizeof *heap);
		if (!heap)
			fatal("grow the timer heap");
	}
	t->due = now() + delay;
	t->fire = fire;
	heap_place(++heap_count, t);
}

void timer_stop(struct timer *t)
{
	if (!t->slot)
		return;
	struct timer *last = heap[heap_count--];
	if (last != t)
		heap_place(t->slot, last);
	t->slot = 0;
}

void engine_lock(void)
{
	waiters++;
	pthread_mutex_lock(&lock);
	waiters--;
}

static uint64_t next_due(void) { return links_busy() ? AT_ONCE : heap_count ? heap[1]->due : NEVER; }

/* Setting the alarm also clears it, so it is never read. */
static void set_alarm(uint64_t due)
{
	struct itimerspec when = {0};
	if (due != NEVER)
		when.it_value = (struct timespec){due / NANOSECONDS, due % NANOSECONDS};
	if (due != alarm_due && timerfd_settime(alarm_fd, TFD_TIMER_ABSTIME, &when, NULL))
		fatal("set the alarm");
	alarm_due = due;
}

/* Only the device's thread moves the alarm later: waking early costs less than setting it for each op. */
void engine_unlock(void)
{
	work_due = next_due();
	if (work_due < alarm_due)
		set_alarm(work_due);
	pthread_mutex_unlock(&lock);
}

static void step(void)
{
	for (uint64_t t = now(); heap_count && heap[1]->due <= t;) {
		struct timer *timer = heap[1];
		timer_stop(timer);
		timer->fire(timer);
	}
	links_progress();
}

/* A thread that spins on an empty queue would otherwise take the core that the device's thread needs. */
void engine_assist(void)
{
	struct pollfd sockets = {.fd = links_fd(), .events = POLLIN};
	if (work_due > now() && poll(&sockets, 1, 0) <= 0)
		return;
	if (waiters || pthread_mutex_trylock(&lock))
		return;
	step();
	engine_unlock();
}

static void *run(void *unused)
{
	struct pollfd fds[] = {{.fd = alarm_fd, .events = POLLIN}, {.fd = links_fd(), .events = POLLIN}};
	for (;;) {
		if (poll(fds, 2, -1) < 0 && errno != EINTR)
			fatal("wait for work");
		/* The mutex is not fair, and a long transfer must not shut out posts and polls. */
		for (int turns = 0; waiters && turns < 4; turns++)
			sched_yield();
		engine_lock();
		step();
		set_alarm(next_due());
		engine_unlock();
	}
	return unused;
}

void engine_start(void)
{
	alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (alarm_fd < 0)
		fatal("create the alarm");

	/* The thread inherits this mask, so the program's signals never land on it. */
	sigset_t all, saved;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	errno = pthread_create(&thread, NULL, run, NULL);
	if (errno)
		fatal("start the device's thread");
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_setname_np(thread, "efaemu");
	pthread_detach(thread);
}
