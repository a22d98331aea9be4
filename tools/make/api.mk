# The exported API of config, sys/... and sdk/..., against tools/api/baseline.
.PHONY: check-api record-api

check-api: ## Fail if the exported API breaks the recorded one
	$(GO) run ./tools/api

record-api: ## Record the exported API, which later releases must then keep
	$(GO) run ./tools/api -record

test-rigs: check-api
