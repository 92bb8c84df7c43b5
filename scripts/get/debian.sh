#!/usr/bin/env bash
# Downloads a file of Debian's, or one with a whole URL. Other scripts source it, or run it with the arguments of from_debian.

mirror=

# usage: from_debian PATH_OR_URL FILE [SHA256:SUM]
from_debian() {
  local url=$1
  if [[ $url != *://* ]]; then
    # shellcheck disable=SC2016 # apt fills in the field
    [ -n "$mirror" ] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
      awk '$2 ~ /^(bookworm|trixie|stable|oldstable)$/ && !found++ { print $1 }')
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror; run apt-get update" >&2; return 1; }
    url=$mirror$url
  fi
  echo "Downloading ${1##*/}" >&2
  # apt's own downloader, for its proxy settings and its checksum test.
  /usr/lib/apt/apt-helper -qq -o APT::Sandbox::User="$(id -un)" download-file \
    "$url" "$2.part" "${@:3}" </dev/null
  mv "$2.part" "$2"
}

[ "${BASH_SOURCE[0]}" != "$0" ] || { set -e; from_debian "$@"; }
