//! The parameters of EasyBuild's generic blocks. As there, a block passes over those of another.

use rbuild_easyblocks::steps::Given;
use rbuild_easyblocks::{Agreement, Context};
use schemars::JsonSchema;
use serde::Deserialize;

/// Parameters under their names in EasyBuild. Each command is text for a shell.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "EasyBuildParameters")]
pub(crate) struct Parameters {
    pub preconfigopts: PerRound,
    pub configopts: PerRound,
    pub prebuildopts: PerRound,
    pub buildopts: PerRound,
    pub preinstallopts: PerRound,
    pub installopts: PerRound,
    pub pretestopts: String,
    pub testopts: String,
    pub runtest: Option<Switch>,

    pub configure_cmd: Option<String>,
    pub configure_cmd_prefix: String,
    pub configure_without_installdir: bool,
    pub prefix_opt: Option<String>,
    pub tar_config_opts: bool,
    pub unrecognized_configure_options: Strictness,
    pub build_type: Option<String>,
    pub host_type: Option<String>,
    pub build_cmd: Option<String>,
    pub build_cmd_targets: Texts,
    pub test_cmd: Option<String>,
    pub install_cmd: Option<String>,

    pub abs_path_compilers: bool,
    pub allow_system_boost: bool,
    pub build_shared_libs: Option<bool>,
    pub generator: Option<String>,
    pub install_target_subdir: Option<String>,
    /// False leaves the choice to CMake.
    pub install_libdir: Option<Switch>,
    pub srcdir: Option<String>,
    pub separate_build_dir: Option<Switch>,
    /// Meson's source folder.
    pub build_dir: Option<String>,
    pub ndebug: Option<Switch>,

    pub files_to_copy: Vec<FilesToCopy>,
    pub with_configure: bool,
    pub cmds_map: Option<Vec<(String, String)>>,
    pub keepsymlinks: Option<bool>,
    pub install_type: Option<InstallType>,
    pub preinstall_cmd: Option<String>,
    pub extract_sources: bool,
    pub install_cmds: Option<Vec<String>>,
    pub prepend_to_path: Option<Texts>,

    pub accept_eula: bool,

    pub check_version: Option<bool>,
    pub generate_standalone_module: bool,

    pub options: ExtensionOptions,
    pub modulename: Option<ModuleNames>,
    /// A command that tells whether `%(ext_name)s` can be loaded, and its standard input.
    pub exts_filter: Option<(String, Option<Switch>)>,

    pub buildcmd: Option<String>,
    pub check_ldshared: Option<bool>,
    pub download_dep_fail: Option<bool>,
    pub dummy_package: bool,
    pub install_src: Option<String>,
    pub install_target: Option<String>,
    pub max_py_majver: Option<u32>,
    pub max_py_minver: Option<u32>,
    pub pip_ignore_installed: Option<bool>,
    pub pip_no_build_isolation: Option<bool>,
    pub pip_no_index: Option<bool>,
    pub pip_verbose: bool,
    pub req_py_majver: Option<u32>,
    pub req_py_minver: Option<u32>,
    pub sanity_pip_check: Option<bool>,
    pub testinstall: bool,
    pub unpack_sources: Option<bool>,
    pub unversioned_packages: Vec<String>,
    pub use_pip: Option<bool>,
    pub use_pip_editable: bool,
    pub use_pip_extras: Option<String>,
    pub use_pip_for_deps: bool,
    pub use_pip_requirement: bool,

    pub enable_tests: Option<bool>,
    pub lto: Option<String>,
    pub offline: Option<bool>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExtensionOptions {
    pub modulename: Option<ModuleNames>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a name, a list of names, or false")]
pub(crate) enum ModuleNames {
    Named(Texts),
    Flag(bool),
}

/// One value for all rounds of the build, or one for each.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct PerRound(Texts);

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a string or a list of strings")]
pub(crate) enum Texts {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a string, true or false")]
pub(crate) enum Switch {
    Flag(bool),
    Text(String),
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Strictness {
    #[default]
    Error,
    Warn,
    Ignore,
}

#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum InstallType {
    Subdir,
    Merge,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a pattern, or a list of patterns with their folder"
)]
pub(crate) enum FilesToCopy {
    ToTop(String),
    ToFolder(Vec<FileToCopy>, String),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a pattern, or a file with its new name")]
pub(crate) enum FileToCopy {
    Pattern(String),
    Renamed(String, String),
}

impl Default for Texts {
    fn default() -> Self {
        Self::One(String::new())
    }
}

impl Texts {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl PerRound {
    pub fn now(&self, cx: &Context) -> &str {
        match &self.0 {
            Texts::One(text) => text,
            Texts::Many(texts) => texts.get(cx.round).map_or("", String::as_str),
        }
    }
}

impl Switch {
    pub fn is_on(&self) -> bool {
        matches!(self, Self::Flag(true)) || self.text().is_some()
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

impl Parameters {
    pub fn rounds(&self) -> usize {
        let listed = [
            &self.preconfigopts,
            &self.configopts,
            &self.prebuildopts,
            &self.buildopts,
            &self.preinstallopts,
            &self.installopts,
        ];
        listed
            .iter()
            .map(|values| values.0.all().len())
            .fold(1, usize::max)
    }

    pub fn to_configure<'a>(&'a self, cx: &Context, program: &'a str) -> Given<'a> {
        Given::Text {
            before: self.preconfigopts.now(cx),
            program,
            arguments: self.configopts.now(cx),
        }
    }

    pub fn to_build(&self, cx: &Context) -> Given<'_> {
        let before = self.prebuildopts.now(cx);
        let arguments = self.buildopts.now(cx);
        Given::Text {
            before,
            program: or(&self.build_cmd, ""),
            arguments,
        }
    }

    pub fn to_test<'a>(&'a self, usual: &'a str) -> Given<'a> {
        let program = or(&self.test_cmd, usual);
        Given::Text {
            before: &self.pretestopts,
            program,
            arguments: &self.testopts,
        }
    }

    pub fn to_install(&self, cx: &Context) -> Given<'_> {
        let before = self.preinstallopts.now(cx);
        let arguments = self.installopts.now(cx);
        Given::Text {
            before,
            program: or(&self.install_cmd, ""),
            arguments,
        }
    }

    /// Whether the easyconfig turns off tests that run by default.
    pub fn declines_tests(&self) -> bool {
        self.runtest.as_ref().is_some_and(|tests| !tests.is_on())
    }

    /// What `modulename` says, if the easyconfig sets it.
    pub fn module_names(&self) -> Option<&[String]> {
        match self
            .modulename
            .as_ref()
            .or(self.options.modulename.as_ref())?
        {
            ModuleNames::Named(names) => Some(names.all()),
            ModuleNames::Flag(false) => Some(&[]),
            ModuleNames::Flag(true) => None,
        }
    }

    /// Unless the easyconfig accepts it.
    pub fn agreement(&self, name: &'static str, url: &'static str) -> Option<Agreement> {
        (!self.accept_eula).then_some(Agreement { name, url })
    }

    pub fn follows_links(&self) -> bool {
        self.keepsymlinks == Some(false)
    }
}

/// A command parameter, unless it is absent or empty.
pub(crate) fn or<'a>(given: &'a Option<String>, default: &'a str) -> &'a str {
    given
        .as_deref()
        .filter(|text| !text.is_empty())
        .unwrap_or(default)
}
