# The soak, the checked builds of the SDK's tests, and what peers and faults cost.

SOAK_SEED ?= 1
FAULTS := ./sdk/internal/suite/faults
CHECKED_PKGS ?= ./sdk

.PHONY: soak test-soak test-checked test-checked-full test-faults-full bench-peers bench-links

# $(call soak,OPERATIONS,KILLS) makes five runs of that size: tcp msg and rdm on both libraries, and shm.
define soak
	$(GO) build -o bin/soak ./tools/soak
	latest=$$($(DEPS) libfabric-2.6); for library in '' "$$latest"; do for endpoint in msg rdm; do \
		WEFT_LIBFABRIC=$$library bin/soak -endpoint $$endpoint -seed $(SOAK_SEED) -operations $1 -kills $2; \
	done; done
	bin/soak -provider shm -endpoint rdm -seed $(SOAK_SEED) -operations $1 -kills $2
endef

# $(call soak-link,OPERATIONS,KILLS) makes one on each library, over a link with faults of its own.
define soak-link
	latest=$$($(DEPS) libfabric-2.6); for library in '' "$$latest"; do \
		WEFT_LIBFABRIC=$$library bin/soak -link -seed $(SOAK_SEED) -operations $1 -kills $2; \
	done
endef

soak: test-deps ## Run 12 million random operations among processes, killing 625 (SOAK_SEED=1)
	$(call soak,2500000,125)
	$(call soak-link,200000,16)

test-soak: test-deps ## Run a short soak
	$(call soak,100000,4)
	$(call soak-link,20000,4)

# $(call checked,TEST FLAGS). The sanitizer would also report what
# libfabric and its providers leave allocated at exit, so leaks are left to the soak.
define checked
	GOEXPERIMENT=cgocheck2 $(GOTEST) -exec 'env GOGC=1' $1
	$(GOTEST) -asan -exec 'env ASAN_OPTIONS=detect_leaks=0' $1
endef

test-checked: test-deps ## Run the SDK's short suite with cgocheck2 and GOGC=1, then with -asan
	$(call checked,-short $(CHECKED_PKGS))

test-checked-full: test-deps ## The same for the SDK's whole suite
	$(call checked,$(CHECKED_PKGS))

test-faults-full: test-deps ## Run the fault, access and limit tests with their slow cases, on both libraries
	WEFT_TEST_FULL=1 $(MAKE) test-both PKGS=$(FAULTS)

bench-peers: test-deps ## Measure the CPU and memory of 10, 100 and 1,000 idle peers, and how soon a lost one is noticed
	$(GO) test -run '^$$' -bench IdlePeers -benchtime 1x -timeout 10m $(FAULTS)
	$(GO) test -run '^$$' -bench Detection -benchtime 5x -timeout 10m $(FAULTS)

bench-links: test-deps ## Measure the share of shaped and lossy links that transfers reach, and what an outage costs
	$(GO) test -run '^$$' -bench 'ShapedLinks|Beside|Outage' -benchtime 1x -timeout 15m -p 1 $(FAULTS) ./tools/weft

test-rigs: test-soak test-checked
test-full: soak test-checked-full test-faults-full
