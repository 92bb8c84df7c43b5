#!/usr/bin/env bash
# The bare commands of OpenMPI-5.0.7.toml --variant rocm, one package after the other, with the
# options that rbuild gives them.
# usage: rocm.sh FOLDER SOURCES JOBS
set -euo pipefail
top=$1 sources=$2 jobs=$3
software=$top/software
export CFLAGS=-O2 CXXFLAGS=-O2 FCFLAGS=-O2
usual=(--disable-static --disable-dependency-tracking)

# usage: unpack NAME ARCHIVE
unpack() {
  prefix=$software/$1
  mkdir -p "$top/build/$1"
  cd "$top/build/$1"
  tar -xf "$sources/$2" --strip-components 1
}
build() { ./configure --prefix="$prefix" "$@" && make -j"$jobs" && make install; }

unpack zlib zlib_1.3.dfsg+really1.3.1.orig.tar.gz
CFLAGS="-O2 -fPIC" build

unpack libevent libevent_2.1.12-stable.orig.tar.gz
build "${usual[@]}" --disable-{openssl,samples,libevent-regress}

unpack hwloc hwloc_2.12.0.orig.tar.bz2
build "${usual[@]}" --disable-{cairo,libxml2,opencl,cuda,nvml,rsmi,levelzero,gl,libudev,pci}

unpack ucx ucx_1.18.1+ds.orig.tar.xz
cp -r debian.upstream debian
autoreconf -fi
build "${usual[@]}" --disable-{logging,debug,assertions,params-check,doxygen-doc} --enable-mt \
  --without-{java,go,fuse3,bfd,cuda,gdrcopy,knem,xpmem,ze} --with-rocm=/usr

unpack openmpi openmpi_5.0.7.orig.tar.xz
[ -e configure ] || ./autogen.pl
build "${usual[@]}" --with-hwloc="$software/hwloc" --with-libevent="$software/libevent" \
  --with-zlib="$software/zlib" --with-ucx="$software/ucx" --with-{pmix,prrte}=internal \
  --without-{ofi,hcoll,knem,xpmem,psm2,portals4,lustre,gpfs,ime,pvfs2,munge,tm,lsf,ucc,cuda,zlibng} \
  --with-rocm=/usr --with-rocm-libdir="/usr/lib/$(gcc -print-multiarch)" --disable-sphinx \
  --enable-mpi-fortran=usempif08 --with-slurm --with-sge
