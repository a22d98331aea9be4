//go:build cgo && linux && (amd64 || arm64)

package dl

/*
#include <dlfcn.h>
#include <signal.h>

static struct sigaction weft_saved[NSIG];

// weft_foreign reports whether a handler is code outside the module that holds Go's runtime.
static int weft_foreign(const struct sigaction *action) {
	Dl_info theirs, ours;
	if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN)
		return 0;
	return !dladdr((void *)action->sa_handler, &theirs) || !dladdr(weft_saved, &ours) || theirs.dli_fbase != ours.dli_fbase;
}

static void weft_save_handlers(void) {
	for (int number = 1; number < NSIG; number++)
		sigaction(number, NULL, &weft_saved[number]);
}

// A change that os/signal made meanwhile is the application's wish, and stays.
static void weft_restore_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		struct sigaction now;
		if (sigaction(number, NULL, &now) != 0 || now.sa_handler == weft_saved[number].sa_handler)
			continue;
		if (weft_foreign(&now))
			sigaction(number, &weft_saved[number], NULL);
		else
			weft_saved[number] = now;
	}
}
*/
import "C"

import "sync"

// guards counts the calls of KeepSignalHandlers in progress. Only the first saves
// the handlers: a later one might save those that the first is about to undo.
var guards struct {
	sync.Mutex
	active int
}

// KeepSignalHandlers runs f, then puts back each signal handler that a C library replaced.
func KeepSignalHandlers(f func()) {
	guards.Lock()
	if guards.active++; guards.active == 1 {
		C.weft_save_handlers()
	}
	guards.Unlock()
	defer func() {
		guards.Lock()
		defer guards.Unlock()
		C.weft_restore_handlers()
		guards.active--
	}()
	f()
}
