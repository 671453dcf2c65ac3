#!/usr/bin/env bash
# Lays out the image's files: rootfs.sh BINARY FOLDER
# The Dockerfile and the tests with real pods both use this, so the tests run the image that ships.
set -euo pipefail

binary=${1:?usage: rootfs.sh BINARY FOLDER}
rootfs=${2:?usage: rootfs.sh BINARY FOLDER}

mkdir -p "$rootfs/usr/bin" "$rootfs/etc/ssl/certs"
install -d -m 1777 "$rootfs/tmp"
strip -o "$rootfs/usr/bin/weir" "$binary"
ldd "$binary" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory "$rootfs"
cp /etc/ssl/certs/ca-certificates.crt "$rootfs/etc/ssl/certs/"
echo 'weir:x:65532:65532::/nonexistent:/sbin/nologin' >"$rootfs/etc/passwd"
echo 'weir:x:65532:' >"$rootfs/etc/group"
echo 'hosts: files dns' >"$rootfs/etc/nsswitch.conf"
