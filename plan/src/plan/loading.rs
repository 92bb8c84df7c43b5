//! The `module` commands that lead to a package, also where its compiler is in another tree.

use std::path::PathBuf;

use super::ItemId;
use indexmap::IndexSet;
use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Address;

use super::Plan;
use crate::naming::{CORE, Scheme};
use crate::toolchain::Composition;

impl Plan<'_> {
    /// The folders that users start from.
    pub fn start_of_modules(&self, id: ItemId) -> Vec<PathBuf> {
        let item = &self.items[id];
        let top = self.tree.modules();
        let folders = match self.settings.module_naming_scheme {
            Scheme::Flat => return vec![top],
            Scheme::Hierarchical => vec![CORE.into()],
            Scheme::OfSite => match item.spec().and_then(|spec| spec.place_by_tool()) {
                Some(place) if !place.start.is_empty() => place.start.clone(),
                _ => {
                    let first = self.way_in_scheme_of_site(id).first().map_or(id, |at| *at);
                    self.items[first]
                        .address
                        .iter()
                        .map(|address| address.folder.clone())
                        .collect()
                }
            },
        };
        folders
            .iter()
            .map(|folder| top.join(folder).components().collect())
            .collect()
    }

    /// The folders with the item's module and with all that it loads, its own first.
    pub fn module_folders(&self, id: ItemId) -> Vec<PathBuf> {
        let mut folders = IndexSet::new();
        for item in self
            .run_closure(id)
            .into_iter()
            .chain([id])
            .rev()
            .map(|at| &self.items[at])
        {
            folders.extend(item.address.iter().map(|address| {
                self.tree
                    .modules()
                    .join(&address.folder)
                    .components()
                    .collect()
            }));
            folders.extend(
                item.package
                    .adopted()
                    .into_iter()
                    .flat_map(|adopted| adopted.module_path.clone()),
            );
        }
        // Nothing else tells which levels a site's own scheme has.
        if self.settings.module_naming_scheme == Scheme::OfSite {
            let adopted = self
                .run_closure(id)
                .into_iter()
                .filter_map(|at| self.items[at].package.adopted());
            folders.extend(
                adopted
                    .flat_map(|adopted| self.tree.behind(adopted))
                    .flat_map(|(_, linked)| linked.text.opens),
            );
        }
        let top = self.tree.modules();
        let staged = folders.iter().filter_map(|folder: &PathBuf| {
            Some(
                self.staged_modules
                    .as_ref()?
                    .join(folder.strip_prefix(&top).ok()?),
            )
        });
        Vec::from_iter(staged).into_iter().chain(folders).collect()
    }

    /// Whatever the scheme is, a toolchain's module opens the folder of what was built with it.
    fn way_in_scheme_of_site(&self, id: ItemId) -> Vec<ItemId> {
        let folder = |at: ItemId| {
            self.items[at]
                .address
                .as_ref()
                .map(|address| &address.folder)
        };
        let toolchain_of = |&at: &ItemId| {
            let item = &self.items[at];
            let module = self.items[at].package.toolchain()?.module_name();
            let mut all = item.dependencies.iter().map(|&(_, other)| other);
            all.find(|&other| {
                self.items[other].package.module_name().as_ref() == Some(&module)
                    && folder(other) != folder(at)
            })
        };
        let mut way = Vec::from_iter(std::iter::successors(toolchain_of(&id), toolchain_of));
        way.reverse();
        way
    }

    /// Fails if a module that rbuild is to write would give users another dependency than its build gets.
    pub fn check_unshadowed(&self) -> Result<()> {
        let is_compiled = |id: &ItemId| {
            let item = &self.items[*id];
            item.task.builds() && item.spec().is_some_and(|spec| spec.hand_over.is_none())
        };
        for id in self.ids().filter(is_compiled) {
            if let Some((dependency, level)) = self.shadowed_dependencies(id).pop() {
                return Err(Error::request(format!(
                    "{} has the dependency {dependency}, but its users would get the module of that name in {level}",
                    self.items[id].package.label()
                ))
                .help("depend on that one, or give one of the two a versionsuffix"));
            }
        }
        Ok(())
    }

    /// In a hierarchy a module is loaded by its short name, and the highest level that has one wins.
    /// Returns each dependency for which users would so get another, with that other's level.
    fn shadowed_dependencies(&self, id: ItemId) -> Vec<(String, String)> {
        // A site that asks for the lowest toolchains means a release to be the same on every level.
        if self.settings.module_naming_scheme != Scheme::Hierarchical
            || self.settings.minimal_toolchains
        {
            return Vec::new();
        }
        let height = |level: &str| {
            (
                level.matches('/').count(),
                !level.starts_with("Compiler/GCCcore/"),
            )
        };
        let loaded = self.run_closure(id).into_iter().chain([id]);
        let loaded = Vec::from_iter(loaded.filter_map(|at| self.items[at].address.as_ref()));
        let levels = IndexSet::<_>::from_iter(loaded.iter().map(|address| &address.folder));
        let shadow = |address: &&Address| {
            let has_twin = |level: &&&String| {
                let twin = Address {
                    folder: (**level).clone(),
                    name: address.name.clone(),
                };
                let file = self.tree.modules().join(level).join(&address.name);
                self.items
                    .iter()
                    .any(|item| item.address.as_ref() == Some(&twin))
                    || file.is_file()
                    || file.with_added_extension("lua").is_file()
            };
            let mut higher = levels
                .iter()
                .filter(|level| height(level) > height(&address.folder));
            Some((
                format!("{}/{}", address.folder, address.name),
                (*higher.find(has_twin)?).clone(),
            ))
        };
        loaded.iter().filter_map(shadow).collect()
    }

    /// What has to be loaded before the item's module can be seen.
    pub fn way_to(&self, id: ItemId) -> Vec<String> {
        if self.settings.module_naming_scheme == Scheme::OfSite {
            let way = self.way_in_scheme_of_site(id).into_iter();
            return way
                .filter_map(|at| Some(self.items[at].address.as_ref()?.name.clone()))
                .collect();
        }
        let Composition { compiler, mpi, .. } = self.composition(id);
        compiler
            .iter()
            .chain(mpi)
            .map(|part| self.load_name(id, part))
            .collect()
    }

    /// For a shell. A compiler or an MPI of another tree opens only that tree's level, and this
    /// tree's own has to come in front of it.
    pub fn module_commands(&self, id: ItemId) -> Vec<String> {
        let Some(address) = &self.items[id].address else {
            return Vec::new();
        };
        let start = self.start_of_modules(id);
        let mut way = self.way_to(id);
        let all = Vec::from_iter(
            self.run_closure(id)
                .into_iter()
                .chain([id])
                .map(|at| &self.items[at]),
        );
        // Nothing opens the level of a compiler or an MPI that has no module.
        let is_bare = |opener: &String| {
            let is_it =
                |item: &&&super::Item| opener.split('/').next() == Some(item.package.name());
            all.iter()
                .find(is_it)
                .is_some_and(|item| item.address.is_none())
        };
        let has_bare_opener = way.iter().any(is_bare);
        way.retain(|opener| !is_bare(opener));
        let is_elsewhere = |item: &&super::Item| {
            item.package
                .adopted()
                .is_some_and(|adopted| !adopted.foreign.is_in_tree)
        };
        let in_this_tree = all
            .iter()
            .filter(|item| !is_elsewhere(item) && item.package.module_name().is_some());
        let mut levels = IndexSet::<_>::from_iter(
            in_this_tree.filter_map(|item| Some(&*item.address.as_ref()?.folder)),
        );
        levels.retain(|level| {
            (has_bare_opener || all.iter().any(is_elsewhere))
                && !start.contains(&self.tree.modules().join(level))
        });

        let module =
            |verb: &str, words: &[String]| Run::new("module").arg(verb).args(words).to_string();
        let using = |folder: PathBuf| module("use", &[folder.display().to_string()]);
        let mut lines = Vec::from_iter(start.into_iter().map(using));
        let mut waiting = Vec::new();
        for (step, opener) in way.iter().enumerate() {
            waiting.push(opener.clone());
            let is_opened = |level: &&str| step + 1 == way.len() || level.starts_with("Compiler/");
            let opened = Vec::from_iter(levels.iter().copied().filter(is_opened));
            if !opened.is_empty() {
                lines.push(module("load", &std::mem::take(&mut waiting)));
                lines.extend(
                    opened
                        .iter()
                        .map(|level| using(self.tree.modules().join(level))),
                );
                levels.retain(|level| !opened.contains(level));
            }
        }
        lines.extend(
            levels
                .iter()
                .map(|level| using(self.tree.modules().join(level))),
        );
        waiting.push(address.name.clone());
        lines
            .into_iter()
            .chain([module("load", &waiting)])
            .collect()
    }
}
