# Files and folders through the weft command. docs/performance.md has the figures.

.PHONY: bench-files test-files-full

bench-files: test-deps ## Compare weft send and pull, as whole processes, with io.Copy, tar and one source
	env -u WEFT_LIBFABRIC $(GO) test -run '^$$' -bench Files -benchtime 5x -timeout 15m ./tools/weft
	library=$$($(DEPS) libfabric-2.6); WEFT_LIBFABRIC=$$library $(GO) test -run '^$$' -bench Files -benchtime 5x -timeout 15m ./tools/weft

test-files-full: test-deps ## Pull 100,000 files
	WEFT_TEST_FULL=1 $(GOTEST) -v -run HundredThousand ./tools/weft

# A run that ONLY narrows leaves these out.
bench: $(if $(ONLY),,bench-files)
test-full: test-files-full
