//! What can be answered without a search: the specs of the requests, and first choices.

use std::collections::BTreeSet;
use std::sync::Arc;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{Name, Requirement, Spec};

use super::Package;
use super::candidates::{Id, Solver};
use super::variants::is_among;
use crate::recipe::Recipe;

impl Solver<'_> {
    /// Each recipe's spec with those of `variants` that it can have. Each has to fit some recipe.
    pub fn vary_requests(
        &mut self,
        recipes: &[Arc<Recipe>],
        variants: &BTreeSet<Name>,
    ) -> Result<Vec<Arc<Spec>>> {
        let specs = recipes
            .iter()
            .map(|recipe| self.vary(recipe, variants, &BTreeSet::new()));
        let specs = specs.collect::<Result<Vec<_>>>()?;
        let is_used = |variant: &&Name| {
            specs
                .iter()
                .any(|spec| is_among(variant, spec.features.iter().chain(&spec.carried)))
        };
        let Some(unused) = variants.iter().find(|variant| !is_used(variant)) else {
            return Ok(specs);
        };

        let known: Vec<&str> = recipes
            .iter()
            .flat_map(|recipe| recipe.variant_names())
            .map(|name| &**name)
            .collect();
        let files: Vec<String> = recipes
            .iter()
            .map(|recipe| recipe.origin.file_name())
            .collect();
        let error = Error::request(format!(
            "there is no variant `{unused}` in {}",
            files.join(" or ")
        ));
        let specialist = specs
            .iter()
            .find_map(|spec| self.specialist(spec, unused).ok()?);
        Err(match specialist {
            Some(other) => error.help(format!("build {}", other.origin.file_name())),
            None if known.is_empty() => {
                error.help("no dependency has it either; leave out --variant")
            }
            None => error
                .help(format!("the variants are: {}", known.join(", ")))
                .suggest(unused, known),
        })
    }

    pub fn package(&self, id: Id) -> &Package {
        &self.packages[id]
    }

    /// That is all the choice that a requirement which names its module has.
    pub fn first_choice(
        &mut self,
        wanted: &Requirement,
        asker: &Spec,
        recipe: &Recipe,
    ) -> Result<Option<&Package>> {
        Ok(self
            .options(wanted, asker, recipe)?
            .first()
            .map(|&id| self.package(id)))
    }

    /// Each package that it needs, or the requirement that nothing meets.
    pub fn first_dependencies(&mut self, id: Id) -> Result<Vec<std::result::Result<Id, String>>> {
        let wants = self.wants(id)?;
        Ok(wants
            .iter()
            .map(|want| {
                want.options
                    .first()
                    .copied()
                    .ok_or_else(|| want.requirement.to_string())
            })
            .collect())
    }
}
