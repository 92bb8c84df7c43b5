#!/bin/sh
# Installs the compilers, build tools and Lmod. Arguments are further packages, as NAME or NAME|OTHER.
set -eu

both="autoconf automake bzip2 ca-certificates cmake file flex git libtool make meson ninja-build patch perl python3 unzip"
if command -v apt-get >/dev/null; then
  add() { DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; }
  own="build-essential gfortran lmod openssh-client pkg-config python3-venv xz-utils"
  apt-get update -qq
elif command -v dnf >/dev/null; then
  add() { dnf install -y -q "$@"; }
  own="Lmod diffutils findutils gcc gcc-c++ gcc-gfortran openssh-clients pkgconf-pkg-config xz"
  # Fedora needs neither.
  if add epel-release; then crb enable; fi
else
  echo "This image has neither apt-get nor dnf. Install the packages that $0 lists." >&2
  exit 1
fi

# shellcheck disable=SC2086
add $both $own
for names in "$@"; do
  until add "${names%%|*}"; do
    [ "$names" != "${names#*|}" ]
    names=${names#*|}
  done
done
