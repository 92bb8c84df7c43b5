//! Libraries that differ from a generic block in a few flags and checks.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, Run};

use crate::blocks::parameters::Parameters;
use crate::blocks::{block, cmake, command, files, joined, make, python, steps, then, when};

block!(Bzip2 {
    with_shared_libs: bool = true
});
block!(Db);
block!(Eigen);
block!(Freetype);
block!(Hdf5);
block!(Libxml2);

impl Easyblock for Bzip2 {
    steps!(test = make::test);

    fn build(&self, cx: &Context) -> Actions {
        make::build_with(&self.given, cx, &compiler_settings(&self.given, cx))
    }

    fn install(&self, cx: &Context) -> Actions {
        let given = &self.given;
        let before = given.preinstallopts.now(cx);
        let opts = given.installopts.now(cx);
        let install = command(&[
            before,
            "make install",
            opts,
            &format!("PREFIX={}", cx.prefix),
        ]);
        let mut actions = vec![install.into()];
        if self.with_shared_libs {
            let before = given.prebuildopts.now(cx);
            let opts = given.buildopts.now(cx);
            let settings = compiler_settings(given, cx);
            let shared = command(&[before, "make -f Makefile-libbz2_so", opts, &settings]);
            let lib = format!("{}/lib", cx.prefix);
            actions.extend([
                shared.into(),
                Action::Copy {
                    pattern: "libbz2.so.*".into(),
                    into: lib.clone(),
                },
            ]);
            let (major, minor) = cx.release();
            for ending in [
                String::new(),
                format!(".{major}"),
                format!(".{major}.{minor}"),
            ] {
                actions.push(Action::Link {
                    path: format!("{lib}/libbz2.so{ending}"),
                    target: format!("libbz2.so.{}", cx.version),
                });
            }
        }
        Ok(actions)
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let usual = "bin/bzip2 bin/bunzip2 bin/bzcat bin/bzdiff bin/bzgrep bin/bzmore \
            bin/bzip2recover include/bzlib.h lib/libbz2.a";
        let shared = format!("lib/libbz2.so lib/libbz2.so.{}", cx.version);
        [files(usual), files(when(self.with_shared_libs, &shared))].concat()
    }
}

/// Its Makefiles set these, and so ignore the environment.
fn compiler_settings(given: &Parameters, cx: &Context) -> String {
    let settings = [
        ("CC=", r#""$CC""#),
        ("CFLAGS=", r#""-Wall -Winline $CFLAGS -g "'$(BIGFILES)'"#),
    ];
    let lacking = settings
        .iter()
        .filter(|(name, _)| !given.buildopts.now(cx).contains(name));
    lacking
        .map(|(name, value)| format!("{name}{value}"))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Easyblock for Eigen {
    steps!(make::{build, install}, test = cmake::test);

    fn configure(&self, cx: &Context) -> Actions {
        if cx.release() < (3, 3) {
            return Err("Eigen before 3.3, which is not installed with CMake".into());
        }
        // As a PATH, CMake would anchor the relative include folder in the build folder.
        let retype = Run::new("sed").args([
            "-i",
            r#"s/CACHE PATH \("The directory relative to CMAKE\)/CACHE STRING \1/"#,
        ]);
        let configure =
            cmake::configure_with(&self.given, cx, "", "-DINCLUDE_INSTALL_DIR=include")?;
        Ok([vec![retype.arg("CMakeLists.txt").into()], configure].concat())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(
            "include/Eigen/Core include/Eigen/Dense include/Eigen/Eigen include/Eigen/Sparse \
            include/signature_of_eigen3_matrix_library share/pkgconfig/eigen3.pc \
            share/eigen3/cmake/Eigen3Config.cmake",
        )
    }
}

impl Easyblock for Db {
    steps!(make::{build, test, install});

    fn configure(&self, cx: &Context) -> Actions {
        let configure = make::configure_by(&self.given, cx, "../dist/configure", "")?;
        then(Ok(vec![Action::Enter("build_unix".into())]), configure)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("include/db.h lib/libdb.so")
    }
}

impl Easyblock for Freetype {
    steps!(make::{configure, build, test, install});

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files(
            "bin/freetype-config include/freetype2/ft2build.h lib/libfreetype.a lib/libfreetype.so lib/pkgconfig/freetype2.pc",
        )
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![
            ModuleEdit::omit("CPATH"),
            ModuleEdit::search("CPATH", "include/freetype2"),
        ]
    }
}

/// HDF5's filters: the variable name of each package, its configure option, and its library.
const FILTERS: [(&str, &str, &str); 2] = [("SZIP", "szlib", "sz"), ("ZLIB", "zlib", "z")];

impl Easyblock for Hdf5 {
    steps!(test = make::test);

    fn configure(&self, cx: &Context) -> Actions {
        let is_parallel = cx.has_toolchain_option("usempi");
        let filters = FILTERS.iter().filter_map(|(name, option, _)| {
            Some(format!("--with-{option}={} ", cx.root_of(name)?))
        });
        let flags = format!(
            r#"{}--with-pic --with-pthread --enable-shared --enable-cxx --enable-fortran FC="${{F90:-gfortran}}" --enable-threadsafe --enable-unsupported --{}-parallel"#,
            filters.collect::<String>(),
            if is_parallel { "enable" } else { "disable" }
        );
        let launcher = when(
            is_parallel,
            "export RUNPARALLEL='mpirun -np $${NPROCS:=3}';",
        );
        after(launcher, make::configure_with(&self.given, cx, &flags))
    }

    fn build(&self, cx: &Context) -> Actions {
        let without_cxx_bindings =
            r#"CXXFLAGS="$CXXFLAGS -DOMPI_SKIP_MPICXX -DMPICH_IGNORE_CXX_SEEK""#;
        let flags = when(cx.has_toolchain_option("usempi"), without_cxx_bindings);
        make::build_with(&self.given, cx, flags)
    }

    /// Its Autotools build has no file for pkg-config.
    fn install(&self, cx: &Context) -> Actions {
        let Context {
            prefix, version, ..
        } = cx;
        let filters = FILTERS
            .iter()
            .filter(|(name, ..)| cx.root_of(name).is_some());
        let filters: String = filters
            .map(|(.., library)| format!(" -l{library}"))
            .collect();
        let text = format!(
            "Name: HDF5\nDescription: The HDF5 library\nVersion: {version}\n\
             Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib -lhdf5{filters}\n"
        );
        let path = format!("{}/lib/pkgconfig/hdf5.pc", cx.prefix);
        then(
            make::install(&self.given, cx),
            [Action::Write { path, text }],
        )
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let wrappers = if cx.has_toolchain_option("usempi") {
            "bin/h5pcc bin/h5pfc bin/ph5diff"
        } else {
            "bin/h5cc bin/h5fc"
        };
        let usual = "bin/h5c++ bin/h5diff bin/h5dump bin/h5ls bin/h5repack include/hdf5.h \
            lib/libhdf5.so lib/libhdf5_cpp.so lib/libhdf5_fortran.so lib/libhdf5_hl.so lib/libhdf5_hl_cpp.so";
        [files(wrappers), files(usual)].concat()
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::set("HDF5_DIR", &cx.prefix)]
    }
}

impl Easyblock for Libxml2 {
    steps!(make::{build, install});

    fn configure(&self, cx: &Context) -> Actions {
        let with = |option, name| {
            cx.root_of(name)
                .map(|root| format!("--with-{option}={root}"))
                .unwrap_or_default()
        };
        let bindings = cx.python_root().map_or("--without-python".into(), |root| {
            let packages = python::site_packages(&self.given, cx);
            format!(
                "--with-python={root}/bin/python --with-python-install-dir={}/{packages}",
                cx.prefix
            )
        });
        let flags = joined(&[
            when(cx.has_toolchain, r#"CC="$CC" CXX="$CXX""#),
            when(cx.has_toolchain_option("pic"), "--with-pic"),
            &with("zlib", "ZLIB"),
            &with("lzma", "XZ"),
            &bindings,
            when(cx.release() >= (2, 10), "--enable-static"),
        ]);
        make::configure_with(&self.given, cx, &flags)
    }

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "check")
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        let mut checks =
            files("bin/xmllint include/libxml2/libxml/parser.h lib/libxml2.a lib/libxml2.so");
        checks.extend(
            cx.dependency("Python")
                .map(|_| Check::command("python -c 'import libxml2'")),
        );
        checks
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::search("CPATH", "include/libxml2")]
    }
}
