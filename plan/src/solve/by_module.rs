//! Requirements that name a module, as EasyBuild's do, and modules that are simply there.

use std::sync::Arc;

use rbuild_model::error::Result;
use rbuild_model::receipt::{Adopted, External};
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{
    ModuleName, Name, Provider, Range, Requirement, Spec, Toolchain, Version,
};

use super::candidates::{Id, Solver};
use crate::naming::Scheme;
use crate::recipe::{Recipe, Tweak};
use crate::toolchain::{CORE, Kind, split_version};

/// Toolchains from the first to try to the last. `None` is the system's.
pub type Chain = Vec<Option<Toolchain>>;

pub fn module_of(wanted: &Requirement, toolchain: Option<&Toolchain>) -> Option<ModuleName> {
    let suffix = wanted.versionsuffix.as_deref().unwrap_or_default();
    Some(ModuleName::new(
        &wanted.name,
        wanted.version.exact()?,
        toolchain,
        suffix,
    ))
}

/// The lowest level of `new` that has all that `level` has.
fn counterpart(level: Option<&Toolchain>, new: &Chain) -> Option<Toolchain> {
    let covers = |candidate_toolchain: &&Option<Toolchain>| {
        let kinds = candidate_toolchain
            .as_ref()
            .and_then(Kind::of)
            .zip(level.and_then(Kind::of));
        kinds.is_some_and(|(candidate_kind, kind)| candidate_kind.covers(kind))
    };
    new.iter().rfind(covers).or(new.first()).cloned().flatten()
}

impl Solver<'_> {
    /// Under `--try-toolchain`, an easyconfig stays at its level: one for GCCcore moves to the new
    /// toolchain's GCCcore.
    pub fn at_own_level(&mut self, recipe: Arc<Recipe>) -> Result<Arc<Recipe>> {
        let Some(Some(target)) = &recipe.tweak.toolchain else {
            return Ok(recipe);
        };
        if recipe.plain.conventions().dependencies != Dependencies::Named {
            return Ok(recipe);
        }
        let original = self.catalog.load(&recipe.origin, &Tweak::default())?;
        let level = counterpart(
            original.plain.toolchain.as_ref(),
            &self.chain(Some(target))?,
        );
        self.catalog.load(
            &recipe.origin,
            &Tweak {
                toolchain: Some(level),
                ..recipe.tweak.clone()
            },
        )
    }

    pub fn chain(&mut self, top: Option<&Toolchain>) -> Result<Chain> {
        let below = self
            .composition(top)?
            .chain
            .iter()
            .cloned()
            .map(Some)
            .collect();
        Ok(if top.is_some() { below } else { vec![None] })
    }

    /// In the order that the site's policy gives them.
    fn levels_to_seek(&mut self, top: Option<&Toolchain>) -> Result<Chain> {
        let mut levels = self.chain(top)?;
        levels.extend(
            (self.settings.add_system_to_minimal_toolchains && top.is_some()).then_some(None),
        );
        if self.settings.minimal_toolchains {
            levels.reverse();
        }
        Ok(levels)
    }

    /// Whether they are one release on two levels of a hierarchy, where they have one module's name.
    /// `minimal-toolchains` brings such pairs into one graph.
    pub(super) fn are_twins(&self, one: Id, other: Id) -> bool {
        let [one, other] = [one, other].map(|id| &self.packages[id]);
        self.settings.minimal_toolchains
            && self.settings.module_naming_scheme != Scheme::Flat
            && one.toolchain() != other.toolchain()
            && (one.name(), one.version(), one.suffix())
                == (other.name(), other.version(), other.suffix())
    }

    /// As in EasyBuild, a recipe at any level goes before a module that has none.
    pub fn by_module(
        &mut self,
        wanted: &Requirement,
        asker: &Spec,
        recipe: &Recipe,
    ) -> Result<Option<Id>> {
        // The module that another tool writes loads what that tool has chosen.
        let consulted = asker
            .consultation
            .iter()
            .filter(|record| record.writes_module);
        let by_tool = consulted
            .flat_map(|record| &record.resolved)
            .find(|resolved| {
                (&resolved.name, &resolved.version) == (&wanted.name, &wanted.version)
            });
        let chain = match (&wanted.provider, by_tool.map(|resolved| &resolved.provider)) {
            (Provider::Toolchain(only), _) | (_, Some(Provider::Toolchain(only))) => {
                vec![only.clone()]
            }
            _ => self.levels_to_seek(asker.toolchain.as_ref())?,
        };
        if recipe.tweak.toolchain.is_some() && wanted.provider != Provider::Toolchain(None) {
            return self.retargeted(wanted, asker, recipe, &chain);
        }
        self.first_along(wanted, &chain)
    }

    fn first_along(
        &mut self,
        wanted: &Requirement,
        chain: &[Option<Toolchain>],
    ) -> Result<Option<Id>> {
        let modules: Vec<_> = chain
            .iter()
            .filter_map(|level| Some((module_of(wanted, level.as_ref())?, level)))
            .collect();
        for (module, _) in &modules {
            if let Some(id) = self.with_recipe(module)? {
                return Ok(Some(id));
            }
        }
        for (module, level) in modules {
            if let Some(id) = self.add_install(&module)? {
                return Ok(Some(id));
            }
            let Some(version) = wanted.version.exact() else {
                continue;
            };
            if let Some(external) = self.adopt(&module, version, level.as_ref())? {
                return Ok(Some(self.add_external(external)));
            }
        }
        Ok(None)
    }

    /// Under `--try-toolchain`: what the new toolchain has, or else the old one's recipe moved over.
    fn retargeted(
        &mut self,
        wanted: &Requirement,
        asker: &Spec,
        recipe: &Recipe,
        given: &Chain,
    ) -> Result<Option<Id>> {
        let original = self
            .catalog
            .load(&recipe.origin, &Tweak::default())?
            .plain
            .toolchain
            .clone();
        let old = self.chain(original.as_ref())?;
        let new = self.chain(asker.toolchain.as_ref())?;
        let counterpart = |level: &Option<Toolchain>| counterpart(level.as_ref(), &new);
        let (from, to) = match (&wanted.provider, &given[..]) {
            (Provider::Toolchain(_), [pinned]) if old.contains(pinned) => {
                (given.clone(), vec![counterpart(pinned)])
            }
            (Provider::Toolchain(_), _) => return self.first_along(wanted, given),
            _ => (old, new.clone()),
        };
        let wanted = &self.with_own_binutils(wanted, &new)?;
        if let Some(id) = self.first_along(wanted, &to)? {
            return Ok(Some(id));
        }
        self.moved_over(wanted, &from, &new)?
            .map(|moved| self.add_spec(&moved.plain, &moved))
            .transpose()
    }

    /// The recipe that one of the `old` levels has for `wanted`, at the matching one of the `new`.
    pub(super) fn moved_over(
        &self,
        wanted: &Requirement,
        old: &Chain,
        new: &Chain,
    ) -> Result<Option<Arc<Recipe>>> {
        for level in old {
            let Some(module) = module_of(wanted, level.as_ref()) else {
                continue;
            };
            if let Some((_, found)) = self.catalog.giving(&module)? {
                let tweak = Tweak {
                    toolchain: Some(counterpart(level.as_ref(), new)),
                    ..Tweak::default()
                };
                return self.catalog.load(&found.origin, &tweak).map(Some);
            }
        }
        Ok(None)
    }

    /// Each GCCcore goes with the binutils that it was built with. EasyBuild follows that only
    /// when the requested recipe's own toolchain is above GCCcore.
    fn with_own_binutils(&mut self, wanted: &Requirement, chain: &Chain) -> Result<Requirement> {
        let core = chain
            .iter()
            .flatten()
            .find(|level| &*level.name == CORE)
            .filter(|_| &*wanted.name == "binutils" && self.is_tried_above_core);
        let recipe = core
            .map(|core| self.catalog.giving(&core.module_name()))
            .transpose()?
            .flatten();
        let of_recipe = recipe.and_then(|(spec, _)| {
            spec.build_dependencies
                .iter()
                .find(|tool| tool.name == wanted.name)
                .cloned()
        });
        Ok(Requirement {
            version: of_recipe.map_or(wanted.version.clone(), |requirement| requirement.version),
            ..wanted.clone()
        })
    }

    /// The module of that name, if someone else has installed it.
    pub fn adopt(
        &mut self,
        module: &ModuleName,
        version: &Version,
        toolchain: Option<&Toolchain>,
    ) -> Result<Option<External>> {
        let scheme = self.settings.module_naming_scheme;
        let composition = self.composition(toolchain.filter(|_| scheme == Scheme::Hierarchical))?;
        let (address, mut levels) = match self.places.get(module) {
            Some(known) => (
                (&known.place).into(),
                [vec![known.place.folder.clone()], known.in_sight.clone()].concat(),
            ),
            None if scheme == Scheme::OfSite => return Ok(None),
            None => (scheme.address(module, &composition), Vec::new()),
        };
        for level in composition.chain.iter().map(Some).chain([None]) {
            levels.push(scheme.folder(&*self.composition(level)?));
        }
        let Some(foreign) = self.tree.foreign_module(&address) else {
            return Ok(None);
        };
        let module_path = levels
            .iter()
            .map(|level| foreign.top.join(level).components().collect())
            .collect();
        let adopted = Adopted {
            module: module.clone(),
            toolchain: toolchain.cloned(),
            module_path,
            foreign,
        };
        Ok(Some(External::adopted(adopted, version.clone())))
    }

    /// The modules of `name` within `range`, on the asker's toolchain, one below it, or the system's.
    pub fn adoptable(
        &mut self,
        name: &Name,
        range: &Range,
        asker: Option<&Toolchain>,
    ) -> Result<Vec<Id>> {
        let scheme = self.settings.module_naming_scheme;
        let mut found = Vec::new();
        if scheme == Default::default() && self.module_versions("", name).is_empty() {
            return Ok(found);
        }
        let mut chain = self.chain(asker)?;
        chain.extend(asker.map(|_| None));
        for level in chain {
            let folder = scheme.folder(&*self.composition(level.as_ref())?);
            let infix = level
                .as_ref()
                .filter(|_| folder.is_empty())
                .map(|level| format!("-{}-{}", level.name, level.version));
            for listed in self.module_versions(&folder, name).iter() {
                let (version, suffix) = match &infix {
                    Some(infix) => listed.split_once(infix).unwrap_or_default(),
                    None if split_version(listed).1.is_some() => continue,
                    None => listed.split_at(listed.find('-').unwrap_or(listed.len())),
                };
                let Some(version) = version
                    .parse()
                    .ok()
                    .filter(|version| range.contains(version))
                else {
                    continue;
                };
                let module = ModuleName::new(name, &version, level.as_ref(), suffix);
                if let Some(&known) = self.by_module.get(&module) {
                    found.push(known);
                } else if self
                    .tree
                    .shared_receipt(&module)
                    .is_ok_and(|receipt| receipt.is_none())
                    && let Some(external) = self.adopt(&module, &version, level.as_ref())?
                {
                    found.push(self.add_external(external));
                }
            }
        }
        Ok(found)
    }
}
