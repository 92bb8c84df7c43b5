//! One package of a plan, before or after that is carried out.

use std::sync::Arc;

use rbuild_model::error::Error;
use rbuild_model::receipt::{CheckResult, Ladder, Receipt};
use rbuild_model::spec::{HandOver, Name};
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Item, Plan, Task};
use rbuild_plan::plan::{Method, PerItem};
use rbuild_plan::solve::{Need, Package};
use rbuild_plan::tree::ModuleText;
use rbuild_probe::measurement::{Measurement, Summary};
use serde::Serialize;

use super::commands::StepCommands;
use crate::build::{Outcome, Status};
use crate::fetch;

#[derive(Serialize)]
pub struct PackageEntry {
    pub name: String,
    pub version: String,
    pub module: String,
    pub action: &'static str,
    #[serde(flatten)]
    pub place: Option<Place>,
    #[serde(flatten)]
    pub ending: Ending,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<StepCommands>>,
    #[serde(skip)]
    pub task: Task,
}

/// What a plan says about a package.
#[derive(Serialize)]
pub struct Place {
    pub prefix: Option<String>,
    pub recipe: Option<String>,
    pub dependencies: Vec<String>,
    pub build_dependencies: Vec<String>,
    pub load: Option<Vec<String>>,
    /// The lines for a shell that lead there.
    pub module_commands: Option<Vec<String>>,
    pub built_by: Option<String>,
    pub handed_over_for: Vec<String>,
    pub unsupported: Vec<String>,
    pub stale: Vec<String>,
    pub host_group: Option<Name>,
    /// Where it comes from, and for which GPUs.
    #[serde(skip)]
    pub source: String,
    /// In a hierarchy, its level and its name there.
    #[serde(skip)]
    pub in_level: Option<String>,
    #[serde(skip)]
    pub is_requested: bool,
}

pub struct Ending {
    pub outcome: Outcome,
    /// The receipt of an install that was left as it is.
    pub kept: Option<Arc<Receipt>>,
}

#[derive(Serialize)]
struct OutcomeKeys<'a> {
    status: &'static str,
    error: Option<&'a Error>,
    checks: &'a [CheckResult],
    ladder: Option<&'a Ladder>,
    benchmarks: &'a [Measurement],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    benchmark_summaries: Vec<Summary>,
    flaky_tests: &'a [String],
    tests_failed: bool,
    seconds: f64,
}

impl Serialize for Ending {
    fn serialize<S: serde::Serializer>(
        &self,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        let Self { outcome, kept } = self;
        let keys = OutcomeKeys {
            status: match outcome.status {
                Status::Planned => "planned",
                Status::Done => "done",
                Status::Failed(_) => "failed",
                Status::Skipped => "skipped",
            },
            error: outcome.failure(),
            checks: &outcome.checks,
            ladder: kept
                .as_ref()
                .map_or(outcome.ladder.as_ref(), |receipt| receipt.latest_ladder()),
            benchmarks: &outcome.measurements,
            benchmark_summaries: Summary::of_each_place(&outcome.measurements),
            flaky_tests: &outcome.flaky_tests,
            tests_failed: outcome.tests_failed,
            seconds: outcome.time.as_secs_f64(),
        };
        keys.serialize(serializer)
    }
}

fn hand_over(item: &Item) -> Option<&HandOver> {
    item.package.facts().ok()?.hand_over.as_deref()
}

fn built_by(item: &Item) -> Option<String> {
    match item.package.facts() {
        Ok(_) => Some(hand_over(item).map_or("rbuild".into(), |hand_over| hand_over.tool.clone())),
        Err(external) => Some(
            ModuleText::read(&external.adopted.as_ref()?.foreign.file)?
                .writer
                .into(),
        ),
    }
}

impl Place {
    /// For a package that is handed over: to whom, and why.
    pub fn who_and_why(&self) -> Option<String> {
        let tool = self
            .built_by
            .as_ref()
            .filter(|_| !self.handed_over_for.is_empty())?;
        Some(format!(
            "by {tool}, because rbuild lacks {}",
            self.handed_over_for.join(" and ")
        ))
    }
}

fn source_of(item: &Item) -> String {
    match (&item.package, item.package.recipe()) {
        _ if let Some(found) = item.task.cache_entry() => fetch::without_secrets(&found.cache),
        (package, None) if let Some(adopted) = package.adopted() => {
            adopted.foreign.file.display().to_string()
        }
        (Package::External(external), _) => external
            .prefix
            .as_ref()
            .map_or("a module of the site".into(), |prefix| {
                prefix.display().to_string()
            }),
        (_, Some((_, recipe))) => recipe.origin.to_string(),
        (_, None) => "its receipt".into(),
    }
}

impl PackageEntry {
    pub fn of(plan: &Plan, outcomes: Vec<Outcome>) -> Vec<Self> {
        let labels: PerItem<String> = plan.items.iter().map(|item| item.package.label()).collect();
        let entry = |(id, outcome): (ItemId, Outcome)| {
            let item = &plan.items[id];
            let needed = |need| item.needs(need).map(|at| labels[at].clone()).collect();
            let prefix = match item.package.facts() {
                Ok(spec) => Some(plan.tree.prefix(&spec.module_name())),
                Err(external) => external.prefix.clone(),
            };
            let targets = Some(plan.gpu_targets(id)).filter(|targets| !targets.is_empty());
            let own_name = item.address.as_ref().map(|address| address.name.clone());
            let place = Place {
                prefix: prefix.map(|path| path.display().to_string()),
                recipe: item
                    .package
                    .recipe()
                    .map(|(_, recipe)| recipe.origin.to_string()),
                dependencies: needed(Need::Run),
                build_dependencies: needed(Need::Build),
                load: own_name.map(|name| [plan.way_to(id), vec![name]].concat()),
                module_commands: item.requested.then(|| plan.module_commands(id)),
                built_by: built_by(item),
                handed_over_for: hand_over(item)
                    .map(|hand_over| hand_over.reasons.clone())
                    .unwrap_or_default(),
                unsupported: plan.gaps(id).iter().map(ToString::to_string).collect(),
                stale: item.stale.clone(),
                host_group: plan.settings.host_group.clone(),
                source: targets
                    .iter()
                    .fold(source_of(item), |text, all| format!("{text}, for {all}")),
                in_level: item
                    .address
                    .as_ref()
                    .filter(|address| !address.folder.is_empty())
                    .map(|address| format!("{} | {}", address.folder, address.name)),
                is_requested: item.requested,
            };
            let kept = match &item.package {
                Package::Installed { receipt, .. } if matches!(item.task, Task::Keep) => {
                    Some(receipt.clone())
                }
                _ => None,
            };
            Self {
                name: item.package.name().to_string(),
                version: item.package.version().to_string(),
                module: labels[id].clone(),
                action: match item.task {
                    _ if outcome.was_found_installed => "keep",
                    Task::External => "external",
                    Task::Keep => "keep",
                    Task::Install(Method::Restore(_)) => "restore",
                    Task::Install(_) => "build",
                    Task::Module | Task::Check | Task::Accept => "check",
                },
                place: Some(place),
                ending: Ending { outcome, kept },
                steps: None,
                task: item.task.clone(),
            }
        };
        plan.ids().zip(outcomes).map(entry).collect()
    }

    /// An MPI that rbuild did not build. `label` is its module or prefix.
    pub fn foreign(label: &str, outcome: Outcome) -> Self {
        let text = outcome.ladder.as_ref().map_or("", |ladder| &ladder.mpi);
        let mut words = text
            .split_whitespace()
            .map(|word| word.trim_start_matches('v'));
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Self {
            name: "MPI".into(),
            version: version.unwrap_or_default().into(),
            module: label.into(),
            action: "check",
            place: None,
            ending: Ending {
                outcome,
                kept: None,
            },
            steps: None,
            task: Task::Check,
        }
    }
}
