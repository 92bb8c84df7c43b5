//! Where a toolchain's MPI and maths libraries are, and how to link them.

use std::path::Path;

use rbuild_model::environment::Edit;

use super::{Compilers, Kind, MPI_PACKAGES, Maths, mkl};

/// A toolchain's maths, without threads or with them.
#[derive(Default)]
pub(super) struct Links {
    pub blas: Link,
    pub lapack: Link,
    /// What LAPACK and ScaLAPACK add to the libraries below them.
    pub lapack_alone: Link,
    pub scalapack: Option<(Link, Link)>,
    pub blacs: Option<Link>,
    pub fft: Option<Link>,
}

/// Libraries in the order for the linker.
#[derive(Clone, Default)]
pub(super) struct Link {
    /// Static ones that need each other, and come first.
    pub group: Vec<String>,
    pub plain: Vec<String>,
}

/// The starts of variables' names, a folder of libraries, and one of headers.
pub(super) type Place = (&'static [&'static str], String, String);
pub(super) const ALGEBRA: &[&str] = &["BLAS", "LAPACK", "BLAS_LAPACK"];

impl Link {
    fn of(names: &[&[&str]]) -> Self {
        Self {
            group: Vec::new(),
            plain: names.concat().into_iter().map(Into::into).collect(),
        }
    }

    fn flags(&self) -> String {
        let flags = |names: &[String]| Vec::from_iter(names.iter().map(|name| format!("-l{name}")));
        let mut all = flags(&self.group);
        if !all.is_empty() {
            all.insert(0, "-Wl,-Bstatic -Wl,--start-group".into());
            all.push("-Wl,--end-group -Wl,-Bdynamic".into());
        }
        [all, flags(&self.plain)].concat().join(" ")
    }

    /// `lists` are the names of variables, with `*` for the form of the libraries.
    fn files(&self, lists: &[String]) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (form, extension) in [("SHARED", "so"), ("STATIC", "a")] {
            let names = self.group.iter().chain(&self.plain);
            let files =
                Vec::from_iter(names.map(|name| format!("lib{name}.{extension}"))).join(",");
            edits.extend(
                lists
                    .iter()
                    .map(|name| Edit::set(name.replace('*', form), &files)),
            );
        }
        edits
    }
}

impl Links {
    /// `mt` marks the variables for threads.
    fn variables(&self, mt: &str) -> Vec<Edit> {
        let mut edits = vec![Edit::set(
            format!("LIBLAPACK{mt}_ONLY"),
            self.lapack_alone.flags(),
        )];
        let mut add = |name: &str, link: &Link, lists: &[String]| {
            edits.push(Edit::set(format!("LIB{name}{mt}"), link.flags()));
            edits.extend(link.files(lists));
        };
        let list = |start: &str| format!("{start}{mt}_*_LIBS");
        add("BLAS", &self.blas, &[list("BLAS")]);
        add(
            "LAPACK",
            &self.lapack,
            &[list("LAPACK"), list("BLAS_LAPACK")],
        );
        if let Some(blacs) = &self.blacs {
            add("BLACS", blacs, &[list("BLACS")]);
        }
        if let Some(fft) = &self.fft {
            add(
                "FFT",
                fft,
                &["FFT", "FFTW"].map(|start| format!("{start}_*_LIBS{mt}")),
            );
        }
        if let Some((whole, alone)) = &self.scalapack {
            add("SCALAPACK", whole, &[list("SCALAPACK")]);
            edits.push(Edit::set(format!("LIBSCALAPACK{mt}_ONLY"), alone.flags()));
        }
        edits
    }
}

pub(super) fn root<'a>(build: &Compilers<'a>, name: &str) -> Option<&'a String> {
    build
        .loaded
        .0
        .get(&format!("EBROOT{}", name.to_uppercase()))
}

fn place(starts: &'static [&'static str], root: Option<&String>, headers: &str) -> Option<Place> {
    root.map(|root| (starts, format!("{root}/lib"), format!("{root}/{headers}")))
}

fn open_blas(build: &Compilers) -> (&'static str, &'static str) {
    match root(build, "FlexiBLAS") {
        Some(_) => ("flexiblas", "include/flexiblas"),
        None => ("openblas", "include"),
    }
}

fn open_places(build: &Compilers) -> Vec<Place> {
    let (blas, headers) = open_blas(build);
    let all = [
        place(ALGEBRA, root(build, blas), headers),
        place(
            &["FFT", "FFTW"],
            root(build, "FFTWMPI")
                .filter(|_| build.is_on("usempi"))
                .or(root(build, "FFTW")),
            "include",
        ),
        place(&["SCALAPACK"], root(build, "ScaLAPACK"), "include"),
    ];
    all.into_iter().flatten().collect()
}

fn open_links(kind: &Kind, build: &Compilers, has_threads: bool) -> Links {
    let blas = &[open_blas(build).0];
    let runtime = kind.family.fortran_library.as_slice();
    let threads: &[&str] = if has_threads { &["pthread"] } else { &[] };
    let wide = match has_threads {
        true => build.is_on("openmp").then_some("fftw3_omp"),
        false => (kind.has_mpi() && build.is_on("usempi")).then_some("fftw3_mpi"),
    };
    let algebra = Link::of(&[blas, runtime, threads]);
    let scalapack = (
        Link::of(&[&["scalapack"], blas, runtime, threads]),
        Link::of(&[&["scalapack"], runtime]),
    );
    Links {
        blas: algebra.clone(),
        lapack: algebra.clone(),
        lapack_alone: algebra,
        scalapack: kind.has_mpi().then_some(scalapack),
        blacs: None,
        fft: Some(Link::of(&[wide.as_slice(), &["fftw3"], threads])),
    }
}

fn nvidia_links(build: &Compilers) -> Links {
    let width = if build.is_on("i8") { "ilp64" } else { "lp64" };
    let alone = ["scalapack", "lapack", "blas"].map(|name| format!("{name}_{width}"));
    let alone = alone.each_ref().map(String::as_str);
    Links {
        blas: Link::of(&[&["blas"]]),
        lapack: Link::of(&[&["lapack", "blas"]]),
        lapack_alone: Link::of(&[&["lapack"]]),
        scalapack: Some((
            Link::of(&[&alone, &["lapack", "blas"]]),
            Link::of(&[&alone]),
        )),
        ..Links::default()
    }
}

/// Intel's and NVIDIA's are deep in their installs, and their modules say where.
fn mpi_root<'a>(build: &Compilers<'a>) -> Option<&'a String> {
    let inner = [("impi", "I_MPI_ROOT"), ("NVHPC", "OMPI_HOME")];
    let package = MPI_PACKAGES
        .into_iter()
        .find(|name| root(build, name).is_some())?;
    let variable = inner.iter().find(|(name, _)| *name == package);
    variable
        .and_then(|(_, variable)| build.loaded.0.get(*variable))
        .or(root(build, package))
}

pub fn variables(kind: &Kind, build: &Compilers) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut places = Vec::from_iter(place(
        &["MPI"],
        mpi_root(build).filter(|_| kind.has_mpi()),
        "include",
    ));
    if let Some((_, folder, _)) = places.first_mut() {
        if Path::new(folder).join("release/libmpi.so").exists() {
            *folder += "/release";
        }
        for (name, extension) in [("MPI_LIB_SHARED", "so"), ("MPI_LIB_STATIC", "a")] {
            let file = format!("{folder}/libmpi.{extension}");
            edits.push(Edit::set(
                name,
                if Path::new(&file).exists() { &file } else { "" },
            ));
        }
    }
    places.extend(match kind.maths {
        Some(Maths::Open) => open_places(build),
        Some(Maths::Mkl) => mkl::places(kind, build),
        Some(Maths::Nvidia) => {
            let version = build
                .loaded
                .0
                .get("EBVERSIONNVHPC")
                .map_or("", String::as_str);
            let inner = format!("Linux_{}/{version}/compilers", std::env::consts::ARCH);
            let compilers = root(build, "NVHPC").map(|root| format!("{root}/{inner}"));
            let all = [ALGEBRA, &["SCALAPACK"]].into_iter();
            all.filter_map(|starts| place(starts, compilers.as_ref(), "include"))
                .collect()
        }
        None => Vec::new(),
    });
    for (starts, libraries, headers) in &places {
        for start in *starts {
            edits.push(Edit::set(format!("{start}_LIB_DIR"), libraries));
            edits.push(Edit::set(format!("{start}_INC_DIR"), headers));
        }
    }
    for (mt, has_threads) in [("", false), ("_MT", true)] {
        let links = kind.maths.map(|maths| match maths {
            Maths::Open => open_links(kind, build, has_threads),
            Maths::Mkl => mkl::links(kind, build, has_threads),
            Maths::Nvidia => nvidia_links(build),
        });
        edits.extend(links.iter().flat_map(|links| links.variables(mt)));
    }
    edits
}
