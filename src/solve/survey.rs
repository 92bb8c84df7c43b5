//! The first choice for each requirement, with no search. That is all the choice an easyconfig has.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::candidates::{Candidates, Id};
use super::variants::is_among;
use super::{Gone, Package};
use crate::error::{Error, Result};
use crate::recipe::{Catalog, Recipe};
use crate::spec::{Name, Requirement, Spec};
use crate::tree::Tree;

pub struct Survey<'a>(Candidates<'a>);

impl<'a> Survey<'a> {
    pub fn new(catalog: &'a Catalog<'a>, tree: &'a Tree) -> Self {
        Self(Candidates::new(catalog, catalog.site.settings, tree, Gone::Missing.into()))
    }

    pub fn add(&mut self, recipe: &Arc<Recipe>) -> Result<Id> {
        self.0.add_spec(&recipe.plain, recipe)
    }

    pub fn at_own_level(&mut self, recipe: Arc<Recipe>) -> Result<Arc<Recipe>> {
        self.0.at_own_level(recipe)
    }

    /// Each recipe's spec with those of `variants` that it can have. Each has to fit some recipe.
    pub fn vary(
        &mut self,
        recipes: &[Arc<Recipe>],
        variants: &BTreeSet<Name>,
    ) -> Result<Vec<Arc<Spec>>> {
        let specs = recipes.iter().map(|recipe| self.0.vary(recipe, variants, &BTreeSet::new()));
        let specs = specs.collect::<Result<Vec<_>>>()?;
        let is_used = |variant: &&Name| {
            specs.iter().any(|spec| is_among(variant, spec.features.iter().chain(&spec.carried)))
        };
        let Some(unused) = variants.iter().find(|variant| !is_used(variant)) else {
            return Ok(specs);
        };

        let known: Vec<&str> =
            recipes.iter().flat_map(|recipe| recipe.variant_names()).map(|name| &**name).collect();
        let files: Vec<String> = recipes.iter().map(|recipe| recipe.origin.file_name()).collect();
        let error =
            Error::request(format!("there is no variant `{unused}` in {}", files.join(" or ")));
        let specialist = specs.iter().find_map(|spec| self.0.specialist(spec, unused).ok()?);
        Err(match specialist {
            Some(other) => error.help(format!("build {}", other.origin.file_name())),
            None if known.is_empty() => {
                error.help("no dependency has it either; leave out --variant")
            }
            None => {
                error.help(format!("the variants are: {}", known.join(", "))).suggest(unused, known)
            }
        })
    }

    pub fn package(&self, id: Id) -> &Package {
        &self.0.packages[id]
    }

    pub fn choice(
        &mut self,
        wanted: &Requirement,
        asker: &Spec,
        recipe: &Recipe,
    ) -> Result<Option<&Package>> {
        Ok(self.0.options(wanted, asker, recipe)?.first().map(|&id| self.package(id)))
    }

    /// Each package that it needs, or the requirement that nothing meets.
    pub fn dependencies(&mut self, id: Id) -> Result<Vec<std::result::Result<Id, String>>> {
        let wants = self.0.wants(id)?;
        Ok(wants
            .iter()
            .map(|want| want.options.first().copied().ok_or_else(|| want.requirement.to_string()))
            .collect())
    }
}
