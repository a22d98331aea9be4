//go:build linux && cgo

package ofi

/*
#cgo CFLAGS: -O2
#cgo nocallback weft_run
#include <stdint.h>
#include <sys/types.h>

typedef uintptr_t word;

// One call through a table of operations. Go has put the arguments in order.
struct weft_call {
	word function;
	int64_t result;
	uint32_t count;   // of args; 0 if the result is set already
	uint32_t follows; // it must not overtake the call before it
	word args[14];
};

struct weft_batch {
	struct weft_call *calls;
	uint64_t count;
	ssize_t (*read)(word, word, word);
	word cq, entries, room;
	uint64_t polls;
	uint64_t refused;
};

enum { WEFT_AGAIN = -11 };

static inline ssize_t weft_invoke(const struct weft_call *c) {
	const word *a = c->args;
	switch (c->count) {
	case 3:
		return ((ssize_t (*)(word, word, word))c->function)(a[0], a[1], a[2]);
	case 4:
		return ((ssize_t (*)(word, word, word, word))c->function)(a[0], a[1], a[2], a[3]);
	case 6:
		return ((ssize_t (*)(word, word, word, word, word, word))c->function)(a[0], a[1], a[2], a[3], a[4], a[5]);
	case 8:
		return ((ssize_t (*)(word, word, word, word, word, word, word, word))c->function)(
			a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
	case 12:
		return ((ssize_t (*)(word, word, word, word, word, word, word, word, word, int, int, word))c->function)(
			a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
	case 14:
		return ((ssize_t (*)(word, word, word, word, word, word, word, word, word, word, word, int, int, word))c->function)(
			a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13]);
	}
	return c->result;
}

// weft_post makes the calls: all of them, or again those that were put off.
static inline void weft_post(struct weft_batch *b, int again) {
	ssize_t last = 0;
	b->refused = 0;
	for (uint64_t i = 0; i < b->count; i++) {
		struct weft_call *c = &b->calls[i];
		if (!again || c->result == WEFT_AGAIN)
			c->result = c->follows && last == WEFT_AGAIN ? WEFT_AGAIN : weft_invoke(c);
		last = c->result;
		b->refused |= last != 0;
	}
}

// weft_run posts the calls, then reads completions, and returns what fi_cq_read did.
// A completion makes room, so what was put off need not wait until Go has seen it.
static int64_t weft_run(word address) {
	struct weft_batch *b = (struct weft_batch *)address;
	weft_post(b, 0);
	ssize_t n = WEFT_AGAIN;
	for (uint64_t i = 0; i < b->polls && (n == WEFT_AGAIN || n == 0); i++)
		n = b->read(b->cq, b->entries, b->room);
	if (n > 0 && b->refused)
		weft_post(b, 1);
	return n;
}
*/
import "C"

import "unsafe"

// The Go mirrors must be as large as the C structs.
var (
	_ [C.sizeof_struct_weft_call]byte  = [unsafe.Sizeof(cCall{})]byte{}
	_ [C.sizeof_struct_weft_batch]byte = [unsafe.Sizeof(cBatch{})]byte{}
)

func run(b *cBatch) int { return int(C.weft_run(C.word(uintptr(unsafe.Pointer(b))))) }
