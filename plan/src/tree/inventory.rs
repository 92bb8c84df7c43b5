//! Every install in a tree, and who loads whom.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use walkdir::WalkDir;

use super::Tree;
use super::foreign::loads_in;

#[derive(Default)]
pub struct Inventory {
    receipts: BTreeMap<ModuleName, Receipt>,
    direct_dependents: BTreeMap<ModuleName, Vec<ModuleName>>,
    /// The installs that each was a build dependency of.
    built_with: BTreeMap<ModuleName, Vec<ModuleName>>,
}

impl Inventory {
    /// A receipt that cannot be read is an error, because it may be that of a dependent.
    pub fn read(tree: &Tree) -> Result<Self> {
        Self::of(tree, |module| tree.receipt(module))
    }

    /// Without those that cannot be read, for the rebuild that is to mend one.
    pub fn read_leniently(tree: &Tree) -> Self {
        Self::of(tree, |module| Ok(tree.receipt(module).ok().flatten())).unwrap_or_default()
    }

    fn of(tree: &Tree, read: impl Fn(&ModuleName) -> Result<Option<Receipt>>) -> Result<Self> {
        let mut inventory = Self::default();
        for module in tree.all_traces() {
            let Some(receipt) =
                read(&module)?.filter(|receipt| receipt.spec.module_name() == module)
            else {
                continue;
            };
            for dependency in receipt.needed_modules() {
                inventory
                    .direct_dependents
                    .entry(dependency.clone())
                    .or_default()
                    .push(module.clone());
            }
            for tool in receipt.build_dependencies.iter().filter_map(|link| link.target.module()) {
                inventory.built_with.entry(tool.clone()).or_default().push(module.clone());
            }
            inventory.receipts.insert(module, receipt);
        }
        Ok(inventory)
    }

    pub fn modules(&self) -> impl Iterator<Item = &ModuleName> {
        self.receipts.keys()
    }

    pub fn into_receipts(self) -> BTreeMap<ModuleName, Receipt> {
        self.receipts
    }

    pub fn receipt(&self, module: &ModuleName) -> Option<&Receipt> {
        self.receipts.get(module)
    }

    pub fn direct_dependents(&self, module: &ModuleName) -> &[ModuleName] {
        self.direct_dependents.get(module).map_or(&[], Vec::as_slice)
    }

    pub fn built_with(&self, tool: &ModuleName) -> &[ModuleName] {
        self.built_with.get(tool).map_or(&[], Vec::as_slice)
    }

    /// The installs whose modules load `module`, directly or not.
    pub fn dependents(&self, module: &ModuleName) -> Vec<ModuleName> {
        let mut all = self.with_dependents(std::slice::from_ref(module));
        all.retain(|other| other != module);
        all.sort();
        all
    }

    /// These and all that loads them, each before what it loads. Any two lists agree on the order.
    pub fn with_dependents(&self, modules: &[ModuleName]) -> Vec<ModuleName> {
        let mut heights: BTreeMap<&ModuleName, usize> = BTreeMap::new();
        let mut open = Vec::from_iter(modules.iter().map(|module| (module, false)));
        while let Some((module, has_seen_those_above)) = open.pop() {
            let above = self.direct_dependents(module);
            if has_seen_those_above {
                let highest = above.iter().filter_map(|other| heights.get(other)).max();
                heights.insert(module, highest.map_or(0, |height| height + 1));
            } else if !heights.contains_key(module) {
                heights.insert(module, 0);
                open.push((module, true));
                open.extend(above.iter().map(|other| (other, false)));
            }
        }
        let mut order = Vec::from_iter(heights);
        order.sort_by_key(|(_, height)| *height);
        order.into_iter().map(|(module, _)| module.clone()).collect()
    }

    /// For each install, the tree's other modules that load it, such as those that EasyBuild wrote.
    pub fn foreign_dependents(&self, tree: &Tree) -> BTreeMap<&ModuleName, Vec<String>> {
        let (mut own, mut by_load_name) = (BTreeSet::new(), BTreeMap::<&str, Vec<_>>::new());
        for (module, receipt) in &self.receipts {
            for file in &receipt.modules {
                own.insert(file.path());
                by_load_name
                    .entry(&file.address.name)
                    .or_default()
                    .push((module, &file.address.folder));
            }
        }
        let (top, mut found) = (tree.modules(), BTreeMap::<_, Vec<String>>::new());
        for entry in WalkDir::new(&top).sort_by_file_name().into_iter().flatten() {
            let Ok(inner) = entry.path().strip_prefix(&top) else { continue };
            if !entry.file_type().is_file() || own.contains(inner) || files::is_draft(inner) {
                continue;
            }
            let label = inner.to_string_lossy().trim_end_matches(".lua").to_owned();
            for name in loads_in(entry.path()) {
                let named = by_load_name.get(&*name).into_iter().flatten();
                for &(module, _) in named.filter(|(_, folder)| is_in_sight(folder, &label)) {
                    found.entry(module).or_default().push(label.clone());
                }
            }
        }
        found
    }
}

/// Whether the module at `path` may mean one on this level of a hierarchy. One of another release
/// of its own compiler is out of its sight.
fn is_in_sight(level: &str, path: &str) -> bool {
    let compiler = |text: &str| match text.split('/').collect::<Vec<_>>()[..] {
        ["Compiler" | "MPI", name, version, ..] => Some((name.to_owned(), version.to_owned())),
        _ => None,
    };
    compiler(level).zip(compiler(path)).is_none_or(|(one, other)| one.0 != other.0 || one == other)
}
