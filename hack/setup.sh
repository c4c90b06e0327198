#!/usr/bin/env bash
# Installs the packages of hack/NAME.txt from conda-forge into ~/.cache/berth/NAME. Needs no root,
# and does nothing when they are all there. The tools also get the etcd of hack/etcd.
#
# Usage: hack/setup.sh toolchain|tools|oldest ...
set -euo pipefail

hack=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/berth
rattler_version=0.30.0

fail() {
  echo "setup: $*" >&2
  exit 2
}

has() { command -v "$1" >/dev/null; }

# installed PREFIX NAME[=VERSION]
installed() { compgen -G "$1/conda-meta/${2/=/-}-*.json" >/dev/null; }

# install PREFIX SPEC...
install() {
  local prefix=$1 client verb=create
  shift
  if [ -e "$prefix/conda-meta/history" ]; then verb=install; fi
  for client in micromamba mamba conda; do
    if has "$client"; then
      "$client" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
      return
    fi
  done
  has python3 || fail "found none of micromamba, mamba, conda and python3; install one of them"
  local library=$cache/py-rattler-$rattler_version
  if [ ! -d "$library/rattler" ]; then
    python3 -m pip install --quiet --target "$library" "py-rattler==$rattler_version" ||
      fail "could not install py-rattler; it needs Python 3.10 or later with pip. Or install micromamba"
  fi
  PYTHONPATH=$library python3 "$hack/conda_install.py" "$prefix" "$cache/packages" "$@"
}

set_up() {
  local prefix=$cache/$1 list=$hack/$1.txt spec specs=() missing=()
  [ -f "$list" ] || fail "no list $list; give toolchain, tools or oldest"
  while read -r spec; do specs+=("$spec"); done < <(sed 's/#.*//' "$list" | tr -d ' \t\r' | grep .)
  # Some crates hold C code.
  if [ "$1" = toolchain ] && { ! has cc || installed "$prefix" c-compiler; }; then
    specs+=(c-compiler)
  fi
  for spec in "${specs[@]}"; do
    installed "$prefix" "$spec" || missing+=("$spec")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing ${missing[*]} into $prefix" >&2
  install "$prefix" "${specs[@]}"
}

# from_debian PROGRAM PACKAGE...
from_debian() {
  [ -x "$cache/tools/bin/$1" ] || has "$1" || { has apt-get && "$hack/debian.sh" "$cache/tools/bin" "$@"; } ||
    echo "setup: could not get $1; the tests that use it fail until it is on PATH" >&2
}

build_etcd() {
  local program=$cache/tools/bin/etcd stamp=$cache/tools/etcd.cksum sources
  sources=$(cat "$hack"/etcd/{go.mod,go.sum,main.go} | cksum)
  if [ -x "$program" ] && [ -f "$stamp" ] && [ "$(<"$stamp")" = "$sources" ]; then return; fi
  echo "Building $program" >&2
  env -u GOOS -u GOARCH GOWORK=off "$cache/tools/bin/go" build -C "$hack/etcd" -trimpath -buildvcs=false \
    -ldflags=-s -o "$program" || fail "could not build hack/etcd; it needs Go modules, so check GOPROXY"
  echo "$sources" >"$stamp"
}

[ $# -gt 0 ] || fail "usage: hack/setup.sh toolchain|tools|oldest ..."
mkdir -p "$cache"
# Two checkouts may set up at once.
exec 9>"$cache/setup.lock"
if has flock; then flock 9; fi
for name in "$@"; do
  set_up "$name"
  if [ "$name" = tools ]; then
    set_up older
    build_etcd
    from_debian promtool promtool prometheus
    from_debian docker-registry docker-registry
  fi
done
