# Known vulnerabilities in the code that Weft calls, the standard library's included.

GOVULNDB ?= https://vuln.go.dev

.PHONY: vulncheck

vulncheck: ## Run govulncheck on every module, or say that its database is out of reach
	@command -v curl >/dev/null || $(DEPS) apt curl
	@if why=$$(curl --silent --show-error --fail --location --max-time 20 --output /dev/null '$(GOVULNDB)/index/db.json' 2>&1); then \
		check=$$($(DEPS) govulncheck); "$$check" -db '$(GOVULNDB)' $(PKGS); \
	else \
		echo "govulncheck did not run, because $(GOVULNDB) cannot be reached: $$why"; \
	fi
