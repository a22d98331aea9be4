# The modules that go.work lists. docs/releasing.md describes them.

ROOT_MODULE := github.com/weft-fabric/weft
# The nested modules that users import. The others are never tagged.
PUBLISHED := sdk/cluster sdk/otelweft

.PHONY: tidy check-modules pin release

# $(call each-module,COMMAND) runs it in every module, as that is without the workspace.
each-module = for module in . $(NESTED); do (cd $$module && GOWORK=off $1) || { echo "in module $$module" >&2; exit 1; }; done

tidy: ## Make every go.mod and go.sum match the imports
	@$(call each-module,$(GO) mod tidy)
	@rm -f go.work.sum && $(GO) mod download

# The workspace lends each module the others' requirements, and so hides what one lacks.
check-modules: ## Fail if `make tidy` would change a file, or if go.work lacks a module
	@$(call each-module,$(GO) mod tidy -diff)
	@diff <(git ls-files '*/go.mod' | sed 's|^|./|; s|/go.mod$$||' | sort) <(printf '%s\n' $(NESTED) | sort)

# The first also downloads all that a user's `go get` will look for.
test-install: check-modules cluster-deps

head-version = v0.0.0-$(shell TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd-%h)

pin: ## Make the published modules require the root module at VERSION, or else at HEAD
	for module in $(PUBLISHED); do $(GO) mod edit -require=$(ROOT_MODULE)@$(or $(VERSION),$(head-version)) $$module/go.mod; done

release: ## Commit and tag release VERSION of every published module; pushes nothing
	@[[ '$(VERSION)' =~ ^v[01]\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$$ ]] || { echo 'name the release, as in VERSION=v0.2.0' >&2; exit 1; }
	@[[ -z $$(git status --porcelain) ]] || { echo 'commit your changes first' >&2; exit 1; }
	@[[ -z $$(git tag --list $(VERSION) '*/$(VERSION)') ]] || { echo '$(VERSION) is tagged already' >&2; exit 1; }
	$(MAKE) pin
	git commit --quiet --all --allow-empty --message 'Release $(VERSION)'
	for tag in $(VERSION) $(PUBLISHED:=/$(VERSION)); do git tag --annotate --message "$$tag" "$$tag"; done
