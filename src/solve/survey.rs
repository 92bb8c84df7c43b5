//! The first choice for each requirement, with no search. That is all the choice an easyconfig has.

use std::sync::Arc;

use super::candidates::{Candidates, Id};
use super::{Gone, Package};
use crate::error::Result;
use crate::recipe::{Catalog, Recipe};
use crate::spec::{Requirement, Spec};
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
