//! MKL's layers: one for the compiler and the width of integers, one for threads, and the core.

use std::path::Path;

use super::families::INTEL;
use super::libraries::{ALGEBRA, Link, Links, Place, root};
use super::{Compilers, Kind, Mpi};

fn top(build: &Compilers) -> Option<String> {
    let by_layout = || root(build, "imkl").map(|root| format!("{root}/mkl/latest"));
    build.loaded.0.get("MKLROOT").cloned().or_else(by_layout)
}

/// The install with FFTW's interface to the distributed transforms.
fn fftw_for_ranks<'a>(build: &Compilers<'a>) -> Option<&'a String> {
    root(build, "imklMINFFTW").filter(|_| build.is_on("usempi"))
}

pub(super) fn places(kind: &Kind, build: &Compilers) -> Vec<Place> {
    let Some(top) = top(build) else {
        return Vec::new();
    };
    let libraries = format!("{top}/lib/intel64");
    let headers = format!("{top}/include");
    let fftw = fftw_for_ranks(build).map_or(libraries.clone(), |root| format!("{root}/lib"));
    let distributed: &[&str] = if kind.has_mpi() {
        &["BLACS", "SCALAPACK"]
    } else {
        &[]
    };
    vec![
        (&["FFT", "FFTW"], fftw, format!("{headers}/fftw")),
        (ALGEBRA, libraries.clone(), headers.clone()),
        (distributed, libraries, headers),
    ]
}

pub(super) fn links(kind: &Kind, build: &Compilers, has_threads: bool) -> Links {
    let is_intel = kind.family.label == INTEL.label;
    let (interface, vendor) = if is_intel {
        ("intel", "intel")
    } else {
        ("gf", "gnu")
    };
    let width = if build.is_on("i8") { "ilp64" } else { "lp64" };
    let threads = if has_threads {
        format!("mkl_{vendor}_thread")
    } else {
        "mkl_sequential".into()
    };
    let core = [
        format!("mkl_{interface}_{width}"),
        threads,
        "mkl_core".into(),
    ];
    let runtime = (!is_intel).then_some("gfortran");
    let for_threads = [is_intel.then_some("iomp5"), Some("pthread")]
        .map(|library| library.filter(|_| has_threads));
    let grouped = |group: &[&[String]]| {
        let plain = [runtime].into_iter().chain(for_threads);
        Link {
            group: group.concat(),
            plain: plain.flatten().map(Into::into).collect(),
        }
    };

    let mpi = if kind.mpi == Some(Mpi::OpenMpi) {
        "openmpi"
    } else {
        "intelmpi"
    };
    let blacs = [format!("mkl_blacs_{mpi}_{width}")];
    let scalapack = [format!("mkl_scalapack_{width}")];
    let pic = if build.is_on("pic") { "_pic" } else { "" };
    let is_there = |name: &String| {
        top(build).is_some_and(|top| Path::new(&format!("{top}/lib/intel64/lib{name}.a")).exists())
    };
    let mut fft = Vec::from_iter(Some(format!("fftw3xc_{vendor}{pic}")).filter(is_there));
    if kind.has_mpi() && build.is_on("usempi") {
        let has_wrappers = !fft.is_empty() || fftw_for_ranks(build).is_some();
        fft.extend(has_wrappers.then(|| format!("fftw3x_cdft_{width}{pic}")));
        fft.extend(["mkl_cdft_core".into(), blacs[0].clone()]);
    }
    let algebra = grouped(&[&core]);
    Links {
        blas: algebra.clone(),
        lapack: algebra.clone(),
        lapack_alone: algebra,
        scalapack: (kind.has_mpi()).then(|| {
            (
                grouped(&[&scalapack, &blacs, &core]),
                grouped(&[&scalapack]),
            )
        }),
        blacs: kind.has_mpi().then(|| Link {
            group: blacs.to_vec(),
            plain: Vec::new(),
        }),
        fft: Some(grouped(&[&fft, &core])),
    }
}
