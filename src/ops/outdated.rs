//! `rbuild outdated`: the installs that have a newer recipe or a deprecated one.

use std::collections::HashSet;

use rbuild_model::error::{Result, first_few};
use rbuild_model::spec::{ModuleName, Name, Version};
use rbuild_plan::parallel;
use rbuild_plan::recipe::Catalog;
use rbuild_plan::tree::Inventory;
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, Verbosity, print, print_aside};

#[derive(Serialize)]
pub struct Outdated {
    outdated: Vec<Install>,
}

#[derive(Serialize)]
struct Install {
    module: String,
    newer: Option<Release>,
    /// What its recipe or a stack says.
    deprecated: Option<String>,
    /// All that loads it.
    dependents: Vec<String>,
}

#[derive(Serialize)]
struct Release {
    version: Version,
    recipe: String,
    /// Whether any module of that version is in the tree.
    installed: bool,
}

impl Answer for Outdated {
    fn print_text(&self, _: Verbosity) {
        let width = self
            .outdated
            .iter()
            .map(|install| install.module.len())
            .max()
            .unwrap_or(0);
        for install in &self.outdated {
            let newer = install
                .newer
                .as_ref()
                .map(|release| match release.installed {
                    true => format!("{} is installed too", release.version),
                    false => format!("{} is in {}", release.version, release.recipe),
                });
            let deprecated = install
                .deprecated
                .as_ref()
                .map(|why| format!("deprecated: {why}"));
            let users = (!install.dependents.is_empty()).then(|| {
                format!(
                    "loaded by {}",
                    first_few(&install.dependents, 10).join(", ")
                )
            });
            let labels = [&*install.module].into_iter().chain(std::iter::repeat(""));
            for (label, line) in labels.zip([newer, deprecated, users].into_iter().flatten()) {
                print(format!(
                    "{label:<width$}  {}",
                    line.replace(char::is_control, " ")
                ));
            }
        }
        if self.outdated.is_empty() {
            print_aside("no install has a newer recipe or a deprecated one");
        }
    }
}

/// The newest release beyond it, and why its recipe is deprecated. `installed` has every release in the tree.
fn examine(
    catalog: &Catalog,
    installed: &HashSet<(&Name, &Version)>,
    module: &ModuleName,
    version: &Version,
) -> Result<(Option<Release>, Option<String>)> {
    // Most recipes of a name are older, and need not be read. A path tells a version up to its first dash.
    let start = version
        .split('-')
        .next()
        .and_then(|start| start.parse::<Version>().ok());
    let oldest = start.iter().fold(version, Ord::min);
    let from_there = format!(">={oldest}").parse().unwrap_or_default();
    let mut recipes = catalog.providers(&module.name, &from_there)?;
    recipes.retain(|recipe| recipe.plain.name == module.name);
    let own = recipes
        .iter()
        .find(|recipe| recipe.plain.version == *version);
    let deprecated = own.and_then(|recipe| recipe.plain.deprecated.clone());
    recipes.retain(|recipe| {
        recipe.plain.version > *version
            && recipe.plain.deprecated.is_none()
            && recipe.plain.conflict.is_none()
    });
    // Of equals, the strongest on the search path.
    let newest = recipes
        .iter()
        .rev()
        .max_by_key(|recipe| &recipe.plain.version);
    let newer = newest.map(|recipe| Release {
        version: recipe.plain.version.clone(),
        recipe: recipe.origin.to_string(),
        installed: installed.contains(&(&module.name, &recipe.plain.version)),
    });
    Ok((newer, deprecated))
}

pub fn outdated(ws: &Workspace) -> Result<Outdated> {
    let inventory = Inventory::read(&ws.tree)?;
    let catalog = ws.catalog()?;
    let of_rbuild = inventory
        .modules()
        .filter_map(|module| Some((module, inventory.receipt(module)?.spec.version.clone())));
    let of_others = inventory
        .others()
        .iter()
        .filter_map(|(module, all)| Some((module, all.first()?.text.version.parse().ok()?)));
    let mut versions = Vec::from_iter(of_rbuild.chain(of_others));
    versions.sort_by_cached_key(|(module, _)| module.to_string().to_lowercase());
    versions.dedup_by_key(|(module, _)| *module);
    let installed = versions
        .iter()
        .map(|(module, version)| (&module.name, version))
        .collect();
    let notices = ws.tree.notices()?;
    let judge = |(module, version): &(&ModuleName, Version)| {
        let (newer, deprecated) = examine(&catalog, &installed, module, version)?;
        let deprecated = notices.get(&module.to_string()).cloned().or(deprecated);
        Result::Ok((newer.is_some() || deprecated.is_some()).then(|| {
            Install {
                module: module.to_string(),
                newer,
                deprecated,
                dependents: inventory
                    .dependents(module)
                    .iter()
                    .map(ToString::to_string)
                    .collect(),
            }
        }))
    };
    catalog.start_index();
    let mut outdated = Vec::new();
    for ((module, _), judged) in versions.iter().zip(parallel::map(&versions, judge)) {
        match judged {
            Ok(install) => outdated.extend(install),
            Err(error) => print_aside(format!(
                "warning: {module} cannot be judged: {}",
                error.message
            )),
        }
    }
    Ok(Outdated { outdated })
}
