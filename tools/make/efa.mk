# The emulated EFA device. docs/testing-rigs.md describes it.

EFAEMU = $(GO) run ./tools/efaemu/cmd/efaemu
EFA_SEED ?= 1
# A small RMA limit makes the suite split its transfers.
EFA_NEW = -devices 2 -max-rma-size 1048576
EFA_OLD = -devices 1 -rx-cq-data -no-channel

# $(call efa-suite,DEVICE FLAGS,PROVIDERS,TEST FLAGS)
efa-suite = WEFT_TEST_PROVIDERS=$(strip $2) $(EFAEMU) -seed $(EFA_SEED) $1 -- $(GOTEST) $3 ./sdk
efa-both := efa-direct,efa

.PHONY: efa-deps test-efa test-efa-full test-efa-profiles

efa-deps:
	@$(DEPS) libfabric-2.6 >/dev/null

test-efa: efa-deps ## Test the emulated EFA device, then run the SDK's short suite on it
	$(GOTEST) ./tools/efaemu/...
	$(call efa-suite,$(EFA_NEW),$(efa-both),-short)
	$(call efa-suite,$(EFA_OLD),efa-direct,-short)
	$(call efa-suite,-profile c7gn,efa,-short)

test-efa-full: test-efa-profiles ## Run the SDK's whole suite on both kinds of emulated EFA device
	$(call efa-suite,$(EFA_NEW),$(efa-both))
	$(call efa-suite,$(EFA_OLD),$(efa-both))

test-efa-profiles: efa-deps ## Run the SDK's suite on the devices of four instance types
	$(call efa-suite,-profile p5,efa-direct,-short)
	$(call efa-suite,-profile p5en,efa-direct,-short)
	$(call efa-suite,-profile p4d,efa)
	$(call efa-suite,-profile c7gn,efa)

test-deps: efa-deps
test-rigs: test-efa
test-full: test-efa-full
