#!/usr/bin/env bash
# Installs the binary from a path, from a git URL or from `cargo package` output. Each must then
# run the sample plugin and make a project, with its sources gone.
#
# Usage: hack/test-install.sh PROFILE path|git|package ...
set -euo pipefail
cd "$(dirname "$0")/.."

profile=$1
shift
target=${CARGO_TARGET_DIR:-$PWD/target}
work=$(mktemp -d "${TMPDIR:-/tmp}/berth-install.XXXXXX")
trap 'rm -rf "$work"' EXIT

# A package carries no profiles, and only an installation from a path reads .cargo/config.toml. With
# the workspace's settings, the compiled dependencies are used again.
sed -n '/^\[profile\./,$p' Cargo.toml | cat - .cargo/config.toml >"$work/workspace.toml"

# The tree as it would be committed, so that uncommitted changes are tested too.
mkdir "$work/sources"
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$work/sources"
git=(git -C "$work/sources" -c user.name=test -c user.email=test@example.invalid)
"${git[@]}" init --quiet
"${git[@]}" add --all
"${git[@]}" commit --quiet --no-verify --no-gpg-sign --message snapshot

# Unpacks Berth's crates, and has them take the place of those that a registry would give.
unpack() {
  local crate name
  cargo package --quiet --locked --no-verify --workspace --exclude berth-tests --exclude berth-fake \
    --manifest-path "$work/sources/Cargo.toml" --target-dir "$work/crates"
  echo '[patch.crates-io]' >>"$work/config.toml"
  for crate in "$work"/crates/package/*.crate; do
    name=$(basename "${crate%-*}")
    mkdir "$work/crates/$name"
    tar --extract --gzip --file "$crate" --directory "$work/crates/$name" --strip-components 1
    [ "$name" = berth ] || echo "$name.path = '$work/crates/$name'" >>"$work/config.toml"
  done
  cargo update --quiet --workspace --config "$work/config.toml" --manifest-path "$work/crates/berth/Cargo.toml"
}

for way in "$@"; do
  echo "installing from $way"
  cp "$work/workspace.toml" "$work/config.toml"
  case $way in
    path) from=(--path "$work/sources/host") ;;
    git) from=(--git "file://$work/sources" berth) ;;
    package)
      unpack
      from=(--path "$work/crates/berth")
      ;;
    *)
      echo "test-install: no way is named $way; choose among path, git and package" >&2
      exit 2
      ;;
  esac
  cargo install --locked --no-track --profile "$profile" --target-dir "$target" \
    --config "$work/config.toml" --root "$work/$way" "${from[@]}"
done

rm -rf "$work/sources" "$work/crates"
for way in "$@"; do
  echo "running what was installed from $way"
  cp --parents hack/demo.sh dist/plugins/sample.wasm plugins/sample/{crd,sample}.yaml "$work/$way"
  ONCE=1 "$work/$way/hack/demo.sh" "$work/$way/bin/berth" | tail -n 2
  (cd "$work/$way" && bin/berth new greeter >/dev/null)
  diff plugins/sdk/rust/src/lib.rs "$work/$way/greeter/berth-sdk/src/lib.rs"
  diff --recursive "$work/$1/greeter" "$work/$way/greeter"
done
