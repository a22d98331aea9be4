# The generated bindings. docs/sys.md describes them.

HEADERS := tools/setup/headers.sh
SYS_PKGS := ./sys/... ./examples/sys-pingpong
ARM64_ROOT := /usr/aarch64-linux-gnu

.PHONY: generate check-generate pinned-headers gen-deps test-sys-arm64 test-sys-checked test-gen test-gen-full lint-gen

generate: ## Regenerate sys from the pinned headers, or from those that WEFT_HEADERS names
	$(GO) generate ./sys

check-generate: ## Fail if regenerating from the pinned headers would change a file
	WEFT_HEADERS= $(GO) run ./gen -check

pinned-headers:
	@$(HEADERS) libfabric-2.1 rdma-core-65 >/dev/null
	@$(DEPS) libfabric-2.6 >/dev/null

gen-deps: pinned-headers
	@$(HEADERS) libfabric-1.17 libfabric-1.22 rdma-core-44 libfabric-1.17-arm64 >/dev/null
	@$(DEPS) libfabric apt gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user >/dev/null

# An emulated process cannot start another, so the tests that do are left out.
test-sys-arm64: gen-deps ## Run the bindings' tests for arm64 under qemu-user, on its libfabric 1.17
	libraries=$$($(HEADERS) libfabric-1.17-arm64)/../lib; \
	WEFT_LIBFABRIC= GOARCH=arm64 CGO_ENABLED=1 CC=aarch64-linux-gnu-gcc $(GOTEST) -skip '^TestProcess|EmulatedDevice' \
		-exec "qemu-aarch64 -L $(ARM64_ROOT) -E LD_LIBRARY_PATH=$$libraries" ./sys/...

# The emulated EFA device is preloaded, and AddressSanitizer's runtime must come first.
test-sys-checked: gen-deps ## Run the bindings' tests under cgocheck2 and AddressSanitizer
	GOEXPERIMENT=cgocheck2 $(GOTEST) $(SYS_PKGS)
	$(GOTEST) -asan -skip EmulatedDevice $(SYS_PKGS)

test-gen: gen-deps test-sys-arm64 ## Regenerate on each supported release, and check arm64 and builds without cgo
	$(GOTEST) -tags regen -short -run 'Arm64|Architectures|Releases' ./gen
	CGO_ENABLED=0 $(GOTEST) ./sys
	GOOS=windows $(GO) build ./sys/...

test-gen-full: test-gen test-sys-checked ## The same, and run the tests on the regenerated bindings
	$(GOTEST) -timeout 30m -tags regen ./gen

lint-gen:
	lint=$$($(DEPS) golangci-lint); "$$lint" run --build-tags regen ./gen/...

lint: lint-gen
test-deps: pinned-headers
test-rigs: test-gen
test-full: test-gen-full
