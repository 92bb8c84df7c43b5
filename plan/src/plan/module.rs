//! What a package's module does, where it goes, and what it loads.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::ItemId;
use rbuild_easyblocks::{ModuleEdit, Nature};
use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::Address;
use rbuild_model::spec::PartId;
use rbuild_model::spec::conventions::SearchPaths;
use rbuild_model::spec::{ModuleName, ModulePlace, Name, Spec, Toolchain};

use super::{Instructions, Plan};
use crate::naming::Scheme;
use crate::solve::Need;
use crate::toolchain::{Composition, Kind};
use crate::tree::{Install, Rules};

impl Plan<'_> {
    /// Empty for the system's toolchain, and in the flat scheme.
    pub fn composition(&self, id: ItemId) -> &Composition {
        static NONE: Composition = Composition {
            chain: Vec::new(),
            parts: Vec::new(),
            compiler: None,
            mpi: None,
        };
        let toolchain = self.items[id]
            .package
            .toolchain()
            .filter(|_| self.settings.module_naming_scheme == Scheme::Hierarchical);
        toolchain
            .and_then(|toolchain| self.compositions.get(toolchain))
            .map_or(&NONE, |composition| composition)
    }

    /// `is_asked_hidden` is what the command line or a dependent says. `None` for a bare prefix.
    pub(super) fn address(
        &self,
        id: ItemId,
        is_asked_hidden: bool,
        told: &HashMap<ModuleName, ModulePlace>,
    ) -> Option<Address> {
        let item = &self.items[id];
        let spec = match item.package.facts() {
            Ok(spec) => item.spec().unwrap_or(spec),
            Err(external) => {
                let adopted = external
                    .adopted
                    .as_ref()
                    .map(|adopted| adopted.foreign.address.clone());
                return adopted.or(external.module.clone().map(|name| Address {
                    folder: String::new(),
                    name,
                }));
            }
        };
        let is_listed =
            !item.requested && self.settings.hidden_names().any(|name| *name == spec.name);
        let scheme = self.settings.module_naming_scheme;
        let module = spec.module_name();
        let place = spec.place_by_tool().or(told.get(&module));
        let as_installed = item
            .package
            .receipt()
            .and_then(|receipt| receipt.modules.first());
        let plain = match (place, as_installed) {
            (Some(place), _) => place.into(),
            (_, Some(installed)) if scheme == Scheme::OfSite => installed.address.clone(),
            _ => scheme.address(&module, self.composition(id)),
        };
        let wanted = plain.hidden(is_asked_hidden || is_listed || spec.module.hidden);
        // A dependency serves as it is, hidden or not.
        let replaced = item
            .is_taken_along
            .then(|| self.tree.receipt(&module).ok()?)
            .flatten();
        let has = |address: &Address| match item.package.receipt().or(replaced.as_ref()) {
            Some(receipt) => receipt
                .module_at(address, self.settings.module_syntax)
                .is_some(),
            None => {
                item.is_taken_along
                    && self
                        .tree
                        .foreign_module(address)
                        .is_some_and(|foreign| foreign.address == *address)
            }
        };
        let other = wanted.hidden(!wanted.is_hidden());
        Some(if !item.requested && !has(&wanted) && has(&other) {
            other
        } else {
            wanted
        })
    }

    /// The name by which the item's dependents load a part of their toolchain.
    pub(super) fn load_name(&self, id: ItemId, part: &Toolchain) -> String {
        let mut known = self
            .run_closure(id)
            .into_iter()
            .filter_map(|at| self.items[at].address.as_ref());
        known
            .find(|address| address.hidden(false).name == part.to_string())
            .map_or(part.to_string(), |address| address.name.clone())
    }

    /// In a hierarchy, a module must not load those that lead to it, or `module swap` would undo itself.
    pub fn loads(&self, id: ItemId) -> Vec<String> {
        let composition = self.composition(id);
        let leads_here = |name: &Name| {
            let mut openers = composition
                .chain
                .iter()
                .filter(|level| Kind::of(level).is_some_and(Kind::is_compiler));
            openers.any(|level| level.name == *name)
                || composition
                    .compiler
                    .iter()
                    .chain(&composition.mpi)
                    .any(|part| part.name == *name)
        };
        let mut loads = indexmap::IndexSet::new();
        for item in self.items[id]
            .needs(Need::Run)
            .map(|at| &self.items[at])
            .filter(|item| !leads_here(item.package.name()))
        {
            if composition
                .chain
                .first()
                .is_some_and(|first| first.name == *item.package.name())
            {
                loads.extend(
                    composition
                        .parts
                        .iter()
                        .filter(|part| !leads_here(&part.name))
                        .map(|part| self.load_name(id, part)),
                );
            } else {
                loads.extend(item.address.as_ref().map(|address| address.name.clone()));
            }
        }
        loads.into_iter().collect()
    }
}

impl Instructions<'_> {
    /// All that the module does, besides loading its dependencies.
    pub fn module_edits(&self, spec: &Spec, files_at: &Path) -> Result<Vec<Edit>> {
        let mut root = self.prefix.display().to_string();
        let mut version = spec.version.to_string();
        let mut edits = self.search_paths(spec, files_at);
        if self.block.nature() == Nature::Wrapper {
            let read = |name: &str| {
                fs::read_to_string(files_at.join(name))
                    .map(|text| text.trim().to_owned())
                    .on("read", &files_at.join(name))
            };
            root = read(Nature::HOST_PREFIX)?;
            version = read(Nature::HOST_VERSION)?;
            // The system's folders are on every path already, and in front they would shadow other modules.
            let host = Some(Path::new(&root)).filter(|host| {
                !rbuild_model::environment::is_system_prefix(host)
                    && *host != Path::new("/usr/local")
            });
            edits = host
                .map(|host| {
                    Install {
                        prefix: host,
                        files_at: host,
                    }
                    .usual_paths()
                })
                .unwrap_or_default();
        }
        let filtered = &self.settings().filter_env_vars;
        edits.retain(|edit| match edit {
            Edit::Prepend { name, .. } | Edit::Extend { name, .. } => filtered
                .iter()
                .all(|filtered_name| **filtered_name != **name),
            _ => true,
        });
        let loaded = self.set_by_dependencies();
        for (start, other, value) in [
            ("EBROOT", &spec.module.root_of, &mut root),
            ("EBVERSION", &spec.module.version_of, &mut version),
        ] {
            other
                .iter()
                .filter_map(|name| loaded.0.get(&format!("{start}{}", name.in_variable())))
                .for_each(|found| value.clone_from(found));
        }
        for name in spec
            .names()
            .filter(|_| !spec.is_alias())
            .map(Name::in_variable)
        {
            edits.extend([
                Edit::set(format!("EBROOT{name}"), &root),
                Edit::set(format!("EBVERSION{name}"), &version),
            ]);
        }
        edits.extend(
            spec.module
                .env
                .iter()
                .map(|(name, value)| Edit::set(&**name, self.bindings.text(value))),
        );
        let expanded = spec.module.expanded_env.iter();
        edits.extend(expanded.map(|(name, value)| Edit::Expand {
            name: name.to_string(),
            value: self.bindings.text(value),
        }));
        Ok(edits)
    }

    pub fn set_by_dependencies(&self) -> &Environment {
        self.of_dependencies.get_or_init(|| {
            let mut loaded = Environment::default();
            loaded.apply(
                self.dependencies
                    .iter()
                    .flat_map(|provided| &provided.environment),
            );
            loaded
        })
    }

    fn edits_of_blocks(&self, spec: &Spec) -> Vec<ModuleEdit> {
        let mut context = self.context.clone();
        let mut edits = Vec::new();
        for part_id in spec
            .component_ids()
            .chain([PartId::Main])
            .chain(spec.extension_ids())
        {
            let part = spec.part(part_id);
            context.name = part.true_name().into();
            context.version = part.version.to_string();
            context.is_extension = part_id.is_extension();
            let block = super::instructions::block(self.plan, part, &self.bindings);
            // The usual folders of a bundle hold the files of its other components too.
            let is_component = matches!(part_id, PartId::Component(_));
            let of_block = block.iter().flat_map(|block| block.module(&context));
            edits.extend(
                of_block.filter(|edit| !(is_component && matches!(edit, ModuleEdit::Omit { .. }))),
            );
        }
        // No block drops what another adds.
        edits.sort_by_key(|edit| !matches!(edit, ModuleEdit::Omit { .. }));
        edits
    }

    pub fn search_paths(&self, spec: &Spec, files_at: &Path) -> Vec<Edit> {
        let install = Install {
            prefix: &self.prefix,
            files_at,
        };
        let (mut edits, mut rules) = match spec.conventions().module.search_paths {
            SearchPaths::Usual => (install.usual_paths(), Default::default()),
            SearchPaths::Ruled => (Vec::new(), install.first_rules()),
        };
        let parts = || spec.components.iter().chain([spec]);
        let is_there =
            |pattern: &str| files::matches(files_at, pattern).is_ok_and(|found| !found.is_empty());
        let mut at_end = Rules::new();
        for edit in self.edits_of_blocks(spec) {
            match edit {
                ModuleEdit::Append { variable, pattern } => {
                    let rule = at_end.entry(variable).or_default();
                    rule.append = true;
                    rule.paths.push(pattern);
                }
                ModuleEdit::Locate { variable, path } if files_at.join(&path).exists() => {
                    let found = install.final_path(&files_at.join(path));
                    edits.push(Edit::set(variable, found.to_string_lossy()));
                }
                ModuleEdit::Read { variable, file } => {
                    let text = fs::read_to_string(files_at.join(file));
                    edits.extend(text.map(|text| Edit::set(variable, text.trim())));
                }
                ModuleEdit::Set { variable, value } => edits.push(Edit::set(variable, value)),
                ModuleEdit::Search {
                    variable,
                    pattern,
                    when,
                } if when.as_deref().is_none_or(is_there) => {
                    rules.entry(variable).or_default().paths.push(pattern);
                }
                ModuleEdit::Omit { variable } => drop(rules.remove(&variable)),
                _ => {}
            }
        }
        // Each Python finds its own folder under such a prefix.
        if spec.build.runs_with.is_some() && spec.build.has_in_sets("Python") {
            rules.remove("PYTHONPATH");
            rules.entry("EBPYTHONPREFIXES".into()).or_default().paths = vec![String::new()];
        }
        for (name, setting) in parts().flat_map(|part| &part.module.search_paths) {
            let rule = rules.entry(name.to_string()).or_default();
            let paths = rule
                .paths
                .drain(..)
                .chain(setting.paths.iter().map(|path| self.bindings.text(path)))
                .collect();
            *rule = rbuild_model::spec::SearchPath {
                paths,
                ..setting.clone()
            };
        }
        edits.extend(install.paths_by(&rules, |name| {
            parts().any(|part| part.module.search_paths.keys().any(|key| **key == *name))
        }));
        edits.extend(install.paths_by(&at_end, |_| true));
        for (name, folders) in &spec.module.paths {
            let present = folders
                .iter()
                .rev()
                .filter(|folder| files_at.join(folder).exists());
            edits.extend(present.map(|folder| {
                Edit::prepend(
                    name,
                    &self.prefix.join(folder).components().collect::<PathBuf>(),
                )
            }));
        }
        edits
    }
}
