#!/usr/bin/env bash
# Does what a new user does in each language, outside the checkout: `berth new`, the README's
# install command, `berth build` and `berth test`. Then builds the conformance suite's plugins into
# dist/languages. The projects stay in ~/.cache/berth/languages, for the benchmark.
#
# Usage: hack/languages.sh [rust|go|python|ts ...]
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
berth=${BERTH_TEST_BIN:-$checkout/dist/bin/berth}
projects=${XDG_CACHE_HOME:-$HOME/.cache}/berth/languages
unset CARGO_TARGET_DIR

# Makes the project anew, and keeps only what package managers have put in the old one.
# new LANGUAGE NAME
new() {
  local project=$projects/$1/$2 kept
  rm -rf "$project.old"
  if [ -d "$project" ]; then mv "$project" "$project.old"; fi
  "$berth" new "$project" --lang "$1" >/dev/null
  for kept in target .venv node_modules; do
    if [ -d "$project.old/$kept" ]; then mv "$project.old/$kept" "$project/"; fi
  done
  rm -rf "$project.old"
  cd "$project"
}

share_tools() {
  local tools
  for tools in .venv node_modules; do
    if [ -d "../greeter/$tools" ]; then ln -sfn "../greeter/$tools" "$tools"; fi
  done
}

# Writes what the first release's `berth new released` wrote, but for its SDK.
# released_template LANGUAGE
released_template() {
  local file
  git -C "$checkout" archive "725a1ff:plugins/templates/$1" | tar -x
  rm -rf tests
  git -C "$checkout" archive 725a1ff:plugins/templates/rust tests | tar -x
  for file in *.in; do
    if [ -f "$file" ]; then mv "$file" "${file%.in}"; fi
  done
  grep -rl --exclude-dir={berth-sdk,target} my-plugin . | xargs sed -i s/my-plugin/released/g
}

mkdir -p "$projects" dist/languages
# Two checkouts may run at once.
exec 9>"$projects/lock"
if command -v flock >/dev/null; then flock 9; fi

[ $# -gt 0 ] || set -- rust go python ts
for language in "$@"; do
  echo "$language: the template"
  new "$language" greeter
  case $language in
    python)
      [ -x .venv/bin/pip ] || python3 -m venv .venv
      .venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
      ;;
    ts)
      npm install --silent --prefer-offline --no-audit --no-fund
      npm run --silent check
      ;;
  esac
  "$berth" build
  "$berth" test --cache-dir "$checkout/target/compile-cache"

  echo "$language: the first release's project, with this SDK"
  new "$language" released
  find . -mindepth 1 -maxdepth 1 ! -name berth-sdk ! -name target -exec rm -rf {} +
  released_template "$language"
  share_tools
  "$berth" test --cache-dir "$checkout/target/compile-cache"

  if [ "$language" != rust ]; then
    echo "$language: the conformance plugin"
    new "$language" conformance
    tar -C "$checkout/tests/languages/$language" --exclude berth-sdk -c . | tar -x
    share_tools
    "$berth" build
    cp conformance.wasm "$checkout/dist/languages/$language.wasm"
  fi
done
