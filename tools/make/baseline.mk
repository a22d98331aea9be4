# The plain C programs of tools/baseline. They load libfabric at run time, so
# they are built once, on the oldest headers, and run on every release.

BASELINE_CFLAGS ?= -std=gnu11 -O3 -flto -g -Wall -Wextra -Wshadow
baseline_shared := $(wildcard tools/baseline/fabric/*) tools/make/baseline.mk

.PHONY: baseline
baseline: bin/weft-baseline bin/weft-foreign ## Build the C benchmark and the C peer into bin/

test-deps: baseline

bin/weft-baseline: $(wildcard tools/baseline/bench/*)
bin/weft-foreign: $(wildcard tools/baseline/foreign/*)

# Tests of several packages may build at once, so each program appears by a rename.
bin/weft-baseline bin/weft-foreign: $(baseline_shared)
	@mkdir -p bin
	@echo "$(CC) -o $@"
	@headers=$$(tools/setup/headers.sh libfabric-1.17); \
		$(CC) $(BASELINE_CFLAGS) -D_GNU_SOURCE -isystem "$$headers" -o $@.$$$$ $(filter %.c,$^) -ldl; \
		mv $@.$$$$ $@
