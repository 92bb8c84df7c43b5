//! `uninstall`, `rollback` and `clean`.

use indicatif::HumanBytes;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_plan::tree::Inventory;
use serde::Serialize;

use super::Workspace;
use super::building::refresh_spider_cache;
use super::naming::installed;
use crate::lifecycle::{self, Selection};
use crate::output::{Answer, notes, print_aside};
use crate::process;

fn announce_wait(holder: &str) -> Result<()> {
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
    Uninstall { module: String, kept: Vec<String> },
    Rollback { module: String, installed_at: String },
    Remove { kind: &'static str, name: String, bytes: u64 },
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
            Action::Rollback { module, installed_at } => {
                ("rollback", "rolled back", format!("{module} to the install of {installed_at}"))
            }
            Action::Remove { kind, name, bytes } => {
                ("remove", "removed", format!("{kind} {name} ({})", HumanBytes(*bytes)))
            }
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
    let mut changes = Changes::default();
    let result = work(&mut changes);
    refresh_spider_cache(ws, true);
    result.map(|()| changes)
}

pub fn uninstall(ws: &Workspace, names: &[String], with_dependents: bool) -> Result<Changes> {
    changing_modules(ws, |changes| {
        let asked = names.iter().map(|name| installed(ws, name)).collect::<Result<Vec<_>>>()?;
        for module in
            lifecycle::removal_order(&Inventory::read(&ws.tree)?, &asked, with_dependents)?
        {
            let kept = (!ws.asked.dry_run)
                .then(|| lifecycle::uninstall(&ws.tree, &module, &announce_wait));
            let kept: Vec<String> = match kept.transpose() {
                Ok(folders) => {
                    folders.iter().flatten().map(|own| own.display().to_string()).collect()
                }
                Err(error) => {
                    changes.fail(error);
                    break;
                }
            };
            changes.add(ws, Action::Uninstall { module: module.to_string(), kept: kept.clone() });
            for folder in kept {
                print_aside(format!(
                    "warning: {folder} has files that rbuild did not install, or that are still in use"
                ));
            }
        }
        Ok(())
    })
}

pub fn roll_back(ws: &Workspace, name: &str) -> Result<Changes> {
    changing_modules(ws, |changes| {
        let module = installed(ws, name)?;
        let Receipt { installed_at, .. } = match ws.asked.dry_run {
            true => lifecycle::previous_install(&ws.tree, &module)?,
            false => lifecycle::roll_back(&ws.tree, &module, &announce_wait)?,
        };
        changes.add(ws, Action::Rollback { module: module.to_string(), installed_at });
        notes::note_dependents(&ws.tree, &module);
        Ok(())
    })
}

pub fn clean(ws: &Workspace, selection: Selection) -> Result<Changes> {
    let takes_all = selection.generations && selection.unused && selection.downloads;
    changing_modules(ws, |changes| {
        let all = lifecycle::find_clutter(&ws.tree, &ws.settings, selection)?;
        if all.is_empty() {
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
        Ok(())
    })
}
