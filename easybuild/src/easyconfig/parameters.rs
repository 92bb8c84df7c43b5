//! What an easyconfig sets, under each parameter's usual name.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::version_templates;
use rbuild_plan::host;
use rbuild_plan::recipe::{Origin, Tweak};
use rbuild_plan::settings::Settings;

use super::{constants, tweaks, updates};
use crate::python::{self, Data, Variable};

/// Parameters that become keys of the recipe. The rest are the block's options.
const TRANSLATED: &str = "allow_system_deps altroot altversion amdgcn_capabilities \
    bitbucket_account build_info_msg builddependencies buildininstalldir checksums citing \
    components crates cuda_compute_capabilities default_component_specs default_easyblock dependencies \
    deprecated description docpaths docurls download_instructions easyblock enhance_sanity_check \
    examples fix_bash_shebang_for fix_perl_shebang_for fix_python_shebang_for github_account hidden \
    hiddendependencies homepage maxparallel modaliases modextrapaths modextravars modloadmsg \
    modluafooter modtclfooter moduleclass modunloadmsg name osdependencies parallel patches \
    postinstallcmds postinstallmsgs postinstallpatches sanity_check_all_components \
    sanity_check_commands sanity_check_components sanity_check_paths site_contacts skipsteps \
    software_license software_license_urls source_urls sources start_dir tests toolchain \
    toolchainopts unpack_options unwanted_env_vars upstream_contacts usage version versionprefix \
    versionsuffix whatis cuda_sanity_ignore_files bin_lib_subdirs multi_deps multi_deps_load_default \
    group";

/// These keep records, relax checks that rbuild does not make, or serve settings that it lacks.
const WITHOUT_EFFECT: &str = "allow_append_abs_path allow_prepend_abs_path block \
    buildstats check_readelf_rpath cleanupoldbuild easybuild_version \
    module_depends_on patch_ctypes_ld_library_path skip_mod_files_sanity_check \
    sanity_check_pip_list";

/// EasyBuild's other parameters for every block. Each that is on stops a build.
const UNSUPPORTED: &str = "banned_linked_shared_libs data_sources dontcreateinstalldir \
    exts_list keeppreviousinstall key license_file license_server license_server_port \
    modaltsoftname moddependpaths modextrapaths_append module_only module_search_path_headers \
    moduleforceunload moduleloadnoconflict onlytcmod recursive_module_unload \
    required_linked_shared_libs set_env_external_modules skip source_deps staged_install stop";

/// Each second spelling, then the usual one.
const SPELLINGS: &str = "build_deps builddependencies build_in_install_dir buildininstalldir \
    build_opts buildopts build_stats buildstats clean_up_old_build cleanupoldbuild \
    clean_up_old_install cleanupoldinstall configure_opts configopts deps dependencies \
    do_not_create_install_dir dontcreateinstalldir doc_paths docpaths doc_urls docurls \
    env_mod_aliases modaliases env_mod_alt_soft_name modaltsoftname env_mod_category moduleclass \
    env_mod_depends_on module_depends_on env_mod_extra_paths modextrapaths \
    env_mod_extra_vars modextravars env_mod_force_unload moduleforceunload \
    env_mod_load_msg modloadmsg env_mod_load_no_conflict moduleloadnoconflict \
    env_mod_lua_footer modluafooter env_mod_tcl_footer modtclfooter env_mod_unload_msg modunloadmsg \
    hidden_deps hiddendependencies install_opts installopts keep_previous_install keeppreviousinstall \
    keep_symlinks keepsymlinks max_parallel maxparallel modulepath_prepend_paths moddependpaths \
    only_toolchain_env_mod onlytcmod os_deps osdependencies post_install_cmds postinstallcmds \
    post_install_msgs postinstallmsgs post_install_patches postinstallpatches \
    pre_build_opts prebuildopts pre_configure_opts preconfigopts pre_install_opts preinstallopts \
    pre_test_opts pretestopts recursive_env_mod_unload recursive_module_unload run_test runtest \
    sanity_check_cmds sanity_check_commands \
    skip_fortran_mod_files_sanity_check skip_mod_files_sanity_check skip_steps skipsteps \
    test_opts testopts toolchain_opts toolchainopts unpack_opts unpack_options \
    version_prefix versionprefix version_suffix versionsuffix";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listed {
    Handled,
    Unsupported,
}

#[derive(Clone)]
pub struct Parameters<'a> {
    pub origin: &'a Origin,
    pub document: &'a Document,
    /// The software in its external modules, as far as templates tell its version.
    pub of_external_modules: Vec<(String, String)>,
    all: IndexMap<Cow<'a, str>, Parameter<'a>, RandomState>,
}

/// A [`Variable`] whose value may be lent, as a bundle's are to each of a thousand extensions.
#[derive(Clone)]
struct Parameter<'a> {
    value: Cow<'a, Data>,
    span: Range<usize>,
    is_read: bool,
}

impl From<Variable> for Parameter<'_> {
    fn from(variable: Variable) -> Self {
        Self {
            value: Cow::Owned(variable.value),
            span: variable.span,
            is_read: variable.is_read,
        }
    }
}

fn unassigned(value: Data) -> Variable {
    Variable {
        value,
        span: 0..0,
        is_read: false,
    }
}

pub fn lists(words: &str, name: &str) -> bool {
    // The first test is the faster, and most names fail it.
    words.contains(name) && words.split(' ').any(|word| word == name)
}

fn usual_name(name: &str) -> &str {
    static USUAL: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let mut words = SPELLINGS.split(' ');
        std::iter::from_fn(|| words.next().zip(words.next())).collect()
    });
    USUAL.get(name).unwrap_or(&name)
}

/// Which of the lists above has the parameter.
fn list_with(name: &str) -> Option<Listed> {
    static ALL: LazyLock<HashMap<&str, Listed>> = LazyLock::new(|| {
        let lists = [
            (TRANSLATED, Listed::Handled),
            (WITHOUT_EFFECT, Listed::Handled),
            (UNSUPPORTED, Listed::Unsupported),
        ];
        lists
            .iter()
            .flat_map(|&(words, kind)| words.split(' ').map(move |word| (word, kind)))
            .collect()
    });
    ALL.get(name).copied()
}

impl<'a> Parameters<'a> {
    pub fn read(origin: &'a Origin, document: &'a Document, tweak: &Tweak) -> Result<Self> {
        let pinned = tweaks::pinned(tweak);
        let is_parameter =
            |name: &str| name.len() > 1 && !name.starts_with('_') && !name.starts_with("local_");
        let variables = python::evaluate(document, &constants::lookup, &pinned, is_parameter)?;
        let mut all: IndexMap<_, _, RandomState> = variables
            .into_iter()
            .map(|(name, variable)| (usual_name(&name).to_owned(), variable))
            .collect();
        if let (
            Some(_),
            Some(Variable {
                value: Data::List(checksums),
                ..
            }),
        ) = (&tweak.version, all.get_mut("checksums"))
        {
            checksums.clear();
        }
        for (name, value) in pinned {
            all.entry(usual_name(name).into())
                .or_insert(unassigned(value));
        }
        for (name, written) in &tweak.amendments {
            let Some((before, after)) = tweaks::addition(written) else {
                continue;
            };
            let entry = &mut all
                .entry(usual_name(name).into())
                .or_insert(unassigned(Data::None))
                .value;
            *entry = Data::List([&before, entry.items().unwrap_or_default(), &after].concat());
        }
        let value = |name: &str| all.get(name).map(|variable| &variable.value);
        for (name, new) in updates::changed(value, &tweak.dependencies) {
            all[name].value = new;
        }
        let all = all.into_iter();
        Ok(Self {
            origin,
            document,
            of_external_modules: Vec::new(),
            all: all
                .map(|(name, variable)| (name.into(), variable.into()))
                .collect(),
        }
        .with_defaults_of_block())
    }

    pub fn with_external_modules(mut self, settings: &Settings) -> Self {
        let listed =
            ["dependencies", "builddependencies"].map(|name| self.get(name).and_then(Data::items));
        let modules =
            listed
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| match entry.items()? {
                    [Data::Text(module), mark, ..]
                        if mark.text() == Some(constants::EXTERNAL_MODULE) =>
                    {
                        Some(module)
                    }
                    _ => None,
                });
        let has_templates = |name: &str| version_templates::of(name, "1.0").next().is_some();
        let found = modules.flat_map(|module| host::versions_in(module, settings, has_templates));
        self.of_external_modules = found.collect();
        self
    }

    /// What its parts take over. One that a part's block does not know is passed over.
    pub fn heritage(&self, inherits: impl Fn(&str) -> bool) -> Parameters<'_> {
        let inherited = self.all.iter().filter(|(name, _)| inherits(name));
        let all = inherited.map(|(name, own)| {
            let lent = Parameter {
                value: Cow::Borrowed(&*own.value),
                span: own.span.clone(),
                is_read: true,
            };
            (Cow::Borrowed(&**name), lent)
        });
        Parameters {
            all: all.collect(),
            of_external_modules: Vec::new(),
            ..*self
        }
    }

    /// With `layers` of dicts on top, which are written at `span`.
    pub fn with_layers(&self, span: &Range<usize>, layers: &[&'a Data]) -> Self {
        let mut copy = self.clone();
        for (key, value) in layers
            .iter()
            .flat_map(|layer| layer.entries().unwrap_or_default())
        {
            let name = key
                .text()
                .map_or_else(|| key.to_string().into(), |name| usual_name(name).into());
            let lent = Parameter {
                value: Cow::Borrowed(value),
                span: span.clone(),
                is_read: false,
            };
            copy.all.insert(name, lent);
        }
        copy
    }

    pub fn set_default(&mut self, name: &'static str, value: Data) {
        let entry = self.all.entry(name.into());
        entry.or_insert(unassigned(value).into());
    }

    pub fn take(&mut self, name: &str) -> Option<Data> {
        Some(self.all.shift_remove(name)?.value.into_owned())
    }

    /// `None` for one that is absent or `None`.
    pub fn get(&self, name: &str) -> Option<&Data> {
        self.all
            .get(name)
            .map(|parameter| &*parameter.value)
            .filter(|value| **value != Data::None)
    }

    pub fn span(&self, name: &str) -> Option<Range<usize>> {
        self.all.get(name).map(|parameter| parameter.span.clone())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(Data::is_true)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let given = self.get(name).filter(|value| value.is_true());
        given
            .map(|value| {
                value
                    .text()
                    .ok_or_else(|| self.expected(name, "a string", value))
            })
            .transpose()
    }

    pub fn required(&self, name: &str) -> Result<&str> {
        self.text(name)?.ok_or_else(|| self.missing(name))
    }

    pub fn missing(&self, name: &str) -> Error {
        self.fault(name, format!("`{name}` is not set"))
            .help(format!("add `{name} = ...`"))
    }

    /// A string alone counts as a list of one, and so does the dict of one file.
    pub fn list(&self, name: &str) -> Result<&[Data]> {
        match self.get(name).filter(|value| value.is_true()) {
            None => Ok(&[]),
            Some(text @ Data::Text(_)) => Ok(std::slice::from_ref(text)),
            Some(file @ Data::Dict(_)) if lists("sources patches postinstallpatches", name) => {
                Ok(std::slice::from_ref(file))
            }
            Some(value) => value
                .items()
                .ok_or_else(|| self.expected(name, "a list", value)),
        }
    }

    /// Some specific blocks give `components` and `tests` meanings of their own.
    fn is_for_block(&self, name: &str) -> bool {
        let first = || self.get(name)?.items()?.first();
        match name {
            "components" => matches!(first(), Some(Data::Text(_))),
            "tests" => matches!(first(), Some(Data::Tuple(_))),
            _ => false,
        }
    }

    /// Empty if the list is for the block.
    pub fn usual_list(&self, name: &str) -> Result<&[Data]> {
        if self.is_for_block(name) {
            Ok(&[])
        } else {
            self.list(name)
        }
    }

    /// The group that may use the install, and what others are told.
    pub fn group(&self) -> Result<(Option<&str>, Option<&str>)> {
        let parts = self.texts("group")?;
        Ok((parts.first().copied(), parts.get(1).copied()))
    }

    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        self.list(name)?
            .iter()
            .map(|item| self.as_text(name, item))
            .collect()
    }

    pub fn dict(&self, name: &str) -> Result<&[(Data, Data)]> {
        let given = self.get(name).filter(|value| value.is_true());
        given.map_or(Ok(&[]), |value| {
            value
                .entries()
                .ok_or_else(|| self.expected(name, "a dict", value))
        })
    }

    /// A part of the parameter `name`.
    pub fn as_text<'b>(&self, name: &str, part: &'b Data) -> Result<&'b str> {
        part.text()
            .ok_or_else(|| self.expected(name, "a string", part))
    }

    /// Reads a part of the parameter `name` as one string, or as several.
    pub fn as_texts<'b>(&self, name: &str, part: &'b Data) -> Result<Vec<&'b str>> {
        part.items()
            .unwrap_or(std::slice::from_ref(part))
            .iter()
            .map(|item| self.as_text(name, item))
            .collect()
    }

    /// Refuses a dict within `name` that has a key other than `known`.
    pub fn check_keys(&self, name: &str, dict: &Data, known: &[&str]) -> Result<()> {
        let mut keys = dict
            .entries()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.to_string());
        keys.find(|key| !known.contains(&&**key))
            .map_or(Ok(()), |key| {
                let error = self.fault(name, format!("unknown key `{key}` in `{name}`"));
                Err(error
                    .help(format!("the keys here are: {}", known.join(", ")))
                    .suggest(&key, known.iter().copied()))
            })
    }

    /// What is left for the block. `is_known` says which names are its own.
    pub fn options(&self, is_known: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &Data)> {
        let has_extensions = self.is_on("exts_list");
        let counts = move |name: &str, Parameter { value, is_read, .. }: &Parameter| match name {
            _ if list_with(name) == Some(Listed::Handled) => self.is_for_block(name),
            "exts_filter" => true,
            _ if list_with(name) == Some(Listed::Unsupported) => value.is_true(),
            _ if name.starts_with("exts_") => has_extensions,
            "cleanupoldinstall" | "include_modpath_extensions" => !value.is_true(),
            // A name that nobody knows and that the file goes on to use is the file's own.
            _ => !is_read || is_known(name),
        };
        self.all
            .iter()
            .filter(move |(name, parameter)| counts(name, parameter))
            .map(|(name, parameter)| (&**name, &*parameter.value))
    }

    pub fn fault(&self, name: &str, problem: impl Into<String>) -> Error {
        self.document
            .located(Error::request(problem), self.span(name).unwrap_or_default())
    }

    pub fn expected(&self, name: &str, what: &str, found: &Data) -> Error {
        let found: String = found.repr().chars().take(80).collect();
        self.fault(name, format!("`{name}` has {found} where {what} belongs"))
    }

    /// Points a fault in the translated tree at the parameter that it came from.
    pub fn type_error(&self, cause: &serde_path_to_error::Error<serde_json::Error>) -> Error {
        let renamed = [
            ("module.search-paths", "modextrapaths"),
            ("module.aliases", "modaliases"),
            ("module.env", "modextravars"),
            ("module.expanded-env", "modextravars"),
            ("build.skip", "skipsteps"),
            ("build.unset", "unwanted_env_vars"),
            ("build-dependencies", "builddependencies"),
            ("sanity", "sanity_check_paths"),
        ];
        let path = cause.path().to_string();
        let first = path
            .split(['.', '['])
            .next()
            .unwrap_or_default()
            .replace('-', "_");
        let name = renamed
            .iter()
            .find(|(key, _)| path.starts_with(key))
            .map_or(&*first, |(_, name)| name);
        self.fault(name, cause.inner().to_string())
    }
}

/// For suggesting what a misspelt name was meant to be.
pub fn names() -> impl Iterator<Item = &'static str> {
    TRANSLATED
        .split(' ')
        .chain(SPELLINGS.split(' ').skip(1).step_by(2))
}
