//! Which rebuilds of a plan stand on each other, and so have to reach users together.

use petgraph::unionfind::UnionFind;

use super::{GroupId, Plan, Release};

impl Plan<'_> {
    /// Groups each rebuild with the builds above it. One that stands alone gets no group.
    pub fn group_rebuilds(&mut self) {
        let mut groups = UnionFind::<usize>::new(self.items.len());
        let mut is_grouped = self.per_item(false);
        // Whether a build on top of the item would use files that are not yet published.
        let mut is_unpublished = self.per_item(false);
        for (id, item) in self.items.iter_enumerated() {
            for below in item.dependency_ids() {
                if is_unpublished[below] && item.task.installs() {
                    groups.union(id.into(), below.into());
                    is_grouped[id] = true;
                    is_grouped[below] = true;
                }
            }
            is_unpublished[id] = is_grouped[id] || self.may_replace(id);
        }
        for id in self.ids().filter(|&id| is_grouped[id]) {
            self.items[id].release = Release::WithGroup(GroupId(groups.find(id.into()).into()));
        }
    }
}
