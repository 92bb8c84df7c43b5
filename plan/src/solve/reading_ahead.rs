//! Reads recipes and receipts on several cores, before the search asks for each in turn.
//!
//! This only fills the catalog and the tree at rest. A wrong guess costs time, and a fault shows when
//! the search gets there.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashSet;
use rbuild_model::receipt::Address;
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{
    ModuleName, Name, Provider, Range, Requirement, Spec, Toolchain, Version,
};

use super::by_module::{Chain, module_of};
use super::candidates::{Id, Solver, requirements};
use super::{Package, Request};
use crate::parallel;
use crate::recipe::{Catalog, Recipe};
use crate::tree::Tree;

/// What has been read ahead so far.
#[derive(Default)]
pub struct ReadAhead {
    /// Each with the first module that would meet it.
    requirements: Seen<ModuleName>,
    releases: Seen<(Name, Version)>,
    recipes: Seen<ModuleName>,
    installs: Seen<ModuleName>,
    /// The packages whose requirements have been taken up.
    askers: Seen<ModuleName>,
}

struct Seen<T>(Mutex<HashSet<T>>);

enum Job {
    /// Load the first of these that has a recipe. They would meet one requirement.
    FirstOf(Vec<ModuleName>),
    /// Load the recipes of this version, among which the search is to choose.
    Release(Name, Version),
    /// Read its receipt, and load the recipe to compare that with.
    Install(ModuleName),
    FindGaps(Arc<Recipe>),
}

struct Reader<'a> {
    catalog: &'a Catalog<'a>,
    tree: &'a Tree,
    ignores_installs: bool,
    chains: HashMap<Option<Toolchain>, Chain>,
    done: &'a ReadAhead,
}

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Eq + Hash> Seen<T> {
    fn has(&self, item: &T) -> bool {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .contains(item)
    }

    /// True only the first time.
    fn is_new(&self, item: &T) -> bool {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        !all.contains(item) && all.insert(item.clone())
    }
}

impl Solver<'_> {
    /// Those of the requests that are installed, and all under them.
    pub(super) fn read_installs_ahead(&self, requests: &[Request]) {
        let module = |request: &Request| match request {
            Request::Recipe { spec, .. } => Some(spec.module_name()),
            Request::Install(module) => Some(module.clone()),
            Request::Receipt(_) | Request::External(_) => None,
        };
        let reader = self.reader(HashMap::new());
        let modules = requests.iter().filter_map(module);
        reader.run(
            modules
                .filter_map(|module| reader.install(&module))
                .collect(),
        );
    }

    /// All under those that are to be built, within their toolchains and the ones below those.
    pub(super) fn read_ahead(&mut self, packages: &[Id]) {
        let unread = |&id: &Id| match &self.packages[id] {
            Package::New { spec, .. } if !self.read.askers.has(&spec.module_name()) => {
                Some(spec.clone())
            }
            _ => None,
        };
        let specs = Vec::from_iter(packages.iter().filter_map(unread));
        let mut chains = HashMap::new();
        for spec in &specs {
            if spec.conventions().dependencies == Dependencies::Solved
                || chains.contains_key(&spec.toolchain)
                || requirements(spec, self.settings).is_empty()
            {
                continue;
            }
            let levels = self.chain(spec.toolchain.as_ref()).unwrap_or_default();
            let with_chain =
                |level: Option<Toolchain>| Some((level.clone(), self.chain(level.as_ref()).ok()?));
            chains.extend(levels.into_iter().filter_map(with_chain));
        }
        chains.insert(None, vec![None]);
        let reader = self.reader(chains);
        reader.run(specs.iter().flat_map(|spec| reader.under(spec)).collect());
    }

    fn reader(&self, chains: HashMap<Option<Toolchain>, Chain>) -> Reader<'_> {
        Reader {
            catalog: self.catalog,
            tree: &self.tree,
            ignores_installs: self.policy.ignores_installs,
            chains,
            done: &self.read,
        }
    }
}

impl Reader<'_> {
    fn run(&self, jobs: Vec<Job>) {
        if !jobs.is_empty() {
            self.catalog.start_index();
            parallel::spread(jobs, |job| self.work(job).unwrap_or_default());
        }
    }

    /// Returns the jobs that follow from it.
    fn work(&self, job: Job) -> Option<Vec<Job>> {
        match job {
            Job::FirstOf(modules) => {
                let may_have_recipe = |module: &&_| self.catalog.may_give(module).next().is_some();
                let recipe = modules
                    .iter()
                    .filter(may_have_recipe)
                    .take_while(|module| self.done.recipes.is_new(module))
                    .find_map(|module| self.catalog.giving(module).ok()?);
                Some(self.after_loading(recipe?.1))
            }
            Job::Release(name, version) => {
                let all = self.catalog.providers(&name, &Range::exactly(version));
                Some(self.after_loading(all.ok()?.into_iter().next()?))
            }
            Job::Install(module) => {
                let receipt = self.tree.shared_receipt(&module).ok()??;
                let _ = self.catalog.giving(&module);
                let links = receipt.dependencies.iter();
                let links = links.chain(&receipt.build_dependencies);
                Some(Vec::from_iter(
                    links.filter_map(|link| self.install(link.target.module()?)),
                ))
            }
            Job::FindGaps(recipe) => {
                recipe.gaps_of_plain_parts(self.catalog.site.abilities);
                None
            }
        }
    }

    fn install(&self, module: &ModuleName) -> Option<Job> {
        (!self.ignores_installs && self.done.installs.is_new(module))
            .then(|| Job::Install(module.clone()))
    }

    fn after_loading(&self, recipe: Arc<Recipe>) -> Vec<Job> {
        let module = recipe.plain.module_name();
        let is_there = || {
            self.tree.prefix(&module).exists()
                || self.tree.foreign_module(&Address::flat(&module)).is_some()
        };
        if !self.ignores_installs && is_there() {
            return Vec::from_iter(self.install(&module));
        }
        let under = self.under(&recipe.plain);
        // A thread takes its last job first, and nothing waits for the gaps.
        [Job::FindGaps(recipe)].into_iter().chain(under).collect()
    }

    fn under(&self, spec: &Spec) -> Vec<Job> {
        let chain = self.chains.get(&spec.toolchain);
        let is_solved = spec.conventions().dependencies == Dependencies::Solved;
        if (chain.is_none() && !is_solved) || !self.done.askers.is_new(&spec.module_name()) {
            return Vec::new();
        }
        let job = |(_, wanted): &(_, Requirement)| {
            let levels = match &wanted.provider {
                Provider::Toolchain(only) => std::slice::from_ref(only),
                Provider::Nearest => chain?,
                Provider::Module(_) => return None,
                Provider::Compatible => {
                    let release = (wanted.name.clone(), wanted.version.exact()?.clone());
                    let is_new = self.done.releases.is_new(&release);
                    return is_new.then_some(Job::Release(release.0, release.1));
                }
            };
            let mut modules = levels
                .iter()
                .filter_map(|level| module_of(wanted, level.as_ref()));
            let first = modules
                .next()
                .filter(|first| self.done.requirements.is_new(first))?;
            Some(Job::FirstOf([first].into_iter().chain(modules).collect()))
        };
        requirements(spec, self.catalog.site.settings)
            .iter()
            .filter_map(job)
            .collect()
    }
}
