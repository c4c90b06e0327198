#!/usr/bin/env bash
# Runs the formatter check and the linter of each language over the whole tree.
set -euo pipefail
cd "$(dirname "$0")/.."

# Prints the files that match the patterns and are not ignored, committed or not.
sources() { git ls-files --cached --others --exclude-standard -- "$@"; }

echo "shellcheck"
sources '*.sh' .ci/run | xargs shellcheck

lint_go() {
  sources '*.go' | xargs gofmt -d
  # The flags are those of `berth build`, so that the two share compiled packages.
  vet() { GOOS=wasip1 GOARCH=wasm go vet -trimpath "$@"; }
  (cd plugins/sdk/go && go vet -trimpath . && vet . && vet -tags berth_nohttp .)
  (cd plugins/tenant && vet .)
  # As hack/setup.sh has compiled it.
  go vet -C hack/etcd -trimpath .
  (cd tests/languages/go && vet . && vet ../../../plugins/templates/go/main.go)
  # vet compiles all dependencies, and they need no optimising.
  (cd tests/bench/controller-runtime && go vet -gcflags='all=-N -l' . && vet .)
  (cd tests/operators/sites && go vet -gcflags='all=-N -l' ./... berth.dev/berth/ctrlplugin)
  # The template is a module once it has its go.mod and an SDK.
  template=target/lint/operator
  rm -rf "$template" && mkdir -p "${template%/*}" && cp -RL plugins/templates/controller-runtime "$template"
  ln -s "$PWD/plugins/sdk/go" "$template/berth-sdk"
  (cd "$template" && mv go.mod.in go.mod && go vet -gcflags='all=-N -l' ./...)
}

# From empty caches this takes minutes, so it runs beside the rest.
echo "gofmt and go vet"
lint_go &
go_linter=$!
trap wait EXIT

echo "ruff and mypy"
export MYPYPATH=plugins/sdk/python
sources '*.py' | xargs ruff format --no-cache --quiet --check
sources '*.py' | xargs ruff check --no-cache --quiet
# A directory at a time: scripts in different ones may have the same name.
sources '*.py' | xargs -n 1 dirname | sort -u | while read -r directory; do
  sources ":(glob)$directory/*.py" | xargs mypy --strict --no-error-summary --cache-dir target/mypy
done

echo "biome and tsc"
page=host/src/server/page
(cd "$page" && npx --yes @biomejs/biome@2.6.11 ci --error-on-warnings --colors=off)
npx --yes --package typescript@7.1.2 tsc --project "$page"
sources 'plugins/*.ts' 'plugins/*.mjs' 'tests/*.ts' | xargs npx --yes @biomejs/biome@2.6.11 ci --error-on-warnings --colors=off \
  --indent-style=space --line-width=100
npx --yes --package typescript@7.1.2 tsc --project tests/languages/ts/tsconfig.lint.json

sources '*Cargo.toml' | xargs grep -l '^\[workspace\]' | while read -r manifest; do
  echo "rustfmt and clippy: $manifest"
  cargo fmt --manifest-path "$manifest" --all --check
  clippy=(cargo clippy --quiet --locked --manifest-path "$manifest" --workspace)
  if [ "$manifest" = plugins/Cargo.toml ]; then
    clippy+=(--target-dir "${PLUGINS_TARGET:-plugins/target}")
    "${clippy[@]}" --release --lib --target wasm32-unknown-unknown -- -D warnings
  else
    # The other workspaces have most of their dependencies in common.
    clippy+=(--target-dir "${CARGO_TARGET_DIR:-target}")
  fi
  "${clippy[@]}" --all-targets -- -D warnings
done

wait "$go_linter"
