//! `convert` and `coverage`: the commands for a site's easyconfigs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_easybuild::{Proof, proofs};
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::coverage::{self, Coverage, Unreadable};
use rbuild_plan::recipe::{Catalog, gaps};
use rbuild_plan::solve::LostDependencies;
use serde::Serialize;

use super::Workspace;
use super::workspace::Chosen;
use crate::output::{Answer, Verbosity, print, print_aside};

/// Of each list, unless `-v` asks for all.
const NAMES_IN_A_LINE: usize = 5;
const SHOWN: usize = 20;

#[derive(Serialize)]
pub struct Converted {
    recipes: Vec<Conversion>,
    #[serde(skip)]
    is_written: bool,
}

#[derive(Serialize)]
struct Conversion {
    file: String,
    toml: String,
    path: Option<String>,
}

impl Answer for Converted {
    fn print_text(&self, _: Verbosity) {
        self.recipes
            .iter()
            .filter(|_| !self.is_written)
            .for_each(|converted| print(converted.toml.trim_end()));
    }
}

pub fn convert(mut ws: Workspace, output: Option<&Path>) -> Result<Converted> {
    if ws.asked.recipes.len() > 1 && output.is_none() && !ws.asked.printer.is_json {
        return Err(
            Error::request("several recipes cannot share standard output")
                .help("name a folder with --output"),
        );
    }
    // The site's overrides go on applying to the converted recipe.
    ws.settings.overrides.clear();
    ws.settings.hand_over = false;
    ws.asked.variants.clear();
    let converted = ws.with_chosen(
        &ws.asked.recipes,
        LostDependencies::Rebuild.into(),
        |solver, chosen| {
            let convert = |Chosen { recipe, .. }| {
                let text = rbuild_easybuild::convert(&recipe, &solver.catalog.site)?;
                for gap in gaps(&recipe.plain, &solver.catalog.site) {
                    print_aside(format!(
                        "warning: rbuild lacks {gap}, and only an easyconfig can be handed to EasyBuild, so keep {}",
                        recipe.origin
                    ));
                }
                let ModuleName { name, version } = recipe.plain.module_name();
                let path = output.map(|folder| folder.join(format!("{name}-{version}.toml")));
                if let Some(path) = path
                    .as_ref()
                    .filter(|path| files::is_present(path) && !ws.asked.force)
                {
                    return Err(Error::request(format!("{} exists", path.display()))
                        .help("--force replaces it"));
                }
                Ok((recipe, text, path))
            };
            chosen.into_iter().map(convert).collect::<Result<Vec<_>>>()
        },
    )?;
    let mut recipes = Vec::new();
    for (recipe, toml, path) in converted {
        if let Some(path) = path.as_ref().filter(|_| !ws.asked.dry_run) {
            files::write_atomically(path, &toml)?;
            for patch in recipe.plain.parts().flat_map(|part| &part.patches) {
                let copy = path.with_file_name(&*patch.file);
                let bytes = recipe
                    .origin
                    .sibling(&patch.file)
                    .filter(|_| !files::is_present(&copy));
                bytes.map_or(Ok(()), |bytes| files::write_atomically(&copy, bytes))?;
            }
            ws.asked.printer.remark(format!("wrote {}", path.display()));
        }
        let path = path.map(|path| path.display().to_string());
        recipes.push(Conversion {
            file: recipe.origin.file_name(),
            toml,
            path,
        });
    }
    Ok(Converted {
        recipes,
        is_written: output.is_some() && !ws.asked.dry_run,
    })
}

#[derive(Serialize)]
pub struct Covered {
    #[serde(flatten)]
    coverage: Coverage,
    proofs: BTreeMap<String, Proof>,
}

pub fn coverage(mut ws: Workspace, folders: &[PathBuf]) -> Result<Covered> {
    ws.settings.hand_over = false;
    ws.settings
        .robot_paths
        .splice(0..0, folders.iter().filter(|path| path.is_dir()).cloned());
    let folders = if folders.is_empty() {
        &ws.settings.robot_paths
    } else {
        folders
    };
    let origins: Vec<_> = folders
        .iter()
        .flat_map(|folder| Catalog::list(folder, ws.asked.abilities))
        .collect();
    if let Some(absent) = folders.iter().find(|folder| !folder.exists()) {
        return Err(Error::request(format!(
            "there is no folder {}",
            absent.display()
        )));
    } else if origins.is_empty() {
        return Err(
            Error::request("there is no recipe to look at").help("name a folder of easyconfigs")
        );
    }
    Ok(Covered {
        coverage: coverage::measure(&origins, &ws.catalog()?, &ws.tree),
        proofs: proofs(),
    })
}

impl Answer for Covered {
    fn print_text(&self, verbosity: Verbosity) {
        let Self { coverage, proofs } = self;
        let most = if verbosity == Verbosity::Verbose {
            usize::MAX
        } else {
            SHOWN
        };
        let list = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                print(format!("\n{title}"));
                lines.iter().take(most).for_each(print);
            }
            if lines.len() > most {
                print(format!("and {} more; -v lists all", lines.len() - most));
            }
        };
        print(format!("{:>7}  recipes", coverage.files));
        print(format!("{:>7}  load", coverage.loaded));
        print(format!(
            "{:>7}  use only easyblocks and parameters that rbuild has",
            coverage.supported
        ));
        print(format!(
            "{:>7}  are buildable natively with their whole closure, given the modules that are there",
            coverage.buildable
        ));
        print(format!(
            "{:>7}  more need EasyBuild for at least one package, which rbuild then hands over",
            coverage.need_hand_over
        ));
        if coverage.beyond_easybuild > 0 {
            print(format!(
                "{:>7}  more need an easyblock that your EasyBuild lacks too",
                coverage.beyond_easybuild
            ));
        }
        print("         (that says nothing of whether they have been built)");

        let unreadable = coverage
            .unreadable
            .iter()
            .map(|Unreadable { file, error }| {
                let line = error
                    .location
                    .as_ref()
                    .map(|at| format!(":{}", at.position().0))
                    .unwrap_or_default();
                format!("  {file}{line}: {}", error.message)
            });
        list("These do not load:", unreadable.collect());
        let mut unresolved = Vec::from_iter(&coverage.unresolved);
        unresolved.sort_by_key(|(_, recipes)| std::cmp::Reverse(**recipes));
        list(
            "holds up  no recipe or module for (see --robot-paths)",
            unresolved
                .iter()
                .map(|(what, recipes)| format!("{recipes:>8}  {what}"))
                .collect(),
        );
        let unlocks = coverage.unlocks.iter().map(|unlock| {
            format!(
                "{:>7}  {:>8}  {:>14}  {}",
                unlock.used_by, unlock.holds_up, unlock.buildable_after, unlock.lacks
            )
        });
        list(
            "used by  holds up  then buildable  rbuild lacks",
            unlocks.collect(),
        );

        for (proof, how) in [
            (
                Proof::Built,
                "built a real package, and were compared with EasyBuild's",
            ),
            (
                Proof::Compared,
                "were only compared with EasyBuild's, on toy or skeleton sources",
            ),
        ] {
            let names = Vec::from_iter(
                proofs
                    .iter()
                    .filter(|(_, level)| **level == proof)
                    .map(|(name, _)| &**name),
            );
            print(format!("\n{} easyblocks {how}:", names.len()));
            names
                .chunks(NAMES_IN_A_LINE)
                .for_each(|line| print(format!("  {}", line.join(" "))));
        }
    }
}
