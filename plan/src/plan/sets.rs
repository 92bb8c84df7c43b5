//! Dependency sets: a package that is built several times into one prefix, such as once for each Python.

use std::collections::BTreeSet;

use super::ItemId;
use rbuild_model::spec::{Name, Requirement, RunsWith};

use super::Plan;
use crate::solve::Need;

impl Plan<'_> {
    fn runs_with(&self, id: ItemId) -> Option<RunsWith> {
        self.items[id].spec()?.build.runs_with
    }

    /// The build dependencies that some set names, each with the numbers of the sets that have it.
    fn in_sets(&self, id: ItemId) -> impl Iterator<Item = (ItemId, Vec<usize>)> {
        let item = &self.items[id];
        let sets = item
            .spec()
            .map_or(&[][..], |spec| &spec.build.dependency_sets);
        let having = move |wanted: &Requirement| {
            let is_it = |version: &String| {
                wanted
                    .version
                    .exact()
                    .is_some_and(|exact| **exact == **version)
            };
            (0..sets.len())
                .filter(|&set| sets[set].get(&wanted.name).is_some_and(is_it))
                .collect::<Vec<_>>()
        };
        let tools = item
            .dependencies
            .iter()
            .filter(|(dependency, _)| dependency.need == Need::Build);
        tools
            .map(move |(dependency, at)| (*at, having(&dependency.requirement)))
            .filter(|(_, sets)| !sets.is_empty())
    }

    pub fn members(&self, id: ItemId, set: usize) -> impl Iterator<Item = ItemId> {
        self.in_sets(id)
            .filter(move |(_, sets)| sets.contains(&set))
            .map(|(at, _)| at)
    }

    /// The build tools for that set. One that the install runs with is more than a tool.
    pub(super) fn tools(&self, id: ItemId, set: usize) -> impl Iterator<Item = ItemId> {
        let is_tool = |sets: &Vec<usize>| sets.contains(&set) && self.runs_with(id).is_none();
        let others = Vec::from_iter(
            self.in_sets(id)
                .filter(|(_, sets)| !is_tool(sets))
                .map(|(at, _)| at),
        );
        self.items[id]
            .needs(Need::Build)
            .filter(move |at| !others.contains(at))
    }

    /// The members of the set that the install runs with.
    pub(super) fn companions(&self, id: ItemId, set: usize) -> impl Iterator<Item = ItemId> {
        self.members(id, set)
            .filter(move |_| self.runs_with(id).is_some())
    }

    /// All that is loaded with the item's module and that set, dependencies first.
    pub(super) fn loaded_with(&self, id: ItemId, set: usize) -> Vec<ItemId> {
        let with_closure = |at: ItemId| self.run_closure(at).into_iter().chain([at]);
        let mut all = BTreeSet::from_iter(self.run_closure(id));
        all.extend(self.companions(id, set).flat_map(with_closure));
        let loaders = all
            .iter()
            .filter(|&&at| self.runs_with(at) == Some(RunsWith::FirstSet));
        for default in Vec::from_iter(loaders.flat_map(|&at| self.members(at, 0))) {
            let name = self.items[default].package.name();
            if all.iter().all(|&at| self.items[at].package.name() != name) {
                all.extend(with_closure(default));
            }
        }
        all.into_iter().collect()
    }

    /// For each name in the sets, its modules. The item's module loads the first unless another is loaded.
    pub fn default_loads(&self, id: ItemId) -> Vec<Vec<String>> {
        let mut modules = indexmap::IndexMap::<&Name, Vec<String>>::new();
        for (at, _) in self
            .in_sets(id)
            .filter(|_| self.runs_with(id) == Some(RunsWith::FirstSet))
        {
            let item = &self.items[at];
            modules
                .entry(item.package.name())
                .or_default()
                .extend(item.address.iter().map(|address| address.name.clone()));
        }
        modules
            .into_values()
            .filter(|all| !all.is_empty())
            .collect()
    }
}
