//! What becomes of each of EasyBuild's options, from its configuration, an easystack or a command line.
//!
//! One that rbuild does not have goes into the setting `easybuild-options`, as `NAME=VALUE`, `NAME` or
//! `disable-NAME`. Unless it is known to change no build, it then has every easyconfig handed over.

use rbuild_plan::settings::{FIXED_FOLDERS_OPTION, SCHEME_OPTION, Settings};

/// How a setting of the same name is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    Switch,
    Number,
    List(char),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Setting(Form),
    /// It changes no install and no module.
    Needless,
    /// rbuild has no use for it, but `eb` may need it for a package that it gets.
    PassedOn,
    HandsOver,
}

#[rustfmt::skip]
const SETTINGS: [(&str, Form); 5] = [
    ("prefix installpath installpath-software installpath-modules buildpath optarch group umask module-syntax \
      modules-header modules-footer", Form::Text),
    ("cuda-sanity-check-* ignore-osdeps update-modules-tool-cache enforce-checksums read-only-installdir \
      set-gid-bit sticky-bit minimal-toolchains add-system-to-minimal-toolchains", Form::Switch),
    ("parallel download-timeout", Form::Number),
    ("accept-eula-for filter-deps hide-deps hide-toolchains cuda-compute-capabilities amdgcn-capabilities \
      filter-env-vars external-modules-metadata", Form::List(',')),
    ("sourcepath", Form::List(':')),
];

const NEEDLESS: &str = "debug* info devel trace quiet terse color output-* show-progress-bar logtostdout \
    tmp-logdir tmpdir failed-install-* cleanup-* backup-modules remove-ghost-install-dirs ignore-locks locks-dir \
    wait-on-lock* max-parallel parallel-extensions-install sequential job job-* include-job-backends repository \
    search-paths pre-create-installdir extended-dry-run-ignore-errors module-cache-suffix use-ccache use-f90cache \
    bwrap* containerpath container-* packagepath package-* test-report-env-filter dump-test-report dump-autopep8 \
    git-working-dirs-path pr-* review-pr-* regtest-output-dir keep-going map-toolchains fetch-all configfiles \
    ignoreconfigfiles";

const PASSED_ON: &str = "include-easyblocks include-toolchains include-module-naming-schemes \
    allow-use-as-root-and-accept-consequences allow-loaded-modules allow-modules-tool-mismatch \
    allow-unresolved-templates detect-loaded-modules check-ebroot-env-vars modules-tool* moduleclasses experimental \
    deprecated silence-* strict local-var-naming-check verify-easyconfig-filenames ignore-dirs *index* \
    consider-archived-easyconfigs github-* logfile-format zip-logs generate-devel-module cuda-cache-* \
    max-fail-ratio-* filter-rpath-sanity-libs ignore-pip-* lib64-fallback-sanity-check extra-source-urls \
    mpi-cmd-template envvars-user-modules *-data from-pr from-commit \
    suffix-modules-path repositorypath fixed-installdir-naming-scheme";

/// Each option that changes builds, with EasyBuild's default, at which it changes nothing.
const CHANGING: &str = "hooks= sysroot= easyblock= banned-linked-shared-libs= required-linked-shared-libs= \
    default-opt-level=defaultopt keep-debug-symbols=false extra-modules= minimal-build-env=CC:gcc,CXX:g++ \
    software-commit= rpath=true rpath-filter= rpath-override-dirs= strict-rpath-sanity-check=false \
    env-for-shebang=/usr/bin/env subdir-user-modules= module-search-path-headers=cpath \
    search-path-cpp-headers=flags search-path-linker=flags prefer-python-search-path=PYTHONPATH \
    module-extensions=true module-depends-on=true recursive-module-unload=false lib-lib64-symlink=true \
    lib64-lib-symlink=true use-existing-modules=false skip-extensions=false skip-sanity-check=false \
    skip-test-cases=false mpi-tests=true ignore-checksums=false checksum-priority= insecure-download=false \
    http-header-fields-urlpat= force-download= include-easyblocks-from-pr= include-easyblocks-from-commit= \
    use-entrypoints=false backup-patched-files=false fail-on-mod-files-gcccore=false";

/// Those of them that bear only on what a module says and loads.
pub const ABOUT_MODULES: &str = "subdir-user-modules module-search-path-headers \
    prefer-python-search-path module-extensions module-depends-on recursive-module-unload \
    use-existing-modules";

/// With these, neither tool can build as the site means it in a tree of rbuild's.
const REFUSED: [(&str, &str); 3] = [
    (
        "package=false",
        "rbuild makes no packages for the operating system",
    ),
    ("pretend=false", "name the place with `installpath`"),
    ("stop=", "rbuild installs a package whole, or not at all"),
];

/// They name folders, which rbuild keeps to as well.
pub const PLACES: [&str; 3] = [
    "suffix-modules-path",
    "repositorypath",
    FIXED_FOLDERS_OPTION,
];

/// They bring easyconfigs from GitHub.
pub const PROPOSALS: [&str; 2] = ["from-pr", "from-commit"];

pub fn is_among(patterns: &str, name: &str) -> bool {
    let fits = |pattern: &str| {
        pattern == name
            || (pattern.contains('*')
                && glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(name)))
    };
    patterns.split(' ').any(fits)
}

pub fn truth(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

fn default_of(name: &str) -> Option<&'static str> {
    let mut all = CHANGING
        .split(' ')
        .chain(REFUSED.map(|(refused, _)| refused));
    all.find_map(|listed| listed.strip_prefix(name)?.strip_prefix('='))
}

/// A switch has the value `true` or `false`.
pub fn treatment(name: &str, value: &str) -> Treatment {
    let is_default =
        |usual: &str| usual == value || truth(usual).is_some_and(|on| truth(value) == Some(on));
    match SETTINGS.iter().find(|(names, _)| is_among(names, name)) {
        Some(&(_, form)) => Treatment::Setting(form),
        None if name == SCHEME_OPTION && ["EasyBuildMNS", "HierarchicalMNS"].contains(&value) => {
            Treatment::Setting(Form::Text)
        }
        None if default_of(name).is_some_and(is_default) || is_among(NEEDLESS, name) => {
            Treatment::Needless
        }
        None if name == SCHEME_OPTION || is_among(PASSED_ON, name) => Treatment::PassedOn,
        None => Treatment::HandsOver,
    }
}

/// Whether a command line may have it, and if so whether it takes a value.
pub fn takes_value(name: &str) -> Option<bool> {
    if name == FIXED_FOLDERS_OPTION {
        return Some(false);
    }
    let is_listed = name.starts_with("include-") && is_among(PASSED_ON, name)
        || PROPOSALS.contains(&name)
        || PLACES.contains(&name);
    let is_refused = REFUSED
        .iter()
        .any(|(refused, _)| refused.split('=').next() == Some(name));
    let default = default_of(name).filter(|_| !is_refused);
    default
        .map(|default| truth(default).is_none())
        .or((is_listed || name == SCHEME_OPTION).then_some(true))
}

/// Whether it is one that describes a build, and no command of its own.
pub fn is_known(name: &str) -> bool {
    default_of(name).is_some() || treatment(name, "") != Treatment::HandsOver
}

/// As an entry of `easybuild-options`. A number is a switch only where the option is known as one.
pub fn entry(name: &str, value: &str) -> String {
    let is_number = value.parse::<u8>().is_ok()
        && is_among(
            "index-max-age cuda-cache-maxsize from-pr *-from-pr max-fail-ratio-*",
            name,
        );
    match truth(value).filter(|_| !is_number) {
        Some(true) => name.into(),
        Some(false) => format!("disable-{name}"),
        None => format!("{name}={value}"),
    }
}

/// The reverse.
pub fn parts(entry: &str) -> (&str, &str) {
    let switch = entry
        .strip_prefix("disable-")
        .map_or((entry, "true"), |name| (name, "false"));
    entry.split_once('=').unwrap_or(switch)
}

fn given(settings: &Settings) -> impl Iterator<Item = &str> {
    settings.easybuild_options.iter().map(String::as_str)
}

pub fn values<'a>(settings: &'a Settings, name: &'a str) -> impl Iterator<Item = &'a str> {
    given(settings)
        .map(parts)
        .filter(move |(given_name, _)| *given_name == name)
        .map(|(_, value)| value)
}

/// Of several for one option, the last counts.
pub fn changing(settings: &Settings) -> impl Iterator<Item = &str> {
    given(settings).filter(|entry| {
        let (name, value) = parts(entry);
        values(settings, name).last() == Some(value)
            && treatment(name, value) == Treatment::HandsOver
    })
}

pub fn for_easybuild(settings: &Settings) -> impl Iterator<Item = &str> {
    given(settings).filter(|entry| !PROPOSALS.contains(&parts(entry).0))
}

/// Why an entry that changes builds cannot be kept.
pub fn why_refused(entry: &str) -> Option<String> {
    let name = parts(entry).0;
    let (_, why) = REFUSED
        .iter()
        .find(|(refused, _)| parts(refused).0 == name)?;
    Some(format!("neither tool can keep {entry} here: {why}"))
}

pub fn refusal(settings: &Settings) -> Option<String> {
    changing(settings).find_map(why_refused)
}
