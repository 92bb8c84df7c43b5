//! One function for each command. Each returns an [`crate::output::Answer`], and `cli` prints that.
//!
//! An [`Invocation`] is what the user asked for. A [`Workspace`] adds the settings and the tree of
//! one cell, and makes its plans. A [`Matrix`] has a workspace for each cell that a command covers.

pub mod benchmarks;
pub mod building;
pub mod bumping;
pub mod caching;
pub mod checksums;
pub mod config;
pub mod container;
pub mod debugging;
pub mod dependents;
pub mod developing;
pub mod drafting;
mod editing;
pub mod environment;
pub mod graph;
pub mod host_groups;
pub mod jobs;
mod kept_recipe;
pub mod lifecycle;
pub mod linting;
pub mod listing;
pub mod locking;
mod matrix;
pub mod migration;
mod naming;
pub mod outdated;
pub mod patching;
mod rebuilding;
pub mod recipes;
pub mod reporting;
mod repository;
mod reservations;
pub mod results;
mod stack_records;
mod submitting;
pub mod syncing;
pub mod verify;
mod wanted;
mod workspace;

pub use matrix::Matrix;
pub use rebuilding::Extent;
pub use workspace::Workspace;

use std::collections::BTreeSet;
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::plan::Goal;
use rbuild_plan::recipe::{Abilities, Tweak};
use rbuild_plan::settings::{Glob, Layer, Settings};

use crate::build::Switches;
use crate::output::{PlanView, Printer};

#[derive(Clone)]
pub struct Invocation {
    pub abilities: &'static Abilities,
    pub printer: Printer,
    /// The settings among the flags and variables.
    pub layer: Layer,
    /// Whether the requested packages are built as `rbuild develop` builds them.
    pub develops: bool,
    /// These go in front of the robot path.
    pub first_robot_paths: Vec<PathBuf>,
    pub recipes: Vec<PathBuf>,
    pub variants: BTreeSet<Name>,
    pub tweak: Tweak,
    pub updates_dependencies: bool,
    pub host_groups: Vec<Glob>,
    pub stack: Option<PathBuf>,
    pub locked: bool,
    /// The installs that this run is to remove at its end, and so does not rebuild.
    pub leaving: BTreeSet<ModuleName>,
    pub goal: Goal,
    pub extent: Extent,
    /// How to show the plan, if that is all there is to do.
    pub view: Option<PlanView>,
    pub dry_run: bool,
    pub switches: Switches,
    pub in_jobs: bool,
    pub force: bool,
    /// Whether the named recipes do without the flags that their installs remember.
    pub forgets_flags: bool,
    pub require_gpu: bool,
    pub hides_requests: bool,
    pub sets_default_module: bool,
}

impl Invocation {
    /// For `lock` and `sync`, which have to give the same from one stack.
    fn refuse_beside_stack(&self) -> Result<()> {
        if self.stack.is_some() || !self.variants.is_empty() || self.tweak != Tweak::default() {
            return Err(
                Error::request("only the stack and its lock say what a tree is to have")
                    .help("leave out --stack, --variant and the --try flags"),
            );
        }
        Ok(())
    }

    /// Under `--from-pr` or `--from-commit`, those easyconfigs go before all others. With no recipe
    /// named, they are all built.
    pub fn with_proposed_recipes(mut self) -> Result<Self> {
        let settings = self
            .layer
            .easybuild_options
            .as_ref()
            .map(|_| self.settings(None))
            .transpose()?;
        let Some(folder) = settings
            .as_ref()
            .map(rbuild_easybuild::fetch_proposed)
            .transpose()?
            .flatten()
        else {
            return Ok(self);
        };
        if self.recipes.is_empty() {
            self.recipes = files::matches(&folder, "*.eb")?;
        }
        for recipe in &mut self.recipes {
            let proposed = folder.join(recipe.file_name().unwrap_or_default());
            *recipe = if proposed.is_file() {
                proposed
            } else {
                recipe.clone()
            };
        }
        self.first_robot_paths.insert(0, folder);
        Ok(self)
    }

    pub fn settings(&self, group: Option<&Name>) -> Result<Settings> {
        let mut settings = Settings::load(self.layer.clone(), group)?;
        settings
            .robot_paths
            .splice(0..0, self.first_robot_paths.iter().cloned());
        Ok(Settings {
            hides_requests: self.hides_requests,
            ..settings
        })
    }
}
