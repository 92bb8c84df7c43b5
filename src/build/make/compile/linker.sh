#!/bin/sh
# Stands in for a linker. A command with a run path of its own makes it ignore LD_RUN_PATH, and some
# linkers never read that, so this passes those folders as arguments.

name=${0##*/} linker='' adds=''
case $name in ld.gold | ld.lld | ld.mold) adds=yes ;; esac
for word; do
  case $word in
  -r | --relocatable | -static) adds='' && break ;;
  -rpath | --rpath | -rpath=* | --rpath=* | -R*) adds=yes ;;
  esac
done

set -f
IFS=:
for folder in $COMPILER_PATH $PATH; do
  if [ -f "$folder/$name" ] && [ -x "$folder/$name" ] && [ "${folder%/}" != "${0%/*}" ]; then
    linker=$folder/$name
    break
  fi
done
for folder in ${adds:+$LD_RUN_PATH}; do
  case ":$*:" in
  *":-rpath:$folder:"*) ;;
  *) set -- "$@" -rpath "$folder" ;;
  esac
done
exec "${linker:?there is no $name on PATH}" "$@"
