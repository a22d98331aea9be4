# The weft command. docs/cli.md describes it.

.PHONY: cli demo

cli: ## Build the weft command into bin/
	$(GO) build -o bin/weft ./tools/weft

demo: ## Install what is missing, then move a file between two processes
	@$(DEPS) libfabric >/dev/null
	$(GO) build -o bin/weft ./tools/weft
	bin/weft demo
