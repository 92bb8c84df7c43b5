//! A plan as data, for batch jobs. It holds the specs and every choice, so a job solves nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rbuild_model::cache_entry::UsableEntry;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Address, Inputs, Resolution, Target};
use rbuild_model::spec::{Name, Spec, Toolchain};
use serde::{Deserialize, Serialize};

use super::{Goal, Item, Plan, Task, inputs};
use crate::recipe::{Abilities, Origin, Recipe};
use crate::settings::{Layer, Settings};
use crate::solve::{Dependency, Need, Package};
use crate::toolchain::Composition;
use crate::tree::Tree;

#[derive(Serialize, Deserialize)]
pub struct Frozen {
    layer: Layer,
    host_group: Option<Name>,
    goal: Goal,
    #[serde(rename = "anatomies")]
    compositions: Vec<(Toolchain, Composition)>,
    pub items: Vec<FrozenItem>,
}

#[derive(Serialize, Deserialize)]
pub struct FrozenItem {
    target: Target,
    /// With the copy of its file, beside which its sources and patches lie.
    pub recipe: Option<(Spec, PathBuf)>,
    pub cached: Option<Box<UsableEntry>>,
    pub task: Task,
    requested: bool,
    address: Option<Address>,
    dependencies: Vec<(Dependency, usize)>,
    inputs: Inputs,
    #[serde(default)]
    pinned: Option<Resolution>,
}

impl Frozen {
    /// Its items have no recipes yet.
    pub fn of(plan: &Plan) -> Self {
        let item = |item: &Item| FrozenItem {
            target: item.package.target(),
            recipe: None,
            cached: item.cached.clone(),
            task: item.task,
            requested: item.is_root(),
            address: item.address.clone(),
            dependencies: item.dependencies.clone(),
            inputs: item.inputs.clone(),
            pinned: item.pinned.clone(),
        };
        let offline = Layer {
            offline: Some(true),
            mirrors: None,
            binary_caches: None,
            robot_paths: None,
            parallel: None,
            ..plan.settings.layer.clone()
        };
        Self {
            layer: offline,
            host_group: plan.settings.host_group.clone(),
            goal: plan.goal,
            compositions: plan
                .compositions
                .iter()
                .map(|(toolchain, composition)| (toolchain.clone(), (**composition).clone()))
                .collect(),
            items: plan.items.iter().map(item).collect(),
        }
    }

    pub fn settings(&self) -> Result<Settings> {
        Ok(Settings::from_layer(self.layer.clone())?.in_group(self.host_group.as_ref()))
    }

    /// A plan that does `task` to one item, which comes last. All that it needs has to be installed
    /// as it was planned.
    pub fn thaw<'a>(
        &self,
        root: usize,
        task: Task,
        settings: &'a Settings,
        abilities: &'static Abilities,
        tree: &'a Tree,
    ) -> Result<Plan<'a>> {
        let edges = |index: usize| {
            let needs_tools = index == root && task == Task::Build;
            self.items[index]
                .dependencies
                .iter()
                .filter(move |(edge, _)| edge.need == Need::Run || needs_tools)
        };
        let mut included = BTreeSet::from([root]);
        for index in (0..=root).rev() {
            if included.contains(&index) {
                included.extend(edges(index).map(|&(_, at)| at));
            }
        }
        let positions: HashMap<usize, usize> = included.iter().copied().zip(0..).collect();
        let mut items = Vec::new();
        for &index in &included {
            let frozen = &self.items[index];
            let task = if index == root { task } else { Task::Keep };
            let package = frozen.package(task, tree)?;
            items.push(Item {
                task: if matches!(package, Package::External(_)) { Task::External } else { task },
                package,
                requested: frozen.requested && index == root,
                is_taken_along: false,
                joint: None,
                address: frozen.address.clone(),
                dependencies: edges(index)
                    .map(|(edge, at)| (edge.clone(), positions[at]))
                    .collect(),
                inputs: frozen.inputs.clone(),
                pinned: frozen.pinned.clone(),
                stale: Vec::new(),
                cached: frozen.cached.clone(),
                gaps: OnceLock::new(),
            });
        }
        let plan = Plan {
            settings,
            abilities,
            tree,
            goal: if matches!(task, Task::Check | Task::Accept) {
                Goal::SanityCheckOnly
            } else {
                self.goal
            },
            items,
            staged_modules: None,
            compositions: self
                .compositions
                .iter()
                .map(|(toolchain, composition)| (toolchain.clone(), composition.clone().into()))
                .collect(),
            system_gcc: OnceLock::new(),
        };
        if task == Task::Build {
            let hashes: Vec<String> = plan.items.iter().map(|item| item.inputs.hash()).collect();
            let (here, _) = inputs::assess(&plan, included.len() - 1, &hashes)?;
            let differences = here.differences(&self.items[root].inputs);
            if !differences.is_empty() {
                return Err(Error::failure("this node would not build what was planned")
                    .details(differences)
                    .help("if the nodes have another compiler than this one, declare it as an external and make it the toolchain"));
            }
        }
        Ok(plan)
    }
}

impl FrozenItem {
    /// Whether the tree holds its build back.
    pub fn is_held_back(&self, tree: &Tree) -> Result<bool> {
        let Target::Module(module) = &self.target else { return Ok(false) };
        Ok(self.task.installs()
            && tree.candidate(module)?.is_some_and(|own| own.waits_for_check(&self.inputs)))
    }

    fn package(&self, task: Task, tree: &Tree) -> Result<Package> {
        let load = |(spec, file): &(Spec, PathBuf)| -> Result<_> {
            let origin = Origin::File(file.clone());
            let recipe =
                Recipe::new(origin, Document::read(file)?, spec.clone(), Default::default());
            Ok((recipe.plain.clone(), Arc::new(recipe)))
        };
        let current = self.recipe.as_ref().filter(|_| task != Task::Keep).map(load).transpose()?;
        match (&self.target, current) {
            (Target::External(external), Some((spec, recipe))) => {
                Ok(Package::Foreign { external: external.clone().into(), spec, recipe })
            }
            (Target::External(external), None) => {
                match external.prefix.as_ref().filter(|prefix| !prefix.is_dir()) {
                    Some(prefix) => Err(Error::failure(format!(
                        "this node has no {}, where {} should be",
                        prefix.display(),
                        external.name
                    ))),
                    None => Ok(Package::External(external.clone().into())),
                }
            }
            (Target::Module(_), Some((spec, recipe))) if task.installs() => {
                Ok(Package::New { spec, recipe })
            }
            (Target::Module(module), current) if task == Task::Accept => {
                let found = tree.candidate(module)?.filter(|own| own.receipt.inputs == self.inputs);
                let gone = || Error::failure(format!("the build of {module} is gone"));
                Ok(Package::Installed { receipt: found.ok_or_else(gone)?.receipt.into(), current })
            }
            (Target::Module(module), current) => match tree.receipt(module)? {
                Some(receipt) if receipt.inputs == self.inputs => {
                    Ok(Package::Installed { receipt: receipt.into(), current })
                }
                Some(_) => Err(Error::failure(format!(
                    "{module} has been replaced since this job was planned"
                ))),
                None => Err(Error::failure(format!("{module} is not installed"))),
            },
        }
    }
}
