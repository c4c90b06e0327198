CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/berth
export PATH := $(CACHE)/toolchain/bin:$(CACHE)/tools/bin:$(PATH)
# A shell looks commands up in the PATH above; older makes use the one that they started with.
SHELL := bash

HOST_TARGET := $(or $(CARGO_TARGET_DIR),$(CURDIR)/target)
PLUGINS_TARGET ?= $(CURDIR)/plugins/target
export PLUGINS_TARGET

# End-to-end tests mostly wait, so more of them run at once than there are cores.
TEST_THREADS ?= 4

# The cargo profile of the host that the tests run. PROFILE=release runs the one that ships.
PROFILE ?= test
# $(call host,PROFILE) is where `make host-PROFILE` leaves it.
host = $(CURDIR)/dist/$(subst release,bin,$1)/berth
export BERTH_TEST_BIN := $(call host,$(PROFILE))

SITES := tests/operators/sites
# As hack/lint.sh compiles controller-runtime, so that it is compiled once.
UNOPTIMISED := -gcflags='all=-N -l'

# Commands that name the whole workspace have the same features, and so share one build.
TEST := cargo test --locked --workspace
BENCH := BERTH_TEST_BIN="$(call host,release)" cargo test --locked --release

.PHONY: build host-dev host-test host-release plugins plugins-go sites demo lint toolchain tools oldest package manifests
.PHONY: test test-all test-unit test-sdks test-monitoring test-e2e test-install test-languages test-operators test-older
.PHONY: bench bench-languages bench-targets bench-micro soak fuzz
.NOTPARALLEL:

build: host-release plugins

# $(call place,FROM,TO) renames, so that a host that is running keeps its file.
place = mkdir -p "$(dir $2)" && cp "$1" "$2.new" && mv "$2.new" "$2"

host-dev host-test: host-%: toolchain
	cargo build --locked --profile $* --workspace --bins
	@$(call place,$(HOST_TARGET)/debug/berth,$(call host,$*))

host-release: toolchain
	cargo build --locked --release --package berth
	@$(call place,$(HOST_TARGET)/release/berth,$(call host,release))

plugins: toolchain
	hack/plugins.sh

# `berth build` makes it, so it needs a host: the optimised one where that has been built, unless PROFILE is given.
GO_PROFILE := $(if $(and $(filter file,$(origin PROFILE)),$(filter build,$(MAKECMDGOALS))$(wildcard $(call host,release))),release,$(PROFILE))
plugins-go: host-$(GO_PROFILE) tools
	cd plugins/tenant && "$(call host,$(GO_PROFILE))" build
	@$(call place,plugins/tenant/tenant.wasm,dist/plugins/tenant.wasm)

# The tests' controller-runtime operator, as a process and as a plugin. No test waits as long as that takes to compile.
sites: host-$(PROFILE) tools
	go build -C $(SITES) $(UNOPTIMISED) -o "$(CURDIR)/dist/operators/sites" ./cmd
	"$(BERTH_TEST_BIN)" build $(SITES)
	@$(call place,$(SITES)/sites.wasm,dist/test-plugins/sites.wasm)
	"$(BERTH_TEST_BIN)" inspect --cache-dir target/compile-cache $(SITES)/sites.wasm >/dev/null

package: build
	hack/package.sh dist/bin/berth dist/plugins dist

manifests: host-$(PROFILE) plugins tools
	hack/manifests.sh "$(BERTH_TEST_BIN)" dist/plugins >dist/berth.yaml
	mv dist/berth.yaml deploy/manifests/berth.yaml

# The host that is quickest to build, unless PROFILE is given.
DEMO_PROFILE := $(if $(filter file,$(origin PROFILE)),dev,$(PROFILE))
demo: host-$(DEMO_PROFILE)
	hack/plugins.sh sample replicator
	@ONCE="$(ONCE)" hack/demo.sh "$(call host,$(DEMO_PROFILE))"

test: test-unit test-sdks test-monitoring test-e2e

# With what .ci/run has no time for: the optimised host, older control planes, the languages, published operators,
# and each way to install.
test-all:
	$(MAKE) lint test test-older test-languages test-operators test-install PROFILE=release

# CRATE=capabilities builds and tests that crate alone. ONLY=prune runs the tests with that in their names.
test-unit: toolchain tools
ifdef CRATE
	cargo test --locked --package berth-$(CRATE) --lib -- $(ONLY)
else
	$(TEST) --lib -- $(ONLY)
	$(TEST) --manifest-path plugins/Cargo.toml --target-dir "$(PLUGINS_TARGET)" -- $(ONLY)
endif

# The unit tests of the SDKs for Go, Python and TypeScript.
test-sdks: tools
	cd plugins/sdk/go && go test -trimpath .
	go test -C $(SITES) $(UNOPTIMISED) berth.dev/berth/ctrlplugin
	cd plugins/sdk/python && python3 -B -m unittest discover --start-directory tests
	cd plugins/sdk/ts && node --test

test-monitoring: tools
	hack/test-monitoring.sh

# ONLY=sync:: runs the tests whose names hold that text.
test-e2e: host-$(PROFILE) plugins tools
	$(MAKE) --assume-old=host-$(PROFILE) plugins-go sites PROFILE=$(PROFILE)
	$(TEST) --test e2e -- --test-threads $(TEST_THREADS) $(ONLY)

# The core tests, or those of ONLY, on the oldest Kubernetes that the chart claims, and then on the demo's etcd.
CORE := informers:: safety::gate:: leader:: sample:: reconcile::applies:: reconcile::children:: reconcile::finalizers:: \
	reconcile::own_writes:: webhooks::admission:: webhooks::conversion:: deploy::install::
test-older: host-$(PROFILE) plugins tools oldest
	for assets in oldest toolchain; do \
		BERTH_TEST_ASSETS="$(CACHE)/$$assets/bin" \
			$(TEST) --test e2e -- --test-threads $(TEST_THREADS) $(or $(ONLY),$(CORE)) || exit; \
	done

# Plugins in Go, Python and TypeScript, whose builds take minutes.
test-languages: host-$(PROFILE) plugins tools
	hack/languages.sh
	$(TEST) --test languages -- --test-threads $(TEST_THREADS) $(ONLY)

# controller-runtime operators: the template, and two published ones beside their own programs.
test-operators: host-$(PROFILE) tools
	hack/operators.sh "$(BERTH_TEST_BIN)"
	$(TEST) --test operators -- --test-threads $(TEST_THREADS) $(ONLY)

# Builds the projects only if no earlier run has left them.
bench-languages: build tools
	[ -f "$(CACHE)/languages/ts/conformance/conformance.wasm" ] || BERTH_TEST_BIN="$(call host,release)" hack/languages.sh >&2
	$(BENCH) --package berth-tests --bench bench-languages

# WAYS=git tries that way alone.
test-install: plugins
	hack/test-install.sh $(PROFILE) $(or $(WAYS),path git package)

# Runs Berth beside controller-runtime and kube-runtime. Takes ONLY, ROUNDS, PODS and REQUESTS.
bench: build tools
	go build -C tests/bench/controller-runtime -o "$(CURDIR)/dist/bench/controller-runtime"
	"$(call host,release)" build tests/bench/controller-runtime
	@$(call place,tests/bench/controller-runtime/peer.wasm,dist/test-plugins/peer.wasm)
	cargo build --release --locked --manifest-path tests/bench/kube-runtime/Cargo.toml --target-dir "$(HOST_TARGET)/peer"
	cp "$(HOST_TARGET)/peer/release/kube-runtime-peer" dist/bench/kube-runtime
	$(BENCH) --package berth-tests --bench peers -- $(ONLY)

# Measures the host against its own targets. ONLY="cache wait" runs those groups.
bench-targets: build tools
	$(BENCH) --package berth-tests --bench targets -- $(ONLY)

# Times ingest, trigger matching and dispatch, with no cluster.
bench-micro: plugins
	$(BENCH) --package berth --bench micro

# SEED chooses the storm, and DURATION is its least length in seconds.
soak: host-$(PROFILE) plugins tools
	BERTH_SOAK_SEED=$(or $(SEED),$$RANDOM) BERTH_SOAK_SECONDS=$(or $(DURATION),600) \
		$(TEST) --test e2e -- --nocapture safety::soak::

# DURATION is the seconds for each target. ONLY=quantity runs that one.
fuzz: toolchain
	DURATION=$(DURATION) SEED=$(SEED) hack/fuzz.sh $(ONLY)

lint: toolchain tools
	hack/lint.sh

toolchain tools oldest:
	@hack/setup.sh $@
