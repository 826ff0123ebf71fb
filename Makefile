BIN := $(CURDIR)/bin
CHART := charts/syncvisor
CRDS := apis/crds
MIRROR := examples/mirror
RIGHTS := syncer/internal/plan/rights.yaml
# The packages that only decide. Their unit tests must cover 90% of each.
PURE := $(addprefix ./syncer/internal/,object failure record expr plan admission copier/merge primary/decide related/fate conditions \
	feedback reference quota rollout primary/draft adoption impact split)
VERSION ?= $(shell sed -n 's/^appVersion: //p' $(CHART)/Chart.yaml)
IMAGE ?= syncvisor:$(VERSION)
ARCH ?= $(shell go env GOARCH)
# Whatever runs without -race is compiled alike, and so only once.
PLAIN := CGO_ENABLED=0 GOFLAGS='$(shell go env GOFLAGS) -trimpath'
BUILD := $(PLAIN) go build -ldflags '-s -w -X main.version=$(VERSION)'

# A server that the environment provides is not built.
SERVERS := $(if $(KCP_BIN),,bin/kcp) $(if $(KUBEBUILDER_ASSETS),,bin/etcd bin/kube-apiserver)

.PHONY: help build image tools demo test test-unit test-e2e test-shards test-crds bench soak fuzz e2e-kind lint lint-chart generate verify

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' Makefile

build: ## Build bin/syncvisor, and link it as a plugin for kubectl
	$(BUILD) -o bin/syncvisor ./cmd/syncvisor
	ln -sf syncvisor bin/kubectl-syncvisor
	ln -sf syncvisor bin/kubectl_complete-syncvisor

image: ## Build the image into bin/syncvisor-$(ARCH).tar; ARCH=arm64 cross-builds
	GOOS=linux GOARCH=$(ARCH) $(BUILD) -o bin/syncvisor-linux-$(ARCH) ./cmd/syncvisor
	$(PLAIN) go run ./e2e/image -binary bin/syncvisor-linux-$(ARCH) -arch $(ARCH) -tag $(IMAGE) -out bin/syncvisor-$(ARCH).tar

tools: $(SERVERS) ## Build kcp, etcd and kube-apiserver into bin/, once

demo: tools ## Watch the whole job on real servers; KEEP=1 stays up
	@$(PLAIN) go run ./e2e/demo $(if $(KEEP),-keep)

test: test-unit test-e2e test-shards ## Run the unit and end-to-end tests

# The models have one goroutine, so they play only a few histories under -race, and all of them for the coverage.
test-unit: ## Run the tests that need no server, and check their coverage
	go test -race -short $$(go list ./... | grep -v /e2e)
	@$(PLAIN) go test -cover $(PURE) | awk '{print} !/^ok/ || $$5+0 < 90 {low=1} END {if (low) print "A pure package is under 90%."; exit low}'

# kcp slows down as workspaces pile up, so the suite runs in three parts, each on new servers.
E2E := go test -race -count=1 -p 1 -parallel 6 -timeout 40m
test-e2e: tools ## Run the end-to-end tests; RUN=regexp picks some
ifdef RUN
	$(E2E) -run '$(RUN)' ./e2e/...
else
	$(E2E) -run '^Test[A-L]' ./e2e/...
	$(E2E) -run '^Test[M-R]' ./e2e/...
	$(E2E) -run '^Test[^A-R]' -skip '^TestSoak$$' ./e2e/...
endif

CORE := RoundTrip|Deletion|StaleDeletion|OrphanIsCounted|Credentials|RelatedObjectsKeep|PlannedHandover|NewFields|Takeover$$
test-shards: tools ## Run the core tests on two kcp shards; RUN=regexp picks others
	$(E2E) -tags shards -run '$(or $(RUN),^Test(Shards|ShardThatIs|$(CORE)))' ./e2e

test-crds: tools ## Take an order of each operator's CRD in a directory through its life; FROM=dir
	go test -tags crds -race -count=1 -parallel 4 -timeout 20m -run 'TestOperatorsCRDs|TestPostgres' ./e2e -crds '$(abspath $(FROM))'

bench: tools ## Measure the agent against the API servers' own limit; ONLY=regexp PAIRS=5
	$(PLAIN) go run ./e2e/bench -only '$(ONLY)' -pairs $(or $(PAIRS),5)

soak: tools ## Check the agent under faults; SEED=1 FAULTS=100
	go test -race -count=1 -v -timeout 2h -run 'TestSoak$$' ./e2e/soak -seed $(or $(SEED),1) -faults $(or $(FAULTS),100)

fuzz: ## Fuzz each parser; RUN=regexp picks some, TIME=10m
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z]*' syncer | grep -E '$(RUN)' | while IFS=': ' read -r file _ name; do \
		$(PLAIN) go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(or $(TIME),10m) "./$${file%/*}" || exit; done

e2e-kind: image $(filter bin/kcp,$(SERVERS)) ## Install the chart on kind; needs docker, kind, kubectl, helm and promtool
	go test -tags kind -race -count=1 -v -timeout 30m ./e2e/kind

lint: bin/golangci-lint bin/actionlint ## Run go vet, golangci-lint and actionlint
	$(PLAIN) go vet -tags kind,crds,shards ./...
	$(PLAIN) bin/golangci-lint run
	bin/actionlint

lint-chart: ## Run helm lint
	helm lint --strict $(CHART) --values examples/database/values.yaml

generate: bin/controller-gen ## Regenerate the CRD, the deep-copy functions and the chart's files
	bin/controller-gen object crd paths=./apis/syncagent/... output:crd:dir=$(CRDS)
	cp $(CRDS)/*.yaml $(RIGHTS) $(CHART)/files/
	bin/controller-gen object crd paths=./$(MIRROR) output:crd:dir=$(MIRROR)

verify: bin/controller-gen ## Check that generated files are current; rewrites nothing
	@out=$$(mktemp -d) && trap 'rm -rf "$$out"' EXIT && \
	bin/controller-gen object crd paths=./apis/syncagent/... output:object:dir=$$out output:crd:dir=$$out/crds && \
	diff -ru $(CRDS) $$out/crds && cp $(RIGHTS) $$out/crds && diff -ru $(CHART)/files $$out/crds && \
	diff -u apis/syncagent/v1alpha1/zz_generated.deepcopy.go $$out/zz_generated.deepcopy.go && \
	cp -r $(MIRROR) $$out/mirror && bin/controller-gen object crd paths=./$(MIRROR) output:dir=$$out/mirror && \
	diff -ru $(MIRROR) $$out/mirror || \
	{ echo 'Run make generate.'; exit 1; }
	go mod tidy -diff

# $(call tool,MODULE,PACKAGE,MINUTES[,VERSION]) builds a program from its pinned module in e2e/tools.
define tool
@echo 'Building $@. This happens once, and takes about $(3) min on two cores.'
@$(PLAIN) go -C e2e/tools/$(1) build -o $(BIN)/$(@F) \
	-ldflags '-s -w $(if $(4),-X k8s.io/component-base/version.gitVersion=$(4))' $(2)
@touch $@
endef

bin/kcp: e2e/tools/kcp/go.mod
	$(call tool,kcp,github.com/kcp-dev/kcp/cmd/kcp,6,v1.31.0+kcp-v0.26.0)

bin/kube-apiserver: e2e/tools/kube/go.mod
	$(call tool,kube,k8s.io/kubernetes/cmd/kube-apiserver,6,v1.37.2)

bin/etcd: e2e/tools/kube/go.mod
	$(call tool,kube,go.etcd.io/etcd/server/v3,1)

bin/controller-gen: e2e/tools/gen/go.mod
	$(call tool,gen,sigs.k8s.io/controller-tools/cmd/controller-gen,1)

bin/golangci-lint: e2e/tools/lint/go.mod
	$(call tool,lint,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,3)

bin/actionlint: e2e/tools/actions/go.mod
	$(call tool,actions,github.com/rhysd/actionlint/cmd/actionlint,1)
