# The Soft-RoCE guest. docs/testing-rigs.md describes it.

VERBSVM = $(GO) run ./tools/verbsvm
# The packages that have tests for the guest alone; sdk is one.
VERBS_PKGS = $(sort $(dir $(shell grep -rlx --include='*_test.go' '//go:build verbsvm' .)))
VERBSVM_TEST = $(VERBSVM) test -env WEFT_TEST_PROVIDERS=verbs/msg,verbs/rdm $(TESTFLAGS)

.PHONY: test-verbs test-verbs-full lint-verbs

test-verbs: ## Run the device tests and the SDK's short suite on Soft-RoCE, in a guest
	$(VERBSVM_TEST) -short $(VERBS_PKGS)

test-verbs-full: ## Test the guest itself, then run those suites whole on both libfabrics
	$(GOTEST) -tags boot ./tools/verbsvm
	$(VERBSVM_TEST) -timeout 30m $(VERBS_PKGS)
	$(VERBSVM_TEST) -timeout 30m -libfabric 2.6 $(VERBS_PKGS)

# A plain lint run does not see files behind a build tag.
lint-verbs:
	lint=$$($(DEPS) golangci-lint); "$$lint" run --build-tags verbsvm,boot ./tools/verbsvm $(VERBS_PKGS)

lint: lint-verbs
test-rigs: test-verbs
test-full: test-verbs-full
