//! Which builds of a plan a binary cache makes needless.

use super::ItemId;
use rbuild_model::cache_entry::UsableEntry;
use rbuild_model::receipt::Receipt;

use super::{Item, Method, PerItem, Plan, Task};
use crate::solve::Need;

impl Plan<'_> {
    /// Turns each build for which `find` has an entry into a restore.
    pub fn restore_where(&mut self, mut find: impl FnMut(&Item) -> Option<UsableEntry>) {
        for id in self.ids() {
            if self.may_reuse_a_build(id)
                && let Some(found) = find(&self.items[id])
                && self.is_same_build(id, &found.entry.receipt)
            {
                self.items[id].task = Task::Install(Method::Restore(found.into()));
            }
        }
    }

    /// Whether a build of the same inputs will do. They hold only the name of a source without a
    /// checksum, so those files must be here, and be the ones that it used.
    pub fn is_same_build(&self, id: ItemId, built: &Receipt) -> bool {
        self.changed_circumstances(id, built).is_empty()
            && self.items[id]
                .package
                .recipe()
                .is_some_and(|(spec, recipe)| {
                    super::inputs::same_sources(self, spec, recipe, built)
                        .iter()
                        .all(|same| *same == Some(true))
                })
    }

    /// A package that is restored needs no tools.
    pub fn drop_tools_of_restores(&mut self) {
        let mut is_needed: PerItem<bool> = self.items.iter().map(Item::is_root).collect();
        for (id, item) in self.items.iter_mut_enumerated().rev() {
            if item.task.restores() {
                item.dependencies
                    .retain(|(dependency, _)| dependency.need == Need::Run);
            }
            if is_needed[id] {
                item.dependencies
                    .iter()
                    .for_each(|&(_, at)| is_needed[at] = true);
            }
        }
        self.retain(|id, _| is_needed[id]);
    }
}
