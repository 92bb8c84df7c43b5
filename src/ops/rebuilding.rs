//! `--dependents` and `--stale`: which other installs a rebuild takes along, and from which recipes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::{ModuleName, Source};
use rbuild_plan::plan::Goal;
use rbuild_plan::recipe::{Origin, Tweak};
use rbuild_plan::solve::{LostDependencies, Pins, Solver};
use rbuild_plan::tree::Inventory;
use tempfile::TempDir;

use super::workspace::Chosen;
use super::{Invocation, Workspace, listing};
use crate::output::print_aside;
use crate::verify::dependents::bound_to_tool;

/// How far a rebuild reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Named,
    /// The named recipes and all above them.
    Dependents,
    /// All that is stale and all above it. Named recipes only narrow the search to their graph.
    Stale,
}

/// The installs that a rebuild takes along.
pub struct TakenAlong {
    pub recipes: Vec<Chosen>,
    /// Each keeps the dependencies that it has.
    pub pins: Pins,
    /// Holds the copies of kept recipes, and the modules of builds that are not yet published.
    pub scratch: TempDir,
}

fn stale(ws: &Workspace) -> Result<Vec<ModuleName>> {
    if ws.asked.recipes.is_empty() {
        return listing::stale_modules(ws);
    }
    let plain = Workspace::new(
        Invocation {
            extent: Extent::Named,
            ..ws.asked.clone()
        },
        ws.cell.clone(),
        None,
    )?;
    let plan = plain.plan(Goal::Install)?;
    Ok(plan
        .items
        .iter()
        .filter(|item| !item.stale.is_empty())
        .filter_map(|item| item.package.module_name())
        .collect())
}

/// `start` and all above it. What was only built with a package turns stale with it, but goes on working unless it is bound to it.
fn above(ws: &Workspace, inventory: &Inventory, start: Vec<ModuleName>) -> BTreeSet<ModuleName> {
    let mut open = start;
    let mut all = BTreeSet::new();
    while let Some(module) = open.pop() {
        if all.insert(module.clone()) {
            open.extend_from_slice(inventory.direct_dependents(&module));
            if ws.asked.extent == Extent::Stale {
                open.extend_from_slice(inventory.built_with(&module));
            } else {
                open.extend(
                    bound_to_tool(&ws.tree, inventory, &module, |other| all.contains(other))
                        .into_iter()
                        .map(|(user, _)| user),
                );
            }
        }
    }
    all
}

impl TakenAlong {
    pub fn find(ws: &Workspace) -> Result<Self> {
        let inventory = Inventory::read(&ws.tree)?;
        let scratch = files::scratch()?;
        let is_stale_only = ws.asked.extent == Extent::Stale;
        let stale = if is_stale_only {
            stale(ws)?
        } else {
            Vec::new()
        };
        ws.with_chosen(
            &ws.asked.recipes,
            LostDependencies::Rebuild.into(),
            |mut solver, named| {
                let modules = Vec::from_iter(named.iter().map(|chosen| chosen.spec.module_name()));
                let mut recipes = Vec::new();
                let mut pins = Pins::new();
                for module in above(
                    ws,
                    &inventory,
                    if is_stale_only {
                        stale
                    } else {
                        modules.clone()
                    },
                ) {
                    let receipt = inventory.receipt(&module);
                    let found = match modules.iter().position(|listed| *listed == module) {
                        Some(_) if !is_stale_only => continue,
                        Some(at) => Some(named[at].clone()),
                        None => recipe_of(ws, &mut solver, &module, receipt, scratch.path())
                            .map_err(|error| error.about(&module))?,
                    };
                    if found.is_none() {
                        print_aside(format!(
                            "warning: no recipe gives {module}, so it stays as it is"
                        ));
                    }
                    recipes.extend(found);
                    let links = receipt.iter().flat_map(|receipt| {
                        receipt
                            .dependencies
                            .iter()
                            .chain(&receipt.build_dependencies)
                    });
                    let label = |link: &rbuild_model::receipt::Link| match &link.target {
                        rbuild_model::receipt::Target::Module(module) => module.to_string(),
                        rbuild_model::receipt::Target::External(external) => external.label(),
                    };
                    pins.insert(module.to_string(), links.map(label).collect());
                }
                Ok(Self {
                    recipes,
                    pins,
                    scratch,
                })
            },
        )
    }
}

/// One within reach, or else the copy that the install has kept.
fn recipe_of(
    ws: &Workspace,
    solver: &mut Solver,
    module: &ModuleName,
    receipt: Option<&Receipt>,
    scratch: &Path,
) -> Result<Option<Chosen>> {
    let mut found = solver.catalog.giving(module)?;
    if let (None, Some(receipt)) = (&found, receipt) {
        found = solver.vary_like(&receipt.spec)?;
    }
    if let Some((spec, recipe)) = found {
        return Ok(Some(Chosen { recipe, spec }));
    }
    let Some(file) = copy_kept_recipe(ws, module, receipt, scratch)? else {
        return Ok(None);
    };
    let (variants, carried, toolchain) = match receipt.map(|receipt| &receipt.spec) {
        Some(spec) => (
            spec.variants.iter().cloned().collect(),
            spec.carried.clone(),
            Some(spec.toolchain.clone()),
        ),
        None => Default::default(),
    };
    // Its toolchain may have been the site's default at the time.
    for tweak in [
        Tweak::default(),
        Tweak {
            toolchain,
            ..Tweak::default()
        },
    ] {
        let recipe = solver.catalog.load(&Origin::File(file.clone()), &tweak)?;
        let spec = solver.vary(&recipe, &carried, &variants)?;
        if spec.module_name() == *module {
            receipt
                .iter()
                .try_for_each(|receipt| link_sources(receipt, files::parent(&file)))?;
            return Ok(Some(Chosen { recipe, spec }));
        }
    }
    Ok(None)
}

/// With the patches that lie beside it.
fn copy_kept_recipe(
    ws: &Workspace,
    module: &ModuleName,
    receipt: Option<&Receipt>,
    scratch: &Path,
) -> Result<Option<PathBuf>> {
    let records = ws.tree.prefix(module).join(if receipt.is_some() {
        RECORDS
    } else {
        "easybuild"
    });
    let folder = scratch.join("recipes").join(module.to_string());
    files::create_folder(&folder)?;
    let mut recipe = None;
    for entry in files::entries(&records) {
        let copy = folder.join(entry.file_name().unwrap_or_default());
        let is_patch = receipt.is_some_and(|receipt| {
            receipt
                .spec
                .patches
                .iter()
                .any(|patch| entry.ends_with(&patch.file))
        });
        if !is_patch
            && ws
                .asked
                .abilities
                .has_recipe_extension(&entry.to_string_lossy())
        {
            files::copy(&entry, recipe.insert(copy))?;
        } else {
            files::link(&copy, &entry)?;
        }
    }
    Ok(recipe)
}

/// Puts the very files that the install was built from beside its kept recipe.
fn link_sources(receipt: &Receipt, folder: &Path) -> Result<()> {
    let sources = receipt.spec.parts().flat_map(|part| &part.sources);
    for source in sources {
        let name = source.file_name();
        let used = receipt
            .sources
            .iter()
            .find(|used| Path::new(&name).ends_with(&used.file));
        let unchanged = used.and_then(|used| {
            let path = Path::new(used.path.as_ref()?);
            (files::sha256_of_file(path).ok()? == used.sha256).then_some(path)
        });
        match (unchanged, source) {
            (Some(path), _) if !name.contains("://") => files::link(&folder.join(&name), path)?,
            (None, Source::Folder(folder)) => {
                let error = Error::request(format!(
                    "the copy of its source folder `{}` is gone",
                    folder.path
                ));
                return Err(error.help("name its recipe too, or put that on --robot-paths"));
            }
            _ => {}
        }
    }
    Ok(())
}
