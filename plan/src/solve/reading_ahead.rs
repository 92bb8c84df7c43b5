//! Reads the recipes under an easyconfig on several cores, before the search asks for each in turn.
//!
//! This only fills the catalog. A wrong guess costs time, and a fault shows when the search gets there.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use rbuild_model::receipt::Address;
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{ModuleName, Provider, Requirement, Spec, Toolchain};

use super::by_module::{Chain, module_of};
use super::candidates::{Solver, requirements};
use crate::parallel;
use crate::recipe::{Catalog, Tweak};
use crate::tree::Tree;

/// What has been read ahead so far.
#[derive(Default)]
pub struct ReadAhead {
    /// Each with the first module that would meet it.
    requirements: Mutex<HashSet<ModuleName>>,
    recipes: Mutex<HashSet<ModuleName>>,
    /// The packages whose requirements have been taken up.
    askers: Mutex<HashSet<ModuleName>>,
}

struct Reader<'a> {
    catalog: &'a Catalog<'a>,
    tree: &'a Tree,
    chains: HashMap<Option<Toolchain>, Chain>,
    done: &'a ReadAhead,
}

/// The modules that would meet one requirement, best first.
type Sought = Vec<ModuleName>;

fn is_new(done: &Mutex<HashSet<ModuleName>>, module: &ModuleName) -> bool {
    done.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(module.clone())
}

impl Solver<'_> {
    /// Goes down to what is installed, within the toolchain of `spec` and those below it.
    pub fn read_ahead(&mut self, spec: &Spec) {
        let is_done = |askers: &mut HashSet<_>| askers.contains(&spec.module_name());
        if spec.conventions().dependencies == Dependencies::Solved
            || requirements(spec, self.settings).is_empty()
            || self.read.askers.get_mut().is_ok_and(is_done)
        {
            return;
        }
        let levels = self.chain(spec.toolchain.as_ref()).unwrap_or_default();
        let with_chain =
            |level: Option<Toolchain>| Some((level.clone(), self.chain(level.as_ref()).ok()?));
        let chains = levels
            .into_iter()
            .chain([None])
            .filter_map(with_chain)
            .collect();
        let reader = Reader {
            catalog: self.catalog.indexed(),
            tree: self.tree,
            chains,
            done: &self.read,
        };
        let follow = |sought: Sought| {
            reader
                .read(&sought)
                .map(|spec| reader.sought_by(&spec))
                .unwrap_or_default()
        };
        parallel::spread(reader.sought_by(spec), follow);
    }
}

impl Reader<'_> {
    fn sought_by(&self, spec: &Spec) -> Vec<Sought> {
        let Some(chain) = self.chains.get(&spec.toolchain) else {
            return Vec::new();
        };
        if spec.conventions().dependencies == Dependencies::Solved
            || !is_new(&self.done.askers, &spec.module_name())
        {
            return Vec::new();
        }
        let sought = |(_, wanted): &(_, Requirement)| {
            let levels = match &wanted.provider {
                Provider::Toolchain(only) => std::slice::from_ref(only),
                Provider::Nearest => chain,
                _ => &[],
            };
            let mut modules = levels
                .iter()
                .filter_map(|level| module_of(wanted, level.as_ref()));
            let first = modules
                .next()
                .filter(|first| is_new(&self.done.requirements, first))?;
            Some([first].into_iter().chain(modules).collect())
        };
        requirements(spec, self.catalog.site.settings)
            .iter()
            .filter_map(sought)
            .collect()
    }

    /// The spec of the first one that has a recipe, unless it is installed.
    fn read(&self, sought: &[ModuleName]) -> Option<Arc<Spec>> {
        let with_recipe = |module| Some((module, self.catalog.may_give(module).next()?));
        let (module, origin) = sought.iter().find_map(with_recipe)?;
        if !is_new(&self.done.recipes, module) {
            return None;
        }
        let recipe = self.catalog.load(&origin, &Tweak::default()).ok()?;
        let is_installed = self.tree.prefix(module).exists()
            || self.tree.foreign_module(&Address::flat(module)).is_some();
        (!is_installed).then(|| recipe.plain.clone())
    }
}
