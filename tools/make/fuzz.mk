# Fuzzing. `go test` runs only the seeds; a failing input is saved under the
# package's testdata/fuzz, and is a test from then on.

# How long each target runs: a duration, or a count such as 100000x. Go can
# report the end of a duration as a failure, so the default is a count.
FUZZTIME ?= 10000x
# The count for gen's C translator, which takes a hundred times as long for each input.
FUZZTIME_C ?= 500x
# Narrow a run with, for example: make fuzz PKGS=./sdk/internal/wire FUZZ=Token FUZZTIME=1m
FUZZ ?= .

.PHONY: fuzz

fuzz: ## Run every fuzz target of every module, for FUZZTIME each
	@dirs=$$($(GO) list -f '{{.Dir}}' $(PKGS)); \
	for dir in $$dirs; do \
		for target in $$(grep -hsoP '^func \KFuzz\w+' "$$dir"/*_test.go | grep -E '$(FUZZ)'); do \
			echo "$$target"; \
			limits='-fuzztime $(FUZZTIME) -fuzzminimizetime 20x'; \
			if [ "$$target" = FuzzHeader ]; then limits='-fuzztime $(FUZZTIME_C) -fuzzminimizetime 1x'; fi; \
			$(GO) test -run '^$$' -fuzz "^$$target$$" $$limits "$$dir"; \
		done; \
	done

test-full: fuzz
