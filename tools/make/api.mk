# The exported API of config and sdk/..., against tools/api/baseline.
.PHONY: check-api record-api

check-api: ## Fail if the exported API differs from the recorded one
	$(GO) run ./tools/api

record-api: ## Record the exported API, which later releases must then keep
	$(GO) run ./tools/api -record

test-rigs: check-api
