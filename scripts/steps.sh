#!/usr/bin/env bash
# Other scripts source this, to say how long each of their steps has taken.

# usage: step TITLE COMMAND...
step() {
  local title=$1 started=$SECONDS
  shift
  echo "== $title" >&2
  "$@"
  echo "== $title took $((SECONDS - started)) s" >&2
}
