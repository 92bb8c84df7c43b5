//! A plan as data, for batch jobs. It holds the specs and every choice, so a job solves nothing.
//!
//! Only the copy of rbuild that wrote it reads it, so its format may change freely.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::ItemId;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Address, Inputs, Request, Resolution, Target};
use rbuild_model::spec::{ModuleName, Name, Spec, Toolchain};
use serde::{Deserialize, Serialize};

use super::{Goal, GroupId, Item, PerItem, Plan, Release, Task, inputs};
use crate::recipe::{Abilities, Origin, Recipe};
use crate::settings::{Layer, Settings};
use crate::solve::{Dependency, Need, Package};
use crate::toolchain::Composition;
use crate::tree::{Candidate, Tree};

#[derive(Serialize, Deserialize)]
pub struct Frozen {
    layer: Layer,
    host_group: Option<Name>,
    goal: Goal,
    compositions: Vec<(Toolchain, Composition)>,
    pub items: PerItem<FrozenItem>,
}

#[derive(Serialize, Deserialize)]
pub struct FrozenItem {
    target: Target,
    /// With the copy of its file, beside which its sources and patches lie.
    pub recipe: Option<(Spec, PathBuf)>,
    pub task: Task,
    requested: bool,
    address: Option<Address>,
    dependencies: Vec<(Dependency, ItemId)>,
    inputs: Inputs,
    pinned: Option<Resolution>,
    request: Request,
    /// Its own settings, if it has any.
    layer: Option<Layer>,
    group: Option<GroupId>,
}

impl Frozen {
    /// Its items have no recipes yet.
    pub fn of(plan: &Plan) -> Self {
        let offline = |settings: &Settings| Layer {
            offline: Some(true),
            mirrors: None,
            binary_caches: None,
            robot_paths: None,
            parallel: None,
            ..settings.layer.clone()
        };
        let item = |item: &Item| FrozenItem {
            target: item.package.target(),
            recipe: None,
            task: item.task.clone(),
            requested: item.is_root(),
            address: item.address.clone(),
            dependencies: item.dependencies.clone(),
            inputs: item.inputs.clone(),
            pinned: item.pinned.clone(),
            request: item.request.clone(),
            layer: item.settings.as_deref().map(offline),
            group: item.release.group(),
        };
        Self {
            layer: offline(plan.settings),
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

    /// For the job that works on this item.
    pub fn settings(&self, id: ItemId) -> Result<Settings> {
        let of_item = self.items.get(id).and_then(|item| item.layer.as_ref());
        let layer = of_item.unwrap_or(&self.layer).clone();
        Ok(Settings::from_layer(layer)?.in_group(self.host_group.as_ref()))
    }

    /// Each package of the item's group, with the inputs that were planned for it.
    pub fn group_of(&self, id: ItemId) -> BTreeMap<ModuleName, Inputs> {
        let group = self.items[id].group;
        let members = self
            .items
            .iter()
            .filter(|item| group.is_some() && item.group == group);
        members
            .filter_map(|item| Some((item.target.module()?.clone(), item.inputs.clone())))
            .collect()
    }

    /// A plan that does `task` to one item, which comes last. All that it needs has to be installed
    /// as it was planned.
    pub fn thaw<'a>(
        &self,
        root: ItemId,
        task: &Task,
        settings: &'a Settings,
        abilities: &'static Abilities,
        tree: &'a Tree,
    ) -> Result<Plan<'a>> {
        let edges = |id: ItemId| {
            let needs_tools = id == root && task.builds();
            self.items[id]
                .dependencies
                .iter()
                .filter(move |(edge, _)| edge.need == Need::Run || needs_tools)
        };
        let mut included = BTreeSet::from([root]);
        for id in self.items.keys().rev() {
            if included.contains(&id) {
                included.extend(edges(id).map(|&(_, at)| at));
            }
        }
        let new_ids: HashMap<ItemId, ItemId> = included
            .iter()
            .copied()
            .zip((0..).map(ItemId::from))
            .collect();
        // Any other job comes after the one that publishes the group.
        let unpublished = self.items[root]
            .group
            .filter(|_| task.installs() || matches!(task, Task::Accept));
        let mut items = PerItem::new();
        for &id in &included {
            let frozen = &self.items[id];
            let task = if id == root { task } else { &Task::Keep };
            let group = frozen.group.filter(|group| Some(*group) == unpublished);
            let is_held = matches!(task, Task::Accept) || (group.is_some() && id != root);
            let package = frozen.package(task, is_held, tree)?;
            let is_external = matches!(package, Package::External(_));
            let dependencies = edges(id).map(|(edge, needed)| (edge.clone(), new_ids[needed]));
            items.push(Item {
                task: if is_external {
                    Task::External
                } else {
                    task.clone()
                },
                requested: frozen.requested && id == root,
                address: frozen.address.clone(),
                inputs: frozen.inputs.clone(),
                pinned: frozen.pinned.clone(),
                request: frozen.request.clone(),
                release: group.map_or(Release::Now, Release::WithGroup),
                ..Item::new(package, dependencies.collect())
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
            leaving: Default::default(),
            compositions: self
                .compositions
                .iter()
                .map(|(toolchain, composition)| (toolchain.clone(), composition.clone().into()))
                .collect(),
            system_gcc: OnceLock::new(),
        };
        if task.builds() {
            let hashes: PerItem<String> =
                plan.items.iter().map(|item| item.inputs.hash()).collect();
            let here = inputs::assess(&plan, new_ids[&root], &hashes)?.inputs;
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
        let Target::Module(module) = &self.target else {
            return Ok(false);
        };
        let is_planned =
            |candidate: Candidate| candidate.is_build_of(&self.inputs, self.group.is_some());
        Ok(self.task.installs() && tree.candidate(module)?.is_some_and(is_planned))
    }

    fn package(&self, task: &Task, is_held: bool, tree: &Tree) -> Result<Package> {
        let load = |(spec, file): &(Spec, PathBuf)| -> Result<_> {
            let origin = Origin::File(file.clone());
            let recipe = Recipe::new(
                origin,
                Document::read(file)?,
                spec.clone(),
                Default::default(),
            );
            Ok((recipe.plain.clone(), Arc::new(recipe)))
        };
        let current = self
            .recipe
            .as_ref()
            .filter(|_| !matches!(task, Task::Keep))
            .map(load)
            .transpose()?;
        match (&self.target, current) {
            (Target::External(external), Some((spec, recipe))) => Ok(Package::Foreign {
                external: external.clone().into(),
                spec,
                recipe,
            }),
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
            (Target::Module(module), current) if is_held => {
                let found = tree
                    .candidate(module)?
                    .filter(|candidate| candidate.receipt.inputs == self.inputs);
                let gone = || Error::failure(format!("the build of {module} is gone"));
                Ok(Package::Installed {
                    receipt: found.ok_or_else(gone)?.receipt.into(),
                    current,
                })
            }
            (Target::Module(module), current) => match tree.receipt(module)? {
                Some(receipt) if receipt.inputs == self.inputs => Ok(Package::Installed {
                    receipt: receipt.into(),
                    current,
                }),
                Some(_) => Err(Error::failure(format!(
                    "{module} has been replaced since this job was planned"
                ))),
                None => Err(Error::failure(format!("{module} is not installed"))),
            },
        }
    }
}
