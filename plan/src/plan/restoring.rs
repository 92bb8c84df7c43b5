//! Which builds of a plan a binary cache makes needless.

use rbuild_model::cache_entry::UsableEntry;
use rbuild_model::receipt::Receipt;

use super::{Item, Plan, Task};
use crate::solve::Need;

impl Plan<'_> {
    /// Turns each build for which `find` has an entry into a restore.
    pub fn restore_where(&mut self, mut find: impl FnMut(&Item) -> Option<UsableEntry>) {
        for index in 0..self.items.len() {
            let item = &self.items[index];
            let is_whole =
                item.spec().is_some_and(|spec| !spec.keeps_build && spec.hand_over.is_none());
            if item.task == Task::Build
                && is_whole
                && !self.may_replace(index)
                && item.joint.is_none()
                && let Some(found) = find(item)
                && self.is_same_build(index, &found.entry.receipt)
            {
                (self.items[index].task, self.items[index].cached) =
                    (Task::Restore, Some(found.into()));
            }
        }
    }

    /// Whether a build of the same inputs will do. They hold only the name of a source without a
    /// checksum, so those files must be here, and be the ones that it used.
    pub fn is_same_build(&self, index: usize, built: &Receipt) -> bool {
        self.changed_circumstances(index, built).is_empty()
            && self.items[index].package.recipe().is_some_and(|(spec, recipe)| {
                super::inputs::same_sources(self, spec, recipe, built)
                    .iter()
                    .all(|same| *same == Some(true))
            })
    }

    /// A package that is restored needs no tools.
    pub fn drop_tools_of_restores(&mut self) {
        let mut is_needed: Vec<bool> = self.items.iter().map(Item::is_root).collect();
        for (index, item) in self.items.iter_mut().enumerate().rev() {
            if item.task == Task::Restore {
                item.dependencies.retain(|(dependency, _)| dependency.need == Need::Run);
            }
            if is_needed[index] {
                item.dependencies.iter().for_each(|&(_, at)| is_needed[at] = true);
            }
        }
        self.retain(|index, _| is_needed[index]);
    }
}
