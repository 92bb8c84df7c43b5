#!/usr/bin/env bash
# Builds and runs a reduction the way that users do, through Kokkos's CMake package. The argument is the compiler.
set -euo pipefail
cat >sum.cpp <<'END'
#include <Kokkos_Core.hpp>
int main() {
  Kokkos::ScopeGuard guard;
  long sum = 0;
  Kokkos::parallel_reduce(1000, KOKKOS_LAMBDA(int at, long &part) { part += at; }, sum);
  return sum != 499500;
}
END
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.16)
project(sum CXX)
find_package(Kokkos REQUIRED)
add_executable(sum sum.cpp)
target_link_libraries(sum Kokkos::kokkos)
END
cmake -B build -DCMAKE_CXX_COMPILER="${1:-$CXX}"
cmake --build build
build/sum
