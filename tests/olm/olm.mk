# Checks on what is shipped. Each test is compiled before the lab is entered, and runs from the top of the repository.
PREVIOUS = $(shell cat tests/upgrade/previous)
GO_TEST_FLAGS := -test.v -test.timeout 40m

.PHONY: scorecard upgrade-gate crd-compatibility e2e-olm bin/previous bin/olm.test bin/upgrade.test

scorecard: test-deps build bin/operator-sdk bin/sdk-scorecard-test bin/olm.test ## Run operator-sdk scorecard in the lab
	go build -o bin/scorecard-test ./cmd/scorecard-test
	tests/lab/lab with bin/olm.test $(GO_TEST_FLAGS) -test.run TestScorecard

upgrade-gate: crd-compatibility test-deps build bin/upgrade.test ## Move from the previous release to this tree and back; SKIP=Cassandra leaves that out
	MAKEFLAGS= make -C bin/previous build
	tests/lab/lab with bin/upgrade.test $(GO_TEST_FLAGS) -test.skip '$(SKIP)'

crd-compatibility: bin/crdify bin/previous
	for crd in bin/previous/config/crd/bases/*; do \
		bin/crdify --config tests/upgrade/crdify.yaml "file://$(CURDIR)/$$crd" "file://$(CURDIR)/$${crd#bin/previous/}"; \
	done

bin/previous:
	@git cat-file -e '$(PREVIOUS)^{commit}' || { echo "This clone lacks $(PREVIOUS). Fetch its whole history, with tags." >&2; exit 1; }
	rm -rf $@ && mkdir -p $@ && git archive $(PREVIOUS) | tar -x -C $@

# Naming the kubeconfig is the user's word that this cluster may be tested on.
e2e-olm: ## Install and upgrade through OLM, on the cluster in KUBECONFIG, with images in REGISTRY
	@[[ "$${KUBECONFIG:-}" && "$(origin REGISTRY)" == "command line" ]] || { echo >&2 \
		"e2e-olm needs KUBECONFIG=<a test cluster with OLM v0> and REGISTRY=<where you can push and it can pull>"; exit 1; }
	$(MAKE) bin/olm.test
	THROWAWAY_KUBECONFIG="$$KUBECONFIG" bin/olm.test $(GO_TEST_FLAGS) -test.run TestOLM

bin/olm.test bin/upgrade.test: bin/%.test:
	go test -c -tags e2e -o $@ ./tests/$*
