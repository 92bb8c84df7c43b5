//! The difference between the trees and the stack, for a reviewer.

use indexmap::IndexMap;
use rbuild_model::error::Result;
use rbuild_model::spec::{ModuleName, Name};
use serde::Serialize;

use super::target::Target;
use crate::output::{Answer, Verbosity, print, print_aside};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Install,
    Rebuild,
    /// Its module is written again, or is marked otherwise.
    Module,
    Remove,
    /// It has left the stack, and stays all the same. That is no change.
    Keep,
}

/// What is to be done to each module of a tree, with the reasons.
pub type Actions = IndexMap<(ModuleName, Action), Vec<String>>;

#[derive(Serialize)]
pub struct Changes {
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    host_group: Option<Name>,
    module: String,
    action: Action,
    reason: String,
}

impl Changes {
    pub fn of(targets: &[Target]) -> Result<Self> {
        let mut changes = Vec::new();
        for target in targets {
            changes.extend(
                target
                    .actions()?
                    .into_iter()
                    .map(|((module, action), reasons)| Change {
                        host_group: target.host_group().cloned(),
                        module: module.to_string(),
                        action,
                        reason: reasons.join("; "),
                    }),
            );
        }
        Ok(Self { changes })
    }

    pub fn has_any(&self) -> bool {
        self.changes
            .iter()
            .any(|change| change.action != Action::Keep)
    }

    pub fn has_more_than_builds(&self) -> bool {
        self.changes
            .iter()
            .any(|change| matches!(change.action, Action::Module | Action::Remove))
    }
}

impl Answer for Changes {
    fn print_text(&self, verbosity: Verbosity) {
        let width = self
            .changes
            .iter()
            .map(|change| change.module.len())
            .max()
            .unwrap_or(0);
        let mut last_group = &None;
        for Change {
            host_group,
            module,
            action,
            reason,
        } in &self.changes
        {
            if std::mem::replace(&mut last_group, host_group) != host_group {
                print(format!(
                    "== {}",
                    host_group.as_deref().unwrap_or("no host group")
                ));
            }
            let sign = match action {
                Action::Install => '+',
                Action::Rebuild => '!',
                Action::Module => '~',
                Action::Remove => '-',
                Action::Keep => '?',
            };
            print(
                format!(
                    "{sign} {module:<width$}  {}",
                    reason.replace(char::is_control, " ")
                )
                .trim_end(),
            );
        }
        if !self.has_any() && verbosity > Verbosity::Quiet {
            print_aside("the tree is as the stack says");
        }
    }
}
