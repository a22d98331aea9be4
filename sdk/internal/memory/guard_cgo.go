//go:build linux && cgo && (amd64 || arm64)

package memory

/*
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

// A guarded mapping. Entries are reused and never freed, so that the handler needs no lock.
struct weft_guard {
	_Atomic uintptr_t start, end; // end is 0 while it is disarmed
	_Atomic int tripped;
	int protection;
	struct weft_guard *next;
};

static struct weft_guard *_Atomic weft_guards;
static struct sigaction weft_next_handler;
static uintptr_t weft_page;

extern const char __executable_start[] __attribute__((weak)), etext[] __attribute__((weak));

static int weft_in_program(const ucontext_t *context) {
#ifdef __x86_64__
	uintptr_t pc = context->uc_mcontext.gregs[REG_RIP];
#else
	uintptr_t pc = context->uc_mcontext.pc;
#endif
	return !etext || (pc >= (uintptr_t)__executable_start && pc < (uintptr_t)etext);
}

// weft_patch puts zeros in place of a guarded mapping, from the page at an address on.
static int weft_patch(uintptr_t at) {
	for (struct weft_guard *g = weft_guards; g; g = g->next) {
		uintptr_t end = g->end, page = at & -weft_page;
		if (at < g->start || at >= end || end != g->end)
			continue;
		g->tripped = 1;
		return mmap((void *)page, end - page, g->protection, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
	}
	return 0;
}

static void weft_on_sigbus(int number, siginfo_t *info, void *context) {
	int saved = errno;
	int patched = info->si_code == BUS_ADRERR && !weft_in_program(context) && weft_patch((uintptr_t)info->si_addr);
	errno = saved;
	if (!patched)
		weft_next_handler.sa_sigaction(number, info, context);
}

static void weft_handle_sigbus(void) {
	weft_page = sysconf(_SC_PAGESIZE);
	if (sigaction(SIGBUS, NULL, &weft_next_handler) != 0 || !(weft_next_handler.sa_flags & SA_SIGINFO))
		return;
	struct sigaction action = weft_next_handler;
	action.sa_sigaction = weft_on_sigbus;
	action.sa_flags |= SA_ONSTACK;
	sigaction(SIGBUS, &action, NULL);
}

static uintptr_t weft_new_guard(void) {
	struct weft_guard *g = calloc(1, sizeof *g);
	if (!g)
		abort();
	g->next = weft_guards;
	weft_guards = g;
	return (uintptr_t)g;
}

static void weft_arm(uintptr_t guard, uintptr_t start, uintptr_t end, int protection) {
	struct weft_guard *g = (struct weft_guard *)guard;
	g->protection = protection;
	g->tripped = 0;
	g->start = start;
	g->end = end;
}

static void weft_disarm(uintptr_t guard) { ((struct weft_guard *)guard)->end = 0; }

static int weft_tripped(uintptr_t guard) { return ((struct weft_guard *)guard)->tripped; }
*/
import "C"

import (
	"sync"

	"github.com/weft-fabric/weft/sys"
)

// faultGuard keeps a provider alive that touches a page which a mapped file has lost. A
// handler of SIGBUS gives it zeros instead, and notes that, so that no transfer is confirmed
// afterwards. A fault in the program's own code goes on to Go's handler.
type faultGuard struct{ entry C.uintptr_t } // 0 once it is removed; under guards

var guards struct {
	sync.Mutex
	handling bool
	spare    []C.uintptr_t
}

func guardFaults(data []byte, protection int) (g faultGuard) {
	guards.Lock()
	defer guards.Unlock()
	if !guards.handling {
		guards.handling = true
		// This puts back Go's handler, if a provider that is opening has just taken it.
		_ = sys.KeepSignalHandlers(func() error { return nil })
		C.weft_handle_sigbus()
	}
	if last := len(guards.spare) - 1; last >= 0 {
		g.entry, guards.spare = guards.spare[last], guards.spare[:last]
	} else {
		g.entry = C.weft_new_guard()
	}
	C.weft_arm(g.entry, C.uintptr_t(address(data)), C.uintptr_t(address(data)+uintptr(len(data))), C.int(protection))
	return g
}

func (g *faultGuard) tripped() bool {
	guards.Lock()
	defer guards.Unlock()
	return g.entry != 0 && C.weft_tripped(g.entry) != 0
}

func (g *faultGuard) disarm() {
	guards.Lock()
	defer guards.Unlock()
	if g.entry != 0 {
		C.weft_disarm(g.entry)
	}
}

func (g *faultGuard) remove() {
	g.disarm()
	guards.Lock()
	defer guards.Unlock()
	guards.spare, g.entry = append(guards.spare, g.entry), 0
}
