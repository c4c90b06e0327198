#!/usr/bin/env bash
# Unpacks PROGRAM into BIN-DIR, without root, from the first of these Debian or Ubuntu packages that
# exists. It is for programs that conda-forge lacks.
#
# Usage: hack/debian.sh BIN-DIR PROGRAM PACKAGE...
set -euo pipefail

bin=$1 program=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache

apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache"
  -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
for package in "$@"; do
  if "${apt[@]}" download "$package" 2>/dev/null; then break; fi
done
dpkg-deb --extract ./*.deb root
mv "root/usr/bin/$program" "$bin/"
