//! The commands that only answer a question.

use std::path::PathBuf;

use regex::RegexBuilder;
use serde_json::json;

use super::Session;
use crate::build::Outcome;
use crate::error::{Error, Result};
use crate::plan::Goal;
use crate::recipe::{Catalog, has_recipe_extension};
use crate::report::{self, graph, print, print_aside};
use crate::solve::{self, Need, Package, Request, Stance, Survey};
use crate::spec::{ModuleName, Provider, Requirement};

impl Session<'_> {
    pub(super) fn search(&self, pattern: &str) -> Result<()> {
        let compile = |pattern: &str| RegexBuilder::new(pattern).case_insensitive(true).build();
        let regex = compile(pattern).map_err(|cause| {
            Error::request(format!("`{pattern}` is no regular expression"))
                .details([cause.to_string()])
        })?;
        let catalog = Catalog::new(self.settings, self.easyblocks)?;
        let named = catalog.matching(&|name| regex.is_match(name)).into_iter();
        let found: Vec<_> = named.filter(Catalog::is_recipe).collect();
        if self.args.wants_json() {
            let entries = found.iter().map(|origin| {
                json!({ "file": origin.file_name(), "path": origin.folder().map(|_| origin.to_string()) })
            });
            print(
                json!({ "format": report::json::FORMAT, "recipes": entries.collect::<Vec<_>>() }),
            );
        } else if found.is_empty() {
            print_aside(format!("no recipe's file name matches `{pattern}`"));
        } else {
            print(found.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
        }
        Ok(())
    }

    /// A recipe whose graph has no solution here can still be shown, with its requirements as written.
    pub(super) fn show(&self, recipes: &[PathBuf]) -> Result<()> {
        let mut catalog = Catalog::new(self.settings, self.easyblocks)?;
        let specs = self.specs(&mut catalog, recipes)?;
        let mut survey = Survey::new(&catalog, self.tree);
        for (recipe, spec) in specs {
            let request = [Request::Recipe {
                recipe: recipe.clone(),
                spec: spec.clone(),
                stance: Stance::Replace,
            }];
            let solve = || {
                solve::solve(&request, &catalog, self.settings, self.tree, solve::Gone::Missing)
                    .ok()
            };
            let solution = std::cell::LazyCell::new(solve);
            let mut resolve = |need: Need, wanted: &Requirement| {
                if wanted.provider == Provider::Compatible {
                    let chosen = solution
                        .as_ref()
                        .and_then(|solution| solution.chosen_for_request(need, wanted));
                    return chosen.map_or_else(
                        || format!("{}/{}", wanted.name, wanted.version),
                        Package::label,
                    );
                }
                // There is nothing to choose, and one that is not found has the name that was looked for first.
                let toolchain = if let Provider::Toolchain(own) = &wanted.provider {
                    own
                } else {
                    &spec.toolchain
                };
                let suffix = wanted.versionsuffix.as_deref().unwrap_or_default();
                let sought = || {
                    ModuleName::new(
                        &wanted.name,
                        &wanted.version.to_string(),
                        toolchain.as_ref(),
                        suffix,
                    )
                    .to_string()
                };
                let name = survey
                    .choice(wanted, &spec, &recipe)
                    .ok()
                    .flatten()
                    .map_or_else(sought, Package::label);
                let is_hidden = wanted.hidden || self.settings.hide_deps.contains(&wanted.name);
                if is_hidden { name.replacen('/', "/.", 1) } else { name }
            };
            let shown = report::json::recipe(&recipe, &spec, &mut resolve);
            if self.args.wants_json() { print(shown) } else { report::text::recipe(&shown) }
        }
        Ok(())
    }

    pub(super) fn graph(&self, recipes: &[PathBuf], as_dot: bool) -> Result<()> {
        let plan = self.plan(recipes, Goal::Install)?;
        match (self.args.wants_json(), as_dot) {
            (true, _) => {
                let outcomes = vec![Outcome::default(); plan.items.len()];
                print(report::json::document(report::json::packages(&plan, &outcomes)));
            }
            (_, true) => graph::dot(&plan),
            _ => graph::tree(&plan),
        }
        Ok(())
    }

    pub(super) fn why(&self, name: &str, recipes: &[PathBuf]) -> Result<()> {
        if let [last] = recipes
            && has_recipe_extension(name)
            && let Some(last) = last.to_str().filter(|last| !has_recipe_extension(last))
        {
            return self.why(last, &[name.into()]);
        }
        let plan = self.plan(recipes, Goal::Install)?;
        let mut answers = Vec::new();
        for (at, item) in plan.items.iter().enumerate() {
            let label = item.package.label();
            if label == name
                || item.package.names().iter().any(|own| own.eq_ignore_ascii_case(name))
            {
                answers.push((label, item.requested, graph::reasons(&plan, at)));
            }
        }
        if answers.is_empty() {
            let known = plan.items.iter().flat_map(|item| item.package.names()).map(|own| &**own);
            let error = Error::request(format!("`{name}` is not in this graph"))
                .help("`rbuild graph` lists it all");
            return Err(error.suggest(name, known));
        }
        if self.args.wants_json() {
            let packages = answers.iter().map(|(label, requested, reasons)| {
                let askers = reasons.iter().map(|graph::Reason { chain, dependency }| {
                    let is_build = dependency.need == Need::Build;
                    json!({ "chain": chain, "requirement": dependency.requirement.to_string(), "build": is_build })
                });
                json!({ "module": label, "requested": requested, "askers": askers.collect::<Vec<_>>() })
            });
            print(json!({ "format": report::json::FORMAT, "why": packages.collect::<Vec<_>>() }));
            return Ok(());
        }
        for (label, requested, reasons) in answers {
            print(format!("{label}{}", if requested { " was requested" } else { "" }));
            for graph::Reason { chain, dependency } in reasons {
                let when = if dependency.need == Need::Build { " to build" } else { "" };
                print(format!("  {} needs {}{when}", chain.join(" -> "), dependency.requirement));
            }
        }
        Ok(())
    }
}
