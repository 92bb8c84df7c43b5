//! From one invocation to a workspace for each host group, toolchain and variant that it covers.

use std::path::PathBuf;

use indexmap::IndexMap;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{Name, Toolchain};

use super::{Invocation, Workspace};
use crate::output::print_aside;
use crate::stack::{self, Cell, Stack, lock};

#[derive(Default)]
pub struct Matrix {
    pub workspaces: Vec<Workspace>,
    /// Host groups, each with the reason.
    pub skipped: IndexMap<String, String>,
}

impl Matrix {
    /// For a command that needs recipes. In jobs it takes every host group unless some are named.
    pub fn of(asked: &Invocation) -> Result<Self> {
        if asked.recipes.is_empty() && asked.stack.is_none() && asked.extent != super::Extent::Stale
        {
            return Err(Error::request("no recipe was named").help("name one, or a --stack"));
        }
        let mut matrix = Self::default();
        matrix.add(asked, asked.in_jobs).map(|()| matrix)
    }

    /// Without a pattern or a stack, `takes_all_groups` decides between every group and none.
    pub fn add(&mut self, asked: &Invocation, takes_all_groups: bool) -> Result<()> {
        let cells = cells(asked, takes_all_groups)?;
        let locked_stack = asked.stack.as_ref().filter(|_| asked.locked);
        let locks = locked_stack
            .map(|file| lock::read(&lock::path_for(file)))
            .transpose()?;
        for (cell, recipes) in cells {
            let mut for_cell = Invocation {
                recipes,
                ..asked.clone()
            };
            if let Some(variant) = &cell.variant {
                for_cell.variants =
                    [variant.to_lowercase().parse().map_err(Error::request)?].into();
            }
            if cell != Cell::default() {
                let settings = for_cell.settings(cell.host_group.as_ref())?;
                if settings
                    .group()
                    .is_some_and(|group| group.hosts.as_ref().is_some_and(Vec::is_empty))
                {
                    self.skip(&cell, "it has no hosts".into());
                    continue;
                }
                if let Some(name) = &cell.toolchain {
                    let toolchain = stack::toolchain_named(name, &settings)?;
                    for_cell.tweak.toolchain =
                        Some(Toolchain::parse(&toolchain).map_err(Error::request)?);
                    for_cell.layer.toolchain = Some(toolchain);
                }
            }
            let locked = locks.as_ref().map(|all| {
                let absent = || lock::has_drifted(vec![format!("the cell `{cell}` is not locked")]);
                all.iter()
                    .find(|locked| locked.cell == cell)
                    .cloned()
                    .ok_or_else(absent)
            });
            self.workspaces
                .push(Workspace::new(for_cell, cell, locked.transpose()?)?);
        }
        Ok(())
    }

    pub fn skip(&mut self, cell: &Cell, why: String) {
        let name = cell
            .host_group
            .as_ref()
            .map(Name::to_string)
            .unwrap_or_default();
        if !self.skipped.contains_key(&name) {
            print_aside(format!("warning: the host group {name} is skipped: {why}"));
            self.skipped.insert(name, why);
        }
    }
}

/// Each with its recipes.
fn cells(asked: &Invocation, takes_all_groups: bool) -> Result<Vec<(Cell, Vec<PathBuf>)>> {
    let site = asked.settings(None)?;
    let groups = stack::select_groups(&asked.host_groups, &site)?;
    let on = |host_group| {
        (
            Cell {
                host_group,
                ..Cell::default()
            },
            asked.recipes.clone(),
        )
    };
    match &asked.stack {
        Some(_) if !asked.recipes.is_empty() => {
            Err(Error::request("name either recipes or a stack"))
        }
        Some(file) => {
            let Stack {
                mut cells,
                warnings,
                ..
            } = Stack::read(file, &site)?;
            warnings
                .iter()
                .for_each(|warning| print_aside(format!("warning: {warning}")));
            cells.retain(|(cell, _)| cell.host_group.iter().all(|name| groups.contains(name)));
            let none = || Error::request("the stack has nothing for those host groups");
            Some(cells)
                .filter(|cells| !cells.is_empty())
                .ok_or_else(none)
        }
        None if asked.locked => Err(Error::request("--locked needs a --stack")),
        None if groups.is_empty() || (asked.host_groups.is_empty() && !takes_all_groups) => {
            Ok(vec![on(None)])
        }
        None => Ok(groups.into_iter().map(Some).map(on).collect()),
    }
}
