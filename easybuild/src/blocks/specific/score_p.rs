//! Score-P, and the tools that share its build system: Scalasca, OTF2 and Cube.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Actions, Context, Easyblock};

use crate::blocks::flags::Flags;
use crate::blocks::parameters::{Parameters, Switch};
use crate::blocks::toolchain::Compilers;
use crate::blocks::{bin_and_lib, block, command, edit, forward, joined, make, then, when};

/// Its configure builds for the front end and the back end, and cannot tell whom these are for.
const NO_LINK_FLAGS: &str = "unset CPPFLAGS LDFLAGS LIBS;";

block!(ScoreP {
    enable_compiler_plugin: bool = true,
    enable_debug: bool = false,
    enable_detailed_tests: bool = false,
    enable_fortran: bool = true,
    enable_mpi_f08: bool = true,
    enable_post_install_tests: bool = false,
});

/// Each dependency by its name in `EBROOT` variables, with the flags for it and for its absence.
fn dependencies(cx: &Context) -> Vec<(&'static str, String, String)> {
    let at = |name, option: &str, folder: &str| {
        (
            name,
            format!("--with-{option}={{}}{folder}"),
            format!("--without-{option}"),
        )
    };
    let either = |name, with: &str, without: &str| (name, with.into(), without.into());
    let formats = [
        at("CUBEWRITER", "cubew", "/bin"),
        at("OTF2", "otf2", "/bin"),
    ];
    match &*cx.name {
        "CubeLib" => vec![at("ZLIB", "frontend-zlib", "")],
        "CubeWriter" => vec![at("ZLIB", "backend-zlib", "")],
        "CubeGUI" => ["QT5", "QT6"]
            .map(|name| either(name, "--with-qt={}/bin", ""))
            .into(),
        "OTF2" => vec![at("SIONLIB", "sionlib", "/bin")],
        "Scalasca" => formats.into(),
        _ => {
            let mut all = vec![
                either(
                    "BINUTILS",
                    "--with-libbfd-include={}/include --with-libbfd-lib={}/lib",
                    "--without-libbfd",
                ),
                either(
                    "CUDA",
                    "--enable-cuda --with-libcudart={}",
                    "--disable-cuda",
                ),
                at("LIBUNWIND", "libunwind", ""),
                at("CUBELIB", "cubelib", "/bin"),
                at("OPARI2", "opari2", "/bin"),
                at("HIP", "libamdhip64", ""),
                at("ROCMMINSMI", "librocm_smi64", ""),
                at("ROCTRACER", "libroctracer64", ""),
                if cx.release() < (9, 0) {
                    at("PDT", "pdt", "/bin")
                } else {
                    at("GOTCHA", "libgotcha", "")
                },
            ];
            if cx.release() < (10, 0) {
                all.push(either(
                    "PAPI",
                    "--with-papi-header={}/include --with-papi-lib={}/lib",
                    "--without-papi",
                ));
            } else {
                all.push(either(
                    "PAPI",
                    "--with-libpapi-include={}/include --with-libpapi-lib={}/lib",
                    "--without-libpapi",
                ));
                let adapter =
                    "--enable-rocm-adapter --disable-hip-adapter --with-librocprofiler-sdk={}";
                all.push(either(
                    "ROCPROFILERMINSDK",
                    adapter,
                    "--disable-rocm-adapter",
                ));
            }
            [all, formats.into()].concat()
        }
    }
}

fn mpi(cx: &Context) -> &'static str {
    match () {
        _ if cx.variable("MPICC").is_empty() => "--without-mpi",
        _ if cx.loads("IMPI") => "--with-mpi=intel3",
        _ if cx.loads("OPENMPI") => "--with-mpi=openmpi3",
        _ => "--with-mpi=mpich4",
    }
}

impl ScoreP {
    /// The flags that only Score-P itself has.
    fn features<'a>(&self, flags: Flags<'a>, cx: &Context) -> Flags<'a> {
        let switch = |is_on, name| format!("--{}-{name}", if is_on { "enable" } else { "disable" });
        let is_clang = [Compilers::Llvm, Compilers::Rocm].contains(&Compilers::of(cx));
        let has_f08 = self.enable_mpi_f08 && !cx.variable("MPICC").is_empty();
        flags
            .with_root_or(
                "OPENMPI",
                "$([ -x {}/bin/oshcc ] && echo --with-shmem=openmpi3 || echo --without-shmem)",
                "--without-shmem",
            )
            .when(
                cx.release() >= (10, 0),
                joined(&[
                    "--disable-download-externals",
                    &switch(self.enable_fortran, "fortran"),
                    &switch(has_f08, "mpif08"),
                ]),
            )
            .when(
                is_clang && cx.release() >= (9, 0),
                switch(self.enable_compiler_plugin, "llvm-plugin"),
            )
            .when(
                Compilers::of(cx) == Compilers::Gcc,
                switch(self.enable_compiler_plugin, "gcc-plugin"),
            )
            .with_root(
                if cx.loads("LLVM") {
                    "LLVM"
                } else {
                    "ROCMMINLLVM"
                },
                "--with-llvm={}/bin",
            )
    }
}

impl Easyblock for ScoreP {
    forward!(sanity = bin_and_lib);

    fn configure(&self, cx: &Context) -> Actions {
        let suite = match Compilers::of(cx) {
            Compilers::Gcc => "gcc",
            Compilers::Intel if cx.has_toolchain_option("oneapi") => "oneapi",
            Compilers::Intel => "intel",
            Compilers::Llvm => "clang",
            Compilers::Rocm => "amdclang",
            Compilers::Nvidia => "nvhpc",
        };
        let mut flags = Flags::new(&self.given, cx)
            .and(format!("--with-nocross-compiler-suite={suite}"))
            .when(["Score-P", "Scalasca"].contains(&&*cx.name), mpi(cx))
            .when(self.enable_debug, "--enable-debug")
            .when(self.enable_detailed_tests, "--enable-backend-test-runs");
        for (name, with, without) in dependencies(cx) {
            let is_left_to_host = cx
                .filtered
                .iter()
                .any(|filtered| filtered.to_uppercase().replace('-', "MIN") == name);
            flags = flags.with_root_or(name, &with, when(!is_left_to_host, &without));
        }
        let mut actions = Vec::new();
        if cx.name == "Score-P" {
            flags = self.features(flags, cx);
            // These releases take any path with `yes` or `no` in it for that answer.
            let exact =
                r"s/\*yes\*\|\*no\*/yes,*|no,*|*,yes|*,no/; s/_lib\}\$\{with_/_lib},${with_/";
            let parts = ["backend", "mpi", "shmem"]
                .into_iter()
                .filter(|_| ((8, 0)..(8, 5)).contains(&cx.release()));
            actions.extend(parts.map(|part| edit(&format!("build-{part}/configure"), exact)));
        }
        then(
            Ok(actions),
            after(NO_LINK_FLAGS, make::configure_with(&self.given, cx, &flags))?,
        )
    }

    fn build(&self, cx: &Context) -> Actions {
        after(NO_LINK_FLAGS, make::build(&self.given, cx))
    }

    fn test(&self, _: &Context) -> Actions {
        let Parameters {
            pretestopts,
            testopts,
            runtest,
            ..
        } = &self.given;
        let is_asked = runtest.as_ref().is_some_and(Switch::is_on)
            || self.enable_detailed_tests
            || self.enable_post_install_tests;
        Ok(Vec::from_iter(is_asked.then(|| {
            command(&[NO_LINK_FLAGS, pretestopts, "make check", testopts]).into()
        })))
    }

    fn install(&self, cx: &Context) -> Actions {
        let check = self
            .enable_post_install_tests
            .then(|| command(&["make installcheck"]).into());
        after(NO_LINK_FLAGS, then(make::install(&self.given, cx), check))
    }
}
