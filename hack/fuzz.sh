#!/usr/bin/env bash
# Runs each fuzz target, or those named, for DURATION seconds. It needs a C++ compiler, for libFuzzer.
set -euo pipefail
cd "$(dirname "$0")/../tests/fuzz"

# Coverage feedback as cargo-fuzz sets it up, less the sanitizers, which need a nightly compiler.
coverage=(level=4 inline-8bit-counters pc-table trace-compares)
flags="-Cpasses=sancov-module ${coverage[*]/#/-Cllvm-args=-sanitizer-coverage-}"
# Naming the platform keeps the flags away from build scripts and macros.
platform=$(rustc --print host-tuple)
RUSTFLAGS=$flags cargo build --release --locked --features engine --target "$platform" --target-dir target

targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(ls seeds)
for target in "${targets[@]}"; do
  echo "fuzzing $target"
  mkdir -p "target/corpus/$target"
  "target/$platform/release/$target" -max_total_time="${DURATION:-15}" -seed="${SEED:-0}" -timeout=10 \
    -verbosity=0 -print_final_stats=1 -artifact_prefix="$PWD/target/$target-" \
    "target/corpus/$target" "seeds/$target"
done
