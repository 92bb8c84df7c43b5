//! A node of the graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use rbuild_model::receipt::{Adopted, External, Receipt, Target};
use rbuild_model::spec::{ModuleName, Name, Provider, Requirement, Spec, Toolchain, Version};

use super::variants::is_among;
use crate::recipe::Recipe;

#[derive(Debug, Clone)]
pub enum Package {
    External(Arc<External>),
    /// Someone else's install, to be checked against a recipe.
    Foreign {
        external: Arc<External>,
        spec: Arc<Spec>,
        recipe: Arc<Recipe>,
    },
    /// Absent from the tree, or to be built again.
    New {
        spec: Arc<Spec>,
        recipe: Arc<Recipe>,
    },
    /// `current` is what its recipe says today, if one is within reach.
    Installed {
        receipt: Arc<Receipt>,
        current: Option<(Arc<Spec>, Arc<Recipe>)>,
    },
}

impl Package {
    /// What the package is, or will be once built. For an install, the receipt decides that.
    pub fn facts(&self) -> Result<&Spec, &External> {
        match self {
            Self::External(external) | Self::Foreign { external, .. } => Err(external),
            Self::New { spec, .. } => Ok(spec),
            Self::Installed { receipt, .. } => Ok(&receipt.spec),
        }
    }

    /// The spec and recipe as they are on disk now.
    pub fn recipe(&self) -> Option<(&Spec, &Recipe)> {
        match self {
            Self::New { spec, recipe }
            | Self::Foreign { spec, recipe, .. }
            | Self::Installed {
                current: Some((spec, recipe)),
                ..
            } => Some((spec, recipe)),
            _ => None,
        }
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Self::Installed { receipt, .. } => Some(receipt),
            _ => None,
        }
    }

    pub fn name(&self) -> &Name {
        self.facts()
            .map_or_else(|external| &external.name, |spec| &spec.name)
    }

    pub fn version(&self) -> &Version {
        self.facts()
            .map_or_else(|external| &external.version, |spec| &spec.version)
    }

    /// Its version under one of its names.
    pub fn version_as(&self, name: &Name) -> &Version {
        // An install may be older than what its recipe now says of that.
        let specs = self
            .recipe()
            .map(|(spec, _)| spec)
            .into_iter()
            .chain(self.facts().ok());
        let mut stated = specs.filter_map(|spec| spec.provided_versions.get(name));
        stated.next().unwrap_or(self.version())
    }

    /// Why it cannot be built, if it would have to be.
    pub fn conflict(&self) -> Option<&str> {
        match self {
            Self::New { spec, .. } => spec.conflict.as_deref(),
            _ => None,
        }
    }

    pub fn is_deprecated(&self) -> bool {
        self.recipe()
            .is_some_and(|(spec, _)| spec.deprecated.is_some())
    }

    pub fn features(&self) -> &BTreeSet<Name> {
        self.facts()
            .map_or_else(|external| &external.features, |spec| &spec.features)
    }

    pub fn carried(&self) -> impl Iterator<Item = &Name> {
        self.facts().into_iter().flat_map(|spec| &spec.carried)
    }

    /// Its own name, then the names that it provides.
    pub fn names(&self) -> Vec<&Name> {
        self.facts().map_or_else(
            |external| external.names().collect(),
            |spec| spec.names().collect(),
        )
    }

    pub fn adopted(&self) -> Option<&Adopted> {
        self.facts().err()?.adopted.as_deref()
    }

    pub fn module_name(&self) -> Option<ModuleName> {
        self.facts()
            .ok()
            .map(Spec::module_name)
            .or_else(|| Some(self.adopted()?.module.clone()))
    }

    pub fn toolchain(&self) -> Option<&Toolchain> {
        self.facts().map_or_else(
            |_| self.adopted()?.toolchain.as_ref(),
            |spec| spec.toolchain.as_ref(),
        )
    }

    pub fn suffix(&self) -> &str {
        self.facts()
            .map_or_else(External::suffix, |spec| &spec.versionsuffix)
    }

    pub fn is_unbuilt_built_in(&self) -> bool {
        matches!(self, Self::New { recipe, .. } if recipe.origin.folder().is_none())
    }

    pub fn is_alias(&self) -> bool {
        self.facts().is_ok_and(Spec::is_alias)
            || self
                .adopted()
                .is_some_and(|adopted| adopted.foreign.is_alias)
    }

    /// The names that no other package in its run-time graph may have. An alias shares its own
    /// with the package that it stands for.
    pub fn claims(&self) -> Vec<Name> {
        let alias = self
            .is_alias()
            .then(|| format!("{}-{}", self.name(), self.version()).parse().ok());
        alias.flatten().map_or_else(
            || self.names().into_iter().cloned().collect(),
            |provided| vec![provided],
        )
    }

    /// The name of its module.
    pub fn label(&self) -> String {
        self.facts()
            .map_or_else(External::label, |spec| spec.module_name().to_string())
    }

    pub fn target(&self) -> Target {
        match self.facts() {
            Ok(spec) => Target::Module(spec.module_name()),
            Err(external) => Target::External(external.clone()),
        }
    }

    /// Whether it meets all of `requirement` but the name.
    pub fn satisfies(&self, requirement: &Requirement) -> bool {
        let suffix = self.suffix();
        // So `--variant mpich` picks among the providers of MPI.
        let as_provider = Some(self.name()).filter(|name| **name != requirement.name);
        let has = |variant| {
            is_among(
                variant,
                self.features()
                    .iter()
                    .chain(self.carried())
                    .chain(as_provider),
            )
        };
        requirement
            .version
            .contains(self.version_as(&requirement.name))
            && requirement.features.is_subset(self.features())
            && requirement.variants.iter().all(has)
            && requirement
                .versionsuffix
                .as_ref()
                .is_none_or(|wanted| **wanted == *suffix)
            && match &requirement.provider {
                Provider::Toolchain(wanted) if self.module_name().is_some() => {
                    wanted.as_ref() == self.toolchain()
                }
                _ => true,
            }
    }
}
