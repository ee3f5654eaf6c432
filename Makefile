PREFIX  ?= /usr/local
DESTDIR ?=
VERSION ?= $(shell packaging/version)
# The architectures that `make packages` builds for.
ARCHES  ?= amd64 arm64
# More flags for `make bench` and `make chaos`; ARGS=-h lists them.
ARGS    ?=
# Labs at a time. They mostly wait, so more than the cores, but few enough that
# no daemon starves.
LABS    ?= 6

export CGO_ENABLED := 0
export VERSION
export VIPD_BIN := $(CURDIR)/bin

# Tools are pinned here, so that they stay out of go.mod.
LINT := .cache/tools/v2.14.0/golangci-lint
NFPM := .cache/tools/v2.47.0/nfpm
$(LINT): MODULE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(NFPM): MODULE := github.com/goreleaser/nfpm/v2/cmd/nfpm

BIN     := bin
LDFLAGS := -s -w -X github.com/vipd-project/vipd/internal/sys/version.Version=$(VERSION)
UNITS   := ./cmd/... ./internal/...
SCRIPTS  = $(shell grep -rlE '^.!/bin/(ba)?sh' .ci packaging test --exclude='*.go')

.PHONY: build help quick test deps lint test-unit test-e2e test-ipvs test-system test-arm64 \
	demo bench chaos sim share install packages clean
# The stages of `make test` would starve each other.
.NOTPARALLEL:

build: ## Build vipd and vipctl into bin/
	go build -ldflags '$(LDFLAGS)' -o $(BIN)/ ./cmd/vipd ./cmd/vipctl

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile

quick: build ## The unit tests alone, for everyday use
	go test $(UNITS)

test: deps lint test-unit test-e2e test-ipvs test-system test-arm64 ## Everything that CI runs

deps: ## Install the Debian packages that the tests need
	@test/deps

lint: $(LINT) ## golangci-lint, go vet and shellcheck
	$(LINT) run
	go vet -tags ipvs,system ./...
	shellcheck -x -P SCRIPTDIR $(SCRIPTS)

# The election has no goroutines, and its simulation is slow under the race detector.
test-unit: build ## The unit tests, with the race detector
	go test ./internal/elect
	CGO_ENABLED=1 go test -race -parallel $(LABS) $$(go list $(UNITS) | grep -v '/elect$$')

test-e2e: build ## The real programs in the lab
	@test/release >/dev/null
	go test -count=1 -p 1 -parallel $(LABS) -timeout 20m ./test/...

test-ipvs: build ## IPVS, on this kernel if it has it, else under QEMU
	go test -count=1 -p 1 -tags ipvs -exec $(CURDIR)/test/vm/with-ipvs ./internal/ipvs/... ./test/ipvs/...
	go test -count=1 -tags ipvs -exec $(CURDIR)/test/vm/with-ipvs -run IPVS ./test/monitoring

test-system: build $(NFPM) ## The fence on Debian's kernel, and the packages under real systemd; needs root
	go test -count=1 -p 1 -exec $(CURDIR)/test/vm/in-vm ./internal/netif/kernel ./internal/netif/fence
	go test -count=1 -tags system -exec $(CURDIR)/test/vm/in-vm ./test/wireguard
	go test -count=1 -tags system -timeout 20m ./test/system

test-arm64: ## The arm64 build serves a VIP, on Debian's arm64 kernel under QEMU
	GOARCH=arm64 $(MAKE) --no-print-directory build BIN=.cache/arm64
	GOARCH=arm64 VIPD_BIN=$(CURDIR)/.cache/arm64 go test -count=1 -tags system -exec $(CURDIR)/test/vm/in-arm64 ./test/arm64

demo: build ## Three nodes, a failover, an upgrade under load, and what a client saw
	-@PATH=$$PATH:/usr/sbin command -v haproxy >/dev/null || test/deps haproxy
	@go run ./test/demo

bench: deps build ## vipd against keepalived
	@go run ./test/bench $(ARGS)

chaos: deps build ## Three kinds of cluster under a seeded schedule of faults
	@go run ./test/chaos $(ARGS)

sim: ## A million simulated schedules of the election
	go test ./internal/elect -v -timeout 0 -run TestSimulation -schedules 1000000 $(ARGS)

share: build
	packaging/generate $(BIN) .cache/share

install: share ## Install under DESTDIR and PREFIX
	packaging/install $(BIN) .cache/share '$(DESTDIR)' '$(PREFIX)'

DIST := dist
packages: share $(NFPM) ## Build .deb and .rpm packages into dist/
	for arch in $(ARCHES); do \
		GOARCH=$$arch $(MAKE) --no-print-directory build BIN=.cache/$$arch && \
		packaging/pack $(NFPM) $$arch .cache/$$arch .cache/share '$(DIST)' || exit; \
	done

clean: ## Remove what was built
	rm -rf bin dist .cache

$(LINT) $(NFPM):
	GOBIN=$(abspath $(@D)) go install $(MODULE)@$(notdir $(@D))
