# test and build need only Go, and demo also curl. lint, e2e and bench install pinned tools on first use.

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help demo build template docs test model fuzz lint e2e bench dist release-test wrappers-test build-smoke smoke-aws clean build-ArchiverFunction build-CatalogFunction build-MaintainerFunction build-ReaderFunction build-WorkerFunction

BUILD_DIR := build

# sam build runs this file in a copy that has no .git, so ask the checkout that the file itself is in.
GIT = git -C "$$(dirname "$(strip $(MAKEFILE_LIST))")" 2>/dev/null
# The name that go install gives the same checkout: see internal/ui/version.go.
TAG = $(firstword $(shell $(GIT) -c versionsort.suffix=- tag --points-at HEAD --sort=-v:refname --list 'v[0-9]*.*.*'))
VERSION ?= $(or $(TAG),$(shell $(GIT) rev-parse HEAD | cut -c 1-12))$(if $(shell $(GIT) status --porcelain),+dirty)
GO_BUILD = CGO_ENABLED=0 GOAMD64=v1 GOARM64=v8.0 go build -trimpath -buildvcs=false -ldflags '-s -w -X ttlarchive/internal/ui.stamp=$(VERSION)'

help: ## List these targets
	@awk -F ':.*## ' '/^[A-Za-z0-9-]+:.*## / { printf "  %-24s %s\n", $$1, $$2 }' Makefile

demo: build ## Archive a sample event into build/demo, then find a row and serve it
	@./demo.sh $(BUILD_DIR)

build: ## Build the command line, build/ttlarchive
	@$(GO_BUILD) -o $(BUILD_DIR)/ttlarchive ./cmd/ttlarchive

template: ## Write template.yaml from its parts in template/
	go run ./template template.yaml

docs: ## Write the manual's tables of flags and parameters from their source
	go test ./cmd/ttlarchive -count=1 -run TestTheManualsTablesAreFresh -write-tables

test: ## Run the quick tests that need only Go
	go test -short ./...

HISTORIES ?= 20000

model: ## Run the long tests, with HISTORIES seeded histories of the event source mapping, of jobs beside a vandal, and of a user's steps
	go test ./internal/erase ./internal/stepfn -count=1 -timeout 0
	go test ./cmd/archiver ./cmd/ttlarchive ./internal/maintain -count=1 -timeout 0 -histories $(HISTORIES)

FUZZTIME ?= 10m
FUZZ = go test -run '^$$' -fuzz . -fuzztime $(FUZZTIME)

fuzz: ## Fuzz the event decoder, the item codec, the settings, the JSON scanner and the two parsers of conditions, each for FUZZTIME
	$(FUZZ) ./internal/stream
	$(FUZZ) ./internal/item
	$(FUZZ) ./internal/settings
	$(FUZZ) ./internal/item/scan
	$(FUZZ) ./internal/query/partiql
	$(FUZZ) ./internal/query/expression

# A deploy of dist/template.yaml saves the stack's settings beside it, and no build can make those again.
EMPTY_DIST = [ ! -d dist ] || find dist -depth ! -name 'samconfig.*' \( ! -type d -o -empty \) -delete

clean: ## Remove what was built; the installed tools and SAM's saved settings stay
	rm -rf build .aws-sam
	$(EMPTY_DIST)

# Lambda. sam build calls build-<logical id> and sets ARTIFACTS_DIR.

ARTIFACTS_DIR ?= $(BUILD_DIR)/lambda
LAMBDA_ARCH ?= $(shell sed -n 's/^ *Architectures: *\[\(.*\)\].*/\1/p' template.yaml)
LAMBDA_GOARCH = $(or $(subst x86_64,amd64,$(LAMBDA_ARCH)),$(error template.yaml needs a line "Architectures: [x86_64]" or "Architectures: [arm64]"))

build-ArchiverFunction: ## Build the archiver's bootstrap, as sam build does
	GOOS=linux GOARCH=$(LAMBDA_GOARCH) $(GO_BUILD) -tags lambda.norpc -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/archiver

build-CatalogFunction: ## Build the catalog's bootstrap, as sam build does
	GOOS=linux GOARCH=$(LAMBDA_GOARCH) $(GO_BUILD) -tags lambda.norpc -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/catalog

build-MaintainerFunction: ## Build the maintainer's bootstrap, as sam build does
	GOOS=linux GOARCH=$(LAMBDA_GOARCH) $(GO_BUILD) -tags lambda.norpc -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/maintainer

build-ReaderFunction: ## Build the reader's bootstrap, as sam build does
	GOOS=linux GOARCH=$(LAMBDA_GOARCH) $(GO_BUILD) -tags lambda.norpc -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/reader

build-WorkerFunction: ## Build the worker's bootstrap, as sam build does
	GOOS=linux GOARCH=$(LAMBDA_GOARCH) $(GO_BUILD) -tags lambda.norpc -o "$(ARTIFACTS_DIR)/bootstrap" ./cmd/worker

# Releases.

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
FUNCTIONS := ArchiverFunction CatalogFunction MaintainerFunction ReaderFunction WorkerFunction
UNPACKED := $(BUILD_DIR)/unpacked

dist: ## Pack the command line for PLATFORMS, the functions with their template, and its wrappers into dist
	rm -rf $(UNPACKED)
	$(EMPTY_DIST)
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; \
		GOOS=$$os GOARCH=$$arch $(GO_BUILD) -o $(UNPACKED)/ttlarchive_$(or $(VERSION),devel)_$${os}_$$arch/ ./cmd/ttlarchive || exit; \
	done
	for id in $(FUNCTIONS); do $(MAKE) --no-print-directory build-$$id ARTIFACTS_DIR=$(UNPACKED)/$$id || exit; done
	go run ./release template.yaml deploy $(UNPACKED) dist

build-smoke:
	@$(GO_BUILD) -o $(BUILD_DIR)/smoke ./release/smoke

smoke-aws: build build-smoke ## Deploy, check and remove throwaway stacks in a real AWS account; asks first
	@$(BUILD_DIR)/smoke -ttlarchive $(BUILD_DIR)/ttlarchive $(SMOKE_FLAGS)

# Tools live outside the checkout, because sam build copies all of it. Each directory is named after a checksum
# of its pins, so changing a pin installs afresh.

TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ttlarchive

LINT_PINS := golangci-lint=2.12.2
SERVER_PINS := python=3.12 moto=5.1.22 cfn-lint=1.47.1 aws-sam-translator=1.108.0 duckdb-cli=1.5.1 pyarrow=25.0.0 antlr4-python3-runtime=4.13.2 jsonpath-ng=1.8.0
TRINO_PINS := trino-server=434
PYICEBERG_PINS := python=3.13 pyiceberg=0.11.1 pyarrow=25.0.0 boto3=1.43.107 polars=1.44.2 pandas=3.0.6
PEER_PINS := python=3.12 pyarrow=25.0.0 boto3=1.43.107 duckdb-cli=1.5.1
AWSCLI_PINS := python=3.12 awscli=2.36.47
NODE_PINS := nodejs=22
WRAPPER_PINS := opentofu=1.11.5 terraform-provider-aws=6.46.0 nodejs=22
EMULATOR_PIN := github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@v0.0.0-20261030222936-bef5c4ba774d

tool_dir = $(TOOLS)/$(1)-$(firstword $(shell echo '$(2)' | cksum))
LINT_DIR := $(call tool_dir,lint,$(LINT_PINS))
SERVER_DIR := $(call tool_dir,servers,$(SERVER_PINS))
TRINO_DIR := $(call tool_dir,trino,$(TRINO_PINS))
PYICEBERG_DIR := $(call tool_dir,pyiceberg,$(PYICEBERG_PINS))
PEER_DIR := $(call tool_dir,peers,$(PEER_PINS))
WRAPPER_DIR := $(call tool_dir,wrappers,$(WRAPPER_PINS))
AWSCLI_DIR := $(call tool_dir,awscli,$(AWSCLI_PINS))
NODE_DIR := $(call tool_dir,node,$(NODE_PINS))
IAM_DIR := $(call tool_dir,iam,$(shell cat e2e/testdata/iam/package.json 2>/dev/null))
CLIENTS_DIR := $(call tool_dir,clients,$(shell cat e2e/testdata/clients/package.json 2>/dev/null))
CDK_DIR := $(call tool_dir,cdk,$(shell cat deploy/cdk/package.json 2>/dev/null))
EMULATOR_DIR := $(call tool_dir,emulator,$(EMULATOR_PIN))

# The linter's cache holds absolute paths, so findings from another checkout would escape the exclusions by path.
LINT_CACHE := $(call tool_dir,lint-cache,$(CURDIR))

lint: $(LINT_DIR)/.installed ## Run go vet and golangci-lint on all code, the end-to-end tests included
	go vet -tags e2e,wrappers ./...
	GOLANGCI_LINT_CACHE="$(LINT_CACHE)" $(LINT_DIR)/bin/golangci-lint run ./...

e2e: $(SERVER_DIR)/.installed $(TRINO_DIR)/.installed $(PYICEBERG_DIR)/.installed $(EMULATOR_DIR)/.installed $(IAM_DIR)/.installed $(CLIENTS_DIR)/.installed $(AWSCLI_DIR)/.installed ## Test the built programs against local servers (Linux)
	TRINO_PREFIX="$(TRINO_DIR)" PYICEBERG_PREFIX="$(PYICEBERG_DIR)" PATH="$(SERVER_DIR)/bin:$(EMULATOR_DIR)/bin:$$PATH" \
		NODE="$(NODE_DIR)/bin/node" IAM_MODULES="$(IAM_DIR)/node_modules" \
		CLIENT_MODULES="$(CLIENTS_DIR)/node_modules" AWSCLI_PREFIX="$(AWSCLI_DIR)" \
		go test -tags e2e -count=1 -timeout 30m $(E2E_FLAGS) ./e2e

release-test: $(SERVER_DIR)/.installed ## Test dist and go install on clones of the last commit (Linux)
	PLATFORMS="$(PLATFORMS)" PATH="$(SERVER_DIR)/bin:$$PATH" go test -tags e2e -count=1 -timeout 40m $(E2E_FLAGS) ./release

wrappers-test: $(SERVER_DIR)/.installed $(WRAPPER_DIR)/.installed $(CDK_DIR)/.installed ## Plan the Terraform example against moto, and synthesize the CDK example (Linux)
	TOFU_PLUGINS="$(WRAPPER_DIR)/plugins" CDK_MODULES="$(CDK_DIR)/node_modules" PATH="$(WRAPPER_DIR)/bin:$(SERVER_DIR)/bin:$$PATH" \
		go test -tags e2e,wrappers -count=1 -timeout 10m -run TestWrapper $(E2E_FLAGS) ./e2e

bench: $(PEER_DIR)/.installed ## Measure speed and memory beside Go, Python and DuckDB peers (Linux)
	PATH="$(PEER_DIR)/bin:$$PATH" go run ./bench $(BENCH_FLAGS)

$(LINT_DIR)/.installed: PINS := $(LINT_PINS)
$(SERVER_DIR)/.installed: PINS := $(SERVER_PINS)
$(TRINO_DIR)/.installed: PINS := $(TRINO_PINS)
$(PYICEBERG_DIR)/.installed: PINS := $(PYICEBERG_PINS)
$(PEER_DIR)/.installed: PINS := $(PEER_PINS)
$(AWSCLI_DIR)/.installed: PINS := $(AWSCLI_PINS)
$(NODE_DIR)/.installed: PINS := $(NODE_PINS)
$(WRAPPER_DIR)/.installed: PINS := $(WRAPPER_PINS)
$(LINT_DIR)/.installed $(SERVER_DIR)/.installed $(TRINO_DIR)/.installed $(PYICEBERG_DIR)/.installed $(PEER_DIR)/.installed $(AWSCLI_DIR)/.installed $(NODE_DIR)/.installed $(WRAPPER_DIR)/.installed:
	@command -v micromamba >/dev/null || { \
		echo "micromamba is not on PATH, and is needed to install $(PINS)." >&2; \
		echo "Install it (https://mamba.readthedocs.io) and run make again. make demo and make test work without it." >&2; \
		exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(@D) --override-channels --channel conda-forge $(PINS)
	@touch $@

$(CDK_DIR)/.installed: PACKAGE := deploy/cdk/package.json
$(IAM_DIR)/.installed: PACKAGE := e2e/testdata/iam/package.json
$(CLIENTS_DIR)/.installed: PACKAGE := e2e/testdata/clients/package.json
$(CDK_DIR)/.installed $(IAM_DIR)/.installed $(CLIENTS_DIR)/.installed: | $(NODE_DIR)/.installed
	rm -rf $(@D)
	mkdir -p $(@D)
	cp $(PACKAGE) $(@D)
	cd $(@D) && PATH="$(NODE_DIR)/bin:$$PATH" npm install --ignore-scripts --no-audit --no-fund --no-update-notifier
	@touch $@

$(EMULATOR_DIR)/.installed:
	GOBIN=$(@D)/bin go install $(EMULATOR_PIN)
	@touch $@
