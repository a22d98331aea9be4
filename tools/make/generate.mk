# The generated bindings. WEFT_HEADERS names other headers than the pinned ones.
.PHONY: generate check-generate

generate: ## Regenerate sys from the pinned headers, or from WEFT_HEADERS
	$(GO) generate ./...

check-generate: ## Fail if regenerating from the pinned headers would change a file
	WEFT_HEADERS= $(GO) run ./gen -check
