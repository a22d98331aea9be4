# The comparison with C, UCX, net.TCPConn and gRPC. docs/performance.md describes it.

# Narrow a run with, for example: make bench ONLY='headline tcp 2.6' BENCHFLAGS='--rounds 15'
ONLY ?=
BENCHFLAGS ?=

.PHONY: bench bench-deps

bench-deps:
	@$(DEPS) libfabric libfabric-2.6 apt ucx-utils >/dev/null

bench: bench-deps bin/weft-baseline ## Compare Weft with C, UCX, net.TCPConn and gRPC, into out/; then run bench-links
	$(GO) build -o bin/ ./tools/weft ./tools/bench/compare
	@system=$$($(DEPS) libfabric); newer=$$($(DEPS) libfabric-2.6); \
		bin/compare --library "$$system" --library "$$newer" $(BENCHFLAGS) $(foreach word,$(ONLY),'$(word)')
	$(if $(ONLY),,$(MAKE) bench-links)

test-deps: bench-deps
