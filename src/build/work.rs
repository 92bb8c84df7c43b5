//! One package at work: its place in the run, and its instructions.

use std::path::PathBuf;

use rbuild_model::error::{Error, Result, first_few};
use rbuild_model::receipt::Receipt;
use rbuild_plan::plan::{Instructions, Item, ItemId, Plan, Provided, Step};
use rbuild_plan::recipe::Recipe;

use super::Switches;
use super::run::Run;
use crate::verify::Subject;

const SHOWN_FILES: usize = 20;

pub struct Work<'a> {
    pub run: &'a Run<'a>,
    pub plan: &'a Plan<'a>,
    pub id: ItemId,
    pub instructions: Instructions<'a>,
}

impl<'a> Work<'a> {
    /// For files in `prefix`, or else at the install's path.
    pub fn new(run: &'a Run<'a>, id: ItemId, prefix: Option<PathBuf>) -> Result<Self> {
        let plan = run.plan;
        let provided =
            |dependency| Provided::to_user(plan, dependency, id, run.provided(dependency));
        let instructions = Instructions::with_prefix(plan, id, prefix, &provided)?;
        Ok(Self {
            run,
            plan,
            id,
            instructions,
        })
    }

    pub fn item(&self) -> &'a Item {
        &self.plan.items[self.id]
    }

    pub fn recipe(&self) -> Result<&'a Recipe> {
        let found = self.item().package.recipe();
        found
            .map(|(_, recipe)| recipe)
            .ok_or_else(|| Error::failure("it has no recipe"))
    }

    pub fn switches(&self) -> Switches {
        self.run.options.switches
    }

    /// Where users find the package once it is published.
    pub fn install_path(&self) -> PathBuf {
        self.plan.tree.prefix(&self.instructions.module)
    }

    pub fn is_rebuild(&self) -> bool {
        self.instructions.prefix != self.install_path()
    }

    /// The package as its checks see it.
    pub fn subject(&'a self, receipt: &'a Receipt) -> Subject<'a> {
        Subject {
            plan: self.plan,
            id: self.id,
            instructions: &self.instructions,
            receipt,
            fence: None,
        }
    }

    pub fn activity(&self, what: &str) {
        self.run.observer.activity(self.id, what);
    }

    pub fn announce_check(&self) {
        self.activity(&Step::Check.to_string());
    }

    pub fn notice(&self, what: &str) {
        self.run.observer.notice(self.id, what);
    }

    pub fn warn(&self, what: &str) {
        self.run.observer.warning(self.id, what);
    }

    /// Says nothing if there are no files.
    pub fn warn_of_files(&self, heading: &str, files: &[String]) {
        if !files.is_empty() {
            self.warn(&format!(
                "{heading}:\n  {}",
                first_few(files, SHOWN_FILES).join("\n  ")
            ));
        }
    }

    /// Passes on the recipe's `notes`, with the paths that users will see.
    pub fn tell_notes(&self) {
        let Instructions {
            spec,
            bindings,
            context,
            ..
        } = &self.instructions;
        let install_path = self.install_path().display().to_string();
        for note in &spec.notes {
            self.notice(
                bindings
                    .text(note)
                    .replace(&context.prefix, &install_path)
                    .trim(),
            );
        }
    }
}
