SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.DEFAULT_GOAL := help
export CGO_ENABLED := 0

# VERSION and REGISTRY name the images. Set either on the command line.
include config/release.mk
IMAGE = $(REGISTRY)/holdfast:v$(VERSION)
LDFLAGS = -X main.version=$(VERSION)
# STAMP is a filter that gives Holdfast's images this registry and version.
STAMP = sed -E 's|[^ ]+/(holdfast[a-z-]*):v[0-9][^ ]*|$(REGISTRY)/\1:v$(VERSION)|'
CSV := bundle/manifests/holdfast.clusterserviceversion.yaml
WITH_SERVERS = PATH="$$(tests/lab/lab tools):$$PATH"

.PHONY: help build generate manifests bundle lint test unit integration soak operator-sdk

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

build: ## Build bin/manager
	go build -ldflags "$(LDFLAGS)" -o bin/manager ./cmd/manager

generate: bin/controller-gen ## Generate the deep-copy methods
	bin/controller-gen object paths=./api/...

manifests: bin/controller-gen ## Generate the CRDs and RBAC in config/
	bin/controller-gen crd paths=./api/... output:crd:dir=config/crd/bases
	bin/controller-gen rbac:roleName=holdfast-operator paths=./controllers

# operator-sdk writes the time of day, and leaves the operator's own image out of those to mirror: sed mends both.
bundle: manifests bin/kustomize bin/operator-sdk ## Generate and validate the OLM bundle
	rm -rf bundle
	bin/kustomize build config/manifests | $(STAMP) | bin/operator-sdk generate bundle --quiet \
		--version $(VERSION) --channels candidate$(if $(findstring -,$(VERSION)),,,stable) --default-channel stable
	sed -i.bak -e 's|^    createdAt: .*|    createdAt: "$(RELEASED)"|' \
		-e $$'s|^  version: |  relatedImages:\\\n  - image: $(IMAGE)\\\n    name: manager\\\n&|' $(CSV) && rm $(CSV).bak
	bin/operator-sdk bundle validate ./bundle --select-optional suite=operatorframework

lint: bin/golangci-lint ## Run the linters, go vet among them
	bin/golangci-lint run

test: unit integration e2e ## Run the unit, integration and end-to-end tests

unit: test-deps ## Run the unit tests and the simulator
	$(WITH_SERVERS) go test $$(go list ./... | grep -v /tests/integration)

integration: test-deps ## Run the tests that need a real API server
	$(WITH_SERVERS) go test -timeout 20m ./tests/integration/...

soak: ## Simulate a million histories, then soak real pods
	go test ./tests/sim -histories=1000000 -timeout 0
	$(MAKE) soak-pods

-include tests/tests.mk

operator-sdk: bin/operator-sdk ## Build bin/operator-sdk

# Each tool is pinned by a module of its own. The tag spares operator-sdk a C library.
bin/%: tools/%/go.mod
	go -C $(<D) build -tags containers_image_openpgp -o $(CURDIR)/bin/ tool
	@touch $@
