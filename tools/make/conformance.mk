# The SDK's conformance suite on tcp and shm. `make test` runs it at its usual sizes.

.PHONY: test-conformance-full

test-conformance-full: test-deps ## Run the conformance suite at its largest sizes, on both libfabrics
	env -u WEFT_LIBFABRIC WEFT_TEST_FULL=1 $(GOTEST) ./sdk
	library=$$($(DEPS) libfabric-2.6); WEFT_LIBFABRIC=$$library WEFT_TEST_FULL=1 $(GOTEST) ./sdk

test-full: test-conformance-full
