#!/usr/bin/env bash
# Builds the modules of the plugin workspace into dist/plugins and dist/test-plugins.
#
# Usage: hack/plugins.sh [NAME ...]
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

target=${PLUGINS_TARGET:-$PWD/plugins/target}
crates=("${@/#/--package=}")
cargo build --release --locked --manifest-path plugins/Cargo.toml --target-dir "$target" \
  --target wasm32-unknown-unknown "${crates[@]:---workspace}" --lib
wanted=" $* "

# collect CRATES-DIR OUT-DIR
collect() {
  local manifest name
  mkdir -p "$2"
  for manifest in "$1"/*/Cargo.toml; do
    grep -q cdylib "$manifest" || continue
    name=$(basename "$(dirname "$manifest")")
    [[ $wanted == "  " || $wanted == *" $name "* ]] || continue
    # A running host may be watching the directory: it skips dot files, and a rename is atomic.
    cp "$target/wasm32-unknown-unknown/release/${name//-/_}.wasm" "$2/.$name.wasm"
    mv "$2/.$name.wasm" "$2/$name.wasm"
  done
}

collect plugins dist/plugins
collect tests/plugins dist/test-plugins
