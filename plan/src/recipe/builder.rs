//! The tool that a recipe format comes from, which builds what rbuild cannot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::Run;
use rbuild_model::error::Result;
use rbuild_model::spec::{Consultation, ModuleName, ModulePlace, Spec};
use serde::Deserialize;

use super::{Gap, Recipe, Site};
use crate::settings::Settings;
use crate::toolchain::Optarch;

/// The name of [`SiteCode::digest`] among a package's inputs, and in a lock file.
pub const SITE_CODE: &str = "EasyBuild's options and code";

/// The site's own code for the tool.
#[derive(Clone, Default)]
pub struct SiteCode {
    pub files: Vec<PathBuf>,
    /// Of those files, and of the options that change builds.
    pub digest: String,
}

pub trait Builder: Sync {
    fn site_code(&self, settings: &Settings) -> SiteCode;

    /// What the site's own code or options for the tool would do to this package. It runs nothing.
    fn site_gaps(&self, spec: &Spec, site: &Site) -> Vec<Gap>;

    /// Whether the tool is there, and the settings allow it.
    fn is_available(&self, settings: &Settings) -> bool;

    /// Whether the tool is there, and has no such easyblock either.
    fn lacks_easyblock(&self, name: &str, settings: &Settings) -> bool;

    /// Asks the tool how it reads the recipe.
    fn describe(
        &self,
        recipe: &Recipe,
        reasons: Vec<String>,
        search_path: &[PathBuf],
        settings: &Settings,
    ) -> Result<Described>;

    /// Asks it where the site's naming scheme puts a package that rbuild builds.
    fn place(
        &self,
        spec: &Spec,
        search_path: &[PathBuf],
        settings: &Settings,
    ) -> Result<ModulePlace>;

    /// The inputs of a [`rbuild_model::spec::HandOver`], as they are now.
    fn inputs(
        &self,
        recipe: &Recipe,
        patches: &[String],
        settings: &Settings,
    ) -> BTreeMap<String, String>;

    /// The recipe's spec with the `amendments` of a [`Consultation`].
    fn amended(&self, recipe: &Recipe, amendments: &str, site: &Site) -> Result<Spec>;

    /// The file to give to the tool: the recipe's own, or a changed copy in `folder`.
    fn recipe_file(&self, recipe: &Recipe, folder: &Path) -> Result<PathBuf>;

    /// The command that runs the call, and leaves a [`ToolReport`].
    fn command(&self, call: &ToolCall, settings: &Settings) -> Result<Run>;
}

pub struct Described {
    pub spec: Spec,
    /// The places of its toolchain's module and of its dependencies' modules.
    pub places: Vec<(ModuleName, ModulePlace)>,
    /// `None` where the site's code takes part in the build itself.
    pub consultation: Option<Consultation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ToolTask {
    Fetch,
    Build {
        skips_tests: bool,
        ignores_test_failure: bool,
        extends_install: bool,
    },
    Module {
        also_checks: bool,
    },
    Check,
}

/// One run of the tool, for one package.
pub struct ToolCall<'a> {
    pub task: ToolTask,
    pub spec: &'a Spec,
    pub recipe_file: &'a Path,
    /// For all that the tool writes besides the install and its downloads.
    pub folder: &'a Path,
    pub prefix: &'a Path,
    pub is_hidden: bool,
    /// The dependencies whose modules are hidden as it is, whatever the settings want for new ones.
    pub hidden_dependencies: Vec<String>,
    /// The folders with the modules of dependencies that are rebuilt, and not yet published.
    pub staged_modules: Vec<PathBuf>,
    pub optarch: Optarch,
}

#[derive(Deserialize)]
pub struct ToolReport {
    /// The sources and patches that it used.
    pub files: Vec<PathBuf>,
    pub module: Option<String>,
    pub was_checked: bool,
    pub tests_failed: bool,
}

impl ToolCall<'_> {
    pub fn report_file(&self) -> PathBuf {
        self.folder.join("report.json")
    }
}
