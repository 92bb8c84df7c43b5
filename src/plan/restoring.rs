//! Which builds of a plan a binary cache makes needless.

use std::collections::BTreeSet;

use super::{Plan, Task};
use crate::cache::Caches;
use crate::error::Error;
use crate::solve::Need;

impl Plan<'_> {
    /// Turns builds into restores, but for the packages in `refused`. Returns why entries cannot be used.
    pub fn use_caches(&mut self, refused: &BTreeSet<String>) -> Vec<Error> {
        let mut caches = Caches::new(self.settings);
        for index in 0..self.items.len() {
            let item = &self.items[index];
            let is_whole = item.spec().is_some_and(|spec| !spec.keeps_build);
            if item.task == Task::Build
                && is_whole
                && !self.may_replace(index)
                && !refused.contains(&item.package.label())
                && let Some(found) = caches.find(&item.package.label(), &item.inputs)
            {
                (self.items[index].task, self.items[index].cached) =
                    (Task::Restore, Some(found.into()));
            }
        }
        caches.refusals
    }

    /// A package that is restored needs no tools.
    pub fn drop_tools_of_restores(&mut self) {
        let mut is_needed: Vec<bool> = self.items.iter().map(|item| item.requested).collect();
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
