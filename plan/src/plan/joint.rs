//! Which rebuilds of a plan stand on each other, and so have to reach users together.

use petgraph::unionfind::UnionFind;

use super::Plan;

impl Plan<'_> {
    /// Groups each rebuild with the builds above it. One that stands alone gets no group.
    pub fn join_rebuilds(&mut self) {
        let (mut groups, mut waits) = (UnionFind::new(self.items.len()), Vec::new());
        let mut is_joint = vec![false; self.items.len()];
        for (index, item) in self.items.iter().enumerate() {
            let below = item.dependencies.iter().map(|&(_, at)| at);
            for at in below.filter(|&at| waits[at] && item.task.installs()) {
                groups.union(index, at);
                (is_joint[index], is_joint[at]) = (true, true);
            }
            waits.push(is_joint[index] || self.may_replace(index));
        }
        for (index, item) in self.items.iter_mut().enumerate() {
            item.joint = is_joint[index].then(|| groups.find(index));
        }
    }
}
