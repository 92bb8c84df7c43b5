#!/usr/bin/env bash
# Runs one of the package's own programs on two ranks. A benchmark tells of wrong data only in its table.
set -euo pipefail
$MPIRUN "$@" | tee printed
[ -s printed ] && ! grep -qi fail printed
