#!/usr/bin/env bash
# Assembles the image's root file system: rootfs.sh BINARY MODULES-DIR OUT-DIR
set -euo pipefail
umask 022

[ $# -eq 3 ] || { echo "usage: rootfs.sh BINARY MODULES-DIR OUT-DIR" >&2; exit 2; }
binary=$1 modules=$2 root=$3

install -d "$root"/{etc,plugins}
install -d -m 1777 "$root/tmp"
install -D -m 755 "$binary" "$root/usr/local/bin/berth"

# The loader and the shared libraries, each where the loader found it.
linked=$(ldd "$binary")
if [[ $linked == *"not found"* ]]; then
  printf 'rootfs.sh: %s lacks a library:\n%s\n' "$binary" "$linked" >&2
  exit 1
fi
grep -oE '(^|[[:space:]])/[^ ]+' <<<"$linked" | while read -r library; do
  install -D -m 755 "$library" "$root$library"
done

# A directory for each, so that a Deployment can choose among them.
for module in "$modules"/*.wasm; do
  name=$(basename "$module" .wasm)
  install -D -m 644 "$module" "$root/examples/$name/$name.wasm"
done

# Public authorities, for plugins' HTTP requests and for API servers that use one.
for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
  [ ! -f "$bundle" ] || break
done
install -D -m 644 "$bundle" "$root/etc/ssl/certs/ca-certificates.crt"

echo 'berth:x:65532:65532:Berth:/nonexistent:/sbin/nologin' >"$root/etc/passwd"
echo 'berth:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
