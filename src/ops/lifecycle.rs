//! `uninstall`, `rollback` and `clean`.

use std::collections::HashMap;
use std::path::PathBuf;

use indicatif::HumanBytes;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::spec::ModuleName;
use serde::Serialize;

use super::Workspace;
use super::building::refresh_spider_cache;
use super::naming::{installed, matching, module_named, of_any_tool};
use crate::lifecycle::rollback::{self, Earlier};
use crate::lifecycle::{self, Clutter, IfBusy, Selection};
use crate::output::{Answer, notes, print_aside};
use crate::process;
use crate::publish::OnWait;

pub(super) fn announce_wait(holder: &str) -> Result<()> {
    print_aside(format!("waiting for {holder}"));
    Ok(())
}

/// After an error, it still lists what was changed before.
#[derive(Default, Serialize)]
pub struct Changes {
    changes: Vec<Change>,
    /// The first, if there are several.
    error: Option<Error>,
    #[serde(skip)]
    exit_code: u8,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    action: Action,
    status: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
enum Action {
    Uninstall {
        module: String,
        kept: Vec<String>,
    },
    /// No time is known for another tool's install.
    Rollback {
        module: String,
        installed_at: Option<String>,
    },
    Remove {
        kind: &'static str,
        name: String,
        bytes: u64,
    },
}

impl Answer for Changes {
    fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

impl Changes {
    /// Tells it as it happens.
    fn add(&mut self, ws: &Workspace, action: Action) {
        let (verb, past, subject) = match &action {
            Action::Uninstall { module, .. } => ("uninstall", "uninstalled", module.clone()),
            Action::Rollback {
                module,
                installed_at,
            } => {
                let target = installed_at.as_deref().unwrap_or("another tool");
                (
                    "rollback",
                    "rolled back",
                    format!("{module} to the install of {target}"),
                )
            }
            Action::Remove { kind, name, bytes } => (
                "remove",
                "removed",
                format!("{kind} {name} ({})", HumanBytes(*bytes)),
            ),
        };
        let (status, told) = match ws.asked.dry_run {
            true => ("planned", format!("would {verb} {subject}")),
            false => ("done", format!("{past} {subject}")),
        };
        ws.asked.printer.tell(told);
        self.changes.push(Change { action, status });
    }

    fn fail(&mut self, error: Error) {
        print_aside(&error);
        self.exit_code = self.exit_code.max(error.exit_code());
        self.error.get_or_insert(error);
    }
}

/// For a command that may take modules away or bring them back.
fn changing_modules(
    ws: &Workspace,
    work: impl FnOnce(&mut Changes) -> Result<()>,
) -> Result<Changes> {
    process::catch_signals()?;
    if !ws.asked.dry_run {
        super::building::finish_publishing(ws)?;
    }
    let mut changes = Changes::default();
    let result = work(&mut changes);
    refresh_spider_cache(ws, true);
    result.map(|()| changes)
}

pub fn uninstall(ws: &Workspace, names: &[String], with_dependents: bool) -> Result<Changes> {
    changing_modules(ws, |changes| {
        let mut asked = indexmap::IndexSet::new();
        for name in names {
            asked.extend(match name.contains(['*', '?', '[']) {
                true => matching(ws, name)?,
                false => vec![of_any_tool(ws, name)?],
            });
        }
        let asked = Vec::from_iter(asked);
        let order = lifecycle::removal_order(&ws.tree, &asked, with_dependents)?;
        remove_all(
            ws,
            &order,
            IfBusy::RemoveNothing,
            changes,
            |module, kept| Action::Uninstall {
                module: module.to_string(),
                kept,
            },
        );
        Ok(())
    })
}

fn remove_all(
    ws: &Workspace,
    order: &[ModuleName],
    if_busy: IfBusy,
    changes: &mut Changes,
    action: impl Fn(&ModuleName, Vec<String>) -> Action,
) {
    let on_wait: OnWait = match if_busy {
        IfBusy::RemoveNothing => &announce_wait,
        IfBusy::RemoveTheOthers => &lifecycle::refuse_to_wait,
    };
    let mut hear = |module: &ModuleName, removed: Result<Vec<PathBuf>>| match removed {
        Err(error) => changes.fail(error.about(module)),
        Ok(kept) => {
            let kept = Vec::from_iter(kept.iter().map(|folder| folder.display().to_string()));
            changes.add(ws, action(module, kept));
        }
    };
    if ws.asked.dry_run {
        order.iter().for_each(|module| hear(module, Ok(Vec::new())));
    } else if let Err(error) = lifecycle::uninstall(&ws.tree, order, on_wait, if_busy, hear) {
        changes.fail(error);
    }
}

pub fn roll_back(ws: &Workspace, name: &str) -> Result<Changes> {
    changing_modules(ws, |changes| {
        let has_previous = |module: &ModuleName| {
            ws.tree.previous(module).exists() && ws.tree.foreign_files(module).is_some()
        };
        let module = installed(ws, name)
            .or_else(|error| module_named(ws, name, &has_previous)?.ok_or(error))?;
        let site = ws.site();
        let (all, kept) = match ws.asked.dry_run {
            true => (rollback::plan(&ws.tree, site, &module)?, Vec::new()),
            false => rollback::roll_back(&ws.tree, site, &module, &announce_wait)?,
        };
        for (member, earlier) in &all {
            let module = member.to_string();
            changes.add(
                ws,
                match earlier {
                    Earlier::Nothing => Action::Uninstall {
                        module,
                        kept: Vec::new(),
                    },
                    _ => Action::Rollback {
                        module,
                        installed_at: earlier
                            .receipt()
                            .map(|receipt| receipt.installed_at.clone()),
                    },
                },
            );
        }
        for copy in kept {
            print_aside(format!(
                "warning: its module was not as rbuild wrote it, and is kept as {}",
                copy.display()
            ));
        }
        if all.len() == 1 {
            notes::note_dependents(&ws.tree, &module);
        }
        Ok(())
    })
}

pub fn clean(ws: &Workspace, selection: Selection) -> Result<Changes> {
    let takes_all = selection.generations && selection.unused && selection.downloads;
    changing_modules(ws, |changes| {
        let before = &ws.tree.at_rest();
        let (found, staying) = lifecycle::find_clutter(before, &ws.settings, selection)?;
        for archive in staying {
            print_aside(format!(
                "note: {} stays, because an install was built from it and it may not be had again",
                archive.display()
            ));
        }
        let mut all = Vec::new();
        for clutter in found {
            if let Clutter::Candidate(module) = &clutter
                && let Some(job) = super::reservations::publishing_job(ws, module)?
            {
                print_aside(format!(
                    "note: the new build of {module} stays, because job {job} is to publish it"
                ));
            } else {
                all.push(clutter);
            }
        }
        let unused = if selection.unused {
            lifecycle::find_unused(before)?
        } else {
            Vec::new()
        };
        if all.is_empty() && unused.is_empty() {
            ws.asked.printer.remark(match takes_all {
                true => "nothing to clean",
                false => {
                    "nothing to clean; --all also takes generations, unused packages and downloads"
                }
            });
        }
        for clutter in all {
            process::check_signal()?;
            let (kind, name, paths) = clutter.describe(&ws.tree);
            let bytes = paths.iter().map(|path| files::size(path)).sum();
            match (!ws.asked.dry_run).then(|| clutter.remove(&ws.tree)) {
                Some(Err(error)) => changes.fail(error.about(name)),
                _ => changes.add(ws, Action::Remove { kind, name, bytes }),
            }
        }
        let sizes = HashMap::<_, _>::from_iter(
            unused
                .iter()
                .map(|module| (module, files::size(&ws.tree.prefix(module)))),
        );
        remove_all(
            ws,
            &unused,
            IfBusy::RemoveTheOthers,
            changes,
            |module, _| Action::Remove {
                kind: "unused",
                name: module.to_string(),
                bytes: sizes[module],
            },
        );
        Ok(())
    })
}
