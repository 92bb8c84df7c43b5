//! One tree, and what a stack wants of it.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::{Result, first_few};
use rbuild_model::files;
use rbuild_model::receipt::ModuleFile;
use rbuild_model::spec::{ModuleName, Name};
use rbuild_plan::plan::{Goal, Plan, Task};
use rbuild_plan::solve::Need;
use rbuild_plan::tree::{Inventory, StackIdentity, StackRecord, Tree};

use super::changes::{Action, Actions};
use super::markers::Marker;
use crate::ops::lifecycle;
use crate::ops::wanted::Wanted;
use crate::ops::{Extent, Invocation, Matrix, Workspace};
use crate::output::{Answer, print_aside};
use crate::publish;
use crate::stack::lock::{self, Locked};
use crate::stack::{Cell, Stack};

pub struct Target<'a> {
    pub(super) stack: &'a Stack,
    /// For what belongs to no cell.
    pub(super) ws: Workspace,
    /// The tree at rest, for what is told before anything changes.
    before: Tree,
    cells: Vec<LockedCell>,
    /// As it was before this run.
    pub(super) record: StackRecord,
    /// Those of the other stacks in this tree.
    pub(super) others: Vec<StackRecord>,
    wanted: BTreeSet<ModuleName>,
    /// The packages that had a release in the tree before this run. Empty if the stack adds none.
    known_names: BTreeSet<Name>,
    /// The stack's own installs that it no longer wants, each with the reason why it stays, if it does.
    left: BTreeMap<ModuleName, Option<String>>,
}

/// A cell, and how it stood before this run.
struct LockedCell {
    /// It has a lock.
    ws: Workspace,
    at_rest: Workspace,
    wanted: Wanted,
}

impl LockedCell {
    /// `tree` is the cell's, at rest.
    fn new(cell: &Workspace, tree: &Tree) -> Result<Self> {
        // A stack without a lock file is held to the one that it would get now.
        let ws = match cell.locked {
            Some(_) => cell.clone(),
            None => Workspace::new(
                cell.asked.clone(),
                cell.cell.clone(),
                Some(cell.as_locked()?),
            )?,
        };
        let mut at_rest = ws.at_rest();
        at_rest.tree = tree.clone();
        let wanted = {
            let solution = at_rest.solve(Goal::Install, true)?;
            let plan = at_rest.plan_of(&solution)?;
            if let Some(locked) = &cell.locked {
                let now = Locked::new(cell.cell.clone(), &solution, &plan)?;
                locked.check_recipes(&now, cell.settings.toolchain.as_ref())?;
            }
            Wanted::given(&at_rest, &solution, &plan)?
        };
        Ok(Self {
            ws,
            at_rest,
            wanted,
        })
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
            let ws = Workspace::new(
                asked.clone(),
                Cell {
                    host_group: host_group.clone(),
                    ..Cell::default()
                },
                None,
            )?;
            let before = ws.tree.at_rest();
            let cells = cells
                .map(|cell| LockedCell::new(cell, &before).map_err(|error| cell.about_cell(error)))
                .collect::<Result<_>>()?;
            let target = Self::new(stack, ws, before, cells, prunes)?;
            lock::check_agreement(target.locks())?;
            if !target.cells.is_empty() || target.record != StackRecord::default() {
                targets.push(target);
            }
        }
        Ok(targets)
    }

    fn new(
        stack: &'a Stack,
        ws: Workspace,
        before: Tree,
        cells: Vec<LockedCell>,
        prunes: bool,
    ) -> Result<Self> {
        let wanted = cells.iter().flat_map(|cell| cell.wanted.packages.keys());
        let wanted = BTreeSet::from_iter(wanted.cloned());
        let (own_file, record) = ws.tree.record_of_stack(&stack.identity)?;
        let mut others = ws.tree.stack_records()?;
        others.remove(&own_file);
        let others = Vec::from_iter(others.into_values());
        let inventory = Inventory::read(&before)?;
        let mut going = &record.installed - &wanted;
        going.retain(|module| inventory.receipt(module).is_some());
        let wanted_by =
            |module: &ModuleName| others.iter().find(|other| other.wanted.contains(module));
        let reason_to_stay = |module: &ModuleName| {
            if let Some(other) = wanted_by(module) {
                return Some(format!("{} has it too", other.identity.label()));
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
        let lacks_any = wanted
            .iter()
            .any(|module| inventory.receipt(module).is_none());
        let in_tree = lacks_any.then(|| before.all_modules().into_keys());
        let known_names = in_tree
            .into_iter()
            .flatten()
            .map(|module| module.name)
            .collect();
        let left = going
            .iter()
            .map(|module| (module.clone(), reason_to_stay(module)))
            .collect();
        Ok(Self {
            stack,
            ws,
            before,
            cells,
            record,
            others,
            wanted,
            known_names,
            left,
        })
    }

    pub fn host_group(&self) -> Option<&Name> {
        self.ws.cell.host_group.as_ref()
    }

    pub fn cells(&self) -> impl Iterator<Item = &Workspace> {
        self.cells.iter().map(|cell| &cell.ws)
    }

    fn locks(&self) -> impl Iterator<Item = &Locked> {
        self.cells().filter_map(|cell| cell.locked.as_ref())
    }

    /// Of what it cannot judge, and of a stack that may be this one under another path.
    pub fn warn_of_doubts(&self) {
        let tree = &self.before;
        let is_others = |module: &&ModuleName| {
            matches!(tree.shared_receipt(module), Ok(None)) && tree.foreign_files(module).is_some()
        };
        let foreign = Vec::from_iter(
            self.wanted
                .iter()
                .filter(is_others)
                .map(ToString::to_string),
        );
        if !foreign.is_empty() {
            print_aside(format!(
                "warning: rbuild did not install these, and cannot tell whether they are as the stack says: {}",
                first_few(&foreign, 20).join(", ")
            ));
        }
        let is_new = self.record == StackRecord::default();
        let nameless = self
            .others
            .iter()
            .map(|other| &other.identity)
            .filter(|other| other.name.is_none());
        for StackIdentity { file, .. } in nameless {
            let is_namesake = file.file_name() == self.stack.identity.file.file_name();
            if is_new && (is_namesake || !file.exists()) {
                print_aside(format!(
                    "warning: this stack is new to the tree, and leaves alone what {0} has installed; if it is the same stack, give it `name = \"{0}\"`",
                    file.display()
                ));
            }
        }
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
        let has_work = self
            .plan(&ws)?
            .items
            .iter()
            .any(|item| !item.task.is_idle());
        Ok(has_work.then_some(ws))
    }

    /// Where no user would get anything else than before, packages can come from a cache, and each is
    /// published when it is done. A new release changes what `module load NAME` gives.
    fn as_run(&self, cell: &Workspace, wanted: &Wanted) -> Workspace {
        let mut ws = cell.clone();
        let is_new_release = |module: &ModuleName| {
            self.known_names.contains(&module.name)
                && matches!(ws.tree.shared_receipt(module), Ok(None))
                && ws.tree.foreign_files(module).is_none()
        };
        if !wanted.out_of_step.is_empty() || wanted.packages.keys().any(is_new_release) {
            ws.asked.goal = Goal::Rebuild;
            ws.asked.extent = Extent::Stack;
            ws.asked.leaving = self.leaving().cloned().collect();
        }
        ws
    }

    fn plan<'ws>(&self, ws: &'ws Workspace) -> Result<Plan<'ws>> {
        ws.plan(ws.asked.goal).map_err(|error| {
            let is_named = |module: &&ModuleName| {
                let needing = format!("{module} ");
                error.details.iter().any(|line| line.contains(&needing))
            };
            let error = match self.left.keys().find(is_named) {
                Some(module) => error.help(format!(
                    "{module} has left the stack and is in the way; add --prune, or run `rbuild uninstall {module} --dependents`"
                )),
                None => error,
            };
            ws.about_cell(error)
        })
    }

    /// The installs whose modules have to be written again, each with the reason.
    fn old_modules<'w>(
        &self,
        tree: &Tree,
        cells: impl IntoIterator<Item = &'w Wanted>,
    ) -> Result<BTreeMap<ModuleName, String>> {
        let mut all = BTreeMap::new();
        for wanted in cells {
            let modules = wanted.with_old_modules.iter().cloned();
            all.extend(modules.map(|module| (module, "has new module settings".into())));
        }
        for module in self.modules() {
            let Some(receipt) = tree.shared_receipt(module)? else {
                continue;
            };
            if self
                .others
                .iter()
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
        let wanted = self.cells().map(Wanted::of).collect::<Result<Vec<_>>>()?;
        ws.installs = self.old_modules(&ws.tree, &wanted)?.into_keys().collect();
        ws.asked.goal = Goal::ModuleOnly;
        Ok(Some(ws).filter(|ws| !ws.installs.is_empty()))
    }

    /// All that this run is to do. It has to be asked before any of that is done.
    pub fn actions(&self) -> Result<Actions> {
        let mut actions = Actions::new();
        let mut folders = BTreeMap::new();
        for LockedCell {
            at_rest, wanted, ..
        } in &self.cells
        {
            let ws = self.as_run(at_rest, wanted);
            let plan = self.plan(&ws)?;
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
                    None if ws.tree.receipt(&module)?.is_some() => {
                        (Action::Rebuild, format!("stands on {}", below.join(", ")))
                    }
                    None => (Action::Install, String::new()),
                };
                // Its own sync would undo this, unless its lock has changed alike.
                let sharing = self
                    .others
                    .iter()
                    .filter(|other| action == Action::Rebuild && other.wanted.contains(&module));
                let sharing = sharing.map(|other| format!("{} has it too", other.identity.label()));
                let reasons = [reason].into_iter().chain(sharing).collect();
                actions.entry((module, action)).or_insert(reasons);
            }
        }
        self.check_defaults(&folders)?;
        let mut add = |module: ModuleName, action: Action, reason: String| {
            actions.entry((module, action)).or_default().push(reason)
        };
        let wanted = self.cells.iter().map(|cell| &cell.wanted);
        for (module, reason) in self.old_modules(&self.before, wanted)? {
            add(module, Action::Module, reason);
        }
        for (module, marker, is_on) in self.marker_changes()? {
            if folders.contains_key(&module) || self.ws.tree.receipt(&module)?.is_some() {
                add(module, Action::Module, marker.describe(is_on).into());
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

    /// One that came as a dependency would otherwise be taken for unused.
    pub fn note_requests(&self) -> Result<()> {
        let requests = BTreeSet::from_iter(self.locks().flat_map(Locked::requests));
        for module in self
            .wanted
            .iter()
            .filter(|module| requests.contains(&module.to_string()))
        {
            files::remove(&self.ws.tree.dependency_mark(module))?;
        }
        Ok(())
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
