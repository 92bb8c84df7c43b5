//! Problems on which backjumping thrashes go to resolvo, which learns from each conflict.
//!
//! It sees the names and the requirements, but neither cycles nor that a module has the same
//! dependencies in every graph. So its "no" is final, and its choices only guide the search.

mod provider;
mod universe;

use std::collections::{BTreeMap, BTreeSet};

use petgraph::visit::EdgeRef;
use rbuild_model::error::Result;
use resolvo::conflict::{ConflictEdge, ConflictGraph, ConflictNode};
use resolvo::{DenseIndex, Problem, Requirement, SolvableId, UnsolvableOrCancelled};

use super::candidates::{Id, Solver};
use super::explain::Problems;
use super::search::{Hints, Options};
use provider::Provider;
use universe::{Filling, Universe};

/// The inner error says why there is no solution.
pub fn solve(
    solver: &mut Solver,
    roots: &[Id],
    options: Options,
) -> Result<std::result::Result<Hints, Problems>> {
    let universe = Universe::new(solver, roots, options);
    let mut learner = resolvo::Solver::new(Provider::new(&universe));
    match learner.solve(Problem::new().requirements(provider::requirements(&universe.requested))) {
        Ok(chosen) => {
            let hint = |one: &SolvableId| {
                let Filling { slot, id } = universe.filling(one.to_index());
                let slot = universe.slot(slot).filter(|slot| slot.only_for.is_none())?;
                Some(((slot.scope.clone(), slot.name.clone()), id))
            };
            Ok(Ok(chosen.iter().filter_map(hint).collect()))
        }
        Err(UnsolvableOrCancelled::Unsolvable(conflict)) => {
            explain(&conflict.graph(&learner), &universe, solver).map(Err)
        }
        Err(UnsolvableOrCancelled::Cancelled(_)) => Err(super::too_hard()),
    }
}

/// The requirements that the proof rests on.
fn explain(proof: &ConflictGraph, universe: &Universe, solver: &mut Solver) -> Result<Problems> {
    let mut used = BTreeMap::<(usize, usize), BTreeSet<Id>>::new();
    for edge in proof.graph.edge_references() {
        if let ConflictNode::Solvable(asker) = proof.graph[edge.source()]
            && let ConflictEdge::Requires(Requirement::Single(need)) = edge.weight()
        {
            let Filling { slot, id } = universe.filling(asker.to_index());
            used.entry((slot, universe.needs[need.to_index()].slot))
                .or_default()
                .insert(id);
        }
    }
    let mut problems = Problems::default();
    for ((_, wanted), askers) in used {
        let name = universe.slot(wanted).map(|slot| &slot.name);
        let askers = askers
            .into_iter()
            .map(|id| Ok((id, solver.wants(id)?)))
            .collect::<Result<Vec<_>>>()?;
        let wants = askers
            .iter()
            .flat_map(|(id, wants)| wants.iter().map(|want| (*id, want)));
        problems
            .add_to_contradiction(wants.filter(|(_, want)| Some(&want.requirement.name) == name));
    }
    Ok(problems)
}
