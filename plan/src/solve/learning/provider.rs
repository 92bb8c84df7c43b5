//! The [`Universe`] in resolvo's terms. rbuild words its own messages, so all is shown as numbers.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;

use resolvo::{
    Candidates, Condition, ConditionId, ConditionalRequirement, DenseIndex, Dependencies,
    DependencyProvider, HintDependenciesAvailable, Interner, KnownDependencies, NameId, SolvableId,
    SolverCache, StringId, VersionSetId, VersionSetUnionId,
};

use super::universe::Universe;

/// Of decisions and conflicts. It is a count and no time, so that the answer is always the same.
const MAX_ROUNDS: usize = 2_000_000;

pub struct Provider<'a> {
    universe: &'a Universe,
    rounds: Cell<usize>,
}

pub fn requirements(needs: &[usize]) -> Vec<ConditionalRequirement> {
    needs
        .iter()
        .map(|&need| VersionSetId::from_index(need).into())
        .collect()
}

fn solvables(fillings: &[usize]) -> Vec<SolvableId> {
    fillings
        .iter()
        .copied()
        .map(SolvableId::from_index)
        .collect()
}

impl<'a> Provider<'a> {
    pub fn new(universe: &'a Universe) -> Self {
        Self {
            universe,
            rounds: Cell::new(0),
        }
    }
}

impl Interner for Provider<'_> {
    type NameId = NameId;
    type SolvableId = SolvableId;

    fn display_solvable(&self, filling: SolvableId) -> impl Display + '_ {
        filling.to_index()
    }

    fn display_name(&self, slot: NameId) -> impl Display + '_ {
        slot.to_index()
    }

    fn display_version_set(&self, need: VersionSetId) -> impl Display + '_ {
        need.to_index()
    }

    fn display_string(&self, text: StringId) -> impl Display + '_ {
        text.0
    }

    fn version_set_name(&self, need: VersionSetId) -> NameId {
        NameId::from_index(self.universe.needs[need.to_index()].slot)
    }

    fn solvable_name(&self, filling: SolvableId) -> NameId {
        NameId::from_index(self.universe.filling(filling.to_index()).slot)
    }

    fn version_sets_in_union(&self, _: VersionSetUnionId) -> impl Iterator<Item = VersionSetId> {
        std::iter::empty()
    }

    fn resolve_condition(&self, condition: ConditionId) -> Condition {
        Condition::Requirement(VersionSetId(condition.as_u32()))
    }
}

impl DependencyProvider for Provider<'_> {
    async fn filter_candidates(
        &self,
        all: &[SolvableId],
        need: VersionSetId,
        inverse: bool,
    ) -> Vec<SolvableId> {
        let fitting = solvables(&self.universe.needs[need.to_index()].fillings);
        if inverse {
            all.iter()
                .copied()
                .filter(|one| !fitting.contains(one))
                .collect()
        } else {
            fitting
        }
    }

    async fn get_candidates(&self, slot: NameId) -> Option<Candidates> {
        Some(Candidates {
            candidates: solvables(&self.universe.slots[slot.to_index()]),
            hint_dependencies_available: HintDependenciesAvailable::All,
            ..Candidates::default()
        })
    }

    /// Each need has them in its own order already.
    async fn sort_candidates(&self, _: &SolverCache<Self>, _: &mut [SolvableId]) {}

    async fn get_dependencies(&self, filling: SolvableId) -> Dependencies {
        let requirements = requirements(&self.universe.fillings[filling.to_index()]);
        Dependencies::Known(KnownDependencies {
            requirements,
            constrains: Vec::new(),
        })
    }

    fn should_cancel_with_value(&self) -> Option<Box<dyn Any>> {
        self.rounds.set(self.rounds.get() + 1);
        (self.rounds.get() > MAX_ROUNDS).then(|| Box::new(()) as Box<dyn Any>)
    }
}
