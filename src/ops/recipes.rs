//! `-S` and `rbuild show`: finding recipes, and what they say.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Address;
use rbuild_model::spec::late::Bindings;
use rbuild_model::spec::{
    EASYBUILD, InnerPath, ModuleName, Name, Provider, Requirement, Sha256, Source, Suffix, Version,
};
use rbuild_plan::recipe::Origin;
use rbuild_plan::solve::{IfInstalled, LostDependencies, Need, Package, Request, Solver};
use regex::RegexBuilder;
use serde::Serialize;
use serde_json::{Value, json};

use super::Workspace;
use super::workspace::Chosen;
use crate::output::{Answer, Verbosity, print, print_aside};

#[derive(Serialize)]
pub struct Matches {
    recipes: Vec<Match>,
    #[serde(skip)]
    pattern: String,
}

#[derive(Serialize)]
struct Match {
    file: String,
    /// `None` for one that is built in.
    path: Option<String>,
    #[serde(skip)]
    origin: Origin,
}

impl Answer for Matches {
    fn print_text(&self, _: Verbosity) {
        if self.recipes.is_empty() {
            return print_aside(format!("no recipe's file name matches `{}`", self.pattern));
        }
        print(
            self.recipes
                .iter()
                .map(|found| found.origin.to_string())
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }
}

pub fn search(ws: &Workspace, pattern: &str) -> Result<Matches> {
    let regex = RegexBuilder::new(pattern)
        .case_insensitive(true)
        .build()
        .map_err(|cause| {
            Error::request(format!("`{pattern}` is no regular expression"))
                .details([cause.to_string()])
        })?;
    let found = ws
        .catalog()?
        .search(&|name| regex.is_match(name))
        .into_iter();
    let recipes = found.map(|origin| Match {
        file: origin.file_name(),
        path: origin.folder().map(|_| origin.to_string()),
        origin,
    });
    Ok(Matches {
        recipes: recipes.collect(),
        pattern: pattern.into(),
    })
}

#[derive(Serialize)]
pub struct Shown {
    file: String,
    name: Name,
    version: Version,
    versionsuffix: Suffix,
    toolchain: Release,
    easyblock: Option<String>,
    module: String,
    sources: Vec<String>,
    extensions: Vec<Release>,
    dependencies: Vec<String>,
    builddependencies: Vec<String>,
    description: String,
    homepage: String,
    moduleclass: Name,
    provides: BTreeSet<Name>,
    features: BTreeSet<Name>,
    variants: Vec<Name>,
    sha256: IndexMap<String, Option<Sha256>>,
    patches: Vec<InnerPath>,
    options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    licence: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deprecated: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conflict: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extends: Vec<String>,
    /// For a recipe that extends another, the text of a single file that says the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    merged: Option<String>,
}

#[derive(Serialize)]
struct Release {
    name: String,
    version: String,
}

/// The keys that the text has, in order.
const TOLD: &str = "file extends description homepage licence deprecated conflict easyblock moduleclass provides features variants \
    sources patches dependencies builddependencies options";

impl Answer for Shown {
    fn print_text(&self, _: Verbosity) {
        let plain = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), |text| text.trim().into())
        };
        print(&self.module);
        let all = json!(self);
        for key in TOLD.split(' ') {
            let lines: Vec<String> = match &all[key] {
                Value::Array(items) => items.iter().map(plain).collect(),
                Value::Object(table) => table
                    .iter()
                    .map(|(name, value)| format!("{name} = {value}"))
                    .collect(),
                Value::Null => Vec::new(),
                value => plain(value).lines().map(String::from).collect(),
            };
            for (number, line) in lines.iter().enumerate() {
                print(format!(
                    "  {:<18} {line}",
                    if number == 0 { key } else { "" }
                ));
            }
        }
        if let Some(merged) = &self.merged {
            print(format!(
                "\n# {} with all that it extends\n{}",
                self.file,
                merged.trim_end()
            ));
        }
    }
}

pub fn show(ws: &Workspace) -> Result<Vec<Shown>> {
    ws.with_chosen(
        &ws.asked.recipes,
        LostDependencies::Rebuild.into(),
        |mut solver, all| {
            let show = |Chosen { recipe, spec }| {
                let spec = solver.to_build(&spec, &recipe);
                describe(&mut solver, &Chosen { recipe, spec })
            };
            Ok(all.into_iter().map(show).collect())
        },
    )
}

/// A recipe whose graph has no solution here can still be shown, with its requirements as written.
fn describe(solver: &mut Solver, chosen @ Chosen { recipe, spec }: &Chosen) -> Shown {
    let for_dependency = Solver::new(solver.catalog, &solver.tree, LostDependencies::Rebuild);
    let request = Request::Recipe {
        recipe: recipe.clone(),
        spec: spec.clone(),
        if_installed: IfInstalled::Replace,
    };
    let solution = std::cell::LazyCell::new(|| for_dependency.solve(&[request]).ok());
    let mut modules = |need, all: &[Requirement]| {
        let module = |wanted: &Requirement| match wanted.provider {
            Provider::Compatible => {
                let found = solution
                    .as_ref()
                    .and_then(|solution| solution.chosen_for_request(need, wanted));
                found.map_or_else(
                    || format!("{}/{}", wanted.name, wanted.version),
                    Package::label,
                )
            }
            _ => named_module(solver, wanted, chosen),
        };
        let mut modules: Vec<String> = all.iter().map(module).collect();
        modules.sort();
        modules
    };
    let sums = spec
        .parts()
        .flat_map(|part| &part.sources)
        .filter_map(|source| match source {
            Source::Archive(archive) => Some((archive.local_name().into(), archive.sha256.clone())),
            Source::Git(_) | Source::Folder(_) => None,
        });
    let release = |name: &str, version: &str| Release {
        name: name.into(),
        version: version.into(),
    };
    let own_sources = spec
        .sources
        .iter()
        .filter(|source| !source.is_vendored_crate());
    Shown {
        file: recipe.origin.file_name(),
        name: spec.name.clone(),
        version: spec.version.clone(),
        versionsuffix: spec.versionsuffix.clone(),
        toolchain: spec
            .toolchain
            .as_ref()
            .map_or(release("system", "system"), |toolchain| {
                release(&toolchain.name, &toolchain.version)
            }),
        easyblock: (spec.easyblock != EASYBUILD).then(|| spec.block_label()),
        module: Address::flat(&spec.module_name())
            .hidden(spec.module.hidden)
            .name,
        sources: own_sources.map(Source::file_name).collect(),
        extensions: spec
            .extensions
            .iter()
            .map(|part| release(part.true_name(), &part.version))
            .collect(),
        dependencies: modules(Need::Run, &spec.dependencies),
        builddependencies: modules(Need::Build, &spec.build_dependencies),
        description: spec.description.clone(),
        homepage: spec.homepage.clone(),
        moduleclass: spec.moduleclass.clone(),
        provides: spec.provides.clone(),
        features: spec.features.clone(),
        variants: recipe.variant_names().cloned().collect(),
        sha256: sums.collect(),
        patches: spec
            .patches
            .iter()
            .map(|patch| patch.file.clone())
            .collect(),
        options: Bindings::default().value(&spec.options),
        licence: spec.licence.clone(),
        deprecated: spec.deprecated.clone(),
        conflict: spec.conflict.clone(),
        extends: recipe.bases.iter().map(ToString::to_string).collect(),
        merged: (!recipe.bases.is_empty()).then(|| recipe.document.whole_text().into()),
    }
}

/// There is nothing to choose, and one that is not found has the name that was looked for first.
fn named_module(
    solver: &mut Solver,
    wanted: &Requirement,
    Chosen { recipe, spec }: &Chosen,
) -> String {
    let toolchain = if let Provider::Toolchain(toolchain) = &wanted.provider {
        toolchain
    } else {
        &spec.toolchain
    };
    let version = wanted.version.to_string();
    let suffix = wanted.versionsuffix.as_deref().unwrap_or_default();
    let sought = || ModuleName::new(&wanted.name, &version, toolchain.as_ref(), suffix).to_string();
    let name = solver
        .first_choice(wanted, spec, recipe)
        .ok()
        .flatten()
        .map_or_else(sought, Package::label);
    let is_hidden = wanted.hidden
        || solver
            .settings
            .hidden_names()
            .any(|name| *name == wanted.name);
    if is_hidden {
        name.replacen('/', "/.", 1)
    } else {
        name
    }
}
