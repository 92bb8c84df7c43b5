//! `rbuild lock`: pins what a run would choose now, installs included.

use std::collections::BTreeSet;
use std::path::Path;

use rbuild_model::error::{Error, Result, count};
use rbuild_plan::plan::Goal;
use serde::Serialize;

use super::{Invocation, Matrix, Workspace};
use crate::output::{Answer, print_aside};
use crate::stack::lock;

#[derive(Serialize)]
pub struct LockFile {
    lock: String,
}

impl Answer for LockFile {}

pub fn lock(asked: Invocation, stack: &Path) -> Result<LockFile> {
    if !asked.host_groups.is_empty() || asked.locked {
        return Err(Error::request("a lock file is written anew, for every cell")
            .help("leave out --host-group and --locked"));
    }
    let asked = Invocation { stack: Some(stack.into()), ..asked };
    let lock_cell = |ws: &Workspace| ws.plan(Goal::Install).and_then(|_| ws.as_locked());
    let cells = Matrix::of(&asked)?.workspaces.iter().map(lock_cell).collect::<Result<Vec<_>>>()?;
    let modules: BTreeSet<&String> = cells.iter().flat_map(|cell| cell.packages.keys()).collect();
    let content = format!("{} in {}", count(modules.len(), "package"), count(cells.len(), "cell"));
    let path = lock::path_for(stack);
    if !asked.dry_run {
        lock::write(&path, cells)?;
    }
    let verb = if asked.dry_run { "would write" } else { "wrote" };
    print_aside(format!("{verb} {}, with {content}", path.display()));
    Ok(LockFile { lock: path.display().to_string() })
}
