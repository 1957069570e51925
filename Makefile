SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.DEFAULT_GOAL := help
export CGO_ENABLED := 0

# VERSION and REGISTRY name the images. Set either on the command line.
include config/release.mk
IMAGE = $(REGISTRY)/holdfast:v$(VERSION)
CATALOG_TAG := latest
ARCHES := amd64 arm64
# PLUGIN_OSES are the systems that the kubectl plugin is built for.
PLUGIN_OSES := linux darwin
PLUGIN_HOOK := cmd/kubectl-holdfast/kubectl_complete-holdfast
PLUGINS = $(foreach os,$(PLUGIN_OSES),$(ARCHES:%=dist/kubectl-holdfast-$(os)-%.tar.gz))
LDFLAGS = -X main.version=$(VERSION)
# STAMP is a filter that gives Holdfast's images this registry and version.
STAMP = sed -E -e 's|[^ ]+/(holdfast[a-z-]*):v[0-9][^ ]*|$(REGISTRY)/\1:v$(VERSION)|'
CSV := bundle/manifests/holdfast.clusterserviceversion.yaml
WITH_SERVERS = PATH="$$(tests/lab/lab tools):$$PATH"

.PHONY: help build generate manifests bundle catalog dist push release stamp lint test unit integration soak operator-sdk

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

build: ## Build bin/manager and bin/kubectl-holdfast
	go build -ldflags "$(LDFLAGS)" -o bin/ ./cmd/manager ./cmd/kubectl-holdfast
	cp $(PLUGIN_HOOK) bin/

generate: bin/controller-gen bin/crd-ref-docs ## Generate the deep-copy methods and docs/api.md
	bin/controller-gen object paths=./api/...
	bin/crd-ref-docs --source-path=api --config=tools/api-docs/config.yaml --templates-dir=tools/api-docs/templates \
		--renderer=markdown --output-path=docs/api.md --log-level=error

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

catalog: bundle bin/opm ## Put the bundle in the catalog, and validate that
	bin/opm render ./bundle --output yaml --migrate-level bundle-object-to-csv-metadata \
		--alpha-image-ref-template $(REGISTRY)/holdfast-bundle:v$(VERSION) >catalog/holdfast/v$(VERSION).yaml
	tools/channels >catalog/holdfast/package.yaml
	bin/opm validate catalog/holdfast

dist: bin/kustomize $(ARCHES:%=dist/%/manager) $(PLUGINS) ## Write the kubectl plugin, and dist/install.yaml and the operator's image for use without OLM
	bin/kustomize build config/default | $(STAMP) >dist/install.yaml
	tools/image Dockerfile $(IMAGE) oci-archive:dist/holdfast-image.tar $(ARCHES)

push: catalog $(ARCHES:%=dist/%/manager) $(ARCHES:%=dist/%/scorecard-test) ## Push every image to REGISTRY
	$(call push,Dockerfile,$(IMAGE))
	$(call push,cmd/scorecard-test/Dockerfile,$(REGISTRY)/holdfast-scorecard:v$(VERSION))
	$(call push,bundle.Dockerfile,$(REGISTRY)/holdfast-bundle:v$(VERSION))
	$(call push,catalog/Dockerfile,$(REGISTRY)/holdfast-catalog:$(CATALOG_TAG))
push = tools/image $(1) $(2) docker://$(2) $(ARCHES)

release: ## Commit and tag release VERSION, with images in REGISTRY
	tools/release "$(VERSION)" "$(REGISTRY)"

stamp:
	$(STAMP) -i.bak config/{manager,scorecard,manifests/bases}/*.yaml && rm config/{manager,scorecard,manifests/bases}/*.bak

# dist/<architecture>/<command>. Go knows best whether it is current.
dist/%: FORCE
	GOOS=linux GOARCH=$(*D) go build -ldflags "-s -w $(LDFLAGS)" -o $@ ./cmd/$(*F)
FORCE:

# dist/kubectl-holdfast-<system>-<architecture>.tar.gz
dist/kubectl-holdfast-%.tar.gz: FORCE
	GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) go build -ldflags "-s -w $(LDFLAGS)" -o dist/plugin/$*/ ./cmd/kubectl-holdfast
	cp $(PLUGIN_HOOK) LICENSE dist/plugin/$*/
	tar -czf $@ -C dist/plugin/$* kubectl-holdfast $(notdir $(PLUGIN_HOOK)) LICENSE

lint: bin/golangci-lint ## Run the linters, go vet among them
	bin/golangci-lint run

# What is left out repeats a behaviour for one more engine or option. `make e2e` runs that too.
# The unit and integration tests mostly wait for servers, so more of them run at once than there are cores.
test: test-deps ## Run the unit and integration tests, and all but the slowest end-to-end ones
	$(WITH_SERVERS) go test -p 4 -timeout 20m ./...
	$(MAKE) e2e LABEL='!slow && !dragonfly && !(redis && failover)'

unit: test-deps ## Run the unit tests and the simulator
	$(WITH_SERVERS) go test $$(go list ./... | grep -v /tests/integration)

integration: test-deps ## Run the tests that need a real API server
	$(WITH_SERVERS) go test -timeout 20m ./tests/integration/...

soak: ## Simulate a million histories, then soak real pods
	go test ./tests/sim -histories=1000000 -timeout 0
	$(MAKE) soak-pods

-include tests/tests.mk
include tests/olm/olm.mk

operator-sdk: bin/operator-sdk ## Build bin/operator-sdk

# Each tool is pinned by a module in tools/. The tag spares operator-sdk and opm a C library.
BUILD_TOOL = go -C $(<D) build -tags containers_image_openpgp -o $(CURDIR)/$@ $(TOOL) && touch $@
TOOL = tool
bin/%: tools/%/go.mod
	$(BUILD_TOOL)

# Tools that share a module compile their Kubernetes libraries once.
bin/controller-gen: TOOL = sigs.k8s.io/controller-tools/cmd/controller-gen
bin/crd-ref-docs: TOOL = github.com/elastic/crd-ref-docs
bin/crd-ref-docs: tools/controller-gen/go.mod
	$(BUILD_TOOL)

bin/operator-sdk: TOOL = github.com/operator-framework/operator-sdk/cmd/operator-sdk
bin/sdk-scorecard-test: TOOL = github.com/operator-framework/operator-sdk/images/scorecard-test
bin/opm: TOOL = github.com/operator-framework/operator-registry/cmd/opm
bin/crdify: TOOL = sigs.k8s.io/crdify
bin/operator-sdk bin/sdk-scorecard-test bin/opm bin/crdify: tools/operator-sdk/go.mod
	$(BUILD_TOOL)
