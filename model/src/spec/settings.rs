//! The tables `[build]`, `[sanity]` and `[module]`. The doc comments become the JSON Schema's.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InnerPath, Name, Program, VariableName};

/// What applies to a build with any easyblock.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct BuildSettings {
    /// Variables for every build command, such as `CFLAGS`.
    pub env: BTreeMap<VariableName, String>,
    /// The folder of the unpacked sources where commands start.
    pub start_dir: Option<String>,
    /// Shell commands to run before the configure step.
    pub pre_configure: Vec<String>,
    /// Shell commands to run before the build step.
    pub pre_build: Vec<String>,
    /// Shell commands to run before the install step.
    pub pre_install: Vec<String>,
    /// Shell commands to run after the install step. The files are in `{{ installdir }}`.
    pub post_install: Vec<String>,
    /// Upstream tests whose failure is reported, and does not fail the build.
    pub flaky_tests: Vec<String>,
    /// This has no effect, because every build installs into a prefix of its own.
    pub destdir: Option<bool>,
    /// The seconds that each step may take, in place of the setting `step-timeout`.
    pub time_limits: TimeLimits,
    /// The most jobs that the build can bear.
    pub max_parallel: Option<NonZeroU32>,
    /// Steps to leave out.
    pub skip: Vec<Skipped>,
    /// Variables that no build command may see.
    pub unset: Vec<VariableName>,
    /// For each interpreter, patterns for the scripts whose `#!` line is to find it on `PATH`.
    pub fix_shebangs: BTreeMap<Name, Vec<String>>,
    /// With an `eb.` block: EasyBuild's `toolchainopts`.
    pub toolchain_options: BTreeMap<String, serde_json::Value>,
    /// With an `eb.` block: shell text for the end of each unpack command.
    pub unpack_options: Option<String>,
    /// With an `eb.` block: unpack and build in the prefix itself.
    pub in_prefix: Option<bool>,
    /// With an `eb.` block: build once for each of these into the one prefix. A build dependency
    /// that any of them names is loaded only where it is named, in that version.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependency_sets: Vec<BTreeMap<Name, String>>,
    /// Whether the install also needs one of those sets to run, and how its module sees to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_with: Option<RunsWith>,
    /// With `false`, the installed files name their libraries by plain names, and not by whole paths.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library_paths: Option<bool>,
    /// The only group that may use the install, in place of the setting `licence-group`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RunsWith {
    /// The module loads the first set, unless another is loaded.
    FirstSet,
    /// The user loads one.
    AnySet,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Skipped {
    Unpack,
    Patch,
    Configure,
    Build,
    Test,
    Install,
    PostInstall,
    /// The block's checks and the recipe's. The ELF audit always runs.
    Check,
}

impl BuildSettings {
    /// Whether any dependency set names that package.
    pub fn has_in_sets(&self, name: &str) -> bool {
        self.dependency_sets
            .iter()
            .flatten()
            .any(|(member, _)| **member == *name)
    }

    pub fn max_jobs(&self) -> usize {
        self.max_parallel
            .map_or(usize::MAX, |most| most.get() as usize)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimeLimits {
    pub configure: Option<NonZeroU32>,
    pub build: Option<NonZeroU32>,
    pub test: Option<NonZeroU32>,
    pub install: Option<NonZeroU32>,
}

/// Checks on top of the easyblock's.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sanity {
    /// Files that the install must hold.
    pub files: Vec<InnerPath>,
    /// Folders that the install must hold, and that must not be empty.
    pub dirs: Vec<InnerPath>,
    /// Groups of files, of each of which one must exist.
    pub any_file: Vec<Vec<String>>,
    /// Groups of folders, of each of which one must exist and not be empty.
    pub any_dir: Vec<Vec<String>>,
    /// With an `eb.` block: keep the block's checks, which these otherwise replace.
    pub enhance: bool,
    /// Shell commands that must succeed with the module loaded.
    pub commands: Vec<String>,
    /// Programs that must compile and succeed with the module loaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub programs: Vec<Program>,
    /// Patterns for libraries that the install may take from the host, such as `libtinfo.so*`.
    pub system_libraries: Vec<String>,
    /// Whether the install is an MPI that has to climb the ladder. The OpenMPI easyblock implies it.
    pub mpi: bool,
    /// Patterns for files of the install that change or appear in normal use.
    pub volatile: Vec<String>,
    /// Patterns for files whose GPU code may lack a target, such as one library for each target.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_device_code: Vec<String>,
    /// With an `eb.` block: the folders whose files have to find their libraries, in place of `bin`, `lib` and `lib64`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub linked_dirs: Vec<String>,
}

/// Additions to the module.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ModuleSettings {
    /// Variables to set.
    pub env: BTreeMap<VariableName, String>,
    /// For each search path, the folders of the install to put in front, where they exist.
    pub paths: BTreeMap<VariableName, Vec<InnerPath>>,
    /// Variables to set, in whose values `$NAME` is what that variable holds at load time.
    pub expanded_env: BTreeMap<VariableName, String>,
    /// Like `paths`, with patterns, and with each match going in front of the one before.
    pub search_paths: BTreeMap<VariableName, SearchPath>,
    /// Shell aliases.
    pub aliases: BTreeMap<Name, String>,
    /// More text for `module help`.
    pub help: String,
    /// More lines for `module whatis`.
    pub whatis: Vec<String>,
    pub load_message: String,
    pub unload_message: String,
    /// Code for the end of a Lua module.
    pub lua_footer: String,
    /// Code for the end of a Tcl module.
    pub tcl_footer: String,
    /// The dependency whose prefix `EBROOT<NAME>` gives, in place of the package's own.
    pub root_of: Option<Name>,
    /// The dependency whose `EBVERSION<NAME>` the module gives as its own.
    pub version_of: Option<Name>,
    /// The variables that get their old values back when the module is unloaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pushed: Vec<VariableName>,
    /// What the module tells a user who is not in the install's group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group_message: String,
    /// Keep the module out of `module avail`.
    pub hidden: bool,
    /// Give the whole run-time graph through one merged folder of links, and load no other module.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub view: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SearchPath {
    /// Patterns within the install, or absolute ones.
    pub paths: Vec<String>,
    /// Add them at the end.
    pub append: bool,
    /// What parts the entries, if it is not `:`.
    pub separator: Option<String>,
    /// Also take a folder with no file under it.
    pub allow_empty: bool,
}

/// For a restore from a binary cache to a longer path, which does not fit into binary files.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Relocation {
    /// Patterns for binary files that work although they keep the old path.
    pub harmless: Vec<String>,
    /// Variables that the module then sets to the new prefix.
    pub prefix_variables: Vec<VariableName>,
}
