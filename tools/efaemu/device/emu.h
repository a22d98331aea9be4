/*
 * The emulated EFA device: what its files share.
 *
 * A process is one host. A work request becomes an op, which the initiator cuts
 * into fragments and sends over a link to the responder of the target host. The
 * responder answers every fragment, in order. All disorder comes from timers.
 *
 * One lock (engine_lock) guards everything, and every function declared here
 * needs it held unless its comment says otherwise.
 */
#pragma once

#include <errno.h>
#include <infiniband/efadv.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "list.h"

#define EXPORT __attribute__((visibility("default")))
#define MIN(a, b) ((a) < (b) ? (a) : (b))

enum {
	MAX_HOSTS = 1024,
	MAX_DEVICES = 32,
	MAX_QPS = 1024,
	MAX_MRS = 1 << 18,
	MAX_MESSAGE = 8928,
	MAX_INLINE = 32,
	MAX_SEND_SGE = 2,
	MAX_RECV_SGE = 3,
	FRAGMENT_SIZE = 64 << 10,
};

/* The device's completion codes, which libfabric reads from vendor_err. */
enum status {
	STATUS_OK = 0,
	STATUS_INTERNAL_ERROR = 2,
	STATUS_INVALID_AH = 4,
	STATUS_INVALID_LKEY = 5,
	STATUS_BAD_LENGTH = 6,
	STATUS_REMOTE_BAD_ADDRESS = 7,
	STATUS_REMOTE_ABORT = 8,
	STATUS_REMOTE_BAD_QPN = 9,
	STATUS_REMOTE_RNR = 10,
	STATUS_REMOTE_BAD_LENGTH = 11,
	STATUS_UNRESPONSIVE = 13,
	STATUS_REMOTE_UNKNOWN_PEER = 14,
	STATUS_UNREACHABLE = 15,
	STATUS_REMOTE_FEATURE_MISMATCH = 18,
	/* Ours: the fragment or its answer vanished. It ends as one of the two timeouts. */
	STATUS_SILENCE = 255,
};

/* A port names one device of one host. It is in the GID, and is the address handle's number. */
typedef uint16_t port_t;
enum { MAX_PORTS = MAX_HOSTS * MAX_DEVICES, UNKNOWN_PORT = 0xffff };

/* settings.c */

struct settings {
	const char *dir, *sysfs;
	uint64_t devices, seed, max_rma_size, send_depth, recv_depth;
	uint64_t needs_rx_cq_data, no_channel, limit_locked_memory;
	uint64_t no_rdma_read, no_rdma_write, widens_rights, zone;
	uint64_t writable_pages, device_pages, registration_cost;
	uint64_t unopenable, denied;                            /* one bit a device */
	uint64_t max_delay, write_lag, peer_timeout, read_hold; /* nanoseconds */
};
extern struct settings settings;
void settings_load(void);
uint64_t random_below(uint64_t bound);
uint64_t random_delay(void);
_Noreturn void fatal(const char *what);
void *allocate(size_t size); /* zeroed; never NULL */

/* engine.c */

struct timer {
	uint64_t due;
	size_t slot; /* 0 when not started */
	void (*fire)(struct timer *);
};
void engine_start(void);
void engine_lock(void);
void engine_unlock(void);
void engine_assist(void); /* without the lock */
void timer_start(struct timer *t, uint64_t delay, void (*fire)(struct timer *));
void timer_stop(struct timer *t);

/* device.c */

struct device {
	struct ibv_device ibv;
	unsigned index;
	port_t port;
	struct qp *qps[MAX_QPS];
	bool answered[MAX_PORTS]; /* which ports it has ever heard from */
	struct list lagging;      /* acknowledged writes that are not in memory yet */
	unsigned lagging_count;
	uint64_t pages;           /* of all its registrations */
	uint64_t held_read_bytes; /* in reads that wait for silent peers */
	struct list stalled;      /* ops that wait for those reads to end */
};
struct pd {
	struct ibv_pd ibv;
	struct device *device;
	unsigned users;
	uint32_t handles[MAX_PORTS]; /* address handles, counted by port */
};
struct ah {
	struct ibv_ah ibv;
	port_t port;
};
extern struct device devices[MAX_DEVICES];
union ibv_gid port_gid(port_t port);
static inline struct device *device_of(struct ibv_context *c) { return OWNER(c->device, struct device, ibv); }
static inline struct pd *pd_of(struct ibv_pd *pd) { return OWNER(pd, struct pd, ibv); }

/* control.c. The Go package mirrors these numbers. */

enum condition { DEVICE_HEALTHY, DEVICE_FAILED, DEVICE_DISCONNECTED };
enum counter {
	COUNT_SENDS, COUNT_READS, COUNT_WRITES,
	COUNT_SENT_BYTES, COUNT_READ_BYTES, COUNT_WRITTEN_BYTES,
	COUNT_RECEIVES, COUNT_SERVED_BYTES, COUNT_LAGGED_WRITES,
	COUNT_ERRORS, COUNT_REFUSED_ACCESSES, COUNT_FULL_QUEUES, COUNT_HELD_READS,
	COUNT_REGISTRATIONS, COUNT_OVERLAPPED_REGISTRATIONS,
	COUNT_CQ_OVERRUNS, COUNT_MISSING_RECEIVES, COUNT_UNKNOWN_PEERS, COUNT_OVERSIZED,
	COUNT_BAD_LOCAL_KEYS, COUNT_UNMAPPED_ACCESSES, COUNT_LOST_POSTS, COUNT_STALLS,
};
void control_open(int dir);
void count(const struct device *d, enum counter c, uint64_t n);
enum condition device_condition(const struct device *d);
bool endpoint_cut_off(const struct device *d, unsigned qpn);
void endpoint_reset(const struct device *d, unsigned qpn);

/* memory.c */

struct mr {
	struct ibv_mr ibv;
	struct device *device;
	uint64_t iova, locked, pages;
	unsigned access;
	/* What is mapped of a dmabuf. */
	void *mapping;
	size_t mapped;
};
/* Returns the registration if key is pd's, covers the range and grants access. */
struct mr *mr_find(const struct pd *pd, uint32_t key, uint64_t addr, uint64_t length, unsigned access);
/* Each copies between a buffer and a range that mr_find accepted. */
void mr_load(struct mr *mr, uint64_t addr, void *to, size_t length);
void mr_store(struct mr *mr, uint64_t addr, const void *from, size_t length);
/* As mr_store, but the bytes may arrive later. */
void mr_store_lazily(struct mr *mr, uint64_t addr, const void *from, size_t length);
/* Brings every lagging write to mr into memory. */
void mr_settle(struct mr *mr);

/* pages.c */

uint64_t pages_needed(const void *p, size_t length); /* of pinned memory; without the lock */

/* qp.c */

enum op_kind { OP_SEND, OP_READ, OP_WRITE };
struct op {
	struct list of_qp, queued; /* queued: on a link, or on a stalled device */
	struct timer timer;
	struct qp *qp; /* NULL once that is destroyed */
	uint64_t wr_id, length, remote_addr;
	enum op_kind kind;
	bool has_imm, is_inline, held;
	uint32_t imm, rkey, qpn, qkey;
	port_t port;
	unsigned sge_count;
	struct ibv_sge sge[MAX_SEND_SGE];
	uint8_t inline_data[MAX_INLINE];
	unsigned fragments, first_fragment, sent, unanswered, rnr_retries;
	enum status status;
};
struct receive {
	uint64_t wr_id;
	unsigned sge_count;
	struct ibv_sge sge[MAX_RECV_SGE];
};
struct qp {
	struct ibv_qp_ex ibv;
	struct pd *pd;
	struct ibv_qp_cap cap;
	uint32_t qkey;
	uint8_t rnr_retry;
	bool unsolicited; /* writes with immediate data consume no receive */
	/* A queue's slot is taken from the post until its completion is polled. */
	unsigned sends_taken, receives_taken;
	struct receive *receives;
	unsigned receive_head, receive_count;
	struct list ops, completions;
	/* The open ibv_wr_start batch, which belongs to the posting thread. */
	struct list batch;
	int batch_error;
};
static inline struct qp *qp_of(struct ibv_qp *qp) { return OWNER(qp, struct qp, ibv.qp_base); }
bool qp_take_receive(struct qp *qp, struct receive *out);
int qp_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad); /* without the lock */

/* post.c */

void post_install(struct ibv_qp_ex *qp);

/* cq.c */

struct completion {
	uint64_t wr_id;
	enum ibv_wc_opcode opcode;
	enum status status;
	uint32_t length, imm, qpn, source_qpn;
	port_t source;
	bool has_imm, source_known, unsolicited;
};
/* Queues c, after a delay, on the queue pair's send or receive queue as its opcode says. */
void cq_complete(struct qp *qp, struct completion c);
void cq_attach(struct qp *qp);
void cq_detach(struct qp *qp);
int cq_request_notify(struct ibv_cq *cq, int solicited_only); /* without the lock */

/* buffer.c */

struct buffer {
	uint8_t *data;
	size_t head, tail, capacity;
};
static inline size_t buffer_length(const struct buffer *b) { return b->tail - b->head; }
static inline uint8_t *buffer_front(const struct buffer *b) { return b->data + b->head; }
/* Returns room for n more bytes; the caller adds what it used to tail. */
uint8_t *buffer_reserve(struct buffer *b, size_t n);
void buffer_append(struct buffer *b, const void *from, size_t n);
void buffer_consume(struct buffer *b, size_t n);

/* link.c */

/* One fragment. Its bytes follow, except in a read. */
struct request {
	uint64_t addr, total; /* of the whole op */
	uint32_t offset, length;
	uint32_t rkey, imm, qkey, qpn, source_qpn;
	port_t port, source;
	uint8_t kind, has_imm, last, unsolicited, is_retry;
};
/* The answer to the oldest unanswered fragment. A read's bytes follow. */
struct answer {
	uint32_t status, length;
};
/* One direction of traffic with one host: our requests, or its. */
struct link {
	struct list all;
	int fd; /* -1 on the link to this host itself */
	int host; /* -1 on a link that carries another host's requests */
	bool awaits_room;
	struct buffer in, out;
	struct list ready;     /* ops with a fragment to send */
	struct buffer flights; /* the unanswered fragments, oldest first */
	size_t flight_bytes, window;
};
unsigned links_open(int dir); /* returns this host's number */
int links_fd(void);           /* readable when a socket needs attention; without the lock */
bool links_busy(void);
void links_progress(void);
struct link *link_to(port_t port); /* NULL if no such host is running */

/* initiator.c */

void op_submit(struct op *op);
void op_abandon(struct op *op);
void initiator_transmit(struct link *link);
void initiator_take_answers(struct link *link);
void initiator_lose(struct link *link);

/* responder.c */

void responder_serve(struct buffer *requests, struct buffer *answers);
