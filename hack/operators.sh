#!/usr/bin/env bash
# Builds published operators, each as its own program and as a plugin, and compiles the plugins for the host.
# Usage: hack/operators.sh BERTH [lws] [jobset]
set -euo pipefail
cd "$(dirname "$0")/.."
berth=$1
shift

# As the Makefile compiles controller-runtime for a process.
unoptimised=-gcflags='all=-N -l'
# Each operator's directory of manifests.
declare -A configs=([lws]=config [jobset]=config/components)
[ $# -gt 0 ] || set -- lws jobset

# take_manifests FROM TO
take_manifests() {
  rm -rf "$2"
  mkdir -p "$2/crds" "$2/webhooks"
  install -m 644 "$1/rbac/role.yaml" "$2"
  install -m 644 "$1"/crd/bases/*.yaml "$2/crds"
  # The webhooks on Pods get their selectors from patches.
  kubectl kustomize "$1/webhook" --output "$2/webhooks"
  find "$2/webhooks" -type f ! -name '*webhookconfiguration*' -delete
}

mkdir -p dist/operators dist/test-plugins
for name in "$@"; do
  project=tests/operators/$name
  # The tool in go.mod is the operator's own main package.
  go build -C "$project" "$unoptimised" -o "$PWD/dist/operators/$name" tool
  module=$(go list -C "$project" -m -f '{{.Dir}}' "sigs.k8s.io/$name")
  take_manifests "$module/${configs[$name]}" "$project/published"
  "$berth" build "$project"
  mv "$project/$name.wasm" dist/test-plugins/
  "$berth" inspect --cache-dir target/compile-cache "dist/test-plugins/$name.wasm" >/dev/null
  go vet -C "$project" "$unoptimised" .
done
