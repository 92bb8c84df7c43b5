#!/usr/bin/env bash
# Has cargo take each crate that a lock file wants from git out of the checkout of its commit.
# The links to the crates lie in the checkout, so that a crate still finds its workspace.
[ -d "$CHECKOUTS" ] || exit 0
mkdir -p "$(dirname "$CONFIG")"
# The package's own sources may lie among the vendored crates, whose other lock files do not count.
find "$SOURCES" "$PWD/." -path "$(dirname "$CHECKOUTS")" -prune -o -name Cargo.lock -exec \
  awk -F '"' '/^name = / { name = $2 } /^source = "git\+/ { print name, substr($2, 5) }' {} + | sort -u |
  while read -r name source; do
    commit=${source##*#} place=${source%#*}
    for checkout in "$CHECKOUTS"/*/*; do
      listed=$(basename "$(dirname "$checkout")")
      [[ $commit == "$listed"* ]] || continue
      manifest=$(find "$checkout" -name Cargo.toml -exec awk -F "[\"']" -v name="$name" \
        '/^\[/ { table = $0 } table ~ /^\[package\]/ && /^name *=/ && $2 == name { print length(FILENAME), FILENAME }' {} + |
        sort -n | sed -n '1s/^[0-9]* //p')
      [ -n "$manifest" ] || { echo "error: $checkout has no crate $name"; exit 1; }
      mkdir -p "$checkout/.crates"
      ln -sfn "$(dirname "$manifest")" "$checkout/.crates/$name"
      echo '{"files": {}, "package": null}' >"$checkout/.crates/$name/.cargo-checksum.json"
      grep -qsF "[source.\"$listed\"]" "$CONFIG" ||
        printf '\n[source."%s"]\ndirectory = "%s"\n' "$listed" "$checkout/.crates" >>"$CONFIG"
      grep -qF "[source.\"$place\"]" "$CONFIG" && continue
      printf '\n[source."%s"]\ngit = "%s"\nreplace-with = "%s"\n' "$place" "${place%%\?*}" "$listed" >>"$CONFIG"
      reference=${place#*\?}
      [[ $place != *\?* ]] || printf '%s = "%b"\n' "${reference%%=*}" "$(sed 's/^[^=]*=//; s/%/\\x/g' <<<"$reference")" >>"$CONFIG"
    done
  done
