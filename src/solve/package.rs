//! A node of the graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::host::External;
use crate::recipe::Recipe;
use crate::spec::{Name, Requirement, Spec, Version};
use crate::tree::{Receipt, Target};

#[derive(Debug, Clone)]
pub enum Package {
    External(Arc<External>),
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
            Self::External(external) => Err(external),
            Self::New { spec, .. } => Ok(spec),
            Self::Installed { receipt, .. } => Ok(&receipt.spec),
        }
    }

    /// The spec and recipe as they are on disk now.
    pub fn recipe(&self) -> Option<(&Spec, &Recipe)> {
        match self {
            Self::New { spec, recipe } | Self::Installed { current: Some((spec, recipe)), .. } => {
                Some((spec, recipe))
            }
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
        self.facts().map_or_else(|external| &external.name, |spec| &spec.name)
    }

    pub fn version(&self) -> &Version {
        self.facts().map_or_else(|external| &external.version, |spec| &spec.version)
    }

    pub fn features(&self) -> &BTreeSet<Name> {
        self.facts().map_or_else(|external| &external.features, |spec| &spec.features)
    }

    /// Its own name, then the names that it provides.
    pub fn names(&self) -> Vec<&Name> {
        self.facts()
            .map_or_else(|external| external.names().collect(), |spec| spec.names().collect())
    }

    /// The name of its module.
    pub fn label(&self) -> String {
        self.facts().map_or_else(External::label, |spec| spec.module_name().to_string())
    }

    pub fn target(&self) -> Target {
        match self.facts() {
            Ok(spec) => Target::Module(spec.module_name()),
            Err(external) => Target::External(external.clone()),
        }
    }

    /// Whether it meets all of `requirement` but the name.
    pub fn satisfies(&self, requirement: &Requirement) -> bool {
        let suffix = self.facts().map_or("", |spec| &spec.versionsuffix);
        requirement.version.contains(self.version())
            && requirement.features.is_subset(self.features())
            && requirement.versionsuffix.as_ref().is_none_or(|wanted| **wanted == *suffix)
    }
}
