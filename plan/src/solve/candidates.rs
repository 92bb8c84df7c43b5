//! Every package that the search has come across, and what each depends on.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use rbuild_model::error::{Error, Kind, Result};
use rbuild_model::receipt::{External, Link, Target};
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{ModuleName, Name, Provider, Range, Requirement, Spec, Toolchain};

use super::handing_over::KnownPlace;
use super::reading_ahead::ReadAhead;
use super::recalling::Memory;
use super::{ANY_MODULE, IfInstalled, LostDependencies, Need, Package, Policy, Request};
use crate::host;
use crate::recipe::{Catalog, Recipe};
use crate::settings::Settings;
use crate::toolchain::{CORE, Composition};
use crate::tree::Tree;

/// An index into [`Solver::packages`].
pub type Id = usize;

/// One dependency of one package, with what could satisfy it.
pub struct Want {
    pub need: Need,
    pub requirement: Requirement,
    /// What an installed package was built with.
    pub built_with: Option<Target>,
    pub options: Vec<Id>,
}

pub struct Solver<'a> {
    pub catalog: &'a Catalog<'a>,
    pub settings: &'a Settings,
    /// At rest, since a solver changes nothing.
    pub tree: Tree,
    pub(super) policy: Policy<'a>,
    pub(super) memory: Memory,
    pub packages: Vec<Package>,
    /// The first recipe that gives a module's name is that package.
    pub by_module: foldhash::HashMap<ModuleName, Id>,
    /// Whether `--try-toolchain` moves a request from a toolchain other than GCCcore.
    pub is_tried_above_core: bool,
    pub compositions: HashMap<Toolchain, Arc<Composition>>,
    pub places: HashMap<ModuleName, KnownPlace>,
    /// Whether a requirement can be met with a variant.
    pub reached: HashMap<(String, Name), bool>,
    pub read: ReadAhead,
    known: Known,
}

/// Answers that are worked out only once.
#[derive(Default)]
struct Known {
    /// The versions of anyone's modules, by their level and name.
    module_versions: HashMap<(String, Name), Rc<[String]>>,
    /// The modules that no recipe gives.
    without_recipe: foldhash::HashSet<ModuleName>,
    is_published: HashMap<ModuleName, bool>,
    /// The versions of each name that have a trace in the tree.
    traces: HashMap<Name, Rc<BTreeSet<ModuleName>>>,
    /// What each recipe gives when no variant is asked for.
    of_recipe: HashMap<*const Recipe, Vec<Id>>,
    declared: HashMap<Name, Vec<Id>>,
    detected: HashMap<Name, Option<Id>>,
    wants: HashMap<Id, Rc<[Want]>>,
}

/// Its toolchain first, and without what the settings leave to the host.
pub fn requirements(spec: &Spec, settings: &Settings) -> Vec<(Need, Requirement)> {
    let toolchain = (spec.toolchain.clone()).map(|Toolchain { name, version }| {
        let mut requirement = Requirement::new(name, Range::exactly(version));
        if spec.conventions().dependencies == Dependencies::Named {
            requirement.provider = Provider::Toolchain(None);
            requirement.versionsuffix = Some(Default::default());
        }
        (Need::Run, requirement)
    });
    let run = spec
        .dependencies
        .iter()
        .map(|requirement| (Need::Run, requirement.clone()));
    let build = spec
        .build_dependencies
        .iter()
        .map(|requirement| (Need::Build, requirement.clone()));
    let kept = run
        .chain(build)
        .filter(|(_, wanted)| !settings.filters(wanted));
    toolchain.into_iter().chain(kept).collect()
}

impl<'a> Solver<'a> {
    pub fn new(catalog: &'a Catalog<'a>, tree: &Tree, policy: impl Into<Policy<'a>>) -> Self {
        let settings = catalog.site.settings;
        let policy = policy.into();
        Self {
            catalog,
            settings,
            tree: tree.at_rest(),
            policy,
            memory: Memory::default(),
            packages: Vec::new(),
            by_module: Default::default(),
            is_tried_above_core: false,
            compositions: HashMap::new(),
            places: HashMap::new(),
            reached: HashMap::new(),
            read: ReadAhead::default(),
            known: Known::default(),
        }
    }

    pub fn add_requests(&mut self, requests: &[Request]) -> Result<Vec<Id>> {
        self.read_installs_ahead(requests);
        let mut roots = Vec::new();
        for request in requests {
            let (recipe, spec, if_installed) = match request {
                Request::Recipe {
                    recipe,
                    spec,
                    if_installed,
                } => (recipe, spec, *if_installed),
                Request::Receipt(receipt) => {
                    let receipt = receipt.clone();
                    roots.push(self.add(Package::Installed {
                        receipt,
                        current: None,
                    }));
                    continue;
                }
                Request::External(external) => {
                    roots.push(self.add_external((**external).clone()));
                    continue;
                }
                Request::Install(module) => {
                    let moved = || {
                        Error::request(format!(
                            "the receipt of {module} is that of another install"
                        ))
                    };
                    self.tree.shared_receipt(module)?.ok_or_else(moved)?;
                    roots.push(self.as_it_is_now(module)?.ok_or_else(moved)?);
                    continue;
                }
            };
            if recipe.tweak.toolchain.is_some() {
                let original = self.catalog.load(&recipe.origin, &Default::default())?;
                self.is_tried_above_core |= original
                    .plain
                    .toolchain
                    .as_ref()
                    .is_some_and(|toolchain| &*toolchain.name != CORE);
            }
            let module = spec.module_name();
            if let Some(&known) = self.by_module.get(&module) {
                let other = self.packages[known].recipe().map(|(_, other)| other);
                if let Some(other) = other
                    .filter(|other| other.document.whole_text() != recipe.document.whole_text())
                {
                    let message =
                        format!("{} and {} both give {module}", other.origin, recipe.origin);
                    return Err(Error::request(message).help("give one a `versionsuffix`"));
                }
            } else if if_installed == IfInstalled::Replace {
                // A damaged receipt is a reason to rebuild; one from a newer rbuild is not ours to replace.
                match self.tree.shared_receipt(&module) {
                    Err(error) if error.kind == Kind::Request => return Err(error),
                    Ok(Some(installed)) => self.recall(&installed)?,
                    _ => {}
                }
                let (spec, recipe) = self.amended(spec, recipe)?;
                let spec = self.to_build(&spec, &recipe);
                roots.push(self.add(Package::New { spec, recipe }));
            } else {
                let package = match self.package_for(spec, recipe)? {
                    Package::External(external) if if_installed == IfInstalled::Inspect => {
                        Package::Foreign {
                            external,
                            spec: spec.clone(),
                            recipe: recipe.clone(),
                        }
                    }
                    // Asked for by name, it is wanted in this tree.
                    elsewhere
                        if elsewhere
                            .adopted()
                            .is_some_and(|adopted| !adopted.foreign.is_in_tree) =>
                    {
                        Package::New {
                            spec: self.to_build(spec, recipe),
                            recipe: recipe.clone(),
                        }
                    }
                    package => package,
                };
                roots.push(self.add(package));
            }
        }
        self.read_ahead(&roots);
        Ok(roots)
    }

    fn add(&mut self, package: Package) -> Id {
        let id = self.packages.len();
        self.by_module
            .extend(package.module_name().map(|module| (module, id)));
        self.packages.push(package);
        id
    }

    pub fn add_spec(&mut self, spec: &Arc<Spec>, recipe: &Arc<Recipe>) -> Result<Id> {
        match self.by_module.get(&spec.module_name()) {
            Some(&known) => Ok(known),
            None => {
                // A site's hook may give it another name than the one that it is sought by.
                let id = self
                    .package_for(spec, recipe)
                    .map(|package| self.add(package))?;
                Ok(*self.by_module.entry(spec.module_name()).or_insert(id))
            }
        }
    }

    /// rbuild's install, or else someone else's, or else one to build.
    fn package_for(&mut self, spec: &Arc<Spec>, recipe: &Arc<Recipe>) -> Result<Package> {
        if let Some(found) = self.existing(spec, recipe)? {
            return Ok(found);
        }
        let spec = self.to_build(spec, recipe);
        let has_place = self.places.contains_key(&spec.module_name());
        let found = if has_place {
            self.existing(&spec, recipe)?
        } else {
            None
        };
        Ok(found.unwrap_or_else(|| Package::New {
            spec,
            recipe: recipe.clone(),
        }))
    }

    fn existing(&mut self, spec: &Arc<Spec>, recipe: &Arc<Recipe>) -> Result<Option<Package>> {
        let module = spec.module_name();
        if !self.policy.ignores_installs
            && self
                .known
                .traces
                .get(&module.name)
                .is_none_or(|traces| traces.contains(&module))
            && let Some(receipt) = self.tree.shared_receipt(&module)?
        {
            // Where its request cannot be made again, nothing is known to have changed.
            let as_requested = self
                .recall(&receipt)
                .and_then(|()| self.amended(spec, recipe));
            let current = as_requested
                .ok()
                .map(|(spec, recipe)| (self.current(&spec, &recipe, &receipt), recipe));
            return Ok(Some(Package::Installed { receipt, current }));
        }
        if self.policy.overlooks(&module) && !self.tree.sees_other_modules() {
            return Ok(None);
        }
        Ok(self
            .adopt(&module, &spec.version, spec.toolchain.as_ref())?
            .filter(|found| !self.policy.overlooks_external(found))
            .map(|found| {
                let provides = spec.provides.clone();
                let features = &spec.features | &spec.carried;
                Package::External(
                    External {
                        provides,
                        features,
                        ..found
                    }
                    .into(),
                )
            }))
    }

    /// An install that may have no recipe within reach.
    pub fn add_install(&mut self, module: &ModuleName) -> Result<Option<Id>> {
        if let Some(&known) = self.by_module.get(module) {
            return Ok(Some(known));
        }
        // A folder that was copied or renamed by hand is not the install that its receipt describes.
        let receipt = self
            .tree
            .shared_receipt(module)?
            .filter(|r| r.spec.module_name() == *module);
        let Some(receipt) = receipt else {
            return Ok(None);
        };
        match self.recipe_of_install(&receipt)? {
            Some((spec, recipe)) => self.add_spec(&spec, &recipe).map(Some),
            None => {
                // A flag that cannot be followed any more stops only a rebuild.
                let _ = self.recall(&receipt);
                Ok(Some(self.add(Package::Installed {
                    receipt,
                    current: None,
                })))
            }
        }
    }

    pub fn add_external(&mut self, external: External) -> Id {
        let known = match &external.adopted {
            Some(adopted) => self.by_module.get(&adopted.module).copied(),
            None => self
                .packages
                .iter()
                .position(|package| package.facts().err() == Some(&external)),
        };
        known.unwrap_or_else(|| self.add(Package::External(external.into())))
    }

    pub fn declared(&mut self, name: &Name) -> Result<Vec<Id>> {
        if !self.known.declared.contains_key(name) {
            let found = host::declared(self.settings, name)?;
            let ids = found
                .into_iter()
                .map(|external| self.add_external(external))
                .collect();
            self.known.declared.insert(name.clone(), ids);
        }
        Ok(self.known.declared[name].clone())
    }

    pub fn detected(&mut self, name: &Name) -> Option<Id> {
        if !self.known.detected.contains_key(name) {
            let id = host::detect(self.settings, name).map(|external| self.add_external(external));
            self.known.detected.insert(name.clone(), id);
        }
        self.known.detected[name]
    }

    /// The recipes and installs that have or provide the name, in the order of the search path.
    pub fn providers(&mut self, wanted: &Requirement) -> Result<Vec<Id>> {
        let name = &wanted.name;
        let range = &wanted.version;
        let mut found = Vec::new();
        let traces = self.known.traces.entry(name.clone());
        let traces = traces
            .or_insert_with(|| self.tree.traces(name).into())
            .clone();
        for recipe in self.catalog.providers(name, range)? {
            let is_plain = wanted.variants.is_empty() && wanted.features.is_empty();
            if let Some(known) = self
                .known
                .of_recipe
                .get(&Arc::as_ptr(&recipe))
                .filter(|_| is_plain)
            {
                found.extend(known);
                continue;
            }
            let varied = self.vary(&recipe, &wanted.variants, &wanted.features)?;
            let first = found.len();
            for spec in recipe.specs().chain([&varied]) {
                found.push(self.add_spec(spec, &recipe)?);
            }
            if is_plain {
                self.known
                    .of_recipe
                    .insert(Arc::as_ptr(&recipe), found[first..].to_vec());
            }
        }
        for module in traces.iter() {
            // The recipe of another version is loaded when that version is asked for.
            if !self.policy.overlooks(module)
                && let Ok(Some(receipt)) = self.tree.shared_receipt(module)
                && range.contains(&receipt.spec.version)
            {
                found.extend(self.add_install(module)?);
            }
        }
        let mut seen = HashSet::new();
        found.retain(|&id| seen.insert(id) && self.packages[id].names().contains(&name));
        Ok(found)
    }

    /// What `id` depends on: from its recipe, or for an install from its receipt.
    pub fn wants(&mut self, id: Id) -> Result<Rc<[Want]>> {
        if let Some(wants) = self.known.wants.get(&id) {
            return Ok(wants.clone());
        }
        self.read_ahead(&[id]);
        let mut wants = Vec::new();
        match self.packages[id].clone() {
            Package::External(_) | Package::Foreign { .. } => {}
            Package::New { spec, recipe } => {
                let recalled = self.settings_of(&spec);
                let settings = recalled.as_deref().unwrap_or(self.settings);
                for (need, mut requirement) in requirements(&spec, settings) {
                    if need == Need::Run && spec.dependencies.contains(&requirement) {
                        requirement = self.passed_down(&spec, requirement)?;
                    }
                    let options = self.options(&requirement, &spec, &recipe)?;
                    let options = self.pinned(&spec, &options).unwrap_or(options);
                    wants.push(Want {
                        need,
                        requirement,
                        built_with: None,
                        options,
                    });
                }
            }
            Package::Installed { receipt, .. } => {
                for link in &receipt.dependencies {
                    if self.policy.lost_dependencies == LostDependencies::Rebuild
                        || self.tree.has(&link.target)
                    {
                        wants.push(self.built_with(Need::Run, link, &receipt.spec)?);
                    }
                }
                // Its build tools are shown while they are installed, and never built for its sake.
                for link in &receipt.build_dependencies {
                    let is_companion = receipt
                        .companions()
                        .any(|companion| companion.requirement == link.requirement);
                    if is_companion && self.tree.has(&link.target) {
                        wants.push(self.built_with(Need::Build, link, &receipt.spec)?);
                    } else if let Target::Module(module) = &link.target
                        && self.is_published(module)
                    {
                        let want = self.built_with(Need::Build, link, &receipt.spec)?;
                        let is_installed = |&id: &Id| self.packages[id].receipt().is_some();
                        wants.extend(want.options.iter().any(is_installed).then_some(want));
                    }
                }
            }
        }
        Ok(self.known.wants.entry(id).or_insert(wants.into()).clone())
    }

    pub fn has_unmet_want(&self) -> bool {
        self.known
            .wants
            .values()
            .any(|wants| wants.iter().any(|want| want.options.is_empty()))
    }

    fn pinned(&self, asker: &Spec, options: &[Id]) -> Option<Vec<Id>> {
        let all = self.policy.pins?;
        let pins = all
            .get(&asker.module_name().to_string())
            .or(all.get(ANY_MODULE))?;
        let pinned = options
            .iter()
            .copied()
            .filter(|&id| pins.contains(&self.packages[id].label()));
        Some(pinned.collect::<Vec<_>>()).filter(|pinned| !pinned.is_empty())
    }

    pub(super) fn module_versions(&mut self, level: &str, name: &Name) -> Rc<[String]> {
        let list = || self.tree.module_versions(level, name).into();
        let known = self
            .known
            .module_versions
            .entry((level.into(), name.clone()));
        known.or_insert_with(list).clone()
    }

    fn is_published(&mut self, module: &ModuleName) -> bool {
        let look = || {
            let found = self.tree.shared_receipt(module).ok().flatten();
            found.is_some_and(|receipt| self.tree.is_published(&receipt))
        };
        *self
            .known
            .is_published
            .entry(module.clone())
            .or_insert_with(look)
    }

    /// The package of that name, if it has a recipe.
    pub(super) fn with_recipe(&mut self, module: &ModuleName) -> Result<Option<Id>> {
        let known = self.by_module.get(module).copied();
        if known.is_some_and(|id| self.packages[id].recipe().is_some()) {
            return Ok(known);
        }
        if self.known.without_recipe.contains(module) {
            return Ok(None);
        }
        let Some((spec, recipe)) = self.catalog.giving(module)? else {
            self.known.without_recipe.insert(module.clone());
            return Ok(None);
        };
        self.add_spec(&spec, &recipe).map(Some)
    }

    /// With its recipe, if one is within reach.
    fn as_it_is_now(&mut self, module: &ModuleName) -> Result<Option<Id>> {
        match self.with_recipe(module)? {
            Some(id) => Ok(Some(id)),
            None => self.add_install(module),
        }
    }

    fn built_with(&mut self, need: Need, link: &Link, asker: &Spec) -> Result<Want> {
        let options = match &link.target {
            Target::Module(module) => match self.as_it_is_now(module)? {
                Some(id) => vec![id],
                None => {
                    let mut foreign = self.adoptable(
                        &module.name,
                        &link.requirement.version,
                        asker.toolchain.as_ref(),
                    )?;
                    foreign.retain(|&id| self.packages[id].module_name().as_ref() == Some(module));
                    foreign
                }
            },
            Target::External(
                recorded @ External {
                    adopted: Some(adopted),
                    ..
                },
            ) => {
                let is_rbuilds = self.tree.shared_receipt(&adopted.module)?.is_some();
                let id = if adopted.foreign.file.exists() && !is_rbuilds {
                    Some(self.add_external(recorded.clone()))
                } else {
                    self.as_it_is_now(&adopted.module)?
                };
                id.into_iter().collect()
            }
            Target::External(recorded)
                if matches!(link.requirement.provider, Provider::Module(_)) =>
            {
                vec![self.add_external(recorded.clone())]
            }
            // The host may have upgraded it, or not show it in this shell. Neither unbuilds anything.
            Target::External(recorded) => {
                let declared = self.declared(&recorded.name)?;
                let detected =
                    Vec::from_iter(recorded.names().filter_map(|name| self.detected(name)));
                let same_name = declared.into_iter().chain(detected).filter_map(|id| {
                    Some((id, self.packages[id].facts().err()?))
                        .filter(|(_, found)| found.name == recorded.name)
                });
                // A site may have several versions.
                let nearest = same_name.min_by_key(|(_, found)| {
                    (
                        found.version != recorded.version,
                        (&found.prefix, &found.module) != (&recorded.prefix, &recorded.module),
                    )
                });
                let current = nearest.map(|(id, _)| id);
                vec![current.unwrap_or_else(|| self.add_external(recorded.clone()))]
            }
        };
        Ok(Want {
            need,
            requirement: link.requirement.clone(),
            built_with: Some(link.target.clone()),
            options,
        })
    }
}
