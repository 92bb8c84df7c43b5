//! The packages that could meet a requirement, best first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::{Gone, Need, Package, Request};
use crate::error::{Error, Kind, Result};
use crate::host::{self, External};
use crate::recipe::{Catalog, Recipe};
use crate::settings::Settings;
use crate::spec::{ModuleName, Name, Range, Requirement, Spec, Toolchain};
use crate::tree::{Link, Target, Tree};

/// An index into [`Candidates::packages`].
pub type Id = usize;

/// One dependency of one package, with what could satisfy it.
pub struct Want {
    pub need: Need,
    pub requirement: Requirement,
    /// What an installed package was built with.
    pub built_with: Option<Target>,
    pub options: Vec<Id>,
}

pub struct Candidates<'a> {
    pub catalog: &'a Catalog<'a>,
    settings: &'a Settings,
    tree: &'a Tree,
    gone: Gone,
    pub packages: Vec<Package>,
    /// The first recipe that gives a module's name is that package.
    by_module: HashMap<ModuleName, Id>,
    /// By name: the declared externals and the detected one.
    externals: HashMap<Name, (Vec<Id>, Option<Id>)>,
    wants: HashMap<Id, Rc<[Want]>>,
}

impl<'a> Candidates<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        settings: &'a Settings,
        tree: &'a Tree,
        gone: Gone,
    ) -> Self {
        let (packages, by_module, externals, wants) = Default::default();
        Self { catalog, settings, tree, gone, packages, by_module, externals, wants }
    }

    pub fn add_requests(&mut self, requests: &[Request]) -> Result<Vec<Id>> {
        let mut roots = Vec::new();
        for request in requests {
            let (recipe, spec, rebuild) = match request {
                Request::Recipe { recipe, spec, rebuild } => (recipe, spec, rebuild),
                Request::Install(module) => {
                    let moved = || {
                        Error::request(format!(
                            "the receipt of {module} is that of another install"
                        ))
                    };
                    let version = self.tree.receipt(module)?.ok_or_else(moved)?.spec.version;
                    // With its recipe, if one is within reach.
                    self.providers(&module.name, &Range::exactly(version))?;
                    roots.push(self.add_install(module)?.ok_or_else(moved)?);
                    continue;
                }
            };
            let module = spec.module_name();
            if let Some(&known) = self.by_module.get(&module) {
                let other = self.packages[known].recipe().map(|(_, other)| other);
                if let Some(other) =
                    other.filter(|other| other.document.text != recipe.document.text)
                {
                    let message =
                        format!("{} and {} both give {module}", other.origin, recipe.origin);
                    return Err(Error::request(message).help("give one a `versionsuffix`"));
                }
            } else if *rebuild {
                // A damaged receipt is a reason to rebuild; one from a newer rbuild is not ours to replace.
                self.tree
                    .receipt(&module)
                    .err()
                    .filter(|e| e.kind == Kind::Request)
                    .map_or(Ok(()), Err)?;
                roots.push(self.add(Package::New { spec: spec.clone(), recipe: recipe.clone() }));
            } else {
                roots.push(self.add_spec(spec, recipe)?);
            }
        }
        Ok(roots)
    }

    fn add(&mut self, package: Package) -> Id {
        let id = self.packages.len();
        if let Ok(spec) = package.facts() {
            self.by_module.insert(spec.module_name(), id);
        }
        self.packages.push(package);
        id
    }

    fn add_spec(&mut self, spec: &Arc<Spec>, recipe: &Arc<Recipe>) -> Result<Id> {
        let module = spec.module_name();
        if let Some(&known) = self.by_module.get(&module) {
            return Ok(known);
        }
        let (spec, recipe) = (spec.clone(), recipe.clone());
        Ok(self.add(match self.tree.receipt(&module)? {
            Some(receipt) => {
                Package::Installed { receipt: receipt.into(), current: Some((spec, recipe)) }
            }
            None => Package::New { spec, recipe },
        }))
    }

    /// An install that may have no recipe within reach.
    fn add_install(&mut self, module: &ModuleName) -> Result<Option<Id>> {
        if let Some(&known) = self.by_module.get(module) {
            return Ok(Some(known));
        }
        // A folder that was copied or renamed by hand is not the install that its receipt describes.
        let receipt = self.tree.receipt(module)?.filter(|r| r.spec.module_name() == *module);
        Ok(receipt
            .map(|receipt| self.add(Package::Installed { receipt: receipt.into(), current: None })))
    }

    fn add_external(&mut self, external: External) -> Id {
        let known =
            self.packages.iter().position(|package| package.facts().err() == Some(&external));
        known.unwrap_or_else(|| self.add(Package::External(external.into())))
    }

    fn externals(&mut self, name: &Name) -> Result<(Vec<Id>, Option<Id>)> {
        if !self.externals.contains_key(name) {
            let declared = host::declared(self.settings, name)?;
            let declared =
                declared.into_iter().map(|external| self.add_external(external)).collect();
            let detected =
                host::detect(self.settings, name).map(|external| self.add_external(external));
            self.externals.insert(name.clone(), (declared, detected));
        }
        Ok(self.externals[name].clone())
    }

    /// The recipes and installs that have or provide `name`, in the order of the search path.
    fn providers(&mut self, name: &Name, range: &Range) -> Result<Vec<Id>> {
        let mut found = Vec::new();
        for recipe in self.catalog.providers(name, range)? {
            for spec in recipe.specs() {
                found.push(self.add_spec(spec, &recipe)?);
            }
        }
        for module in self.tree.traces(name) {
            // The recipe of another version is loaded when that version is asked for.
            if let Ok(Some(receipt)) = self.tree.receipt(&module)
                && range.contains(&receipt.spec.version)
            {
                found.extend(self.add_install(&module)?);
            }
        }
        let mut seen = HashSet::new();
        found.retain(|&id| seen.insert(id) && self.packages[id].names().contains(&name));
        Ok(found)
    }

    /// What `id` depends on: from its recipe, or for an install from its receipt.
    pub fn wants(&mut self, id: Id) -> Result<Rc<[Want]>> {
        if let Some(wants) = self.wants.get(&id) {
            return Ok(wants.clone());
        }
        let mut wants = Vec::new();
        match self.packages[id].clone() {
            Package::External(_) => {}
            Package::New { spec, .. } => {
                for (need, requirement) in self.requirements(&spec) {
                    let options = self.options(&requirement, spec.toolchain.as_ref())?;
                    wants.push(Want { need, requirement, built_with: None, options });
                }
            }
            Package::Installed { receipt, .. } => {
                for link in &receipt.dependencies {
                    let is_gone = matches!(&link.target, Target::Module(module) if !matches!(self.tree.receipt(module), Ok(Some(_))));
                    if !is_gone || self.gone == Gone::Missing {
                        wants.push(self.built_with(Need::Run, link)?);
                    }
                }
                // Its build tools are shown while they are installed, and never built for its sake.
                for link in &receipt.build_dependencies {
                    if let Target::Module(module) = &link.target
                        && self.tree.is_published(module)
                        && self.tree.receipt(module).is_ok()
                    {
                        let want = self.built_with(Need::Build, link)?;
                        let is_installed = |&id: &Id| self.packages[id].receipt().is_some();
                        wants.extend(want.options.iter().any(is_installed).then_some(want));
                    }
                }
            }
        }
        Ok(self.wants.entry(id).or_insert(wants.into()).clone())
    }

    fn requirements(&self, spec: &Spec) -> Vec<(Need, Requirement)> {
        let toolchain = (spec.toolchain.clone()).map(|Toolchain { name, version }| {
            (Need::Run, Requirement::new(name, Range::exactly(version)))
        });
        let run = spec.dependencies.iter().map(|requirement| (Need::Run, requirement.clone()));
        let build =
            spec.build_dependencies.iter().map(|requirement| (Need::Build, requirement.clone()));
        let kept = run
            .chain(build)
            .filter(|(_, wanted)| !self.settings.filter_deps.contains(&wanted.name));
        toolchain.into_iter().chain(kept).collect()
    }

    fn built_with(&mut self, need: Need, link: &Link) -> Result<Want> {
        let options = match &link.target {
            Target::Module(module) => {
                let receipt = self.tree.receipt(module).ok().flatten();
                let version = receipt.map(|receipt| Range::exactly(receipt.spec.version));
                self.providers(
                    &module.name,
                    version.as_ref().unwrap_or(&link.requirement.version),
                )?;
                self.add_install(module)?.into_iter().collect()
            }
            // The host may have upgraded it, or not show it in this shell. Neither unbuilds anything.
            Target::External(recorded) => {
                let (declared, detected) = self.externals(&recorded.name)?;
                let mut same_name = declared.into_iter().chain(detected);
                let current = same_name.find(|&id| *self.packages[id].name() == recorded.name);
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

    fn options(
        &mut self,
        requirement: &Requirement,
        toolchain: Option<&Toolchain>,
    ) -> Result<Vec<Id>> {
        let (declared, detected) = self.externals(&requirement.name)?;
        let mut ranked = Vec::new();
        for id in self.providers(&requirement.name, &requirement.version)? {
            let Some(distance) = self.toolchain_distance(id, toolchain)? else { continue };
            let package = &self.packages[id];
            // Asking for plain UCX gives plain UCX, whatever else happens to be installed.
            let is_variant = package.facts().is_ok_and(|spec| spec.variant.is_some());
            let is_stand_in = *package.name() != requirement.name;
            let extras = package.features().difference(&requirement.features).count();
            let plainness =
                (is_stand_in, if is_variant || is_stand_in { extras } else { 0 }, is_variant);
            let is_new = package.receipt().is_none();
            let has_suffix = package.facts().is_ok_and(|spec| !spec.versionsuffix.is_empty());
            ranked.push((
                (plainness, is_new, distance, Reverse(package.version().clone()), has_suffix),
                id,
            ));
        }
        ranked.sort_by(|a, b| a.0.cmp(&b.0));
        let all = declared.into_iter().chain(ranked.into_iter().map(|(_, id)| id)).chain(detected);
        Ok(all.filter(|&id| self.packages[id].satisfies(requirement)).collect())
    }

    /// How far below the asker's toolchain a candidate's is, or `None` if they do not mix.
    fn toolchain_distance(&mut self, id: Id, asker: Option<&Toolchain>) -> Result<Option<usize>> {
        let own = self.packages[id].facts().ok().and_then(|spec| spec.toolchain.clone());
        let (own, asker) = match (own, asker) {
            (None, None) => return Ok(Some(0)),
            // The host's compilers go with any other.
            (None, Some(_)) | (Some(_), None) => return Ok(Some(usize::MAX)),
            (Some(own), Some(asker)) => (own, asker.clone()),
        };
        let mut level = vec![Requirement::new(asker.name, Range::exactly(asker.version))];
        let mut seen = HashSet::new();
        for distance in 0.. {
            if level.is_empty() {
                break;
            }
            if level.iter().any(|part| part.name == own.name && part.version.contains(&own.version))
            {
                return Ok(Some(distance));
            }
            for part in std::mem::take(&mut level) {
                let parts = self.providers(&part.name, &part.version)?;
                let unseen = parts.into_iter().filter(|&id| seen.insert(id));
                let specs = unseen.filter_map(|id| self.packages[id].facts().ok());
                level.extend(specs.flat_map(|spec| spec.dependencies.iter().cloned()));
            }
        }
        Ok(None)
    }

    /// All that goes by `name`, for an error message.
    pub fn offers(&self, name: &Name) -> Vec<String> {
        let recipes = self.catalog.providers(name, &Range::default()).unwrap_or_default();
        let specs = recipes.iter().flat_map(|recipe| {
            recipe.specs().map(|spec| Package::New { spec: spec.clone(), recipe: recipe.clone() })
        });
        let known = self.packages.iter().cloned();
        let mut offers: Vec<Package> =
            specs.chain(known).filter(|p| p.names().contains(&name)).collect();
        offers.sort_by_cached_key(|package| (package.version().clone(), package.label()));
        offers.dedup_by_key(|package| package.label());
        let describe = |package: &Package| {
            package
                .features()
                .iter()
                .fold(package.label(), |text, feature| format!("{text} +{feature}"))
        };
        offers.iter().map(describe).collect()
    }
}
