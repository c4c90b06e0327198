#!/usr/bin/env bash
# Unpacks promtool from the Debian or Ubuntu package into BIN-DIR, without root. conda-forge's
# prometheus package lacks it.
#
# Usage: hack/promtool.sh BIN-DIR
set -euo pipefail

bin=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache

apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
  -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
# Newer releases have it in a package of its own.
"${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
dpkg-deb --extract ./*.deb root
mv root/usr/bin/promtool "$bin/"
