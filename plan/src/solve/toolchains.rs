//! What a toolchain is made of, read from its recipe, its receipt or its module.

use std::collections::VecDeque;
use std::sync::Arc;

use rbuild_model::error::Result;
use rbuild_model::spec::{Name, Provider, Requirement, Toolchain};

use super::candidates::Solver;
use crate::toolchain::{Composition, Family, Kind, MPI_PACKAGES, split_version};
use crate::tree::ModuleText;

/// What a toolchain's module loads, and the toolchains that those were built with.
#[derive(Default)]
struct Contents {
    parts: Vec<Toolchain>,
    built_with: Vec<Toolchain>,
}

fn part_of(requirement: &Requirement) -> Option<Toolchain> {
    let suffix = requirement.versionsuffix.as_deref().unwrap_or_default();
    let version = format!("{}{suffix}", requirement.version.exact()?)
        .parse()
        .ok()?;
    Some(Toolchain {
        name: requirement.name.clone(),
        version,
    })
}

impl Solver<'_> {
    /// The system's has no chain and no parts.
    pub fn composition(&mut self, toolchain: Option<&Toolchain>) -> Result<Arc<Composition>> {
        let Some(toolchain) = toolchain else {
            return Ok(Arc::default());
        };
        if let Some(known) = self.compositions.get(toolchain) {
            return Ok(known.clone());
        }
        let mut composition = Composition {
            chain: vec![toolchain.clone()],
            ..Composition::default()
        };
        let mut open = VecDeque::from([toolchain.clone()]);
        let mut seen = Contents::default();
        while let Some(current) = open.pop_front() {
            let contents = self.contents(&current)?;
            if current == *toolchain {
                composition.parts.clone_from(&contents.parts);
            }
            seen.parts.extend(contents.parts.iter().cloned());
            seen.built_with.extend(contents.built_with);
            let below: Vec<Name> = match Kind::of(&current) {
                Some(kind) => kind.below().collect(),
                None => contents
                    .parts
                    .iter()
                    .filter(|part| Kind::of(part).is_some())
                    .map(|part| part.name.clone())
                    .collect(),
            };
            for name in below {
                let named = seen
                    .parts
                    .iter()
                    .chain(&seen.built_with)
                    .find(|part| part.name == name);
                // gompi/2025b goes with foss/2025b, whose module never names it.
                let shares_version =
                    Kind::named(&name).is_some_and(|kind| !kind.is_compiler()) && &*name != "NVHPC";
                let same = shares_version.then(|| Toolchain {
                    name: name.clone(),
                    version: current.version.clone(),
                });
                let is_new = composition.chain.iter().all(|known| known.name != name);
                if is_new && let Some(next) = named.cloned().or(same) {
                    composition.chain.push(next.clone());
                    open.push_back(next);
                }
            }
        }
        let is_compiler = |part: &&Toolchain| {
            Kind::of(part).map_or(Family::named(&part.name).is_some(), Kind::is_compiler)
        };
        let compiler = composition
            .chain
            .iter()
            .chain(&seen.parts)
            .find(is_compiler);
        composition.compiler = Some(compiler.unwrap_or(toolchain).clone());
        let has_mpi = Kind::of(toolchain).is_none_or(Kind::has_mpi);
        let mut mpis = seen
            .parts
            .iter()
            .chain([toolchain])
            .filter(|part| has_mpi && MPI_PACKAGES.contains(&&*part.name));
        composition.mpi = mpis
            .find(|part| Some(*part) != composition.compiler.as_ref())
            .cloned();
        Ok(self
            .compositions
            .entry(toolchain.clone())
            .or_insert(composition.into())
            .clone())
    }

    fn contents(&mut self, toolchain: &Toolchain) -> Result<Contents> {
        let module = toolchain.module_name();
        let mut contents = Contents::default();
        let address = self
            .settings
            .module_naming_scheme
            .address(&module, &Composition::default());
        let requested = self
            .by_module
            .get(&module)
            .and_then(|&id| self.packages[id].facts().ok());
        let listed = match requested {
            Some(spec) => Some(spec.dependencies.clone()),
            // A site's GCC is what its module says, not what the built-in recipe would give.
            None => self
                .catalog
                .giving(&module)?
                .filter(|(_, recipe)| {
                    recipe.origin.folder().is_some() || self.tree.foreign_module(&address).is_none()
                })
                .map(|(spec, _)| spec.dependencies.clone()),
        };
        let installed = || {
            self.tree
                .receipt(&module)
                .ok()
                .flatten()
                .map(|receipt| receipt.spec.dependencies)
        };
        if let Some(requirements) = listed.or_else(installed) {
            for requirement in &requirements {
                contents.parts.extend(part_of(requirement));
                if let Provider::Toolchain(Some(toolchain)) = &requirement.provider {
                    contents.built_with.push(toolchain.clone());
                }
            }
            return Ok(contents);
        }
        let text = self
            .tree
            .foreign_module(&address)
            .and_then(|foreign| ModuleText::read(&foreign.file));
        for loaded in text.iter().flat_map(|text| &text.loads) {
            let Some((name, version)) = loaded.split_once('/') else {
                continue;
            };
            let (version, built_with) = split_version(version.trim_start_matches('.'));
            if let (Ok(name), Ok(version)) = (name.parse(), version.parse()) {
                contents.parts.push(Toolchain { name, version });
            }
            contents.built_with.extend(built_with);
        }
        Ok(contents)
    }
}
