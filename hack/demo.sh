#!/usr/bin/env bash
# Shows a plugin waiting for its CRD and then reconciling, on a throw-away control plane.
# Runs until Ctrl-C, or with ONCE=1 exits after the story. LISTEN sets the status address.
#
# Usage: hack/demo.sh BERTH
set -euo pipefail
cd "$(dirname "$0")/.."

command -v curl >/dev/null || { echo "demo: needs curl" >&2; exit 2; }

work=$(mktemp -d "${TMPDIR:-/tmp}/berth-demo.XXXXXX")
export KUBECONFIG=$work/kubeconfig
log=$work/berth.log
mkdir "$work/plugins"
cp dist/plugins/sample.wasm "$work/plugins/"
: >"$log"

"$1" dev --plugins "$work/plugins" --listen "${LISTEN:-127.0.0.1:0}" \
  --log-format json --write-kubeconfig "$KUBECONFIG" >>"$log" 2>&1 &
berth=$!

stop() {
  kill "$berth" 2>/dev/null || true
  wait "$berth" || true
  rm -rf "$work"
}
trap stop EXIT
trap 'exit 0' INT TERM

say() { printf '\n# %s\n' "$*"; }

# Runs a command as if it had been typed.
show() {
  printf '$ %s\n' "$*"
  "$@"
}

# await WHAT COMMAND...
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" >/dev/null 2>&1; do
    if ! kill -0 "$berth" 2>/dev/null || [ "$SECONDS" -ge "$deadline" ]; then
      echo "demo: gave up waiting for $what. Berth's log ends:" >&2
      tail -n 20 "$log" >&2
      exit 1
    fi
    sleep 0.2
  done
}

listening() {
  address=$(sed -n '/"message":"listening"/s/.*"address":"\([^"]*\)".*/\1/p' "$log")
  [ -n "$address" ] && [ -s "$KUBECONFIG" ]
}

readyz_says() { [[ $(curl -s "$address/readyz?verbose") == *"$1"* ]]; }

no_proxy=127.0.0.1${no_proxy:+,$no_proxy}
export no_proxy

say "Starting etcd, kube-apiserver and Berth with the sample plugin."
await "the control plane" listening

say "The plugin watches Foos, a kind that this cluster lacks. Berth holds it back, and says why."
await "/readyz to name the missing kind" readyz_says KindNotServed
await "the plugin's other informer" readyz_says "[+]informer-deployments.apps ok"
show curl -s "$address/readyz?verbose"

say "Once the CRD is installed the informer syncs and the plugin turns active, with no restart."
show kubectl apply -f plugins/sample/crd.yaml
await "the plugin to turn active" readyz_says "readyz check passed"
show curl -s "$address/readyz?verbose"

say "A Foo gets its Deployment."
show kubectl apply -f plugins/sample/sample.yaml
await "the Deployment" kubectl get deployment example-foo
show kubectl get deployment example-foo

[ "${ONCE:-0}" = 0 ] || exit 0

say "Try these in another terminal. Ctrl-C here stops and removes everything."
cat <<EOF
export KUBECONFIG=$KUBECONFIG PATH=$(dirname "$(command -v kubectl)"):\$PATH
kubectl patch foo example-foo --type merge -p '{"spec": {"replicas": 3}}'
kubectl delete deployment example-foo     # it comes back
kubectl get deployments
curl $address/v1/plugins
cp $PWD/dist/plugins/replicator.wasm $work/plugins/     # loads without a restart
tail -f $log

The status page is http://$address/
EOF
wait "$berth"
