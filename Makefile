CARGO ?= cargo
CLOUD ?= aws

# Cargo picks features by the packages and targets that a command names, and a change of features rebuilds the cloud
# SDKs. So every command names the whole workspace, and a target that brings in the dev-dependencies.
ALL := --workspace --locked
TARGET = $(shell $(CARGO) metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')

.PHONY: help build demo test bench bench-core bench-e2e generate lint packages

help: ## List these targets
	@sed -n 's/^\([a-z2-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-11s %s\n", $$1, $$2 }'

build: ## Build nodetide and the demo, unoptimised
	$(CARGO) build $(ALL) --bins --examples

demo: build ## Watch a local cluster grow and shrink. CLOUD=azure changes the cloud; KEEP=1 leaves it running
	@"$(TARGET)/debug/examples/demo" --cloud=$(CLOUD) $(if $(filter-out 0,$(KEEP)),--keep)

# End-to-end tests mostly wait, so more of them can run than a small machine has cores.
test: export RUST_TEST_THREADS ?= 4
test: build ## Run every test, end to end too. ONLY=word picks tests by name
	$(CARGO) test $(ALL) --no-fail-fast $(ONLY)

bench: bench-core bench-e2e ## Run every benchmark, optimised

bench-core: ## Time the planner alone
	$(CARGO) bench $(ALL) --bench plan -- $(ONLY)

bench-e2e: ## Measure the operator on whole workloads. ONLY="react teams" picks some
	$(CARGO) build $(ALL) --release --bins --examples
	$(CARGO) bench $(ALL) --bench workloads -- $(ONLY)

generate: ## Rewrite the generated files
	NODETIDE_REGENERATE=1 $(CARGO) test $(ALL) --tests generated

lint: ## Check formatting and run clippy
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(ALL) --all-targets -- --deny warnings

packages: ## Install the last commit from git and from its packages, and run both
	CARGO="$(CARGO)" e2e/packages.sh --debug
