//! PETSc, with each of its dependencies as an external package.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, Jobs, ModuleEdit, word};

use crate::blocks::flags::Flags;
use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::toolchain::Compilers;
use crate::blocks::{
    block, command, each, edit, files, joined, make, only, searched, searched_instead, since, then,
    variables, when,
};

/// Its own C++ must not need the C++ bindings of an MPI. That is no affair of its users.
const NO_CXX_BINDINGS: &str = "-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX";

/// Dependencies that configure is told about in another way, or not at all.
const NOT_BY_FOLDER: &str =
    "BLACS BLAS CMake FFTW LAPACK numpy mpi4py papi ScaLAPACK SciPy-bundle SCOTCH SuiteSparse";

block!(Petsc {
    download_deps: Vec<String> = Vec::new(),
    papi_inc: String = "/usr/include".into(),
    papi_lib: String = "/usr/lib64/libpapi.so".into(),
    shared_libs: bool = false,
    test_parallel: Option<u32> = None,
    with_papi: bool = false,
});

/// `--with-NAME-dir` for each dependency that the easyconfig lists, but those in `except`.
pub(super) fn external_packages(cx: &Context, except: &str) -> String {
    let listed = cx
        .dependencies
        .iter()
        .filter(|dependency| dependency.direct && !dependency.is_toolchain);
    let named = listed.filter_map(|dependency| Some((dependency.names.first()?, &dependency.root)));
    let wanted = named.filter(|(name, _)| !except.split(' ').any(|other| other == *name));
    let flags = wanted
        .map(|(name, root)| format!("--with-{0}=1 --with-{0}-dir={root}", name.to_lowercase()));
    Vec::from_iter(flags).join(" ")
}

/// Flags for a package whose libraries have to be named, in the linker's order.
fn by_libraries(name: &str, headers: &str, libraries: &str, extension: &str) -> String {
    let libraries = each("{}/lib/lib", libraries, extension).replace(' ', ",");
    format!("--with-{name}=1 --with-{name}-include=[{headers}] --with-{name}-lib=[{libraries}]")
}

fn of_toolchain(cx: &Context) -> String {
    let list = |start: &str| format!("[${start}_LIB_DIR/${start}_STATIC_LIBS]");
    let mut flags = vec![format!("--with-blas-lapack-lib={}", list("BLAS_LAPACK"))];
    for (name, start) in [("fftw", "FFTW"), ("scalapack", "SCALAPACK")] {
        let is_there = ["LIB_DIR", "STATIC_LIBS"]
            .iter()
            .all(|end| !cx.variable(&format!("{start}_{end}")).is_empty());
        flags.extend(is_there.then(|| {
            format!(
                "--with-{name}=1 --with-{name}-lib={} --with-{name}-include=${start}_INC_DIR",
                list(start)
            )
        }));
    }
    flags.join(" ")
}

impl Petsc {
    fn for_python(&self, cx: &Context) -> String {
        let if_found =
            |name| format!("$(python -c 'import {name}' 2> /dev/null && echo --with-{name}=1)");
        let takes_mpi4py =
            self.shared_libs && !self.given.configopts.now(cx).contains("--with-mpi4py");
        joined(&[&if_found("numpy"), when(takes_mpi4py, &if_found("mpi4py"))])
    }
}

fn has_python(cx: &Context) -> bool {
    cx.dependency("Python").is_some_and(|python| python.direct)
}

impl Easyblock for Petsc {
    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        variables([("PETSC_DIR", &cx.source_dir)])
    }

    fn configure(&self, cx: &Context) -> Actions {
        since(cx, (3, 17))?;
        let bit = |option| u8::from(cx.has_toolchain_option(option));
        let scotch = "ptesmumps ptscotchparmetisv3 ptscotch ptscotcherr esmumps scotch scotcherr";
        let (exact, headers) = match cx.version_of("SUITESPARSE") {
            (..6, ..) => ("sliplu", "{}/include"),
            (6, ..) | (7, ..4, _) => ("spex", "{}/include"),
            _ => ("spex", "{}/include,{}/include/suitesparse"),
        };
        let sparse = format!(
            "umfpack klu spqr cholmod btf ccolamd colamd cxsparse ldl rbio {exact} camd amd"
        );
        let flags = Flags::new(&self.given, cx)
            .and(each("--download-", &self.download_deps.join(" "), "=1"))
            .and(r#"--with-cc="$CC" --with-cxx="$CXX" --with-c++-support --with-fc="$F90""#)
            .and(format!(r#"--COPTFLAGS="$CFLAGS" --CXXOPTFLAGS="$CXXFLAGS {NO_CXX_BINDINGS}" --FOPTFLAGS="$F90FLAGS""#))
            .when(Compilers::of(cx) != Compilers::Gcc, "--with-gnu-compilers=0")
            .when(cx.has_toolchain_option("usempi"), "--with-mpi=1")
            .and(format!("--with-shared-libraries={}", u8::from(self.shared_libs)))
            .and(format!("--with-debugging={} --with-pic={} --with-x=0 --with-windows-graphics=0", bit("debug"), bit("pic")))
            .when(self.with_papi, format!("--with-papi=1 --with-papi-include={} --with-papi-lib={}", word(&self.papi_inc), word(&self.papi_lib)))
            .when(has_python(cx), self.for_python(cx))
            .and(of_toolchain(cx))
            .and(external_packages(cx, NOT_BY_FOLDER))
            .with_root("SCOTCH", &by_libraries("ptscotch", "{}/include", scotch, ".a"))
            .with_root("SUITESPARSE", &by_libraries("suitesparse", headers, &sparse, ".so"));
        make::configure_with(&self.given, cx, &flags)
    }

    /// Its top Makefile starts a make of its own, with `MAKE_NP` jobs.
    fn build(&self, cx: &Context) -> Actions {
        let before = self.given.prebuildopts.now(cx);
        let opts = self.given.buildopts.now(cx);
        let settings = format!("PETSC_DIR={} MAKE_NP=${{RBUILD_JOBS#-j}}", cx.source_dir);
        only(command(&[before, "make", opts, &settings]).jobs(Jobs::Variable))
    }

    fn test(&self, _: &Context) -> Actions {
        let Parameters {
            pretestopts,
            testopts,
            runtest,
            ..
        } = &self.given;
        let target = runtest.as_ref().and_then(Switch::text).unwrap_or("test");
        let jobs = self
            .test_parallel
            .map_or("$RBUILD_JOBS".into(), |jobs| format!("-j{jobs}"));
        let run = command(&[pretestopts, "make", &jobs, target, testopts]).jobs(Jobs::Variable);
        if self.given.declines_tests() {
            Ok(Vec::new())
        } else {
            only(run)
        }
    }

    fn install(&self, cx: &Context) -> Actions {
        let for_users = edit(
            &format!("{}/lib/petsc/conf/petscvariables", cx.prefix),
            &format!("/^(CXX_FLAGS|CXX_LINKER_FLAGS|CONFIGURE_OPTIONS) =/s/{NO_CXX_BINDINGS}//"),
        );
        then(make::install(&self.given, cx), [for_users])
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let library = if self.shared_libs {
            "lib/libpetsc.so"
        } else {
            "lib/libpetsc.a"
        };
        let mut checks = files(&format!(
            "{library} lib/petsc/bin/petscmpiexec lib/petsc/conf/petscvariables"
        ));
        checks.extend(has_python(cx).then(|| Check::command("python -m PetscBinaryIO --help")));
        checks
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        let mut edits = searched_instead("PATH", "lib/petsc/bin");
        edits.extend(searched(
            "PYTHONPATH",
            when(has_python(cx), "lib/petsc/bin"),
        ));
        edits.push(ModuleEdit::set("PETSC_DIR", &cx.prefix));
        edits
    }
}
