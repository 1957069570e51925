# Targets that need real kubelets. Each uses the lab that is up, or else starts one and removes it afterwards.
LAB_WITH := tests/lab/lab with
LABEL ?=
PROCS ?= 3
RUNS ?= 5
BENCH ?=
DURATION ?= 30m
SEED ?= 0
SIZE ?= 1000

.PHONY: test-deps demo e2e bench bench-fleet soak-pods

test-deps: ## Install the servers and Kubernetes programs that the tests run
	@tests/lab/lab deps

demo: ## Upgrade the operator under a live Valkey, then resize and roll it, on a throw-away Kubernetes
	@if docker info >/dev/null 2>&1; then tests/demo/on-kind; else $(MAKE) -s test-deps build bin/demo && $(LAB_WITH) bin/demo; fi

# The lab has no route out, so everything is compiled before it is entered.
e2e: test-deps build ## Run the end-to-end tests, or those that match LABEL=<Ginkgo label filter>
	go build -o bin/ginkgo github.com/onsi/ginkgo/v2/ginkgo
	go test -c -tags e2e -o bin/e2e.test ./tests/e2e
	$(LAB_WITH) bin/ginkgo -v --procs=$(PROCS) --timeout=2h --fail-on-empty --silence-skips --label-filter='$(LABEL)' bin/e2e.test

bench: test-deps build bin/bench ## Time rolls, creation and failovers, RUNS times each; BENCH=-cassandra times a ring
	$(LAB_WITH) bin/bench -runs $(RUNS) $(BENCH)

# It starts a control plane of its own, and needs no lab.
bench-fleet: test-deps build ## Measure what SIZE clusters cost the operator
	go build -o bin/bench-fleet ./tests/bench/fleet
	$(WITH_SERVERS) bin/bench-fleet -size $(SIZE)

soak-pods: test-deps build bin/soak ## Disturb real pods under a writer for DURATION; SEED repeats a run
	$(LAB_WITH) bin/soak -duration $(DURATION) -seed $(SEED)

.PHONY: bin/demo bin/bench bin/soak
bin/demo bin/bench bin/soak:
	go build -o $@ ./tests/$(@F)
