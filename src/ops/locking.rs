//! `rbuild lock`: pins what an empty tree would get, and keeps the earlier pins that still fit.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rbuild_model::error::{Error, Result, count};
use rbuild_plan::plan::ItemId;
use serde::Serialize;

use super::{Invocation, Matrix, Workspace};
use crate::build;
use crate::output::{Answer, Verbosity, print, print_aside};
use crate::stack::Cell;
use crate::stack::lock::{self, Locked, name_of};

#[derive(Serialize)]
pub struct LockFile {
    lock: String,
    moved: Vec<Move>,
}

/// How the pins of one package's name differ from those of the earlier lock file.
#[derive(Serialize)]
struct Move {
    cell: Cell,
    from: Vec<String>,
    to: Vec<String>,
    /// For a module that stays, the keys of its entry that have changed.
    changed: Vec<String>,
}

impl Answer for LockFile {
    fn print_text(&self, _: Verbosity) {
        let mut last_cell = &Cell::default();
        for Move {
            cell,
            from,
            to,
            changed,
        } in &self.moved
        {
            if std::mem::replace(&mut last_cell, cell) != cell {
                print(format!("== {cell}"));
            }
            let [from, to, changed] = [from, to, changed].map(|all| all.join(", "));
            print(match (&*from, &*to) {
                ("", _) => format!("+ {to}"),
                (_, "") => format!("- {from}"),
                _ if from == to => format!("~ {to}: {changed}"),
                _ => format!("~ {from} -> {to}"),
            });
        }
    }
}

fn moves(then: &Locked, now: &Locked) -> Vec<Move> {
    let mut by_name = BTreeMap::<&str, (Vec<String>, Vec<String>)>::new();
    let is_only_in = |one: &Locked, other: &Locked, module: &String| {
        one.packages.contains_key(module) && !other.packages.contains_key(module)
    };
    for module in then.packages.keys().chain(now.packages.keys()) {
        let (from, to) = by_name.entry(name_of(module)).or_default();
        from.extend(is_only_in(then, now, module).then(|| module.clone()));
        to.extend(is_only_in(now, then, module).then(|| module.clone()));
    }
    let mut all = Vec::new();
    for (from, to) in by_name.into_values() {
        if from != to {
            all.push(Move {
                cell: now.cell.clone(),
                from,
                to,
                changed: Vec::new(),
            });
        }
    }
    for (module, pinned) in &now.packages {
        let changed = then
            .packages
            .get(module)
            .map(|earlier| earlier.changed_keys(pinned));
        if let Some(changed) = changed.filter(|keys| !keys.is_empty()) {
            all.push(Move {
                cell: now.cell.clone(),
                from: vec![module.clone()],
                to: vec![module.clone()],
                changed,
            });
        }
    }
    all
}

/// A release that the stack newly names is meant for what depends on that package, too.
fn choose(ws: &Workspace, kept: Option<&Locked>) -> Result<Locked> {
    let Some(kept) = kept else {
        return ws.as_locked();
    };
    let like = |kept: &Locked| {
        let mut pinned = ws.clone();
        pinned.choose_like(kept)?;
        pinned.as_locked().map_err(|error| match error.help {
            Some(_) => error,
            None => {
                error.help("if an earlier pin is in the way, `rbuild lock STACK --update` moves it")
            }
        })
    };
    let first = like(kept)?;
    let new = first
        .requests()
        .filter(|module| !kept.packages.contains_key(*module));
    match &Vec::from_iter(new.map(|module| name_of(module).to_owned()))[..] {
        [] => Ok(first),
        names => like(&kept.clone().without_names(names)),
    }
}

/// Adds what pip and its kin choose.
fn pin_resolutions(ws: &Workspace, kept: Option<&Locked>, locked: &mut Locked) -> Result<()> {
    let mut ws = ws.clone();
    ws.choose_like(locked)?;
    let plan = ws.plan_for_empty_tree()?;
    for (id, item) in plan
        .items
        .iter_enumerated()
        .filter(|(at, _)| plan.has_resolver(*at))
    {
        let module = item.package.label();
        let Some(pinned) = locked.packages.get_mut(&module) else {
            continue;
        };
        let lacks_python = |at: ItemId| {
            let spec = plan.items[at].spec().filter(|spec| *spec.name == *"Python");
            spec.is_some_and(|spec| !matches!(ws.tree.receipt(&spec.module_name()), Ok(Some(_))))
        };
        pinned.resolved = match kept.and_then(|kept| kept.packages.get(&module)) {
            Some(earlier) if earlier.changed_keys(pinned) == ["resolved"] => {
                earlier.resolved.clone()
            }
            _ if plan.run_closure(id).into_iter().any(lacks_python) => {
                print_aside(format!(
                    "warning: the packages of {module} cannot be pinned before its Python is installed; lock again then"
                ));
                None
            }
            _ => build::resolution(&plan, id).map_err(|error| error.about(&module))?,
        };
    }
    Ok(())
}

/// `updated` has the names whose pins are to move. If it is there and empty, all are.
pub fn lock(
    asked: Invocation,
    stack: &Path,
    updated: Option<&[String]>,
    without_externals: bool,
) -> Result<LockFile> {
    if !asked.host_groups.is_empty() || asked.locked {
        return Err(
            Error::request("a lock file is always written for every cell")
                .help("leave out --host-group and --locked"),
        );
    }
    asked.refuse_beside_stack()?;
    let asked = Invocation {
        stack: Some(stack.into()),
        ..asked
    };
    let path = lock::path_for(stack);
    let updates_all = updated.is_some_and(<[String]>::is_empty);
    let earlier = match path.exists().then(|| lock::read(&path)) {
        Some(Ok(cells)) => cells,
        Some(Err(error)) if !updates_all => {
            return Err(error.help("`rbuild lock STACK --update` writes it anew"));
        }
        _ => Vec::new(),
    };
    let updated = updated.unwrap_or_default();
    let known = BTreeSet::from_iter(
        earlier
            .iter()
            .flat_map(|cell| cell.packages.keys())
            .map(|module| name_of(module)),
    );
    if let Some(unknown) = updated
        .iter()
        .find(|name| !known.iter().any(|known| known.eq_ignore_ascii_case(name)))
    {
        let error = Error::request(format!(
            "{} pins no package called `{unknown}`",
            path.display()
        ));
        return Err(error
            .help("give a package's name without its version, or --update alone")
            .suggest(unknown, known));
    }

    let (mut cells, mut moved) = (Vec::new(), Vec::new());
    for ws in &Matrix::of(&asked)?.workspaces {
        let ws = &ws.at_rest();
        let toolchain = ws.settings.toolchain.as_ref();
        let then = earlier.iter().find(|locked| locked.cell == ws.cell);
        let kept = then.filter(|_| !updates_all);
        let kept = kept.map(|kept| {
            kept.clone()
                .on_this_machine(toolchain)
                .without_names(updated)
        });
        let mut locked = choose(ws, kept.as_ref())?;
        if locked.has_resolver {
            pin_resolutions(ws, kept.as_ref(), &mut locked)?;
        }
        if without_externals {
            locked = locked.without_externals(toolchain);
        }
        moved.extend(then.into_iter().flat_map(|then| moves(then, &locked)));
        cells.push(locked);
    }
    lock::check_agreement(&cells)?;
    let modules: BTreeSet<&String> = cells.iter().flat_map(|cell| cell.packages.keys()).collect();
    let content = format!(
        "{} in {}",
        count(modules.len(), "package"),
        count(cells.len(), "cell")
    );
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
        moved,
    })
}
