//! The compiler family of a toolchain, for a recipe with a condition on that.

use std::collections::{HashSet, VecDeque};

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{Spec, Toolchain};

use super::{Catalog, Origin, Site, Tweak};
use crate::toolchain::{Family, GCC, Kind};

impl Site<'_> {
    pub(super) fn family_of(&self, toolchain: Option<&Toolchain>) -> Result<&'static Family> {
        let Some(toolchain) = toolchain else {
            return Ok(&GCC);
        };
        let by_name = Kind::of(toolchain).map(Kind::family);
        match (by_name.or(Family::named(&toolchain.name)), self.catalog) {
            (Some(family), _) => Ok(family),
            (None, Some(catalog)) => catalog.family_within(toolchain),
            (None, None) => Ok(&GCC),
        }
    }
}

impl Catalog<'_> {
    /// That of the topmost compiler in a bundle, as a plan would find it.
    fn family_within(&self, toolchain: &Toolchain) -> Result<&'static Family> {
        // Read without a catalog, a part of the toolchain cannot lead back here.
        let read = |origin: Origin| origin.load(&self.site, &Tweak::default()).ok();
        let Some(top) = self.may_give(&toolchain.module_name()).find_map(read) else {
            return Err(Error::request(format!(
                "rbuild cannot tell which compilers {toolchain} has"
            ))
            .help("put its recipe on --robot-paths"));
        };
        let mut open = VecDeque::from([top.plain]);
        let mut seen = HashSet::new();
        while let Some(spec) = open.pop_front() {
            let parts = spec.dependencies.iter().map(|part| &part.name);
            if let Some(family) = Spec::names(&spec)
                .chain(parts)
                .find_map(|name| Family::named(name))
            {
                return Ok(family);
            }
            for part in spec
                .dependencies
                .iter()
                .filter(|part| seen.insert(part.name.clone()))
            {
                let recipe = self
                    .may_provide(&part.name, &part.version)
                    .into_iter()
                    .find_map(read);
                open.extend(recipe.map(|recipe| recipe.plain));
            }
        }
        Ok(&GCC)
    }
}
