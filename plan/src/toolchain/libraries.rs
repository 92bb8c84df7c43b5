//! Where a toolchain's MPI and maths libraries are, and how to link them.

use std::path::Path;

use rbuild_model::environment::Edit;

use super::{Compilers, Kind, MPI_PACKAGES, Maths};

const MATHS: [&str; 4] = ["BLAS", "LAPACK", "SCALAPACK", "FFT"];

/// Whether a recipe's text uses one of the maths variables.
pub fn is_mentioned(text: &str) -> bool {
    let names = text.split('$').skip(1).map(|rest| rest.trim_start_matches(['{', '(']));
    names
        .map(|name| name.strip_prefix("LIB").unwrap_or(name))
        .any(|name| MATHS.iter().any(|start| name.starts_with(start)))
}

pub fn variables(kind: &Kind, build: &Compilers) -> Vec<Edit> {
    let root = |name: &str| build.loaded.0.get(&format!("EBROOT{}", name.to_uppercase()));
    let mut all = Vec::new();
    let mut places = |starts: &[&str], root: Option<&String>, include: &str| {
        for (start, root) in starts.iter().filter_map(|start| Some((start, root?))) {
            all.push(Edit::set(format!("{start}_LIB_DIR"), format!("{root}/lib")));
            all.push(Edit::set(format!("{start}_INC_DIR"), format!("{root}/{include}")));
        }
    };
    let mpi = MPI_PACKAGES.into_iter().find_map(root).filter(|_| kind.has_mpi());
    places(&["MPI"], mpi, "include");
    let is_open = kind.maths == Some(Maths::Open);
    let (blas, headers) = if root("FlexiBLAS").is_some() {
        ("flexiblas", "include/flexiblas")
    } else {
        ("openblas", "include")
    };
    if is_open {
        places(&["BLAS", "LAPACK", "BLAS_LAPACK"], root(blas), headers);
        places(&["FFT", "FFTW"], root("FFTWMPI").or(root("FFTW")), "include");
        places(&["SCALAPACK"], root("ScaLAPACK"), "include");
    }
    for (name, extension) in [("MPI_LIB_SHARED", "so"), ("MPI_LIB_STATIC", "a")] {
        let file = mpi.map(|root| format!("{root}/lib/libmpi.{extension}"));
        all.extend(
            file.map(|file| Edit::set(name, if Path::new(&file).exists() { &file } else { "" })),
        );
    }
    if !is_open {
        return all;
    }

    let runtime: &[&str] = kind.family.fortran_library.as_slice();
    let algebra = [&[blas], runtime].concat();
    let files = |libraries: &[&str], extension| {
        libraries.iter().map(|name| format!("lib{name}.{extension}")).collect::<Vec<_>>().join(",")
    };
    let mut link = |flags: &[String], lists: &[String], libraries: &[&str]| {
        let linked = libraries.iter().map(|name| format!("-l{name}")).collect::<Vec<_>>().join(" ");
        all.extend(flags.iter().map(|name| Edit::set(name, &linked)));
        for (form, extension) in [("SHARED", "so"), ("STATIC", "a")] {
            let files = files(libraries, extension);
            all.extend(lists.iter().map(|name| Edit::set(name.replace('*', form), &files)));
        }
    };
    for (mt, threads) in [("", &[][..]), ("_MT", &["pthread"][..])] {
        let flags =
            [format!("LIBBLAS{mt}"), format!("LIBLAPACK{mt}"), format!("LIBLAPACK{mt}_ONLY")];
        let lists = ["BLAS", "LAPACK", "BLAS_LAPACK"].map(|start| format!("{start}{mt}_*_LIBS"));
        link(&flags, &lists, &[&algebra, threads].concat());
        if kind.has_mpi() {
            link(
                &[format!("LIBSCALAPACK{mt}")],
                &[format!("SCALAPACK{mt}_*_LIBS")],
                &[&["scalapack"], &algebra[..], threads].concat(),
            );
            link(&[format!("LIBSCALAPACK{mt}_ONLY")], &[], &[&["scalapack"], runtime].concat());
        }
        let wide = match mt {
            "" => (kind.has_mpi() && build.is_on("usempi")).then_some("fftw3_mpi"),
            _ => build.is_on("openmp").then_some("fftw3_omp"),
        };
        let lists = ["FFT", "FFTW"].map(|start| format!("{start}_*_LIBS{mt}"));
        link(&[format!("LIBFFT{mt}")], &lists, &[wide.as_slice(), &["fftw3"], threads].concat());
    }
    all
}
