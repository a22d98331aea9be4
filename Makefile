# The entry points for building and testing. Each rig and tool keeps its own
# targets in tools/make/*.mk; `make help` lists every target that has a ## text.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help
.DELETE_ON_ERROR:

GO ?= go
DEPS := tools/setup/deps.sh
# The linter's cache holds paths, and misreports when another checkout has filled it.
export GOLANGCI_LINT_CACHE ?= $(CURDIR)/out/.lint

# Narrow a run with, for example: make test PKGS=./config TESTFLAGS='-run Load -v'
PKGS ?= ./...
# To Go, a pattern such as ./sdk/... stops at a nested module. Here it takes those in.
NESTED := $(shell grep -o '\./.*' go.work)
override PKGS := $(PKGS) $(addsuffix /...,$(filter $(patsubst %...,%%,$(filter %/...,$(PKGS))),$(NESTED)))
TESTFLAGS ?=
# Go's test cache sees neither the library that is loaded nor what child processes read.
GOTEST = $(GO) test -count=1 -timeout 10m $(TESTFLAGS)
# Some suites mostly wait out timeouts, so one more package runs than there are cores.
TEST_JOBS ?= $(shell echo $$(($$(getconf _NPROCESSORS_ONLN) + 1)))

.PHONY: help build lint test-deps test test-both test-race test-rigs test-full precompile clean

help: ## List the targets
	@grep -hE '^[A-Za-z0-9_./-]+:.*## ' $(MAKEFILE_LIST) | sort | \
		awk -F ':.*## ' '{ printf "  %-18s %s\n", $$1, $$2 }'

build: ## Compile every package, also without cgo and for macOS
	$(GO) build work
	CGO_ENABLED=0 $(GO) build work
	CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 $(GO) build work

lint: ## Run go vet and golangci-lint, on the tests too
	$(GO) vet $(PKGS)
	lint=$$($(DEPS) golangci-lint); "$$lint" run $(PKGS)

# What `go test work` needs. A .mk file adds to it with `test-deps: my-deps`.
test-deps:
	@$(DEPS) libfabric apt iproute2 nftables git >/dev/null

test: test-deps ## Run the tests on the system's libfabric, or the one WEFT_LIBFABRIC names
	$(GOTEST) -p $(TEST_JOBS) $(PKGS)

test-both: test-deps ## Run the tests on the system's libfabric, then on 2.6
	env -u WEFT_LIBFABRIC $(GOTEST) $(PKGS)
	library=$$($(DEPS) libfabric-2.6); WEFT_LIBFABRIC=$$library $(GOTEST) $(PKGS)

test-race: test-deps ## Run the tests under the race detector
	$(GOTEST) -race $(PKGS)

# Fills Go's build cache for the tests that need every package compiled anew. It runs none.
precompile:
	$(GO) list -race -export -deps -test $(PKGS) >/dev/null
	GOEXPERIMENT=cgocheck2 $(GO) list -export -deps -test $(CHECKED_PKGS) >/dev/null
	$(GO) list -asan -export -deps -test $(CHECKED_PKGS) >/dev/null

# A rig adds its short form with `test-rigs: my-short`, and its whole form with `test-full: my-whole`.
test-rigs: ## Run the short form of each slow rig, as CI does

test-full: test-both test-race ## Run every test, and each slow rig whole

clean: ## Remove what was built here (downloads stay in the cache)
	rm -rf bin out

-include $(sort $(wildcard tools/make/*.mk))
