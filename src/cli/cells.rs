//! From one command line to a cell for each host group, toolchain and variant that it covers.

use std::cell::OnceCell;
use std::path::PathBuf;

use indexmap::IndexMap;
use rbuild_easyblocks::Registry;

use super::{Args, Session};
use crate::bench::Revision;
use crate::error::{Error, Result};
use crate::report::print_aside;
use crate::settings::Settings;
use crate::spec::Name;
use crate::stack::lock::{self, Locked};
use crate::stack::{self, Cell, Stack};
use crate::tree::Tree;

/// All that sets one cell's work apart.
#[derive(Clone)]
pub struct Assignment {
    pub args: Args,
    pub cell: Cell,
    pub locked: Option<Locked>,
    /// For `rbuild bench`.
    pub revision: Option<Revision>,
    /// For `rbuild cache restore`.
    pub may_build: bool,
    pub settings: Settings,
    pub tree: Tree,
}

#[derive(Default)]
pub struct Matrix {
    pub assignments: Vec<Assignment>,
    /// Host groups, each with the reason.
    pub skipped: IndexMap<String, String>,
}

impl Assignment {
    pub fn new(args: Args, cell: Cell) -> Result<Self> {
        let settings = super::settings(&args, cell.host_group.as_ref())?;
        Ok(Self {
            args,
            cell,
            locked: None,
            revision: None,
            may_build: true,
            tree: Tree::new(&settings),
            settings,
        })
    }

    /// For a command that works on one tree.
    pub fn only(args: &Args) -> Result<Self> {
        let plain = Self::new(args.clone(), Cell::default())?;
        if args.host_group.is_empty() {
            return Ok(plain);
        }
        match &stack::select_groups(&args.host_group, &plain.settings)?[..] {
            [one] => {
                Self::new(plain.args, Cell { host_group: Some(one.clone()), ..Cell::default() })
            }
            several => {
                let names: Vec<&str> = several.iter().map(|name| &**name).collect();
                Err(Error::request("this command works on one host group")
                    .help(format!("name one of: {}", names.join(", "))))
            }
        }
    }

    pub fn session<'a>(&'a self, easyblocks: &'a Registry) -> Session<'a> {
        let pins = self.locked.as_ref().map_or(OnceCell::new(), |locked| locked.pins().into());
        Session {
            assignment: self,
            args: &self.args,
            settings: &self.settings,
            easyblocks,
            tree: &self.tree,
            pins,
        }
    }
}

impl Matrix {
    /// Without a pattern or a stack, `takes_all_groups` decides between every group and none.
    pub fn add(&mut self, args: &Args, recipes: &[PathBuf], takes_all_groups: bool) -> Result<()> {
        let site = super::settings(args, None)?;
        let groups = stack::select_groups(&args.host_group, &site)?;
        let cells = match &args.stack {
            Some(_) if !recipes.is_empty() => {
                return Err(Error::request("name either recipes or a stack"));
            }
            Some(file) => {
                let Stack { mut cells, warnings } = Stack::read(file, &site)?;
                warnings.iter().for_each(|warning| print_aside(format!("warning: {warning}")));
                cells.retain(|(cell, _)| cell.host_group.iter().all(|name| groups.contains(name)));
                cells
            }
            None if args.locked => return Err(Error::request("--locked needs a --stack")),
            None if groups.is_empty() || (args.host_group.is_empty() && !takes_all_groups) => {
                vec![(Cell::default(), recipes.into())]
            }
            None => groups
                .iter()
                .map(|name| {
                    (Cell { host_group: Some(name.clone()), ..Cell::default() }, recipes.into())
                })
                .collect(),
        };
        if cells.is_empty() {
            return Err(Error::request("the stack has nothing for those host groups"));
        }
        let locks = args
            .stack
            .as_ref()
            .filter(|_| args.locked)
            .map(|file| lock::read(&lock::path_for(file)))
            .transpose()?;
        for (cell, recipes) in cells {
            let variant = cell.variant.as_ref().map(Name::to_string).or(args.variant.clone());
            let mut assignment =
                Assignment::new(Args { recipes, variant, ..args.clone() }, cell.clone())?;
            if assignment
                .settings
                .group()
                .is_some_and(|group| group.hosts.as_ref().is_some_and(Vec::is_empty))
            {
                self.skip(&cell, "it has no hosts".into());
                continue;
            }
            if let Some(name) = &cell.toolchain {
                let (toolchain, mut args) =
                    (stack::toolchain_named(name, &assignment.settings)?, assignment.args);
                (args.settings.toolchain, args.try_toolchain) =
                    (Some(toolchain.clone()), Some(toolchain));
                assignment = Assignment::new(args, cell.clone())?;
            }
            if let Some(locks) = &locks {
                let locked = locks.iter().find(|locked| locked.cell == cell).cloned();
                assignment.locked = Some(locked.ok_or_else(|| {
                    lock::has_drifted(vec![format!("the cell `{cell}` is not locked")])
                })?);
            }
            self.assignments.push(assignment);
        }
        Ok(())
    }

    pub fn of(args: &Args, recipes: &[PathBuf], takes_all_groups: bool) -> Result<Self> {
        if recipes.is_empty() && args.stack.is_none() {
            return Err(Error::request("no recipe was named").help("name one, or a --stack"));
        }
        let mut matrix = Self::default();
        matrix.add(args, recipes, takes_all_groups).map(|()| matrix)
    }

    pub fn skip(&mut self, cell: &Cell, why: String) {
        let name = cell.host_group.as_ref().map(Name::to_string).unwrap_or_default();
        if !self.skipped.contains_key(&name) {
            print_aside(format!("warning: the host group {name} is skipped: {why}"));
            self.skipped.insert(name, why);
        }
    }

    pub fn sessions<'a>(&'a self, easyblocks: &'a Registry) -> Vec<Session<'a>> {
        self.assignments.iter().map(|assignment| assignment.session(easyblocks)).collect()
    }

    /// The JSON document for its packages. One that several cells share is listed once.
    pub fn document(&self, mut packages: Vec<serde_json::Value>) -> serde_json::Value {
        let mut seen = std::collections::HashSet::new();
        packages.retain(|entry| {
            seen.insert(["module", "prefix", "host_group"].map(|key| entry[key].to_string()))
                || entry["action"] == "check"
        });
        let mut document = crate::report::json::document(packages);
        document["skipped_host_groups"] = serde_json::json!(self.skipped);
        document
    }
}
