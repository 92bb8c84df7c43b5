//! Python packages, alone or as the extensions of a bundle.

use rbuild_easyblocks::steps::after;
use rbuild_easyblocks::{
    Action, Actions, Check, Context, Easyblock, Evidence, Jobs, ModuleEdit, Run, numbers, word,
};

use super::parameters::{Parameters, Switch, or};
use super::{block, command, imports, joined, nothing, only, steps, then, variables, when};

pub(super) const SITE_PACKAGES: &str = "lib/python[0-9]*.[0-9]*/site-packages";

/// The others build with these, whether or not they say so.
const INSTALLERS: [&str; 3] = ["pip", "setuptools", "wheel"];

/// Tests of deep recursion would fill the memory under the unlimited stack that many clusters set.
pub(super) const USUAL_STACK: &str = r#"[ "$(ulimit -s)" != unlimited ] || ulimit -Ss 8192;"#;

block!(PythonPackage);
block!(PythonBundle);

/// The methods of `Easyblock` in which no Python package differs from another.
macro_rules! as_python_package {
    () => {
        fn unpacks(&self, file: &str) -> bool {
            crate::blocks::python::unpacks(&self.given, file)
        }

        fn metadata_files(&self, cx: &rbuild_easyblocks::Context) -> &[&str] {
            crate::blocks::python::metadata_files(cx)
        }
    };
}
pub(super) use as_python_package;

impl Easyblock for PythonPackage {
    steps!(self::{configure, build, test, install, environment, module}, sanity = package_checks);
    as_python_package!();
}

impl Easyblock for PythonBundle {
    steps!(self::{configure, module}, install = nothing, sanity = install_checks);
}

pub(super) fn unpacks(given: &Parameters, file: &str) -> bool {
    given
        .unpack_sources
        .unwrap_or(!file.to_lowercase().ends_with(".whl"))
}

pub(super) fn metadata_files(cx: &Context) -> &'static [&'static str] {
    if INSTALLERS.contains(&&*cx.name.to_lowercase()) {
        return &[];
    }
    &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "PKG-INFO",
        "*requirements*.txt",
        "meson.build",
        // A build script may look for an optional package in any of its helpers.
        "*.py",
        "*/*.py",
        "*/*/*.py",
        "*/meson.build",
        "CMakeLists.txt",
        "*/CMakeLists.txt",
        "cmake/*.cmake",
    ]
}

pub(super) fn environment(given: &Parameters, cx: &Context) -> Vec<(String, String)> {
    let links_with_cc = given.check_ldshared != Some(false) && !cx.variable("CC").is_empty();
    variables([
        ("PYTHONNOUSERSITE", "1"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "true"),
        ("PIP_REQUIRE_VIRTUALENV", "false"),
        (
            "LDSHARED",
            when(links_with_cc, &format!("{} -shared", cx.variable("CC"))),
        ),
        ("Python3_ROOT_DIR", cx.python_root().unwrap_or_default()),
        // Debian's Python would put `local` behind the prefix.
        (
            "DEB_PYTHON_INSTALL_LAYOUT",
            when(cx.python_root().is_none(), "deb"),
        ),
    ])
}

pub(super) fn interpreter(given: &Parameters, cx: &Context) -> &'static str {
    let is_old = given.req_py_majver == Some(2) && cx.python_root().is_none();
    if is_old { "python2" } else { cx.python() }
}

/// Shell text for the folder under a prefix where packages go.
pub(super) fn site_packages(given: &Parameters, cx: &Context) -> String {
    let version = match (cx.python_root(), numbers(cx.variable("EBVERSIONPYTHON"))) {
        (Some(_), (major, minor, _)) => format!("{major}.{minor}"),
        _ => {
            let print = r#"import sys; print("%d.%d" % sys.version_info[:2])"#;
            format!("$({} -c '{print}')", interpreter(given, cx))
        }
    };
    format!("lib/python{version}/site-packages")
}

/// Shell text after which Python finds what is installed in `prefix`, and can install there.
pub(super) fn using(given: &Parameters, cx: &Context, prefix: &str) -> String {
    let debian = format!(
        r#"[ ! -d /usr/lib/python3/dist-packages ] || {{ mkdir -p {prefix}/lib/python3 && ln -rsfn "$packages" {prefix}/lib/python3/dist-packages; }};"#
    );
    let pieces = [
        &*format!(
            r#"packages={prefix}/{}; mkdir -p "$packages";"#,
            site_packages(given, cx)
        ),
        when(cx.python_root().is_none(), &debian),
        &format!(
            r#"export PYTHONPATH="$packages${{PYTHONPATH:+:$PYTHONPATH}}" PATH="{prefix}/bin:$PATH";"#
        ),
    ];
    joined(&pieces)
}

/// A module's Python is the easyconfig's own choice. The host's has to meet its limits.
pub(super) fn configure(given: &Parameters, cx: &Context) -> Actions {
    let oldest = given
        .req_py_majver
        .map(|major| (major, given.req_py_minver.unwrap_or(0)));
    let newest = given
        .max_py_majver
        .map(|major| (major, given.max_py_minver.unwrap_or(999)));
    if cx.python_root().is_some() || oldest.or(newest).is_none() {
        return Ok(Vec::new());
    }
    let oldest = oldest.unwrap_or((0, 0));
    let newest = newest.unwrap_or((999, 0));
    let test = format!(
        "import sys; assert {oldest:?} <= sys.version_info[:2] <= {newest:?}, \
         'req_py_* or max_py_* rules out the Python of this host: ' + sys.version"
    );
    only(Run::new(interpreter(given, cx)).args(["-c", &test]))
}

fn uses_pip(given: &Parameters) -> bool {
    given.use_pip != Some(false) || given.use_pip_editable
}

pub(super) fn build(given: &Parameters, cx: &Context) -> Actions {
    let program = match uses_pip(given) {
        true => or(&given.buildcmd, "").into(),
        false => format!(
            "{} setup.py {}",
            interpreter(given, cx),
            or(&given.buildcmd, "build")
        ),
    };
    if program.is_empty() || given.dummy_package {
        return Ok(Vec::new());
    }
    only(
        command(&[
            given.prebuildopts.now(cx),
            &program,
            given.buildopts.now(cx),
        ])
        .jobs(Jobs::OnDemand),
    )
}

pub(super) fn test(given: &Parameters, cx: &Context) -> Actions {
    let Some(tests) = given.runtest.as_ref().and_then(Switch::text) else {
        return Ok(Vec::new());
    };
    match given.testinstall {
        true => test_installed(given, cx, tests, ""),
        false => only(command(&[
            USUAL_STACK,
            &given.pretestopts,
            tests,
            &given.testopts,
        ])),
    }
}

/// Installs the package aside, with `more` for the installer, and runs the tests on that.
pub(super) fn test_installed(given: &Parameters, cx: &Context, tests: &str, more: &str) -> Actions {
    let aside = test_prefix(cx);
    let run = command(&[
        USUAL_STACK,
        &using(given, cx, &aside),
        &given.pretestopts,
        tests,
        &given.testopts,
    ]);
    let run = run.env(
        "EBPYTHONPREFIXES",
        format!("{aside}:{}", cx.variable("EBPYTHONPREFIXES")),
    );
    then(
        install_in(given, cx, &aside, more),
        [run.env("EB_PYTHONPACKAGE_TEST_INSTALLDIR", aside).into()],
    )
}

pub(super) fn test_prefix(cx: &Context) -> String {
    word(&format!("{}/test-install/{}", cx.build_dir, cx.name))
}

pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    install_in(given, cx, &cx.prefix, "")
}

pub(super) fn install_in(given: &Parameters, cx: &Context, prefix: &str, more: &str) -> Actions {
    let python = interpreter(given, cx);
    let opts = given.installopts.now(cx);
    let may_download = !given
        .download_dep_fail
        .unwrap_or(!given.use_pip_for_deps && !given.use_pip_requirement);
    let before = given.preinstallopts.now(cx);
    let to = format!("--prefix={prefix}");
    let run = if given.dummy_package {
        let folder = word(&format!(
            "{}-{}.dist-info",
            cx.name.replace('-', "_"),
            cx.version
        ));
        let text = format!(
            "Metadata-Version: 2.1\nName: {}\nVersion: {}",
            cx.name, cx.version
        );
        let write =
            format!(r#"mkdir -p "$packages"/{folder} && cat > "$packages"/{folder}/METADATA"#);
        Run::script(write).input(text)
    } else if uses_pip(given) {
        command(&[
            before,
            python,
            "-m pip install",
            &to,
            opts,
            more,
            when(given.pip_verbose, "--verbose"),
            when(!given.use_pip_for_deps, "--no-deps"),
            when(
                given.pip_ignore_installed != Some(false),
                "--ignore-installed",
            ),
            when(given.pip_no_index.unwrap_or(!may_download), "--no-index"),
            when(
                given.pip_no_build_isolation != Some(false),
                "--no-build-isolation",
            ),
            when(given.use_pip_requirement, "--requirement"),
            when(given.use_pip_editable, "--editable"),
            &location(given, cx),
        ])
    } else {
        let target = or(&given.install_target, "install");
        let source = format!("--no-deps {}", location(given, cx));
        let source = when(target == "easy_install", &source);
        let run = command(&[before, python, "setup.py", target, &to, opts, more, source]);
        run.forbidding((!may_download).then_some("Downloading http"))
    };
    after(&using(given, cx, prefix), only(run.jobs(Jobs::OnDemand)))
}

fn location(given: &Parameters, cx: &Context) -> String {
    let packed = cx
        .sources
        .first()
        .filter(|file| !unpacks(given, file))
        .map(|file| word(file));
    let place = or(&given.install_src, packed.as_deref().unwrap_or("."));
    given
        .use_pip_extras
        .iter()
        .fold(place.into(), |place, extras| format!("{place}[{extras}]"))
}

pub(super) fn package_checks(given: &Parameters, cx: &Context) -> Vec<Check> {
    checks_importing(given, cx, &cx.name.to_lowercase().replace('-', "_"))
}

/// For a package that Python imports by another name than its own.
pub(super) fn checks_importing(given: &Parameters, cx: &Context, module: &str) -> Vec<Check> {
    let python = interpreter(given, cx);
    let (name, command) = match given.dummy_package {
        true => (cx.name.clone(), "-m pip show -q '%(ext_name)s'"),
        false => (module.into(), r#"-c "import %(ext_name)s""#),
    };
    let mut checks = imports::checks(given, cx, name, &format!("{python} {command}"));
    if !cx.is_extension {
        checks.extend(install_checks(given, cx));
    }
    checks
}

/// The checks for all the packages of an install together.
pub(super) fn install_checks(given: &Parameters, cx: &Context) -> Vec<Check> {
    let mut checks = vec![Check::new(
        "files.site-packages",
        Evidence::Match(format!("{SITE_PACKAGES}/*")),
    )];
    if given.sanity_pip_check == Some(false) {
        return checks;
    }
    let pip = format!(
        "{} -m pip --disable-pip-version-check",
        interpreter(given, cx)
    );
    let allowed = given
        .unversioned_packages
        .iter()
        .map(|name| format!(" -e {}", word(&format!("{name}==0.0.0"))));
    // A package that is built without its versioning tool calls itself 0.0.0.
    let versions = format!(
        "all=$({pip} list --format=freeze)\n! grep -vixF -e ''{} <<< \"$all\" | grep '==0.0.0$'",
        allowed.collect::<String>()
    );
    checks.push(Check::prints("command.pip check", &format!("{pip} check"), "").essential());
    checks.push(Check::prints("command.no version is 0.0.0", &versions, "").essential());
    checks
}

pub(super) fn module(_: &Parameters, cx: &Context) -> Vec<ModuleEdit> {
    // Mostly `lib` has only Python's own folder.
    let mut edits = vec![ModuleEdit::omit("LIBRARY_PATH")];
    edits.extend(
        ["lib", "lib64"].map(|folder| {
            ModuleEdit::search_when("LIBRARY_PATH", folder, &format!("{folder}/lib*"))
        }),
    );
    // Python reads no `.pth` file on `PYTHONPATH`.
    let path_files = format!("{SITE_PACKAGES}/*.pth");
    edits.extend(
        (!cx.is_extension).then(|| ModuleEdit::search_when("EBPYTHONPREFIXES", "", &path_files)),
    );
    edits
}

/// Where numpy and its kin look for their libraries.
pub(super) fn site_configuration(text: &str) -> Action {
    Action::Write {
        path: "site.cfg".into(),
        text: text.into(),
    }
}
