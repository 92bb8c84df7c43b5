//! One tree, and what a stack wants of it.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::plan::{Goal, Task};
use rbuild_plan::settings::Glob;
use rbuild_plan::solve::Need;
use rbuild_plan::tree::{Inventory, StackRecord, Tree};

use super::changes::{Action, Actions};
use crate::ops::lifecycle::{self, announce_wait};
use crate::ops::wanted::Wanted;
use crate::ops::{Extent, Invocation, Matrix, Workspace, building};
use crate::output::{Answer, print_aside};
use crate::publish;
use crate::stack::{Cell, Stack, modules};

pub struct Target<'a> {
    stack: &'a Stack,
    /// For what belongs to no cell.
    ws: Workspace,
    /// Each has a lock.
    cells: Vec<Workspace>,
    /// As it was before this run.
    record: StackRecord,
    wanted: BTreeSet<ModuleName>,
    /// The stack's own installs that it no longer wants, each with the reason why it stays, if it does.
    left: BTreeMap<ModuleName, Option<String>>,
}

/// A mark that a stack gives to a module, and that is kept beside the module's file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Marker {
    Default,
    Hidden,
}

impl Marker {
    fn is_on(self, tree: &Tree, file: &ModuleFile) -> bool {
        match self {
            Self::Default => publish::is_default(tree, file),
            Self::Hidden => publish::is_hidden(tree, file),
        }
    }

    fn set(self, tree: &Tree, name: &Name, file: &ModuleFile, is_on: bool) -> Result<()> {
        match (self, is_on) {
            (Self::Default, true) => publish::set_default(tree, file),
            (Self::Default, false) => publish::unset_default(tree, file),
            (Self::Hidden, _) => publish::set_hidden(tree, name, file, is_on, &announce_wait),
        }
    }

    fn describe(self, is_on: bool) -> &'static str {
        match (self, is_on) {
            (Self::Default, true) => "becomes the default",
            (Self::Default, false) => "is no longer the default",
            (Self::Hidden, true) => "is hidden",
            (Self::Hidden, false) => "is no longer hidden",
        }
    }
}

impl<'a> Target<'a> {
    /// Those of the stack's cells, and those of the host groups that it has built for before.
    pub fn all(asked: &Invocation, stack: &'a Stack, prunes: bool) -> Result<Vec<Self>> {
        let matrix = Matrix::of(asked)?;
        let groups = crate::stack::select_groups(&asked.host_groups, &asked.settings(None)?)?;
        let plain = groups.is_empty().then_some(None);
        let mut targets = Vec::new();
        for host_group in groups.into_iter().map(Some).chain(plain) {
            if host_group
                .as_ref()
                .is_some_and(|name| matrix.skipped.contains_key(&**name))
            {
                continue;
            }
            let cells = matrix
                .workspaces
                .iter()
                .filter(|ws| ws.cell.host_group == host_group);
            let cells = cells
                .map(|ws| with_lock(ws).map_err(|error| ws.about_cell(error)))
                .collect::<Result<_>>()?;
            let ws = Workspace::new(
                asked.clone(),
                Cell {
                    host_group,
                    ..Cell::default()
                },
                None,
            )?;
            let target = Self::new(stack, ws, cells, prunes)?;
            if !target.cells.is_empty() || target.record != StackRecord::default() {
                targets.push(target);
            }
        }
        Ok(targets)
    }

    fn new(stack: &'a Stack, ws: Workspace, cells: Vec<Workspace>, prunes: bool) -> Result<Self> {
        let mut wanted = BTreeSet::new();
        for cell in &cells {
            let graph = cell.solve(Goal::Install, true)?.graph;
            wanted.extend(
                graph
                    .node_weights()
                    .filter_map(|package| Some(package.recipe()?.0.module_name())),
            );
        }
        let (own_file, record) = ws.tree.record_of_stack(&stack.identity)?;
        let mut others = ws.tree.stack_records()?;
        others.remove(&own_file);
        let inventory = Inventory::read(&ws.tree)?;
        let mut going = &record.installed - &wanted;
        going.retain(|module| inventory.receipt(module).is_some());
        let wanted_by =
            |module: &ModuleName| others.values().find(|other| other.wanted.contains(module));
        let reason_to_stay = |module: &ModuleName| {
            if let Some(other) = wanted_by(module) {
                return Some(format!("{} has it too", other.identity.file.display()));
            }
            // The stack's own packages are rebuilt without it, and those that go need it no longer.
            let mut open = vec![module];
            while let Some(below) = open.pop() {
                for user in inventory
                    .direct_dependents(below)
                    .iter()
                    .filter(|user| !wanted.contains(user))
                {
                    if !going.contains(user) || wanted_by(user).is_some() {
                        return Some(format!("{user} loads it"));
                    }
                    open.push(user);
                }
            }
            (!prunes).then(|| "--prune removes it".into())
        };
        let left = going
            .iter()
            .map(|module| (module.clone(), reason_to_stay(module)))
            .collect();
        Ok(Self {
            stack,
            ws,
            cells,
            record,
            wanted,
            left,
        })
    }

    pub fn host_group(&self) -> Option<&Name> {
        self.ws.cell.host_group.as_ref()
    }

    pub fn cells(&self) -> &[Workspace] {
        &self.cells
    }

    /// All that the stack can declare something of.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleName> {
        let staying = self.left.iter().filter(|(_, stays)| stays.is_some());
        self.wanted.iter().chain(staying.map(|(module, _)| module))
    }

    fn leaving(&self) -> impl Iterator<Item = &ModuleName> {
        self.left
            .iter()
            .filter(|(_, stays)| stays.is_none())
            .map(|(module, _)| module)
    }

    /// The cell as it has to be run now. `None` if it has all that it is to have.
    pub fn to_build(&self, cell: &Workspace) -> Result<Option<Workspace>> {
        let ws = self.as_run(cell, &Wanted::of(cell)?);
        let has_work = ws
            .plan(ws.asked.goal)?
            .items
            .iter()
            .any(|item| !item.task.is_idle());
        Ok(has_work.then_some(ws))
    }

    /// Where nothing is replaced, packages can come from a cache, and each is published when it is done.
    fn as_run(&self, cell: &Workspace, wanted: &Wanted) -> Workspace {
        let mut ws = cell.clone();
        if !wanted.out_of_step.is_empty() {
            ws.asked.goal = Goal::Rebuild;
            ws.asked.extent = Extent::Stack;
            ws.asked.leaving = self.leaving().cloned().collect();
        }
        ws
    }

    fn receipts(&self) -> Result<Vec<(&ModuleName, Receipt)>> {
        let each = self.modules().map(|module| {
            Ok(self
                .ws
                .tree
                .receipt(module)?
                .map(|receipt| (module, receipt)))
        });
        each.filter_map(Result::transpose).collect()
    }

    /// The installs whose modules have to be written again, each with the reason.
    fn old_modules(&self) -> Result<BTreeMap<ModuleName, String>> {
        let mut all = BTreeMap::new();
        for cell in &self.cells {
            let modules = Wanted::of(cell)?.with_old_modules.into_iter();
            all.extend(modules.map(|module| (module, "has new module settings".into())));
        }
        let mut others = self.ws.tree.stack_records()?;
        others.remove(&self.ws.tree.record_of_stack(&self.stack.identity)?.0);
        for (module, receipt) in self.receipts()? {
            if others
                .values()
                .any(|other| other.notices.contains_key(&module.to_string()))
            {
                continue;
            }
            let notice = self.stack.declarations.notice_of(module);
            let differs =
                |file: &ModuleFile| publish::with_notice(file, notice.as_deref()).text != file.text;
            if receipt.modules.first().is_some_and(differs) {
                let reason = notice.map_or("is no longer deprecated".into(), |notice| {
                    format!("says: {notice}")
                });
                all.insert(module.clone(), reason);
            }
        }
        Ok(all)
    }

    pub fn to_rewrite(&self) -> Result<Option<Workspace>> {
        let mut ws = self.ws.clone();
        ws.installs = self.old_modules()?.into_keys().collect();
        ws.asked.goal = Goal::ModuleOnly;
        Ok(Some(ws).filter(|ws| !ws.installs.is_empty()))
    }

    fn marked(&self, marker: Marker) -> BTreeSet<ModuleName> {
        let declared = &self.stack.declarations;
        let patterns: &[Glob] = match marker {
            Marker::Default => &declared.defaults,
            Marker::Hidden => &declared.hidden,
        };
        let is_selected = |module: &&ModuleName| {
            patterns
                .iter()
                .any(|pattern| modules::selects(pattern, module))
        };
        self.modules().filter(is_selected).cloned().collect()
    }

    /// Each marker that has to go, and then each that has to come. The stack takes away only its own.
    fn marker_changes(&self) -> Result<Vec<(ModuleName, Marker, bool)>> {
        let tree = &self.ws.tree;
        let mut changes = Vec::new();
        for (marker, earlier) in [
            (Marker::Default, &self.record.defaults),
            (Marker::Hidden, &self.record.hidden),
        ] {
            let now = self.marked(marker);
            for module in now.union(earlier) {
                let file = tree
                    .receipt(module)?
                    .and_then(|receipt| receipt.modules.into_iter().next());
                let is_on = file.is_some_and(|file| marker.is_on(tree, &file));
                if is_on != now.contains(module) {
                    changes.push((module.clone(), marker, !is_on));
                }
            }
        }
        changes.sort_by_key(|(_, _, comes)| *comes);
        Ok(changes)
    }

    /// `folders` has the folder of each module that is yet to be written.
    fn check_defaults(&self, folders: &BTreeMap<ModuleName, String>) -> Result<()> {
        let mut taken = BTreeMap::new();
        for module in self.marked(Marker::Default) {
            let installed = self
                .ws
                .tree
                .receipt(&module)?
                .and_then(|receipt| Some(receipt.modules.first()?.address.folder.clone()));
            let Some(folder) = installed.or(folders.get(&module).cloned()) else {
                continue;
            };
            if let Some(other) = taken.insert((folder, module.name.clone()), module.clone()) {
                return Err(Error::request(format!(
                    "the stack makes both {other} and {module} the default"
                ))
                .help("give `defaults` the whole NAME/VERSION of one"));
            }
        }
        Ok(())
    }

    pub fn actions(&self) -> Result<Actions> {
        let mut actions = Actions::new();
        let mut folders = BTreeMap::new();
        for cell in &self.cells {
            let wanted = Wanted::of(cell)?;
            let ws = self.as_run(cell, &wanted);
            let plan = ws
                .plan(ws.asked.goal)
                .map_err(|error| ws.about_cell(error))?;
            for item in plan.items.iter().filter(|item| !item.task.is_idle()) {
                let Some(module) = item.package.module_name() else {
                    continue;
                };
                folders.extend(
                    item.address
                        .iter()
                        .map(|address| (module.clone(), address.folder.clone())),
                );
                let below = item
                    .needs(Need::Run)
                    .chain(item.needs(Need::Build))
                    .map(|at| &plan.items[at]);
                let below = Vec::from_iter(
                    below
                        .filter(|other| other.task.installs())
                        .map(|other| other.package.label()),
                );
                let (action, reason) = match wanted.out_of_step.get(&module) {
                    Some(reason) => (Action::Rebuild, reason.clone()),
                    None if matches!(item.task, Task::Module) => {
                        (Action::Module, "gets its module".into())
                    }
                    None if ws.tree.prefix(&module).exists() => {
                        (Action::Rebuild, format!("stands on {}", below.join(", ")))
                    }
                    None => (Action::Install, String::new()),
                };
                actions.entry((module, action)).or_insert(vec![reason]);
            }
        }
        self.check_defaults(&folders)?;
        let mut add = |module: ModuleName, action: Action, reason: String| {
            actions.entry((module, action)).or_default().push(reason)
        };
        for (module, reason) in self.old_modules()? {
            add(module, Action::Module, reason);
        }
        for (module, marker, is_on) in self.marker_changes()? {
            if folders.contains_key(&module) || self.ws.tree.receipt(&module)?.is_some() {
                add(module, Action::Module, marker.describe(is_on).into());
            } else if self.ws.tree.foreign_files(&module).is_some() {
                print_aside(format!(
                    "warning: rbuild did not install {module}, and leaves its module alone"
                ));
            }
        }
        for (module, stays) in self.left.clone() {
            match stays {
                Some(why) => add(module, Action::Keep, format!("has left the stack; {why}")),
                None => add(module, Action::Remove, "has left the stack".into()),
            }
        }
        Ok(actions)
    }

    /// Before any build, since a new module takes its notice from the record.
    pub fn note_wishes(&self) -> Result<()> {
        self.ws.settings.apply_umask();
        let notice = |module: &ModuleName| {
            Some((
                module.to_string(),
                self.stack.declarations.notice_of(module)?,
            ))
        };
        publish::change_stack_record(&self.ws.tree, &self.stack.identity, |record| {
            record.wanted.clone_from(&self.wanted);
            record.notices = self.modules().filter_map(notice).collect();
            record.defaults.extend(self.marked(Marker::Default));
            record.hidden.extend(self.marked(Marker::Hidden));
        })
    }

    pub fn set_markers(&self) -> Result<()> {
        let tree = &self.ws.tree;
        let changes = self.marker_changes()?;
        for (module, marker, is_on) in &changes {
            if let Some(file) = tree
                .receipt(module)?
                .as_ref()
                .and_then(|receipt| receipt.modules.first())
            {
                marker.set(tree, &module.name, file, *is_on)?;
            }
        }
        if !changes.is_empty() {
            building::refresh_spider_cache(&self.ws, true);
        }
        publish::change_stack_record(tree, &self.stack.identity, |record| {
            record.defaults = self.marked(Marker::Default);
            record.hidden = self.marked(Marker::Hidden);
        })
    }

    /// Returns the exit status.
    pub fn prune(&self) -> Result<u8> {
        let names = Vec::from_iter(self.leaving().map(ToString::to_string));
        if names.is_empty() {
            return Ok(0);
        }
        let status = lifecycle::uninstall(&self.ws, &names, false)?.exit_code();
        let is_gone = |module: &&ModuleName| matches!(self.ws.tree.receipt(module), Ok(None));
        publish::disown(
            &self.ws.tree,
            &Vec::from_iter(self.leaving().filter(is_gone).cloned()),
        )?;
        Ok(status)
    }
}

/// A stack without a lock file is held to the one that it would get now.
fn with_lock(cell: &Workspace) -> Result<Workspace> {
    if cell.locked.is_some() {
        return cell.check_lock().map(|()| cell.clone());
    }
    Workspace::new(
        cell.asked.clone(),
        cell.cell.clone(),
        Some(cell.as_locked()?),
    )
}
