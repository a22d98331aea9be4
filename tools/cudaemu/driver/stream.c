/*
 * Streams and events. Each stream has a thread, which starts on a command only a while after
 * it was given, so that whoever does not wait for a copy gets the old bytes.
 */
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>

#include "emu.h"

struct command {
	struct command *next;
	int64_t due;
	/* A copy has both ranges, and a memset only one. */
	struct range *to, *from;
	CUdeviceptr to_at, from_at;
	size_t length;
	unsigned char value;
	CUhostFn function;
	void *argument;
};

/* A stream or an event is never freed, so that a stale handle is refused. */
struct CUstream_st {
	CUstream next;
	int gpu;
	bool live;
	struct command *first, **last;
	uint64_t given, done;
	pthread_cond_t work, progress;
};

struct CUevent_st {
	CUevent next;
	int gpu;
	bool live;
	CUstream stream;
	uint64_t after;
};

static CUstream streams, default_streams[GPUS];
static CUevent events;

static int64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void sleep_until(int64_t at)
{
	if (at > now())
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){at / 1000000000, at % 1000000000}, NULL);
}

/*
 * Returns when a copy ends at the earliest. With a rate, a GPU has one engine for each
 * direction, which its streams share, and which goes from one copy to the next with no pause.
 */
static int64_t book_engine(int gpu, const struct command *c, int64_t after)
{
	static int64_t free_at[GPUS][2];
	long megabytes = setting("WEFT_CUDAEMU_MB_PER_S", 0);
	if (!megabytes)
		return 0;
	int64_t *engine = &free_at[gpu][range_on_host(c->to)];
	return *engine = MAX(*engine, MAX(c->due, after)) + (int64_t)c->length * 1000 / megabytes;
}

static void *serve(void *argument)
{
	CUstream s = argument;
	prctl(PR_SET_TIMERSLACK, 1000);
	bool dry = setting("WEFT_CUDAEMU_DRY", 0);
	int64_t ends = 0;
	LOCKED;
	while (s->live || s->first) {
		struct command *c = s->first;
		if (!c) {
			pthread_cond_wait(&s->work, &lock);
			continue;
		}
		if (c->from)
			ends = book_engine(s->gpu, c, ends);
		pthread_mutex_unlock(&lock);
		sleep_until(c->due);
		if (c->function)
			c->function(c->argument);
		else if (!c->from)
			range_set(c->to, c->to_at, c->value, c->length);
		else if (!dry)
			range_copy(c->to, c->to_at, c->from, c->from_at, c->length);
		sleep_until(ends);
		pthread_mutex_lock(&lock);
		if (c->to)
			range_release(c->to);
		if (c->from)
			range_release(c->from);
		if (!(s->first = c->next))
			s->last = &s->first;
		free(c);
		s->done++;
		pthread_cond_broadcast(&s->progress);
	}
	return NULL;
}

static CUstream new_stream(void)
{
	CUstream s = malloc(sizeof *s);
	if (!s)
		violation("cannot make a stream");
	*s = (struct CUstream_st){
		.next = streams, .gpu = current_gpu(), .live = true, .last = &s->first,
		.work = PTHREAD_COND_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER,
	};
	/* Go's signal handlers must not run on a thread that is not Go's. */
	sigset_t all, before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, serve, s) || pthread_detach(thread))
		violation("cannot start a stream's thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return streams = s;
}

/* Returns the stream if it is live and of the current context. */
static CUstream resolve(CUstream handle)
{
	int gpu = current_gpu();
	if (!handle || handle == CU_STREAM_LEGACY)
		return default_streams[gpu] ?: (default_streams[gpu] = new_stream());
	CUstream s = streams;
	while (s && s != handle)
		s = s->next;
	return s && s->live && s->gpu == gpu ? s : NULL;
}

#define ON_STREAM(s) \
	IN_CONTEXT; \
	if (!(s = resolve(s))) \
		return CUDA_ERROR_INVALID_HANDLE

static CUresult give(CUstream s, struct command command)
{
	static long delay = -1;
	if (delay < 0)
		delay = setting("WEFT_CUDAEMU_DELAY_US", 100) * 1000;
	struct command *c = malloc(sizeof *c);
	if (!c)
		violation("cannot hold a command");
	*c = command;
	c->due = now() + delay;
	*s->last = c, s->last = &c->next;
	s->given++;
	pthread_cond_signal(&s->work);
	return CUDA_SUCCESS;
}

static CUresult await(CUstream s, uint64_t count)
{
	NOT_IN_CAPTURE;
	while (s && s->done < count)
		pthread_cond_wait(&s->progress, &lock);
	return CUDA_SUCCESS;
}

/* Host memory that is not pinned is refused, where a real driver would copy it slowly. */
static CUresult give_copy(CUstream s, CUdeviceptr to, CUdeviceptr from, size_t length)
{
	struct command c = {.to = range_hold(to, length), .from = range_hold(from, length), .to_at = to, .from_at = from, .length = length};
	if (c.to && c.from)
		return counters[COPIED_BYTES] += length, give(s, c);
	if (c.to || c.from)
		range_release(c.to ?: c.from);
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t length, CUstream s)
{
	ON_STREAM(s);
	counters[COPY_CALLS]++;
	return give_copy(s, to, from, length);
}

CUresult cuMemcpyBatchAsync_v2(CUdeviceptr *to, CUdeviceptr *from, size_t *sizes, size_t count, CUmemcpyAttributes *attributes,
			       size_t *firsts, size_t attribute_count, CUstream s)
{
	if (setting("WEFT_CUDAEMU_NO_BATCH", 0))
		return CUDA_ERROR_NOT_SUPPORTED;
	if (!s || !count || attribute_count != 1 || firsts[0] || attributes->srcAccessOrder != CU_MEMCPY_SRC_ACCESS_ORDER_STREAM)
		return CUDA_ERROR_INVALID_VALUE;
	ON_STREAM(s);
	counters[COPY_CALLS]++;
	/* A batch has no order. */
	CUresult result = CUDA_SUCCESS;
	while (!result && count--)
		result = sizes[count] ? give_copy(s, to[count], from[count], sizes[count]) : CUDA_ERROR_INVALID_VALUE;
	return result;
}

CUresult cuMemsetD8Async(CUdeviceptr p, unsigned char value, size_t length, CUstream s)
{
	ON_STREAM(s);
	struct command c = {.to = range_hold(p, length), .to_at = p, .value = value, .length = length};
	return c.to ? give(s, c) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchHostFunc(CUstream s, CUhostFn function, void *argument)
{
	ON_STREAM(s);
	return give(s, (struct command){.function = function, .argument = argument});
}

CUresult cuStreamCreate(CUstream *s, unsigned flags)
{
	IN_CONTEXT;
	if (flags != CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_NOT_SUPPORTED;
	*s = new_stream();
	counters[STREAMS]++;
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy_v2(CUstream s)
{
	ON_STREAM(s);
	s->live = false;
	pthread_cond_signal(&s->work);
	counters[STREAMS]--;
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream s)
{
	ON_STREAM(s);
	return await(s, s->given);
}

#define ON_EVENT(handle) \
	IN_CONTEXT; \
	CUevent e = events; \
	while (e && e != handle) \
		e = e->next; \
	if (!e || !e->live) \
		return CUDA_ERROR_INVALID_HANDLE

CUresult cuEventCreate(CUevent *e, unsigned flags)
{
	IN_CONTEXT;
	if (!(*e = malloc(sizeof **e)))
		return CUDA_ERROR_OUT_OF_MEMORY;
	**e = (struct CUevent_st){.next = events, .gpu = current_gpu(), .live = true};
	events = *e;
	counters[EVENTS]++;
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle)
{
	ON_EVENT(handle);
	e->live = false;
	counters[EVENTS]--;
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream s)
{
	ON_EVENT(handle);
	if (!(s = resolve(s)) || s->gpu != e->gpu)
		return CUDA_ERROR_INVALID_HANDLE;
	e->stream = s, e->after = s->given;
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle)
{
	ON_EVENT(handle);
	return e->stream && e->stream->done < e->after ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent handle)
{
	ON_EVENT(handle);
	return await(e->stream, e->after);
}
