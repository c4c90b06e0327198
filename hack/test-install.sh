#!/usr/bin/env bash
# Installs the binary from a path, from a git URL and from `cargo package` output. Each must then
# run the sample plugin and make a project, with its sources gone.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-$PWD/target}
work=$(mktemp -d "${TMPDIR:-/tmp}/berth-install.XXXXXX")
trap 'rm -rf "$work"' EXIT

# A package carries no profiles. With the workspace's, the compiled dependencies are used again,
# and only the host's own crate is built, unoptimised.
sed -n '/^\[profile\./,$p' Cargo.toml >"$work/profiles.toml"

# install_as WAY CARGO-INSTALL-ARGUMENTS...
install_as() {
  echo "installing from $1"
  cargo install --locked --no-track --target-dir "$target" \
    --config "$work/profiles.toml" --config profile.release.package.berth.opt-level=0 \
    --root "$work/$1/dist" "${@:2}"
}

# The tree as it would be committed, so that uncommitted changes are tested too.
mkdir "$work/sources"
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$work/sources"
git=(git -C "$work/sources" -c user.name=test -c user.email=test@example.invalid)
"${git[@]}" init --quiet
"${git[@]}" add --all
"${git[@]}" commit --quiet --no-verify --no-gpg-sign --message snapshot

install_as path --path "$work/sources/host"
install_as git --git "file://$work/sources" berth

cargo package --quiet --locked --no-verify --package berth \
  --manifest-path "$work/sources/Cargo.toml" --target-dir "$work/crate"
tar --extract --gzip --file "$work"/crate/package/berth-*.crate --directory "$work/crate"
install_as package --path "$work"/crate/berth-*/

rm -rf "$work/sources" "$work/crate"
for way in path git package; do
  echo "running what was installed from $way"
  cp --parents hack/demo.sh dist/plugins/sample.wasm plugins/sample/{crd,sample}.yaml "$work/$way"
  ONCE=1 "$work/$way/hack/demo.sh" | tail -n 2
  (cd "$work/$way" && dist/bin/berth new greeter >/dev/null)
  diff --recursive "$work/path/greeter" "$work/$way/greeter"
done
