# Several devices at once, on the emulated EFA device and on tcp between
# namespaces. `make test` runs the short form, which mostly leaves out plain efa.

.PHONY: test-multirail-full

test-multirail-full: test-deps ## Run the striping and failover tests on both EFA fabrics and on tcp
	WEFT_TEST_FULL=1 $(GOTEST) ./sdk/internal/suite/multirail

test-full: test-multirail-full

.PHONY: bench-stripes

bench-stripes: test-deps ## Measure links of 1 and 4 Gbit/s together, as a share of their sum
	$(GOTEST) -run '^$$' -bench UnequalLinks -benchtime 3x ./sdk/internal/suite/multirail
