//! Which rebuilds of a plan stand on each other, and so have to reach users together.

use std::collections::BTreeSet;

use petgraph::unionfind::UnionFind;

use super::{GroupId, ItemId, PerItem, Plan, Release};

impl Plan<'_> {
    /// Groups each rebuild with the builds above it. One that stands alone gets no group.
    pub fn group_rebuilds(&mut self) {
        let mut groups = UnionFind::<usize>::new(self.items.len());
        let mut is_grouped = self.per_item(false);
        // The unpublished builds that a build on top of the item would use first.
        let mut unpublished = PerItem::<BTreeSet<ItemId>>::new();
        for (id, item) in self.items.iter_enumerated() {
            let below = BTreeSet::from_iter(
                item.dependency_ids()
                    .flat_map(|at| &unpublished[at])
                    .copied(),
            );
            if !item.task.installs() {
                unpublished.push(below);
                continue;
            }
            for other in below {
                groups.union(id.into(), other.into());
                is_grouped[id] = true;
                is_grouped[other] = true;
            }
            let waits = is_grouped[id] || self.may_replace(id);
            unpublished.push(waits.then_some(id).into_iter().collect());
        }
        for id in self.ids().filter(|&id| is_grouped[id]) {
            self.items[id].release = Release::WithGroup(GroupId(groups.find(id.into()).into()));
        }
    }

    /// Has all its builds reach users together, also those that do not stand on each other.
    pub fn group_all_builds(&mut self) {
        let builds = Vec::from_iter(self.ids().filter(|&id| self.items[id].task.installs()));
        if let [first, _, ..] = builds[..] {
            for id in builds {
                self.items[id].release = Release::WithGroup(GroupId(first));
            }
        }
    }

    pub fn groups(&self) -> BTreeSet<GroupId> {
        self.items
            .iter()
            .filter_map(|item| item.release.group())
            .collect()
    }

    /// In build order.
    pub fn members_of(&self, group: GroupId) -> Vec<ItemId> {
        let is_member = |id: &ItemId| self.items[*id].release.group() == Some(group);
        self.ids().filter(is_member).collect()
    }
}
