// A stand-in for libfabric that does nothing but misbehave as the real one can:
// it takes signal handlers as it loads, and on request. VERSION is its fi_version.
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

static void leave(int number) {
	_exit(100 + number);
}

__attribute__((constructor)) void take_signals(void) {
	const int numbers[] = {SIGINT, SIGILL, SIGABRT, SIGBUS, SIGSEGV, SIGTERM};
	for (unsigned i = 0; i < sizeof numbers / sizeof *numbers; i++)
		signal(numbers[i], leave);
}

#ifdef VERSION
uint32_t fi_version(void) {
	return VERSION;
}

int fi_getinfo(void) {
	take_signals();
	return -61;
}

void fi_dupinfo(void) {}
void fi_freeinfo(void) {}
#endif
