# The speed of sdk/rpc. docs/rpc.md describes it.
.PHONY: bench-rpc

bench-rpc: ## Compare sdk/rpc with a bare round trip and with gRPC's unary calls
	@$(DEPS) libfabric >/dev/null
	$(GO) build -o bin/bench-rpc ./tools/bench/compare/calls
	bin/bench-rpc

bench: bench-rpc
