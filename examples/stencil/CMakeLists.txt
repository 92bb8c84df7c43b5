cmake_minimum_required(VERSION 3.16)
project(stencil C)

add_executable(stencil stencil.c)
install(TARGETS stencil)

enable_testing()
add_test(NAME in_cache COMMAND stencil 2000 20000)
set_tests_properties(in_cache PROPERTIES LABELS benchmark)
