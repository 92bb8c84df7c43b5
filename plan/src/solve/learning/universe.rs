//! All that the requests can reach, as slots that hold one package each, and needs between them.

use indexmap::{IndexMap, IndexSet};
use rbuild_model::spec::Name;

use crate::solve::Need;
use crate::solve::candidates::{Id, Solver};
use crate::solve::search::{Options, Scope};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Slot {
    pub scope: Scope,
    pub name: Name,
    /// An alias leaves its name to another package, so a want that it can meet has its own slot.
    pub only_for: Option<Id>,
}

/// A slot with a package in it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Filling {
    pub slot: usize,
    pub id: Id,
}

/// A slot, and the fillings that will do, best first.
#[derive(PartialEq, Eq, Hash)]
pub struct Choice {
    pub slot: usize,
    pub fillings: Vec<usize>,
}

/// Each `usize` is a position in one of these tables.
#[derive(Default)]
pub struct Universe {
    /// Each with its fillings.
    pub slots: IndexMap<Slot, Vec<usize>>,
    /// Each with what its package needs.
    pub fillings: IndexMap<Filling, Vec<usize>>,
    pub needs: IndexSet<Choice>,
    /// The needs of the requests.
    pub requested: Vec<usize>,
}

impl Universe {
    pub fn new(solver: &mut Solver, roots: &[Id], options: Options) -> Self {
        let mut universe = Self::default();
        for (position, &id) in roots.iter().enumerate() {
            let claims = universe.claims(solver, &options.scope_of_request(position), id);
            universe.requested.extend(claims);
        }
        let mut next = 0;
        while let Some((&filling, _)) = universe.fillings.get_index(next) {
            universe.fillings[next] = universe.needs_of(solver, filling, options);
            next += 1;
        }
        universe
    }

    pub fn slot(&self, slot: usize) -> Option<&Slot> {
        self.slots.get_index(slot).map(|(slot, _)| slot)
    }

    pub fn filling(&self, filling: usize) -> Filling {
        self.fillings
            .get_index(filling)
            .map(|(key, _)| *key)
            .unwrap_or_default()
    }

    fn one_of(&mut self, slot: Slot, options: &[Id]) -> usize {
        let entry = self.slots.entry(slot);
        let slot = entry.index();
        let known = entry.or_default();
        let filling = |&id: &Id| {
            let entry = self.fillings.entry(Filling { slot, id });
            let at = entry.index();
            entry.or_insert_with(|| {
                known.push(at);
                Vec::new()
            });
            at
        };
        let fillings = options.iter().map(filling).collect();
        let (need, _) = self.needs.insert_full(Choice { slot, fillings });
        need
    }

    /// The package holds each of its names. The first is its own.
    fn claims(&mut self, solver: &Solver, scope: &Scope, id: Id) -> Vec<usize> {
        let names = solver.packages[id].claims().into_iter();
        names
            .map(|name| {
                self.one_of(
                    Slot {
                        scope: scope.clone(),
                        name,
                        only_for: None,
                    },
                    &[id],
                )
            })
            .collect()
    }

    fn needs_of(&mut self, solver: &mut Solver, filling: Filling, options: Options) -> Vec<usize> {
        let Filling { slot, id } = filling;
        let Some(scope) = self.slot(slot).map(|slot| slot.scope.clone()) else {
            return Vec::new();
        };
        let mut needs = self.claims(solver, &scope, id);
        let is_own_slot = needs
            .first()
            .is_some_and(|&need| self.needs[need].slot == slot);
        needs.retain(|&need| self.needs[need].slot != slot);
        // A fault in a recipe shows if the search comes to it.
        let Some(wants) = is_own_slot.then(|| solver.wants(id).ok()).flatten() else {
            return needs;
        };
        for want in wants
            .iter()
            .filter(|want| !(want.options.is_empty() && options.skip_missing))
        {
            let name = want.requirement.name.clone();
            let has_alias = want
                .options
                .iter()
                .any(|&option| solver.packages[option].is_alias());
            let scope = if want.need == Need::Run {
                scope.clone()
            } else {
                Scope::of_tool(want)
            };
            needs.push(self.one_of(
                Slot {
                    scope,
                    name,
                    only_for: has_alias.then_some(id),
                },
                &want.options,
            ));
        }
        needs
    }
}
