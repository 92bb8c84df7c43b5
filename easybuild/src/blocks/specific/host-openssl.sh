#!/usr/bin/env bash
# Succeeds if the host has all of OpenSSL $WANTED, in version $OLDEST or later.
# With $INSTALL, it then fills that folder with links to it.
set -eu

case $WANTED in 1.*) generation=${WANTED:0:3} ;; *) generation=${WANTED%%.*} ;; esac
# Red Hat adds a second generation under names such as openssl11.
suffixed=openssl${generation/./}
program=$(command -v "$suffixed" || command -v openssl)
version=$("$program" version | cut -d' ' -f2)
[[ $version = "$WANTED"* ]]
printf '%s\n' "$OLDEST" "$version" | sort -VC

ssl=$(realpath -e "$(gcc -print-file-name="libssl.so.$generation")")
crypto=$(realpath -e "$(gcc -print-file-name="libcrypto.so.$generation")")
engines=$(dirname "$ssl")/engines-$generation
[ -d "$engines" ]
headers=/usr/include/$suffixed/openssl
[ -d "$headers" ] || headers=/usr/include/openssl
grep -qF "OpenSSL $version" "$headers/opensslv.h"
[ -n "${INSTALL:-}" ] || exit 0

cd "$INSTALL"
mkdir -p bin include lib64/pkgconfig "lib64/engines-$generation"
ln -s "$program" bin/openssl
ln -s "$headers" include/openssl
find "$engines" -mindepth 1 -exec ln -st "lib64/engines-$generation" {} +
for library in "$ssl" "$crypto"; do
  file=$(basename "$library")
  ln -s "$library" "lib64/$file"
  for name in "${file%%.*}.so" "${file%%.*}.so.$generation"; do
    [ -e "lib64/$name" ] || ln -s "$file" "lib64/$name"
  done
done

describe() {
  printf '%s\n' "prefix=$INSTALL" "libdir=$INSTALL/lib64" "includedir=$INSTALL/include" \
    "enginesdir=$INSTALL/lib64/engines-$generation" "" "Name: $1" "Description: The host's OpenSSL" \
    "Version: $version" "${@:2}" >"lib64/pkgconfig/$1.pc"
}
describe libcrypto "Libs: -L\${libdir} -lcrypto" "Libs.private: -ldl -pthread" "Cflags: -I\${includedir}"
describe libssl "Requires.private: libcrypto" "Libs: -L\${libdir} -lssl" "Cflags: -I\${includedir}"
describe openssl "Requires: libssl libcrypto"
