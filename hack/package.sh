#!/usr/bin/env bash
# Makes the release's tarball, and prints its path: package.sh BINARY MODULES-DIR OUT-DIR
set -euo pipefail
umask 022
berth=$1 modules=$2 out=$3
top=$(cd "$(dirname "$0")/.." && pwd)

version=$("$berth" --version)
name=berth-${version##* }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/$name

install -D -m 755 "$berth" "$root/bin/berth"
for module in "$modules"/*.wasm; do
  plugin=$(basename "$module" .wasm)
  install -D -m 644 "$module" "$root/plugins/$plugin/$plugin.wasm"
  install -m 644 "$top/plugins/$plugin/settings.yaml" "$root/plugins/$plugin/$plugin.yaml"
  # Apart from the module, since a host reads each YAML file beside it as settings.
  for file in "$top/plugins/$plugin"/{crd,sample}.yaml; do
    [ ! -f "$file" ] || install -D -m 644 -t "$root/plugins/$plugin/manifests" "$file"
  done
done
mkdir "$root/deploy"
cp -R "$top"/deploy/{chart,manifests,monitoring} "$root/deploy/"
cp -R "$top/LICENSE" "$top/docs" "$root/"

mkdir -p "$out"
tar --create --directory "$work" --sort=name --owner=0 --group=0 --numeric-owner \
  --mtime="@${SOURCE_DATE_EPOCH:-$(date +%s)}" "$name" | gzip --no-name >"$work/tarball"
mv "$work/tarball" "$out/$name.tar.gz"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
