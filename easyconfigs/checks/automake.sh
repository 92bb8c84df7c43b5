#!/bin/sh
set -e
echo 'AC_INIT([toy], [1]) AM_INIT_AUTOMAKE([foreign]) AC_PROG_CC AC_CONFIG_FILES([Makefile]) AC_OUTPUT' >configure.ac
echo 'bin_PROGRAMS = toy' >Makefile.am
echo 'int main(void) { return 0; }' >toy.c
autoreconf --install
./configure
make
./toy
