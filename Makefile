CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
export PATH := $(CACHE)/toolchain/bin:$(CACHE)/tools/bin:$(PATH)
# A shell looks commands up in the PATH above; older makes use the one that they started with.
SHELL := bash

HOST_TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
PLUGINS_TARGET ?= $(CURDIR)/plugins/target
export PLUGINS_TARGET

# End-to-end tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 4

# Every host command names the whole workspace and one profile, so that they share one build.
HOST := --release --locked --workspace

.PHONY: build host plugins demo test test-unit test-monitoring test-e2e lint toolchain tools
.PHONY: package manifests test-install test-languages bench-languages bench-targets bench
.PHONY: bench-micro soak fuzz
.NOTPARALLEL:

build: host plugins

host: toolchain
	cargo build $(HOST) --bins
	mkdir -p dist/bin
	cp "$(HOST_TARGET)/release/berth" dist/bin/.berth
	mv dist/bin/.berth dist/bin/berth

plugins: toolchain
	hack/plugins.sh

package: build
	hack/package.sh dist/bin/berth dist/plugins dist

manifests: build tools
	hack/manifests.sh dist/bin/berth dist/plugins >dist/berth.yaml
	mv dist/berth.yaml deploy/manifests/berth.yaml

demo: build
	@ONCE="$(ONCE)" hack/demo.sh

test: test-unit test-monitoring test-e2e

# The host's unit tests are a second compilation of its crate, which needs no optimising. A setting
# for that one package leaves the dependencies and the optimised build as they are.
test-unit: toolchain tools
	cargo test $(HOST) --lib --config profile.release.package.berth.opt-level=0
	cargo test --release --locked --workspace --manifest-path plugins/Cargo.toml --target-dir "$(PLUGINS_TARGET)"

test-monitoring: tools
	hack/test-monitoring.sh

# ONLY=sync:: runs the tests whose names hold that text.
test-e2e: build tools
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" cargo test $(HOST) --test e2e -- --test-threads $(TEST_THREADS) $(ONLY)

# The SDKs for Go, Python and TypeScript, whose builds take minutes.
test-languages: build tools
	cd plugins/sdk/go && go test -trimpath .
	cd plugins/sdk/python && python3 -B -m unittest discover --start-directory tests
	node plugins/sdk/ts/src/status.test.ts
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" hack/languages.sh
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" cargo test $(HOST) --test languages -- --test-threads $(TEST_THREADS) $(ONLY)

# Builds the projects only if no earlier run has left them.
bench-languages: build tools
	[ -f "$(CACHE)/languages/ts/conformance/conformance.wasm" ] || hack/languages.sh >&2
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" cargo test $(HOST) --bench bench-languages

test-install: build
	hack/test-install.sh

# Runs Berth beside controller-runtime and kube-runtime. Takes ONLY, ROUNDS and PODS.
bench: build tools
	go build -C tests/bench/controller-runtime -o "$(CURDIR)/dist/bench/controller-runtime"
	cargo build --release --locked --manifest-path tests/bench/kube-runtime/Cargo.toml --target-dir "$(HOST_TARGET)/peer"
	cp "$(HOST_TARGET)/peer/release/kube-runtime-peer" dist/bench/kube-runtime
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" cargo test $(HOST) --bench peers -- $(ONLY)

# Measures the host against its own targets. ONLY="cache wait" runs those groups.
bench-targets: build
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" cargo test $(HOST) --bench targets -- $(ONLY)

# Times ingest, trigger matching and dispatch, with no cluster.
bench-micro: plugins
	cargo test $(HOST) --bench micro

# SEED chooses the storm, and DURATION is its least length in seconds.
soak: build
	BERTH_TEST_BIN="$(CURDIR)/dist/bin/berth" BERTH_SOAK_SEED=$(or $(SEED),$$RANDOM) BERTH_SOAK_SECONDS=$(or $(DURATION),600) \
		cargo test $(HOST) --test e2e -- --nocapture safety::soak::

# DURATION is the seconds for each target. ONLY=quantity runs that one.
fuzz: toolchain
	DURATION=$(DURATION) SEED=$(SEED) hack/fuzz.sh $(ONLY)

lint: toolchain tools
	hack/lint.sh

toolchain tools:
	@hack/setup.sh $@
