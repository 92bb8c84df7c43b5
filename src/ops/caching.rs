//! `rbuild cache`: keys, pushing and restoring.

use std::path::Path;

use indexmap::IndexSet;
use indicatif::HumanBytes;
use rbuild_model::cache_entry::PublicKey;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::plan::Goal;
use rbuild_plan::tree::Inventory;
use serde::Serialize;

use super::naming::installed;
use super::{Invocation, Matrix, Workspace};
use crate::cache::{self, PrivateKey};
use crate::output::{Answer, Packages, Verbosity, print, print_aside};
use crate::process;

#[derive(Serialize)]
pub struct NewKey {
    public_key: PublicKey,
}

impl Answer for NewKey {
    fn print_text(&self, _: Verbosity) {
        print(&self.public_key);
    }
}

pub fn keygen(file: &Path) -> Result<NewKey> {
    let public_key = PrivateKey::create(file)?.public();
    print_aside(format!(
        "wrote {}; name it in `signing-key`, and this public key in `trusted-keys`:",
        file.display()
    ));
    Ok(NewKey { public_key })
}

pub fn restore(asked: &Invocation) -> Result<Packages> {
    if asked.settings(None)?.binary_caches.is_empty() || asked.in_jobs {
        return Err(
            Error::request("`cache restore` needs a cache, and takes no --job")
                .help("pass --from; a plain `rbuild RECIPE --job` restores in jobs"),
        );
    }
    let mut matrix = Matrix::of(asked)?;
    matrix
        .workspaces
        .iter_mut()
        .for_each(|ws| ws.may_build = false);
    super::building::build_here(&matrix)
}

#[derive(Default, Serialize)]
pub struct Pushed {
    entries: Vec<PushedEntry>,
    /// The first, if there are several.
    error: Option<Error>,
}

#[derive(Serialize)]
struct PushedEntry {
    module: String,
    host_group: Option<Name>,
    status: &'static str,
}

impl Answer for Pushed {
    fn exit_code(&self) -> u8 {
        self.error.is_some().into()
    }
}

/// With all that they load.
fn installs_to_push(ws: &Workspace, names: &[String]) -> Result<IndexSet<ModuleName>> {
    let mut modules = names
        .iter()
        .map(|name| installed(ws, name))
        .collect::<Result<IndexSet<_>>>()?;
    if ws.asked.stack.is_some() {
        let plan = ws.plan(Goal::Install)?;
        for item in plan.items.iter().filter(|item| item.requested) {
            modules.insert(installed(ws, &item.package.label())?);
        }
    } else if names.is_empty() {
        modules.extend(Inventory::read(&ws.tree)?.modules().cloned());
    }
    let mut next = 0;
    while let Some(module) = modules.get_index(next) {
        let loaded: Vec<ModuleName> = ws
            .tree
            .receipt(module)?
            .iter()
            .flat_map(|receipt| receipt.needed_modules())
            .cloned()
            .collect();
        modules.extend(
            loaded
                .into_iter()
                .filter(|module| matches!(ws.tree.receipt(module), Ok(Some(_)))),
        );
        next += 1;
    }
    Ok(modules)
}

pub fn push(asked: &Invocation, names: &[String], to: Option<&Path>) -> Result<Pushed> {
    let site = asked.settings(None)?;
    let folder = to.or_else(|| {
        site.binary_caches
            .iter()
            .find_map(|url| url.strip_prefix("file://"))
            .map(Path::new)
    });
    let folder = folder.filter(|folder| !folder.to_string_lossy().contains("://"));
    let folder = folder.ok_or_else(|| {
        Error::request("there is no folder to push to")
            .help("pass --to DIR, and serve that folder over HTTP if you like")
    })?;
    let key = site.signing_key.as_deref().ok_or_else(|| {
        Error::request("there is no key to sign with")
            .help("`rbuild cache keygen FILE` makes one for --signing-key")
    })?;
    let key = PrivateKey::read(key)?;
    let folder = &Path::new(".").join(folder);
    let mut matrix = Matrix::default();
    matrix.add(asked, false)?;
    site.apply_umask();
    process::catch_signals()?;
    let mut pushed = Pushed::default();
    let mut seen = IndexSet::new();
    for ws in &matrix.workspaces {
        ws.announce_cell();
        let modules = installs_to_push(ws, names)?;
        for module in modules
            .iter()
            .rev()
            .filter(|module| seen.insert(ws.tree.prefix(module)))
        {
            process::check_signal()?;
            let push = || cache::push(module, folder, &key, asked.force, &ws.tree, &ws.settings);
            let (status, told) = match (!asked.dry_run).then(push) {
                None => ("planned", "would be pushed".into()),
                Some(Ok(Some(bytes))) => ("pushed", format!("pushed ({})", HumanBytes(bytes))),
                Some(Ok(None)) => ("present", "already there".into()),
                Some(Err(error)) => {
                    let error = error.about(module);
                    print_aside(&error);
                    pushed.error.get_or_insert(error);
                    ("failed", "FAILED".into())
                }
            };
            asked.printer.tell(format!("{module}: {told}"));
            let host_group = ws.settings.host_group.clone();
            pushed.entries.push(PushedEntry {
                module: module.to_string(),
                host_group,
                status,
            });
        }
    }
    if pushed.entries.is_empty() {
        return Err(
            Error::request("there is no install to push").help("check --prefix and --host-group")
        );
    }
    Ok(pushed)
}
