SIMULATION := ./sdk/internal/suite/simulation
SEEDS ?= 100000

.PHONY: test-simulation simulate bench-engine

test-simulation: ## Run the whole engine in simulation for 2,000 seeds, of which `make test` runs 400
	$(GOTEST) $(SIMULATION) -seeds 2000

simulate: ## Run the whole engine in simulation for SEEDS seeds (100,000)
	$(GOTEST) -timeout 0 $(SIMULATION) -seeds $(SEEDS)

bench-engine: ## Measure the engine alone, on devices that do no work
	$(GO) test -run '^$$' -bench . $(SIMULATION)

test-rigs: test-simulation
test-full: simulate

bench: $(if $(ONLY),,bench-engine)
