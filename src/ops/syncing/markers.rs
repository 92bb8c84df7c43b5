//! The defaults and the hidden modules that a stack wants of one tree.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::ModuleFile;
use rbuild_model::spec::ModuleName;
use rbuild_plan::settings::Glob;
use rbuild_plan::tree::Tree;

use super::target::Target;
use crate::ops::building;
use crate::publish;
use crate::stack::modules;

/// A mark that a stack gives to a module, and that is kept beside the module's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Default,
    Hidden,
}

impl Marker {
    fn is_on(self, tree: &Tree, file: &ModuleFile) -> bool {
        match self {
            Self::Default => publish::is_default(tree, file),
            Self::Hidden => publish::is_hidden(tree, file),
        }
    }

    fn set(self, tree: &Tree, file: &ModuleFile, is_on: bool) -> Result<()> {
        match (self, is_on) {
            (Self::Default, true) => publish::set_default(tree, file),
            (Self::Default, false) => publish::unset_default(tree, file),
            (Self::Hidden, _) => publish::set_hidden(tree, file, is_on),
        }
    }

    pub fn describe(self, is_on: bool) -> &'static str {
        match (self, is_on) {
            (Self::Default, true) => "becomes the default",
            (Self::Default, false) => "is no longer the default",
            (Self::Hidden, true) => "is hidden",
            (Self::Hidden, false) => "is no longer hidden",
        }
    }
}

impl Target<'_> {
    pub fn marked(&self, marker: Marker) -> BTreeSet<ModuleName> {
        let declared = &self.stack.declarations;
        let patterns: &[Glob] = match marker {
            Marker::Default => &declared.defaults,
            Marker::Hidden => &declared.hidden,
        };
        let is_selected = |module: &&ModuleName| {
            patterns
                .iter()
                .any(|pattern| modules::selects(pattern, module))
        };
        self.modules().filter(is_selected).cloned().collect()
    }

    /// Each marker that has to go, and then each that has to come. The stack takes away only its own.
    pub fn marker_changes(&self) -> Result<Vec<(ModuleName, Marker, bool)>> {
        let tree = &self.ws.tree;
        let mut changes = Vec::new();
        for (marker, earlier) in [
            (Marker::Default, &self.record.defaults),
            (Marker::Hidden, &self.record.hidden),
        ] {
            let now = self.marked(marker);
            for module in now.union(earlier) {
                let file = tree
                    .receipt(module)?
                    .and_then(|receipt| receipt.modules.into_iter().next());
                let is_on = file.is_some_and(|file| marker.is_on(tree, &file));
                if is_on != now.contains(module) {
                    changes.push((module.clone(), marker, !is_on));
                }
            }
        }
        changes.sort_by_key(|(_, _, comes)| *comes);
        Ok(changes)
    }

    /// `folders` has the folder of each module that is yet to be written.
    pub fn check_defaults(&self, folders: &BTreeMap<ModuleName, String>) -> Result<()> {
        let mut taken = BTreeMap::new();
        let own = self
            .marked(Marker::Default)
            .into_iter()
            .map(|module| (module, None));
        let of_others = self.others.iter().flat_map(|other| {
            other
                .defaults
                .iter()
                .map(|module| (module.clone(), Some(other.identity.label())))
        });
        for (module, other_stack) in own.chain(of_others) {
            let installed = self
                .ws
                .tree
                .receipt(&module)?
                .and_then(|receipt| Some(receipt.modules.first()?.address.folder.clone()));
            let Some(folder) = installed.or(folders.get(&module).cloned()) else {
                continue;
            };
            let place = (folder, module.name.clone());
            match (
                taken.get(&place).filter(|first| **first != module),
                other_stack,
            ) {
                (Some(first), None) => {
                    return Err(Error::request(format!(
                        "the stack makes both {first} and {module} the default"
                    ))
                    .help("give `defaults` the whole NAME/VERSION of one"));
                }
                (Some(first), Some(other)) => {
                    return Err(Error::request(format!(
                        "the stack makes {first} the default, and {other} makes it {module}"
                    ))
                    .help("take it out of the `defaults` of one, and sync that one first"));
                }
                (None, None) => drop(taken.insert(place, module)),
                (None, Some(_)) => {}
            }
        }
        Ok(())
    }

    pub fn set_markers(&self) -> Result<()> {
        let tree = &self.ws.tree;
        let changes = self.marker_changes()?;
        for (module, marker, is_on) in &changes {
            if let Some(file) = tree
                .receipt(module)?
                .as_ref()
                .and_then(|receipt| receipt.modules.first())
            {
                marker.set(tree, file, *is_on)?;
            }
        }
        if !changes.is_empty() {
            building::refresh_spider_cache(&self.ws, true);
        }
        publish::change_stack_record(tree, &self.stack.identity, |record| {
            record.defaults = self.marked(Marker::Default);
            record.hidden = self.marked(Marker::Hidden);
        })
    }
}
