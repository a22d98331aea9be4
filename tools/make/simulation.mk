SIMULATION := ./sdk/internal/suite/simulation
SEEDS ?= 100000

.PHONY: simulate bench-engine

simulate: ## Run the whole engine in simulation for SEEDS seeds (100,000)
	$(GOTEST) -timeout 0 $(SIMULATION) -seeds $(SEEDS)

bench-engine: ## Measure the engine alone, on devices that do no work
	$(GO) test -run '^$$' -bench . $(SIMULATION)

test-full: simulate

bench: $(if $(ONLY),,bench-engine)
