//! Which packages a site's Python and its options concern. The files are only searched, never run.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rbuild_model::files;
use rbuild_model::spec::{Dialect, EASYBUILD, Spec, specific_block};
use rbuild_plan::naming::Scheme;
use rbuild_plan::recipe::{Gap, Site, SiteCode};
use rbuild_plan::settings::{CODE_OPTIONS, Settings};

use crate::options;

/// Folders for the parts of toolchains, and the parts that EasyBuild's own toolchains are made of.
const PARTS: [&str; 4] = ["compiler", "mpi", "linalg", "fft"];
const USUAL_PARTS: &str = "gcc craype llvm_compilers rocm_compilers intel_compilers inteliccifort nvhpc \
    nvidia_compilers openmpi mpich craympich intelmpi psmpi mvapich2 openblas flexiblas blis scalapack \
    blacs lapack intelmkl libsci fftw intelfftw";

#[derive(Default)]
struct Code {
    easyblocks: Vec<String>,
    /// In lower case. The empty name stands for all of them.
    toolchains: Vec<String>,
    whole: SiteCode,
}

fn paths(settings: &Settings, option: &str) -> Vec<PathBuf> {
    let listed = options::values(settings, option).flat_map(|list| list.split(','));
    listed
        .flat_map(|pattern| files::matches(Path::new("/"), pattern).unwrap_or_default())
        .collect()
}

fn classes(file: &Path) -> Vec<String> {
    let text = fs::read(file).unwrap_or_default();
    let name = |line: &str| {
        Some(
            line.strip_prefix("class ")?
                .split(['(', ':'])
                .next()?
                .trim()
                .to_owned(),
        )
    };
    String::from_utf8_lossy(&text)
        .lines()
        .filter_map(name)
        .collect()
}

fn toolchains_in(file: &Path) -> Vec<String> {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    if PARTS.iter().any(|part| files::parent(file).ends_with(part)) {
        return Vec::from_iter(
            USUAL_PARTS
                .split(' ')
                .any(|usual| usual == stem)
                .then(String::new),
        );
    }
    classes(file)
        .iter()
        .map(|class| class.to_lowercase())
        .chain([stem.replace('_', "-")])
        .collect()
}

/// Read once, because every package of a plan asks.
fn code(settings: &Settings) -> Arc<Code> {
    static KNOWN: LazyLock<Mutex<HashMap<Vec<String>, Arc<Code>>>> = LazyLock::new(Mutex::default);
    let read = || {
        let all = Vec::from_iter(
            CODE_OPTIONS
                .iter()
                .flat_map(|option| paths(settings, option)),
        );
        let contents = all
            .iter()
            .filter_map(|file| files::sha256_of_file(file).ok());
        // The files count by their content, wherever they lie.
        let changing = options::changing(settings).filter(|option| !option.starts_with("hooks="));
        Arc::new(Code {
            easyblocks: paths(settings, "include-easyblocks")
                .iter()
                .flat_map(|file| classes(file))
                .collect(),
            toolchains: paths(settings, "include-toolchains")
                .iter()
                .flat_map(|file| toolchains_in(file))
                .collect(),
            whole: SiteCode {
                digest: files::sha256(
                    Vec::from_iter(changing.map(String::from).chain(contents)).join("\n"),
                ),
                files: all,
            },
        })
    };
    let key = settings.easybuild_options.clone();
    KNOWN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(key)
        .or_insert_with(read)
        .clone()
}

pub(super) fn whole(settings: &Settings) -> SiteCode {
    code(settings).whole.clone()
}

/// Each as something that rbuild lacks.
pub(super) fn concerning(spec: &Spec, site: &Site) -> Vec<Gap> {
    let settings = site.settings;
    if settings.easybuild_options.is_empty() || spec.dialect == Dialect::Native || spec.is_alias() {
        return Vec::new();
    }
    let of_option = |entry: &str| {
        let option = format!(
            "EasyBuild's option {}",
            entry.split('=').next().unwrap_or(entry)
        );
        match options::parts(entry).0 {
            "hooks" => Gap::ToAskAbout("the site's Python hooks".into()),
            name if options::is_among(options::ABOUT_MODULES, name) => Gap::ToAskAbout(option),
            _ => Gap::Other(option),
        }
    };
    let mut found = Vec::from_iter(options::changing(settings).map(of_option));
    if spec.consultation.is_some() {
        found.retain(|gap| !matches!(gap, Gap::ToAskAbout(_)));
    }
    let code = code(settings);
    for class in &code.easyblocks {
        // Other blocks are derived from a generic one, and a part gets the block of its name.
        let is_generic = !class.starts_with("EB_")
            && site
                .abilities
                .easyblocks
                .has(&format!("{EASYBUILD}.{class}"));
        let is_derived = |site_class: String| {
            site_class == *class || site_class.starts_with(&format!("{class}_"))
        };
        let is_used = spec.parts().any(|part| is_derived(part.block_label()))
            || spec
                .parts()
                .skip(1)
                .any(|part| specific_block(part.true_name()) == *class);
        let is_lacking =
            spec.block_label() == *class && !site.abilities.easyblocks.has(&spec.block());
        found.extend(
            ((is_generic || is_used) && !is_lacking)
                .then(|| Gap::Other(format!("the site's easyblock {class}"))),
        );
    }
    let is_sites = |toolchain: &&rbuild_model::spec::Toolchain| {
        code.toolchains
            .iter()
            .any(|name| name.is_empty() || toolchain.name.eq_ignore_ascii_case(name))
    };
    found.extend(
        spec.toolchain
            .iter()
            .filter(is_sites)
            .map(|toolchain| Gap::Other(format!("the toolchain {}", toolchain.name))),
    );
    found
}

/// With EasyBuild at hand, the solver asks it for each module's name.
pub(super) fn scheme(settings: &Settings, has_easybuild: bool) -> Option<Gap> {
    (settings.module_naming_scheme == Scheme::OfSite && !has_easybuild)
        .then(|| Gap::Other(format!("the naming scheme {}", settings.scheme_name())))
}
