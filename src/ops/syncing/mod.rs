//! `rbuild sync`: making each tree what a stack and its lock say.
//!
//! A [`Target`] is one tree with the stack's cells for it. It tells its `changes`, and then gets them in
//! this order: the builds, the modules, and the removals. So a failed build leaves all else as it was.

mod changes;
mod markers;
mod target;

use std::path::Path;

use rbuild_model::error::Result;
use serde::Serialize;

use super::building::{self, Built};
use super::{Invocation, Matrix, Workspace};
use crate::output::{Answer, Verbosity, print_aside};
use crate::stack::{Stack, lock, modules};
use changes::Changes;
use target::Target;

#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub prunes: bool,
    /// Whether it only shows the changes, and fails if there are any.
    pub only_checks: bool,
}

#[derive(Serialize)]
pub struct Synced {
    #[serde(flatten)]
    changes: Changes,
    /// What each run of builds or of module writing has done.
    runs: Vec<Built>,
    #[serde(skip)]
    exit_code: u8,
}

impl Answer for Synced {
    fn print_text(&self, verbosity: Verbosity) {
        self.runs.iter().for_each(|run| run.print_text(verbosity));
    }

    fn exit_code(&self) -> u8 {
        self.runs
            .iter()
            .map(Answer::exit_code)
            .fold(self.exit_code, u8::max)
    }
}

impl Synced {
    /// Returns whether all has gone well so far.
    fn run(&mut self, asked: &Invocation, workspaces: Vec<Workspace>) -> Result<bool> {
        if !workspaces.is_empty() {
            let matrix = Matrix {
                workspaces,
                ..Matrix::default()
            };
            self.runs.push(building::build(asked, matrix)?);
        }
        Ok(self.exit_code() == 0)
    }

    fn carry_out(&mut self, asked: &Invocation, target: &Target) -> Result<()> {
        // Without any, planning each cell again would only find the same.
        let has_changes = self.changes.has_any();
        target.note_wishes()?;
        for cell in target.cells().filter(|_| has_changes) {
            // Each is judged in its turn, because cells share packages.
            if !self.run(asked, Vec::from_iter(target.to_build(cell)?))? {
                return Ok(());
            }
        }
        self.finish(asked, target)
    }

    /// What follows the builds.
    fn finish(&mut self, asked: &Invocation, target: &Target) -> Result<()> {
        let to_rewrite = self
            .changes
            .has_any()
            .then(|| target.to_rewrite())
            .transpose()?;
        if self.run(asked, Vec::from_iter(to_rewrite.flatten()))? {
            target.set_markers()?;
            target.note_requests()?;
            self.exit_code = self.exit_code.max(target.prune()?);
        }
        Ok(())
    }

    fn submit(&mut self, asked: &Invocation, targets: &[Target]) -> Result<()> {
        let mut builds = Vec::new();
        for target in targets {
            target.note_wishes()?;
            let earlier = builds.len();
            for cell in target.cells() {
                builds.extend(target.to_build(cell)?);
            }
            if builds.len() == earlier {
                self.finish(asked, target)?;
            }
        }
        if !builds.is_empty() && self.run(asked, builds)? && self.changes.has_more_than_builds() {
            print_aside(
                "note: modules change and installs go only after the builds, so run this again when the jobs are done",
            );
        }
        Ok(())
    }
}

fn warn_of_idle_patterns(stack: &Stack, targets: &[Target]) {
    for pattern in stack.declarations.patterns() {
        if !targets
            .iter()
            .flat_map(Target::modules)
            .any(|module| modules::selects(pattern, module))
        {
            print_aside(format!(
                "warning: `{pattern}` matches no module of the stack"
            ));
        }
    }
}

pub fn sync(asked: Invocation, file: &Path, options: Options) -> Result<Synced> {
    asked.refuse_beside_stack()?;
    let is_dry = asked.dry_run || options.only_checks;
    let has_lock = lock::path_for(file).exists();
    let asked = &Invocation {
        stack: Some(file.into()),
        locked: asked.locked || has_lock,
        view: None,
        dry_run: false,
        ..asked
    };
    let stack = Stack::read(file, &asked.settings(None)?)?;
    if !asked.locked {
        asked
            .printer
            .remark("note: the stack has no lock file, so it gets the newest releases that fit");
    }
    let targets = Target::all(asked, &stack, options.prunes)?;
    if asked.host_groups.is_empty() {
        warn_of_idle_patterns(&stack, &targets);
    }
    targets.iter().for_each(Target::warn_of_doubts);
    let changes = Changes::of(&targets)?;
    if is_dry || asked.printer.verbosity > Verbosity::Quiet {
        asked.printer.show(&changes);
    }
    let exit_code = (options.only_checks && changes.has_any()).into();
    let mut synced = Synced {
        changes,
        runs: Vec::new(),
        exit_code,
    };
    match (is_dry, asked.in_jobs) {
        (true, _) => {}
        (_, true) => synced.submit(asked, &targets)?,
        _ => {
            for target in &targets {
                if synced.exit_code() == 0 {
                    synced.carry_out(asked, target)?;
                }
            }
        }
    }
    Ok(synced)
}
