//! From what a user typed to the module that they mean.

use super::Session;
use crate::error::{Error, Result};
use crate::recipe::{Catalog, has_recipe_extension};
use crate::spec::ModuleName;

impl Session<'_> {
    /// A recipe, `NAME/VERSION`, or `NAME` when only one version of it `fits`.
    pub(super) fn module_named(
        &self,
        text: &str,
        fits: &dyn Fn(&ModuleName) -> bool,
    ) -> Result<Option<ModuleName>> {
        if has_recipe_extension(text) {
            let mut specs =
                self.specs(&mut Catalog::new(self.settings, self.easyblocks)?, &[text.into()])?;
            return Ok(specs.pop().map(|(_, spec)| spec.module_name()).filter(fits));
        }
        let (name, version) =
            text.split_once('/').map_or((text, None), |(name, version)| (name, Some(version)));
        let Ok(name) = name.parse() else { return Ok(None) };
        let known: std::collections::BTreeSet<_> =
            self.tree.traces(&name).into_iter().chain(self.tree.unfinished_builds(&name)).collect();
        let mut found: Vec<_> = known
            .into_iter()
            .filter(|module| {
                version.is_none_or(|version| *module.version == *version) && fits(module)
            })
            .collect();
        if found.len() > 1 {
            let names: Vec<String> = found.iter().map(ToString::to_string).collect();
            return Err(Error::request(format!("`{text}` has several versions"))
                .help(format!("name one of: {}", names.join(", "))));
        }
        Ok(found.pop())
    }

    /// An install that cannot be read counts, so that its fault gets reported.
    pub(super) fn installed_module(&self, text: &str) -> Result<Option<ModuleName>> {
        self.module_named(text, &|module| !matches!(self.tree.receipt(module), Ok(None)))
    }

    /// One whose removal was interrupted counts too.
    pub(super) fn installed(&self, text: &str) -> Result<ModuleName> {
        let fits = |module: &ModuleName| {
            !matches!(self.tree.receipt(module), Ok(None)) || self.tree.is_interrupted(module)
        };
        self.module_named(text, &fits)?.ok_or_else(|| {
            let traces = self.tree.all_traces().into_iter().filter(fits);
            let known: Vec<String> = traces.map(|module| module.to_string()).collect();
            let error = Error::request(format!(
                "rbuild has not installed {text} in {}",
                self.settings.installpath.display()
            ));
            error
                .help("`rbuild list` shows what it has")
                .suggest(text, known.iter().map(String::as_str))
        })
    }
}
