//! Blocks around CMake.

use std::path::Path;

use rbuild_easyblocks::steps::{after, cmake};
use rbuild_easyblocks::{Action, Actions, Context, Easyblock, Run, word};

use super::parameters::{Parameters, Switch, or};
use super::{bin_and_lib, block, make, meson, object_folder, only, steps, then};

/// CMake's `find_path` and `find_library` read neither `CPATH` nor `LD_LIBRARY_PATH`.
const SEARCH_PATHS: &str =
    r#"export CMAKE_INCLUDE_PATH="$CPATH" CMAKE_LIBRARY_PATH="$LD_LIBRARY_PATH";"#;

/// A project may search in its own way, and then find the headers or the library of the host's Python.
const SAME_PYTHON: &str = r#"[ ! -e CMakeCache.txt ] || ! sed -nE 's/^_?(Python[23]?|PYTHON)_(EXECUTABLE|INCLUDE_DIR|LIBRARY|LIBRARY_RELEASE)(:[A-Z]+)?=(\/[^;]*).*/\4/p' CMakeCache.txt | xargs -rd '\n' realpath -m | grep -vF -e "$(realpath "$MODULE_PYTHON")/" -e "$(realpath -m "$(realpath "$MODULE_PYTHON/bin/python")/../..")/" | sed 's/^/error: CMake found another Python than that of the module: /' | grep ."#;

block!(CMakeMake);
block!(CMakeNinja);
block!(CMakeMakeCp);

impl Easyblock for CMakeMake {
    steps!(make::{build, install}, configure = configure, test = test, sanity = bin_and_lib);
}

impl Easyblock for CMakeNinja {
    steps!(meson::{build, install}, sanity = bin_and_lib);

    fn configure(&self, cx: &Context) -> Actions {
        configure_with(&self.given, cx, "Ninja", "")
    }

    fn test(&self, _: &Context) -> Actions {
        make::test_with(&self.given, "ninja")
    }
}

impl Easyblock for CMakeMakeCp {
    steps!(self::{configure, test}, build = make::build, install = copy, sanity = bin_and_lib);
}

pub(super) fn configure(given: &Parameters, cx: &Context) -> Actions {
    configure_with(given, cx, "", "")
}

pub(super) fn build_folder(given: &Parameters, cx: &Context) -> Option<String> {
    match &given.separate_build_dir {
        Some(Switch::Flag(false)) => None,
        Some(Switch::Text(name)) => Some(Path::new(&cx.build_dir).join(name).display().to_string()),
        _ => Some(object_folder(cx)),
    }
}

pub(super) fn configure_with(
    given: &Parameters,
    cx: &Context,
    generator: &str,
    more: &str,
) -> Actions {
    configure_in(
        given,
        cx,
        (given.srcdir.as_deref(), build_folder(given, cx)),
        generator,
        more,
    )
}

/// `inner` has the `CMakeLists.txt`. Without a `folder`, the build is among the sources.
pub(super) fn configure_in(
    given: &Parameters,
    cx: &Context,
    (inner, folder): (Option<&str>, Option<String>),
    generator: &str,
    more: &str,
) -> Actions {
    let shared = match given.build_shared_libs {
        Some(true) => "-DBUILD_SHARED_LIBS=ON",
        Some(false) => "-DBUILD_SHARED_LIBS=OFF",
        None => "",
    };
    let top = Path::new(if folder.is_some() {
        &*cx.source_dir
    } else {
        "."
    });
    // An easyconfig's own `srcdir` may use the shell's variables.
    let sources = match inner {
        Some(inner) => top.join(inner).display().to_string(),
        None => word(&top.to_string_lossy()),
    };
    let call = match or(&given.configure_cmd, "cmake") {
        "cmake" => {
            let stated = given.to_configure(cx, "");
            let generator = or(&given.generator, generator);
            cmake::configure(stated, &[], generator, &definitions(given, cx)?)
                .text(more)
                .text(shared)
                .text(&sources)
        }
        program => cmake::configure(given.to_configure(cx, program), &[], "", &[])
            .text(more)
            .text(shared),
    };
    let mut actions = Vec::from_iter(folder.map(Action::Enter));
    actions.extend(after(SEARCH_PATHS, only(call.run()))?);
    let check = |root| Run::script(SAME_PYTHON).env("MODULE_PYTHON", root).into();
    then(Ok(actions), cx.python_root().map(check))
}

/// For a package whose `CMakeLists.txt` is in a folder of its sources.
pub(super) fn configure_from(given: &Parameters, cx: &Context, inner: &str, more: &str) -> Actions {
    configure_in(given, cx, (Some(inner), build_folder(given, cx)), "", more)
}

/// What CMake is told unless `configopts` says otherwise. Each value is a shell word.
fn definitions(given: &Parameters, cx: &Context) -> Result<Vec<(&'static str, String)>, String> {
    let mut all = Vec::new();
    let mut define = |name, value: &str| all.push((name, value.to_owned()));
    let inner = given
        .install_target_subdir
        .iter()
        .map(|inner| format!("/{inner}"));
    define(
        "CMAKE_INSTALL_PREFIX",
        &inner.fold(cx.prefix.clone(), |top, inner| top + &inner),
    );
    define("CMAKE_MESSAGE_LOG_LEVEL", "STATUS");
    // For such a prefix GNUInstallDirs would write to /etc and /var.
    if cx.prefix.starts_with("/opt") || cx.prefix.starts_with("/usr") {
        define("CMAKE_INSTALL_LOCALSTATEDIR", &format!("{}/var", cx.prefix));
        define(
            "CMAKE_INSTALL_RUNSTATEDIR",
            &format!("{}/var/run", cx.prefix),
        );
        define("CMAKE_INSTALL_SYSCONFDIR", &format!("{}/etc", cx.prefix));
    }
    let by_option = [("noopt", "Debug"), ("debug", "RelWithDebInfo")];
    let by_option = by_option
        .into_iter()
        .find(|(option, _)| cx.has_toolchain_option(option));
    define(
        "CMAKE_BUILD_TYPE",
        or(
            &given.build_type,
            by_option.map_or("Release", |(_, kind)| kind),
        ),
    );
    let libdir = given
        .install_libdir
        .as_ref()
        .map_or(Some("lib"), Switch::text);
    if let Some(libdir) =
        libdir.filter(|_| !given.configopts.now(cx).contains("-DCMAKE_INSTALL_LIBDIR"))
    {
        define("CMAKE_INSTALL_LIBDIR:PATH", libdir);
    }
    if cx.has_toolchain_option("pic") {
        define("CMAKE_POSITION_INDEPENDENT_CODE", "ON");
    }
    if given.abs_path_compilers {
        let compilers = [
            ("CC", "CMAKE_C_COMPILER"),
            ("CXX", "CMAKE_CXX_COMPILER"),
            ("F90", "CMAKE_Fortran_COMPILER"),
        ];
        for (variable, name) in compilers
            .into_iter()
            .filter(|(variable, _)| cx.variables.contains_key(*variable))
        {
            define(name, &format!(r#""$(command -v "${variable}")""#));
        }
    }
    define("CMAKE_VERBOSE_MAKEFILE", "ON");
    define("CMAKE_FIND_USE_PACKAGE_REGISTRY", "OFF");
    // `allow_system_deps` gives a root that is no path.
    if let Some(root) = cx.root_of("PYTHON").filter(|root| root.starts_with('/')) {
        let is_old = cx
            .variables
            .get("EBVERSIONPYTHON")
            .is_some_and(|version| version.starts_with('2'));
        let versioned = if is_old {
            "Python2_EXECUTABLE"
        } else {
            "Python3_EXECUTABLE"
        };
        for name in ["PYTHON_EXECUTABLE", "Python_EXECUTABLE", versioned] {
            define(name, &word(&format!("{root}/bin/python")));
        }
    }
    if cx.root_of("CUDA").is_some() {
        if cx.cuda_compute_capabilities.is_empty() {
            return Err(
                "CMake needs GPU targets for CUDA; pass --cuda-compute-capabilities".into(),
            );
        }
        define(
            "CMAKE_CUDA_HOST_COMPILER",
            r#""$(command -v "${CXX:-g++}")""#,
        );
        define("CMAKE_CUDA_COMPILER", r#""$(command -v nvcc)""#);
        define(
            "CMAKE_CUDA_ARCHITECTURES",
            &word(&cx.cuda_compute_capabilities.join(";").replace('.', "")),
        );
    }
    if let Some(root) = cx.root_of("BOOST").filter(|_| !given.allow_system_boost) {
        define("BOOST_ROOT", &word(root));
        define("Boost_NO_SYSTEM_PATHS", "ON");
    }
    Ok(all)
}

pub(super) fn test(given: &Parameters, _: &Context) -> Actions {
    let is_ctest = matches!(given.runtest, Some(Switch::Flag(true))) && given.test_cmd.is_none();
    make::test_with(
        given,
        if is_ctest {
            "ctest --no-tests=error"
        } else {
            "make"
        },
    )
}

fn copy(given: &Parameters, cx: &Context) -> Actions {
    make::copy_from(
        given,
        cx,
        build_folder(given, cx).as_ref().unwrap_or(&cx.source_dir),
    )
}
