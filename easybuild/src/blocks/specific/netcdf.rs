//! netCDF, and its library for Fortran.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::toolchain::Compilers;
use crate::blocks::{block, cmake, files, joined, make, since, steps, variables, when};

/// Each dependency, and its library.
const LIBRARIES: [(&str, &str); 5] = [
    ("BZIP2", "bz2"),
    ("CURL", "curl"),
    ("LIBXML2", "xml2"),
    ("SZIP", "sz"),
    ("ZLIB", "z"),
];

block!(NetCdf);
block!(NetCdfFortran);

impl Easyblock for NetCdf {
    steps!(make::{build, install}, test = cmake::test);

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([("HDF5_ROOT", cx.root_of("HDF5").unwrap_or_default())])
    }

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (4, 5))?;
        let mut flags = Flags::new(&self.given, cx)
            .with_root("HDF5", "-DUSE_HDF5=ON -DHDF5_INCLUDE_DIR={}/include")
            .with_root(
                "HDF5",
                "-DHDF5_C_LIBRARY={}/lib/libhdf5.so -DHDF5_HL_LIBRARY={}/lib/libhdf5_hl.so",
            )
            .with_root(
                "PNETCDF",
                "-DENABLE_PNETCDF=ON -DPNETCDF_INCLUDE_DIR={}/include",
            );
        for (name, library) in LIBRARIES {
            flags = flags.with_root(
                name,
                &format!(
                    "-D{name}_INCLUDE_DIR={{}}/include -D{name}_LIBRARY={{}}/lib/lib{library}.so"
                ),
            );
        }
        cmake::configure_with(&self.given, cx, "", &flags)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        let round_trip = "echo 'netcdf a { variables: int x; data: x = 42; }' | ncgen -k nc4 -o a.nc; ncdump a.nc";
        let of_netcdf = files(
            "bin/nc-config bin/nccopy bin/ncdump bin/ncgen include/netcdf.h lib/libnetcdf.a lib/libnetcdf.so",
        );
        [
            of_netcdf,
            vec![Check::prints(
                "command.it writes and reads a file",
                round_trip,
                "x = 42",
            )],
        ]
        .concat()
    }
}

impl Easyblock for NetCdfFortran {
    steps!(make::{build, test, install});

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        let flags = format!("{} -DgFortran", cx.variable("CPPFLAGS"));
        variables([(
            "CPPFLAGS",
            when(Compilers::of(cx) == Compilers::Gcc, &flags),
        )])
    }

    fn configure(&self, cx: &Context) -> Actions {
        let flags = joined(&[
            when(cx.has_toolchain_option("pic"), "--with-pic"),
            r#"FCFLAGS="$FFLAGS" FC="$F90""#,
        ]);
        make::configure_with(&self.given, cx, &flags)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(
            "bin/nf-config include/netcdf.inc include/netcdf.mod lib/libnetcdff.a lib/libnetcdff.so",
        )
    }
}
