# The weft command. docs/cli.md describes it.

.PHONY: cli demo test-install test-cli-full lint-cli

cli: ## Build the weft command into bin/
	$(GO) build -o bin/weft ./tools/weft

demo: ## Install what is missing, then move a file between two processes
	@$(DEPS) libfabric >/dev/null
	$(GO) build -o bin/weft ./tools/weft
	bin/weft demo

# The tests have no network, so the module cache must hold every dependency first.
test-install: ## Install the CLI and the SDK as a user would, from git and from a module zip
	@$(DEPS) libfabric apt git iproute2 >/dev/null
	$(GO) mod download
	$(GOTEST) -tags install ./tools/weft/internal/install

test-cli-full: ## Send a 1 GiB file on tcp (msg and rdm) and shm, with both libfabrics
	@$(DEPS) libfabric >/dev/null
	env -u WEFT_LIBFABRIC WEFT_TEST_FULL=1 $(GOTEST) -v -run Gibibyte ./tools/weft
	library=$$($(DEPS) libfabric-2.6); WEFT_LIBFABRIC=$$library WEFT_TEST_FULL=1 $(GOTEST) -v -run Gibibyte ./tools/weft

# A plain lint run does not see files behind a build tag.
lint-cli:
	lint=$$($(DEPS) golangci-lint); "$$lint" run --build-tags install ./tools/weft/internal/install

lint: lint-cli
test-rigs: test-install
test-full: test-install test-cli-full
