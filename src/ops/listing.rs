//! `rbuild list`.

use std::collections::HashSet;
use std::path::PathBuf;

use indicatif::HumanBytes;
use rbuild_model::error::{Error, Result, first_few};
use rbuild_model::receipt::{Ladder, Receipt, Verification};
use rbuild_model::spec::{ModuleName, Name, Version};
use rbuild_plan::parallel;
use rbuild_plan::plan::Item;
use rbuild_plan::recipe::Catalog;
use rbuild_plan::tree::{Linked, Tree};
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, Verbosity, outcome, print, print_aside};
use crate::publish;
use crate::report::software;

/// The state of an install that could not be held against its recipe.
const UNKNOWN: &str = "unknown";

#[derive(Serialize)]
pub struct Installs {
    installs: Vec<Install>,
    #[serde(skip)]
    tree: PathBuf,
}

#[derive(Serialize)]
struct Install {
    module: String,
    state: &'static str,
    detail: String,
    built_by: String,
    /// The packages that its module loads.
    loads: Vec<String>,
    /// `None` where there is no receipt to read.
    #[serde(flatten)]
    facts: Option<Facts>,
}

#[derive(Serialize)]
struct Facts {
    name: Name,
    version: Version,
    stale: Vec<String>,
    bytes: u64,
    installed_at: String,
    ladder: Option<Ladder>,
    verifications: Vec<Verification>,
    requested: bool,
    has_previous: bool,
}

impl Answer for Installs {
    fn print_text(&self, _: Verbosity) {
        let width = self
            .installs
            .iter()
            .map(|install| install.module.len())
            .max()
            .unwrap_or(0);
        for Install {
            module,
            state,
            detail,
            built_by,
            facts,
            ..
        } in &self.installs
        {
            let size = facts
                .as_ref()
                .map(|facts| HumanBytes(facts.bytes).to_string())
                .unwrap_or_default();
            let rung = facts.as_ref().and_then(|facts| facts.ladder.as_ref()?.rung);
            let mut notes = Vec::from_iter(rung.map(|rung| format!("reached \"{rung}\"")));
            notes.extend((built_by != "rbuild").then(|| format!("built by {built_by}")));
            notes.extend((!detail.is_empty()).then(|| detail.clone()));
            print(
                format!(
                    "{module:<width$}  {size:>10}  {state:<11}  {}",
                    notes.join("; ")
                )
                .trim_end(),
            );
        }
        if self.installs.is_empty() {
            print_aside(format!("no such install is in {}", self.tree.display()));
        }
    }
}

pub fn list(ws: &Workspace, pattern: Option<&str>) -> Result<Installs> {
    let ws = &ws.at_rest();
    let tree = &ws.tree;
    let mut readable = Vec::new();
    let mut installs = Vec::new();
    let pattern = pattern.unwrap_or_default().to_lowercase();
    let is_listed = |module: &ModuleName| module.to_string().to_lowercase().contains(&pattern);
    let traces = Vec::from_iter(tree.all_traces().into_iter().filter(is_listed));
    let receipts = parallel::map(&traces, |module| tree.shared_receipt(module));
    for (module, receipt) in traces.into_iter().zip(receipts) {
        match receipt {
            Ok(Some(receipt)) if receipt.spec.module_name() == module => readable.push(module),
            // A group's rebuild of another tool's install waits for no job, and that install is still live.
            Ok(None)
                if ws.tree.candidate(&module).is_ok_and(|found| {
                    found.is_some_and(|candidate| candidate.published.is_none())
                }) =>
            {
                let detail =
                    "it gets its module once it passes on its own hosts; see `rbuild job status`"
                        .into();
                installs.push(Install {
                    module: module.to_string(),
                    state: "held",
                    detail,
                    built_by: "rbuild".into(),
                    loads: Vec::new(),
                    facts: None,
                });
            }
            Ok(_) => {}
            Err(Error {
                message: detail, ..
            }) => {
                installs.push(Install {
                    module: module.to_string(),
                    state: "unreadable",
                    detail,
                    built_by: "rbuild".into(),
                    loads: Vec::new(),
                    facts: None,
                });
            }
        }
    }
    add_installs(ws, &readable, &ws.catalog()?, &mut installs);
    let listed = HashSet::<_>::from_iter(installs.iter().map(|install| install.module.clone()));
    for (module, all) in tree.modules_of_others() {
        let is_new = is_listed(&module) && !listed.contains(&module.to_string());
        let other = all.first().filter(|_| is_new);
        installs.extend(other.map(|other| describe_other(&module, other)));
    }
    installs.sort_by_cached_key(|install| install.module.to_lowercase());
    Ok(Installs {
        installs,
        tree: ws.settings.installpath.clone(),
    })
}

pub(super) fn stale_modules(ws: &Workspace) -> Result<Vec<ModuleName>> {
    let is_stale = |install: &Install| {
        install
            .facts
            .as_ref()
            .is_some_and(|facts| !facts.stale.is_empty())
    };
    let installs = list(ws, None)?.installs;
    let unknown = installs.iter().filter(|install| install.state == UNKNOWN);
    let unknown = Vec::from_iter(unknown.map(|install| install.module.clone()));
    if !unknown.is_empty() {
        print_aside(format!(
            "warning: these cannot be judged, and `rbuild list` says why: {}",
            first_few(&unknown, 20).join(", ")
        ));
    }
    let stale = HashSet::<_>::from_iter(
        installs
            .into_iter()
            .filter(is_stale)
            .map(|install| install.module),
    );
    Ok(ws
        .tree
        .all_traces()
        .into_iter()
        .filter(|module| stale.contains(&module.to_string()))
        .collect())
}

/// The list for a site's users, of what they can load.
#[derive(Serialize)]
pub struct SoftwareList {
    software: Vec<software::Software>,
    #[serde(skip)]
    text: String,
}

impl Answer for SoftwareList {
    fn print_text(&self, _: Verbosity) {
        print(self.text.trim_end());
    }
}

pub fn for_users(
    ws: &Workspace,
    pattern: Option<&str>,
    format: software::PageFormat,
) -> Result<SoftwareList> {
    let ws = &ws.at_rest();
    let works = |install: &Install| !["broken", "unreadable", "held"].contains(&install.state);
    let working = HashSet::<_>::from_iter(
        list(ws, pattern)?
            .installs
            .into_iter()
            .filter(works)
            .map(|install| install.module),
    );
    let software = software::entries(&ws.tree, |module| working.contains(&module.to_string()));
    Ok(SoftwareList {
        text: software::render(&software, format)?,
        software,
    })
}

/// Halves a set that cannot be planned, until each install that is at fault stands alone.
fn add_installs(ws: &Workspace, modules: &[ModuleName], catalog: &Catalog, all: &mut Vec<Install>) {
    let without_recipes = || Catalog::without_recipes(&ws.settings, ws.asked.abilities);
    let planned = match (ws.plan_checks(modules, catalog), modules) {
        // A recipe that is broken today hides only whether its install is stale.
        (Err(_), [_]) => ws.plan_checks(modules, &without_recipes()),
        (planned, _) => planned,
    };
    match (planned, modules) {
        (Ok(plan), _) => {
            let requested = Vec::from_iter(plan.items.iter().filter(|item| item.requested));
            let described = |item: &&Item| {
                let receipt = item.package.receipt()?;
                Some(describe(
                    plan.tree,
                    receipt,
                    &item.stale,
                    item.unjudged.as_deref(),
                ))
            };
            all.extend(parallel::map(&requested, described).into_iter().flatten());
        }
        (Err(error), [only]) => {
            let detail = error
                .details
                .first()
                .unwrap_or(&error.message)
                .trim_end_matches([':', ' ']);
            let receipt = ws.tree.receipt(only).ok().flatten();
            let detail = format!("{detail}; see `rbuild verify {only}`");
            all.extend(receipt.map(|receipt| Install {
                state: "broken",
                detail,
                ..describe(&ws.tree, &receipt, &[], None)
            }));
        }
        (Err(_), _) => modules
            .chunks(modules.len().div_ceil(2).max(1))
            .for_each(|half| add_installs(ws, half, catalog, all)),
    }
}

fn describe(tree: &Tree, receipt: &Receipt, stale: &[String], unjudged: Option<&str>) -> Install {
    let module = receipt.spec.module_name();
    let failed = receipt
        .verifications
        .iter()
        .find(|later| later.failure.is_some());
    let (state, detail) = match (tree.lost_dependencies(receipt).next(), failed) {
        _ if publish::is_locked(tree, &module) => {
            ("busy", "another rbuild is working on it".into())
        }
        (Some(dependency), _) => ("broken", format!("its dependency {dependency} is gone")),
        _ if let Some(root) = tree.moved_from(receipt) => (
            "broken",
            format!(
                "the tree has been moved, and its module leads to {}",
                root.display()
            ),
        ),
        _ if !tree.is_published(receipt) => (
            "interrupted",
            "build it again, or run `rbuild clean`".into(),
        ),
        (_, Some(failed)) => ("broken", outcome::verified(failed)),
        _ if !stale.is_empty() => ("stale", format!("changed: {}", stale.join(", "))),
        _ if let Some(why) = unjudged => (UNKNOWN, format!("it may be stale: {why}")),
        _ => ("ok", String::new()),
    };
    let facts = Facts {
        name: module.name.clone(),
        version: receipt.spec.version.clone(),
        stale: stale.into(),
        bytes: receipt.bytes,
        installed_at: receipt.installed_at.clone(),
        ladder: receipt.latest_ladder().cloned(),
        verifications: receipt.verifications.clone(),
        requested: !tree.dependency_mark(&module).exists(),
        has_previous: tree.previous(&module).exists(),
    };
    let built_by = receipt
        .spec
        .hand_over
        .as_ref()
        .map_or("rbuild".into(), |hand_over| {
            format!("{}, for rbuild", hand_over.tool)
        });
    let loads = receipt.run_modules().map(ToString::to_string).collect();
    Install {
        module: module.to_string(),
        state,
        detail,
        built_by,
        loads,
        facts: Some(facts),
    }
}

/// With no receipt, only its module and its folder can be looked at.
fn describe_other(module: &ModuleName, Linked { text, needs }: &Linked) -> Install {
    let (state, detail) = match text.root.as_ref().filter(|root| !root.exists()) {
        Some(root) => ("broken", format!("{} is gone", root.display())),
        None => ("unchecked", String::new()),
    };
    let loads = needs.iter().map(ToString::to_string).collect();
    Install {
        module: module.to_string(),
        state,
        detail,
        built_by: text.writer.into(),
        loads,
        facts: None,
    }
}
