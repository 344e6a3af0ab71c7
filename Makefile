PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CLUSTER := $(INSTALLED) .tools/cluster.debian .tools/cluster.conda .tools/gateway-api .tools/echo-basic
LISTS := tests/support/packages
PACKAGES := \
	$(patsubst $(LISTS)/%.txt,.tools/%.debian,$(wildcard $(LISTS)/*.txt)) \
	$(patsubst $(LISTS)/%.yml,.tools/%.conda,$(wildcard $(LISTS)/*.yml))
UNPACKED := .tools/nginx .tools/prometheus
SANDBOX := tests/cluster/sandbox
# Go fetches the version that conformance/go.mod asks for.
export GOTOOLCHAIN := auto
# Without cached bytecode, every process that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-tools test-cluster image-test cluster conformance soak generate lint format bench

demo: $(INSTALLED)
	$(BIN)/ferrule demo $(ARGS)

test: $(INSTALLED)
	PATH="$(abspath .tools/prometheus/usr/bin):$$PATH" $(BIN)/pytest -n 3 --dist loadfile $(ARGS)

# Leaves out Envoy and the browser, and searches a quarter as far.
test-fast: $(INSTALLED)
	FUZZ_EFFORT=0.25 $(BIN)/pytest -q -n auto --dist loadfile -m 'not envoy and not browser' $(ARGS)

# Other people's programs. The tests that need them skip without them, except in CI.
test-tools: $(UNPACKED) $(filter-out .tools/cluster.debian .tools/image.%,$(PACKAGES))

# These tests mostly wait, so three workers run at once, each with a sandbox and a cluster of its own.
test-cluster: $(CLUSTER) .tools/gateway-api-v1.2.1 .tools/gateway-api-v1.4.1
	$(BIN)/pytest --tx '3*popen//python=$(SANDBOX) $(BIN)/python' --dist loadfile $(ARGS)

image-test: $(CLUSTER) .tools/image.debian
	tests/cluster/build-image .tools/image
	FERRULE_TEST_IMAGE=$(abspath .tools/image) $(SANDBOX) $(BIN)/pytest tests/system/test_image.py

cluster: $(CLUSTER)
	$(SANDBOX) $(BIN)/python -m tests.support.cluster $(ARGS)

conformance: $(CLUSTER) .tools/conformance
	$(SANDBOX) $(BIN)/python -m tests.support.cluster.conformance $(TEST:%=--run-test=%) $(ARGS)

soak: $(CLUSTER)
	$(SANDBOX) $(BIN)/python -m tests.system.soak $(ARGS)

generate: $(INSTALLED)
	$(BIN)/python -m ferrule.codegen

lint: $(INSTALLED) .tools/stubs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(CLUSTER) .tools/bench.debian .tools/nginx
	$(SANDBOX) $(BIN)/python -m bench $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Type stubs of Envoy's API, for mypy.
.tools/stubs: tests/support/envoy_stubs.py constraints.txt | $(INSTALLED)
	rm -rf $@
	$(BIN)/python -m tests.support.envoy_stubs $@

.tools/%.debian: $(LISTS)/%.txt
	dpkg --status $$(cat $<) >/dev/null 2>&1 || \
		{ apt-get update -q && apt-get install -q --yes --no-install-recommends $$(cat $<); }
	mkdir -p $(@D) && touch $@

# Unpacked, since installing them would start servers.
$(UNPACKED):
	mkdir -p $(@D) && apt-get update -q
	cd $(@D) && apt-get download $(@F) && dpkg --extract $(@F)_*.deb $(@F)
	rm $@_*.deb

.tools/%.conda: $(LISTS)/%.yml
	micromamba create --quiet --yes --prefix $(abspath .tools/$*) --file $<
	touch $@

.tools/gateway-api: conformance/go.mod
	go -C conformance mod download sigs.k8s.io/gateway-api
	rm -rf $@ && mkdir -p $(@D)
	cp -r --no-preserve=mode \
		"$$(go -C conformance list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api)/config/crd" $@

.tools/gateway-api-%:
	GOTOOLCHAIN=local go mod download sigs.k8s.io/gateway-api@$*
	mkdir -p $(@D)
	cp -r --no-preserve=mode "$$(go env GOMODCACHE)/sigs.k8s.io/gateway-api@$*/config/crd" $@

.tools/echo-basic: conformance/go.mod
	go -C conformance build -o $(abspath $@) sigs.k8s.io/gateway-api-conformance-images/echo-basic
	touch $@

.tools/conformance: conformance/go.mod conformance/conformance_test.go
	go -C conformance test -c -o $(abspath $@)
	touch $@
