//! The packages of a plan or of a whole run, as a table, a summary or JSON.

use std::collections::HashSet;

use indexmap::IndexMap;
use rbuild_model::error::{Result, count};
use rbuild_model::spec::Name;
use rbuild_plan::parallel;
use rbuild_plan::plan::{Goal, Plan, Task};
use serde::Serialize;

use super::commands::{self, StepCommands};
use super::package::{Ending, PackageEntry, Place};
use super::{Answer, Verbosity, bandwidths, outcome, print, print_aside};
use crate::build::{Outcome, Status, Switches};

/// What `-M`, `--check-conflicts` and `-x` change in the table of `-D`.
#[derive(Debug, Clone, Copy, Default)]
pub struct PlanView {
    pub missing_only: bool,
    pub conflicts_only: bool,
    pub with_commands: bool,
    pub switches: Switches,
}

/// The packages of one plan.
#[derive(Serialize)]
pub struct Listing {
    pub packages: Vec<PackageEntry>,
    #[serde(skip)]
    form: Form,
}

enum Form {
    /// `packages` and `width` count those that are left out too.
    Plan {
        packages: usize,
        width: usize,
    },
    /// Scripts read these two, so they have EasyBuild's words.
    Missing {
        packages: usize,
    },
    NoConflicts,
    Summary {
        only_checked: bool,
    },
    Csv,
}

fn width(packages: &[PackageEntry]) -> usize {
    packages
        .iter()
        .map(|entry| entry.module.len())
        .max()
        .unwrap_or(0)
}

impl Listing {
    pub fn planned(plan: &Plan, view: PlanView) -> Result<Self> {
        parallel::map(&Vec::from_iter(plan.ids()), |&id| plan.gaps(id).len());
        let mut packages = PackageEntry::of(plan, vec![Outcome::default(); plan.items.len()]);
        for (id, entry) in plan.ids().zip(&mut packages).filter(|_| view.with_commands) {
            entry.steps = Some(commands::steps(plan, id, view.switches)?);
        }
        let form = if view.conflicts_only {
            Form::NoConflicts
        } else if view.missing_only && !view.with_commands {
            Form::Missing {
                packages: packages.len(),
            }
        } else {
            Form::Plan {
                packages: packages.len(),
                width: width(&packages),
            }
        };
        packages.retain(|entry| !(view.missing_only && entry.task.is_idle()));
        Ok(Self { packages, form })
    }

    pub fn done(plan: &Plan, outcomes: Vec<Outcome>) -> Self {
        let only_checked = plan.goal == Goal::SanityCheckOnly;
        Self {
            packages: PackageEntry::of(plan, outcomes),
            form: Form::Summary { only_checked },
        }
    }

    pub fn foreign(label: &str, outcome: Outcome) -> Self {
        Self {
            packages: vec![PackageEntry::foreign(label, outcome)],
            form: Form::Summary { only_checked: true },
        }
    }

    /// As text, it then gives only its benchmarks.
    pub fn into_csv(self) -> Self {
        Self {
            form: Form::Csv,
            ..self
        }
    }

    fn outcomes(&self) -> impl Iterator<Item = &Outcome> {
        self.packages.iter().map(|entry| &entry.ending.outcome)
    }

    fn placed(&self) -> impl Iterator<Item = (&PackageEntry, &Place)> {
        self.packages
            .iter()
            .filter_map(|entry| Some((entry, entry.place.as_ref()?)))
    }

    fn print_plan(&self, packages: usize, width: usize) {
        let mut lines = Vec::new();
        for (
            PackageEntry {
                action,
                module,
                steps,
                ..
            },
            place,
        ) in self.placed()
        {
            lines.push(format!("{action:<8}  {module:<width$}  {}", place.source));
            lines.extend(
                place
                    .who_and_why()
                    .filter(|_| *action == "build")
                    .map(|reason| format!("{:<8}  {reason}", "")),
            );
            let Some(steps) = steps else { continue };
            lines.extend(
                place
                    .unsupported
                    .iter()
                    .map(|gap| format!("  rbuild lacks {gap}")),
            );
            for StepCommands { step, commands } in steps {
                lines.push(format!("  {step}:"));
                lines.extend(
                    commands
                        .iter()
                        .map(|command| format!("    {}", command.replace('\n', "\n      "))),
                );
            }
        }
        if !lines.is_empty() {
            print(lines.join("\n"));
        }
        let [builds, restores] = [Task::builds, Task::restores].map(|is_counted| {
            self.packages
                .iter()
                .filter(|entry| is_counted(&entry.task))
                .count()
        });
        let restores = if restores > 0 {
            format!(", {restores} to restore")
        } else {
            String::new()
        };
        print_aside(format!(
            "{builds} of {} to build{restores}",
            count(packages, "package")
        ));
        let lacking = self
            .placed()
            .filter(|(_, place)| !place.unsupported.is_empty())
            .count();
        if lacking > 0 {
            print_aside(format!(
                "warning: rbuild lacks something that {lacking} of them need; -x says what"
            ));
        }
    }

    fn print_missing(&self, packages: usize) {
        if self.packages.is_empty() {
            return print("\nNo missing modules!\n");
        }
        print(format!(
            "\n{} out of {packages} required modules missing:\n",
            self.packages.len()
        ));
        for (entry, place) in self.placed() {
            let file = place
                .recipe
                .as_deref()
                .unwrap_or_default()
                .rsplit(['/', ':'])
                .next()
                .unwrap_or_default();
            let module = place.in_level.as_ref().unwrap_or(&entry.module);
            print(format!("* {module} ({file})"));
        }
        print("");
    }

    fn print_summary(&self, only_checked: bool, verbosity: Verbosity) {
        let width = width(&self.packages);
        for PackageEntry {
            module,
            place,
            task,
            ending: Ending { outcome, kept },
            ..
        } in &self.packages
        {
            print(format!(
                "{module:<width$}  {}",
                outcome::result(task, outcome)
            ));
            place
                .iter()
                .flat_map(Place::who_and_why)
                .filter(|_| task.installs())
                .for_each(|reason| print(format!("  {reason}")));
            let is_requested = place.as_ref().is_some_and(|place| place.is_requested);
            // A ladder sums its checks up.
            let is_subject = only_checked && is_requested && outcome.ladder.is_none();
            outcome::details(outcome, is_subject || verbosity == Verbosity::Verbose);
            kept.iter()
                .for_each(|receipt| outcome::earlier_checks(receipt));
        }
        self.outcomes()
            .for_each(|outcome| bandwidths::table(&outcome.measurements));
        let is_done = self
            .outcomes()
            .all(|outcome| matches!(outcome.status, Status::Done));
        if is_done && !only_checked {
            let all = self
                .placed()
                .flat_map(|(_, place)| place.module_commands.iter().flatten());
            let mut lines = Vec::from_iter(all.map(String::as_str));
            let first = lines.first().copied().unwrap_or_default();
            lines.retain(|line| *line != first);
            print(format!("\n{first}\n{}", lines.join("\n")).trim_end());
        }
    }
}

impl Answer for Listing {
    fn print_text(&self, verbosity: Verbosity) {
        match &self.form {
            Form::Plan { packages, width } => self.print_plan(*packages, *width),
            Form::Missing { packages } => self.print_missing(*packages),
            Form::NoConflicts => print("\nNo conflicts detected!\n"),
            Form::Summary { .. } if verbosity == Verbosity::Quiet => {}
            Form::Summary { only_checked } => self.print_summary(*only_checked, verbosity),
            Form::Csv => bandwidths::csv(self.outcomes().flat_map(|outcome| &outcome.measurements)),
        }
    }

    fn exit_code(&self) -> u8 {
        self.outcomes()
            .any(|outcome| outcome.failure().is_some())
            .into()
    }
}

/// The packages of all cells. Their text was shown cell by cell.
#[derive(Serialize)]
pub struct Packages {
    packages: Vec<PackageEntry>,
    /// Each with the reason.
    skipped_host_groups: IndexMap<String, String>,
    #[serde(skip)]
    exit_code: u8,
}

impl Packages {
    pub fn new(skipped_host_groups: IndexMap<String, String>) -> Self {
        Self {
            packages: Vec::new(),
            skipped_host_groups,
            exit_code: 0,
        }
    }

    /// Whether the run has failed to install this module, or one below it.
    pub fn lacks(&self, module: &str, host_group: Option<&Name>) -> bool {
        self.packages.iter().any(|entry| {
            let group = entry
                .place
                .as_ref()
                .and_then(|place| place.host_group.as_ref());
            let has_failed = matches!(
                entry.ending.outcome.status,
                Status::Failed(_) | Status::Skipped
            );
            has_failed && entry.module == module && group == host_group
        })
    }

    /// One that several cells share is listed once.
    pub fn add(&mut self, mut cell: Listing) {
        self.exit_code = self.exit_code.max(cell.exit_code());
        let key = |entry: &PackageEntry| {
            let place = entry
                .place
                .as_ref()
                .map(|place| (place.prefix.clone(), place.host_group.clone()));
            (entry.module.clone(), place)
        };
        let known: HashSet<_> = self.packages.iter().map(key).collect();
        cell.packages.retain(|entry| {
            known.is_empty() || entry.action == "check" || !known.contains(&key(entry))
        });
        self.packages.extend(cell.packages);
    }
}

impl Answer for Packages {
    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}
