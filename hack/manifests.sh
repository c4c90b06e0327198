#!/usr/bin/env bash
# Prints deploy/manifests/berth.yaml, the chart with the sample plugin: manifests.sh BINARY MODULES-DIR
set -euo pipefail
berth=$1 modules=$2
top=$(cd "$(dirname "$0")/.." && pwd)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/plugins"
cp "$modules/sample.wasm" "$work/plugins/"
grep -v '^#' "$top/plugins/sample/settings.yaml" >"$work/plugins/sample.yaml"
"$berth" rbac "$work/plugins" -o values >"$work/rbac.yaml"

echo "# Made from the chart by 'make manifests'. Change it through a kustomization."
helm template berth "$top/deploy/chart" --namespace berth --values "$work/rbac.yaml" \
  --set image=berth --set 'modules.dirs={/examples/sample}' \
  --set-file "settings.sample=$work/plugins/sample.yaml" | grep -v -e '^# Source: ' -e '^$'
