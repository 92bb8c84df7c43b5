#!/bin/sh
# Stands in for a linker, and gives it the run paths as arguments: a command with a run path of its own
# makes it ignore LD_RUN_PATH, and some linkers never read that. The file `roots` beside this script
# lists the installs whose inner folders may become run paths.

set -f
name=${0##*/} here=${0%/*} linker='' kind=dynamic previous='' folders='' libraries=''
newline='
'

# A response file quotes its words as xargs reads them.
words_of() { xargs printf '%s\n' <"${1#@}"; }

note() {
  case $previous$1 in
  --no-dynamic-linker) kind=self-starting ;;
  -r | --relocatable | -static) [ "$kind" = self-starting ] || kind=static ;;
  -L | -l) previous=$1 && return ;;
  -L/*) folders=$folders${1#-L}$newline ;;
  -l:*) libraries=$libraries${1#*:}$newline ;;
  -l*) libraries=${libraries}lib${1#-l}.so$newline ;;
  esac
  previous=''
}

# Whether the command takes a shared library from this folder of an install.
is_bound() {
  case $1 in */stubs | */stubs/*) return 1 ;; esac
  while read -r root; do
    case $1 in "$root"/*)
      for library in $libraries; do [ -f "$1/$library" ] && return; done
      ;;
    esac
  done <"$here/roots"
  return 1
}

IFS=$newline
for word; do
  case $word in
  @*) for inner in $(words_of "$word" 2>/dev/null); do note "$inner"; done ;;
  *) note "$word" ;;
  esac
done

run_paths=${LD_RUN_PATH:-}
for folder in $folders; do
  case $folder in */..*) is_bound "$folder" && folder=$(cd "$folder" && pwd) ;; esac
  case :$run_paths: in
  *":$folder:"*) ;;
  *) is_bound "$folder" && run_paths=${run_paths:+$run_paths:}$folder ;;
  esac
done

# glibc's start-up code for -static-pie crashes if the program has a run path.
if [ "$kind" = self-starting ]; then
  unset LD_RUN_PATH
  for word; do
    shift
    case $word in @*) word=$(words_of "$word") ;; esac
    for inner in $word; do
      case $previous$inner in
      -rpath | --rpath) previous=skip: ;;
      skip:* | -rpath=* | --rpath=*) previous='' ;;
      *) set -- "$@" "$inner" ;;
      esac
    done
  done
fi

# Clang prefers the lld that it comes with.
[ "$name" != ld.lld ] || caller=$(readlink "/proc/$PPID/exe")
IFS=:
for folder in $COMPILER_PATH ${caller:+"${caller%/*}"} $PATH; do
  if [ -f "$folder/$name" ] && [ -x "$folder/$name" ] && [ "${folder%/}" != "$here" ]; then
    linker=$folder/$name
    break
  fi
done
[ "$kind" = dynamic ] || run_paths=''
for folder in $run_paths; do
  case ":$*:" in
  *":-rpath:$folder:"*) ;;
  *) set -- "$@" -rpath "$folder" ;;
  esac
done
exec "${linker:?there is no $name on PATH}" "$@"
