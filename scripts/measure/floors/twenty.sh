#!/usr/bin/env bash
# The bare commands of tests/fixtures/easyconfigs/built-for-real.txt, with JOBS packages at a time.
# usage: twenty.sh FOLDER SOURCES EASYCONFIGS JOBS
set -euo pipefail
top=$1 sources=$2 easyconfigs=$3 jobs=$4

# usage: unpack NAME [PATCH...]
unpack() {
  prefix=$top/software/$1
  mkdir -p "$top/build"
  cd "$(mktemp -d -p "$top/build")"
  tar -xf "$sources/$1"/* --strip-components 1
  for patch in "${@:2}"; do
    patch -p1 -f -i "$easyconfigs"/?/"$1/$patch" || patch -p0 -f -i "$easyconfigs"/?/"$1/$patch"
  done
}
pic() { CFLAGS+=" -fPIC" CXXFLAGS+=" -fPIC"; }
with_make() { make -j"$jobs" && make install "$@"; }
with_configure() { ./configure --prefix="$prefix" "$@" && with_make; }
with_cmake() {
  cmake -B objects -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_BUILD_TYPE=Release "$@"
  cmake --build objects -j"$jobs"
  cmake --install objects
}

build() {
  export CFLAGS="-O2 -ftree-vectorize -march=native -fno-math-errno"
  export CXXFLAGS=$CFLAGS
  case $1 in
    bzip2)
      unpack bzip2 bzip2-1.0.8-pkgconfig.patch
      make -j"$jobs" CFLAGS="-O3 -fPIC -g"
      make install PREFIX="$prefix"
      make -f Makefile-libbz2_so CFLAGS="-O3 -fPIC -g"
      cp libbz2.so.* "$prefix/lib"
      ;;
    gflags) pic; unpack gflags; with_cmake -DBUILD_SHARED_LIBS=ON -DBUILD_STATIC_LIBS=ON ;;
    giflib | lz4 | xxHash) unpack "$1"; with_make PREFIX="$prefix" ;;
    libev | libsigsegv) pic; unpack "$1"; with_configure ;;
    Brotli | Eigen | json-c) unpack "$1"; with_cmake ;;
    Imath) pic; unpack Imath; with_cmake ;;
    Jansson) unpack Jansson; with_cmake -DJANSSON_BUILD_SHARED_LIBS=ON ;;
    JsonCpp) unpack JsonCpp; with_cmake -G Ninja ;;
    LZO) pic; unpack LZO; with_configure --enable-shared ;;
    libffi) pic; unpack libffi; with_configure --disable-exec-static-tramp ;;
    libogg) unpack libogg; with_configure --enable-static --enable-shared ;;
    numactl) pic; unpack numactl; ./autogen.sh; with_configure ;;
    snappy)
      for shared in OFF ON; do
        unpack snappy snappy-1.1.9_inline-functions.patch snappy-1.1.9_use-default-rtti.patch
        with_cmake -DBUILD_SHARED_LIBS=$shared -DSNAPPY_BUILD_TESTS=OFF -DSNAPPY_BUILD_BENCHMARKS=OFF
      done
      ;;
    utf8proc | Zopfli)
      [ "$1" != Zopfli ] || pic
      for shared in OFF ON; do unpack "$1"; with_cmake -DBUILD_SHARED_LIBS=$shared; done
      ;;
    *) echo "There are no commands for $1" >&2; exit 1 ;;
  esac
}

if [ $# = 5 ]; then
  build "$5"
else
  sed 's/-[0-9].*//' "$(dirname "$0")/../../../tests/fixtures/easyconfigs/built-for-real.txt" |
    xargs -n 1 -P "$jobs" "$0" "$@"
fi
