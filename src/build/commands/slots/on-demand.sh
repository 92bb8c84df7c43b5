#!/usr/bin/env bash
# Runs the build's own ninja, cargo or cmake with as many jobs as rbuild has for it.
tool=${0##*/}
PATH=:$PATH
PATH=${PATH//:"${0%/*}":/:}
PATH=${PATH#:}

case "$tool $* " in
  *' -j'* | *' --jobs'* | *' --parallel'* | *' --version '* | *' -t '* | *' -n '* | *' cmTC_'*) kind= ;;
  ninja*' install '* | ninja*' test '* | ninja*' check'*) kind=fixed ;;
  ninja*) kind=restartable ;;
  'cargo build '* | 'cargo rustc '* | 'cargo install '* | 'cargo test '*) kind=fixed ;;
  'cmake --build '*) kind=fixed ;;
  *) kind= ;;
esac
answers=${RBUILD_SLOTS:-}.$$
if [ -z "$kind" ] || [ ! -p "${RBUILD_SLOTS:-}" ] || ! mkfifo "$answers"; then
  exec "$tool" "$@"
fi

exec 9<>"$answers"
while true; do
  (
    echo "$$ $kind $BASHPID" >"$RBUILD_SLOTS"
    read -r jobs <&9
    case $tool in
      ninja) set -- "-j$jobs" "$@" ;;
      cargo) export CARGO_BUILD_JOBS=${CARGO_BUILD_JOBS:-$jobs} ;;
      cmake) export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs} ;;
    esac
    exec "$tool" "$@" 9<&-
  )
  status=$?
  # A line that waits says that rbuild has interrupted it.
  if [ "$status" = 0 ] || ! read -r -t 0 <&9; then
    break
  fi
  read -r _ <&9
  echo "rbuild: $tool goes on with another number of jobs"
done
rm "$answers"
echo "$$ done" >"$RBUILD_SLOTS"
exit "$status"
