//! `rbuild lock`: pins what a run would choose now, installs included.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::{Error, Result, count};
use rbuild_plan::plan::Goal;
use rbuild_plan::plan::ItemId;
use serde::Serialize;

use super::{Invocation, Matrix, Workspace};
use crate::build;
use crate::output::{Answer, print_aside};
use crate::stack::lock::{self, Locked};

#[derive(Serialize)]
pub struct LockFile {
    lock: String,
}

impl Answer for LockFile {}

fn lock_cell(ws: &Workspace, without_externals: bool) -> Result<Locked> {
    let plan = ws.plan(Goal::Install)?;
    let mut locked = ws.as_locked()?;
    for (id, item) in plan
        .items
        .iter_enumerated()
        .filter(|(at, _)| plan.has_resolver(*at))
    {
        let module = item.package.label();
        let lacks_python = |at: ItemId| {
            plan.items[at].task.installs() && **plan.items[at].package.name() == *"Python"
        };
        let resolved = match item
            .package
            .receipt()
            .and_then(|receipt| receipt.resolution.clone())
        {
            Some(resolution) if item.stale.is_empty() => Some(resolution),
            _ if plan.run_closure(id).into_iter().any(lacks_python) => {
                print_aside(format!(
                    "warning: the packages of {module} cannot be pinned before its Python is installed; lock again then"
                ));
                None
            }
            _ => build::resolution(&plan, id).map_err(|error| error.about(&module))?,
        };
        locked
            .packages
            .entry(module)
            .and_modify(|pinned| pinned.resolved = resolved);
    }
    Ok(if without_externals {
        locked.without_externals(ws.settings.toolchain.as_ref())
    } else {
        locked
    })
}

pub fn lock(asked: Invocation, stack: &Path, without_externals: bool) -> Result<LockFile> {
    if !asked.host_groups.is_empty() || asked.locked {
        return Err(
            Error::request("a lock file is written anew, for every cell")
                .help("leave out --host-group and --locked"),
        );
    }
    let asked = Invocation {
        stack: Some(stack.into()),
        ..asked
    };
    let cells = Matrix::of(&asked)?
        .workspaces
        .iter()
        .map(|ws| lock_cell(ws, without_externals))
        .collect::<Result<Vec<_>>>()?;
    let modules: BTreeSet<&String> = cells.iter().flat_map(|cell| cell.packages.keys()).collect();
    let content = format!(
        "{} in {}",
        count(modules.len(), "package"),
        count(cells.len(), "cell")
    );
    let path = lock::path_for(stack);
    if !asked.dry_run {
        lock::write(&path, cells)?;
    }
    let verb = if asked.dry_run {
        "would write"
    } else {
        "wrote"
    };
    print_aside(format!("{verb} {}, with {content}", path.display()));
    Ok(LockFile {
        lock: path.display().to_string(),
    })
}
