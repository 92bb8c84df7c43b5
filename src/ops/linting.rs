//! `rbuild lint`: what a reviewer would find in a recipe.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result, count};
use rbuild_model::files;
use rbuild_model::spec::conventions::Files;
use rbuild_model::spec::{Dialect, Spec};
use rbuild_plan::parallel;
use rbuild_plan::recipe::{Catalog, Origin, Recipe, Tweak, native};
use rbuild_plan::sources::listed_files;
use serde::Serialize;

use super::Workspace;
use super::editing::for_editing;
use crate::output::{Answer, Verbosity, print};

/// These blocks run the installed software themselves, or install none.
const NEEDING_NO_CHECK: [&str; 6] = ["Bundle", "Pip", "OpenMPI", "UCX", "UCC", "libfabric"];

#[derive(Serialize)]
pub struct Review {
    recipes: usize,
    findings: BTreeSet<Finding>,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Finding {
    file: String,
    rule: Rule,
    message: String,
}

#[derive(Clone, Copy, Serialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
enum Rule {
    Load,
    Conflict,
    Checksum,
    Licence,
    Check,
    MissingPatch,
    UnusedPatch,
    HostLibrary,
    Description,
}

impl Answer for Review {
    fn print_text(&self, verbosity: Verbosity) {
        for Finding { file, message, .. } in &self.findings {
            print(format!("{file}: {message}"));
        }
        if verbosity > Verbosity::Quiet {
            print(format!(
                "{} in {}",
                count(self.findings.len(), "finding"),
                count(self.recipes, "recipe")
            ));
        }
    }

    fn exit_code(&self) -> u8 {
        (!self.findings.is_empty()).into()
    }
}

fn licence_fault(spec: &Spec) -> Option<String> {
    let Some(expression) = &spec.licence else {
        return Some("it names no licence; add one, such as `licence = \"BSD-3-Clause\"`".into());
    };
    let cause = spdx::Expression::parse(expression).err()?;
    Some(format!(
        "`{expression}` is no SPDX expression ({}); see https://spdx.org/licenses",
        cause.reason
    ))
}

fn has_running_check(spec: &Spec) -> bool {
    let sanity = &spec.sanity;
    let by_block = match spec.dialect {
        Dialect::Native => NEEDING_NO_CHECK.contains(&&*spec.easyblock),
        // EasyBuild's blocks bring checks of their own, and its reviewers ask for paths.
        _ => {
            spec.easyblock != "eb.ConfigureMake" && spec.easyblock != "eb.CMakeMake"
                || !sanity.files.is_empty()
                || !sanity.dirs.is_empty()
        }
    };
    by_block || sanity.mpi || !sanity.commands.is_empty() || !sanity.programs.is_empty()
}

fn of_spec(spec: &Spec) -> impl Iterator<Item = (Rule, String)> {
    let is_open = |pattern: &&String| pattern.trim_start_matches("lib").starts_with('*');
    let open = spec.sanity.system_libraries.iter().find(is_open);
    let is_native = spec.dialect == Dialect::Native;
    // Any dependency or toolchain may bring one.
    let may_have_mpi = !spec.dependencies.is_empty() || spec.toolchain.is_some() || spec.sanity.mpi;
    let on_ranks = spec
        .sanity
        .programs
        .iter()
        .find(|program| program.mpi && !may_have_mpi);
    let faults = [
        (Rule::Check, on_ranks.map(|program| format!("{} has `mpi = true`, and nothing brings an MPI; add `dependencies.MPI`", program.file_name()))),
        (Rule::Licence, licence_fault(spec).filter(|_| is_native)),
        (Rule::Check, (!has_running_check(spec)).then(|| "no check runs what it installs; add `commands` or `programs` under [sanity]".into())),
        (Rule::HostLibrary, open.filter(|_| is_native).map(|pattern| format!("`{pattern}` lets it link any library of the host; name each in `system-libraries`, or make it a dependency"))),
        (Rule::Description, spec.description.trim().is_empty().then(|| "it has no `description` for `module whatis`".into())),
    ];
    faults
        .into_iter()
        .filter_map(|(rule, fault)| Some((rule, fault?)))
}

fn of_files(ws: &Workspace, recipe: &Recipe) -> Vec<(Rule, String)> {
    let is_missing = |name: &String| !name.contains("{{") && recipe.sibling(name).is_none();
    let missing = |name: &str| {
        (
            Rule::MissingPatch,
            format!("the patch {name} is not beside it"),
        )
    };
    let conditional = native::conditional_patches(recipe).into_iter();
    let mut found = Vec::from_iter(conditional.filter(is_missing).map(|name| missing(&name)));
    for file in listed_files(recipe, &ws.settings) {
        let name = file.archive.local_name();
        if file.is_own_patch() {
            let is_there = recipe.sibling(name).is_some()
                || file.locator.unchecked_file(&file.archive).is_ok();
            found.extend((!is_there).then(|| missing(name)));
        } else if file.archive.accepted().is_empty()
            && (!file.archive.urls.is_empty()
                || recipe.plain.conventions().files == Files::Fetched
                || recipe.sibling(name).is_none())
        {
            found.push((
                Rule::Checksum,
                format!("{name} has no checksum; --inject-checksums adds it"),
            ));
        }
    }
    found
}

/// The patches in a folder that none of its recipes names, under any condition.
fn unused_patches(folder: &Path, catalog: &Catalog) -> Vec<PathBuf> {
    let mut entries = files::entries(&Path::new(".").join(folder));
    let is_patch = |path: &PathBuf| {
        path.extension()
            .is_some_and(|ending| ending == "patch" || ending == "diff")
    };
    if !entries.iter().any(is_patch) {
        return Vec::new();
    }
    let recipes = entries.iter().filter(|path| {
        catalog
            .site
            .abilities
            .has_recipe_extension(&path.to_string_lossy())
    });
    let mut named = String::new();
    for path in recipes {
        named += &std::fs::read_to_string(path).unwrap_or_default();
        // A template may make up the name.
        let loaded = catalog.load(&Origin::File(path.clone()), &Tweak::default());
        let specs = loaded
            .iter()
            .flat_map(|recipe| recipe.specs())
            .flat_map(|spec| spec.parts());
        named.extend(
            specs
                .flat_map(|spec| &spec.patches)
                .map(|patch| &*patch.file),
        );
    }
    entries.retain(|path| {
        is_patch(path)
            && path
                .file_name()
                .is_some_and(|name| !named.contains(&*name.to_string_lossy()))
    });
    entries
}

fn unloadable(file: String, error: &Error) -> Finding {
    let message = error.to_string().trim_start_matches("error: ").into();
    Finding {
        file,
        rule: Rule::Load,
        message,
    }
}

pub fn lint(ws: Workspace) -> Result<Review> {
    let ws = &for_editing(ws);
    let mut catalog = ws.catalog()?;
    catalog.site.needs_checksums = false;
    let mut origins = Vec::new();
    for named in &ws.asked.recipes {
        match (named.is_dir(), named.is_file()) {
            (true, _) => origins.extend(Catalog::list(named, ws.asked.abilities)),
            (_, true) => origins.push(Origin::File(named.clone())),
            _ => origins.push(
                catalog
                    .open(std::slice::from_ref(named), &Tweak::default())?
                    .remove(0)
                    .origin
                    .clone(),
            ),
        }
    }
    if origins.is_empty() {
        return Err(Error::request("there is no recipe in there")
            .help("name recipes, or folders that hold some"));
    }
    let mut findings = BTreeSet::new();
    let mut names = BTreeSet::new();
    let loaded = parallel::map(&origins, |origin| catalog.load(origin, &Tweak::default()));
    for (origin, loaded) in origins.iter().zip(loaded) {
        let file = origin.to_string();
        match loaded {
            Ok(recipe) => {
                names.insert(recipe.plain.name.to_lowercase());
                let faults = recipe
                    .specs()
                    .flat_map(|spec| of_spec(spec))
                    .chain(of_files(ws, &recipe));
                let is_never_built = recipe.specs().all(|spec| spec.conflict.is_some());
                let conflict = recipe.plain.conflict.iter().filter(|_| is_never_built);
                let faults = faults.chain(
                    conflict
                        .map(|why| (Rule::Conflict, format!("it can never be built here: {why}"))),
                );
                findings.extend(faults.map(|(rule, message)| Finding {
                    file: file.clone(),
                    rule,
                    message,
                }));
            }
            Err(error) => _ = findings.insert(unloadable(file, &error)),
        }
    }
    let has_whole_folders = ws.asked.recipes.iter().any(|named| named.is_dir());
    for folder in BTreeSet::from_iter(origins.iter().filter_map(Origin::folder)) {
        for patch in unused_patches(&folder, &catalog) {
            let name = patch.file_name().unwrap_or_default().to_string_lossy();
            // Among the recipes of other packages, only a patch's name tells whose it is.
            if has_whole_folders
                || Catalog::list(&Path::new(".").join(&folder), ws.asked.abilities).len() == 1
                || names
                    .iter()
                    .any(|package| name.to_lowercase().starts_with(package))
            {
                let message =
                    "no recipe beside it uses this patch; list it under `patches`, or delete it if no hook needs it"
                        .into();
                findings.insert(Finding {
                    file: folder.join(&*name).display().to_string(),
                    rule: Rule::UnusedPatch,
                    message,
                });
            }
        }
    }
    Ok(Review {
        recipes: origins.len(),
        findings,
    })
}
