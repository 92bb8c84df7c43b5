//! Which packages `rbuild develop` can build again in the folder of their last build.

use std::fmt;

use super::{ItemId, Method, Plan, Task};

/// What keeps a package's build folder from being used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DevelopObstacle {
    Delegated,
    SeveralParts,
    BuiltInPrefix,
    BuiltByPip,
    SeveralRounds,
}

impl fmt::Display for DevelopObstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delegated => "another tool builds it",
            Self::SeveralParts => "it has components or extensions",
            Self::BuiltInPrefix => "it is built in its prefix",
            Self::BuiltByPip => "pip builds it",
            Self::SeveralRounds => "it is built in several rounds",
        })
    }
}

impl Plan<'_> {
    /// Gives [`Method::Develop`] to the requested builds. Returns those that cannot have it.
    pub fn develop_requests(&mut self) -> Vec<(ItemId, DevelopObstacle)> {
        let mut refused = Vec::new();
        for id in self.ids() {
            if !self.items[id].requested || !self.items[id].task.builds() {
                continue;
            }
            match self.develop_obstacle(id) {
                Some(obstacle) => refused.push((id, obstacle)),
                None => self.items[id].task = Task::Install(Method::Develop),
            }
        }
        refused
    }

    fn develop_obstacle(&self, id: ItemId) -> Option<DevelopObstacle> {
        let item = &self.items[id];
        let spec = item.spec()?;
        let has_rounds = self
            .planned_instructions(id)
            .is_ok_and(|planned| planned.rounds() > 1 || !planned.later_sets.is_empty());
        let obstacles = [
            (
                matches!(item.task, Task::Install(Method::Delegate)),
                DevelopObstacle::Delegated,
            ),
            (spec.parts().count() > 1, DevelopObstacle::SeveralParts),
            (
                spec.build.in_prefix == Some(true),
                DevelopObstacle::BuiltInPrefix,
            ),
            (self.has_resolver(id), DevelopObstacle::BuiltByPip),
            (has_rounds, DevelopObstacle::SeveralRounds),
        ];
        obstacles
            .into_iter()
            .find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }
}
