//! Problems on which backjumping thrashes, solved by PubGrub, which learns from each conflict.
//!
//! It sees the names and the requirements, but neither cycles nor that a module has the same
//! dependencies in every graph. So its "no" is final, and its choices only guide the search.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;

use indexmap::{IndexMap, IndexSet};
use pubgrub::{
    Dependencies, DependencyProvider, DerivationTree, External, PackageResolutionStatistics,
    PubGrubError, Ranges,
};

use super::Need;
use super::candidates::{Candidates, Id};
use super::explain::Problems;
use super::search::{Options, Scope};
use crate::error::{Error, Result};
use crate::spec::Name;

/// Far above what the problems of `scripts/growth` take.
const MAX_DECISIONS: usize = 500_000;

/// The package to try first for each name in each run-time graph.
pub type Hints = HashMap<(Scope, Name), Id>;

/// What PubGrub calls a package. Its versions are the [`Id`]s that can fill it.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Slot {
    Requests,
    Name(Scope, Name),
    /// One want that an alias may meet, which leaves the name itself to another package.
    Alias(Scope, Name, Id),
}

type SlotId = usize;

struct Problem<'a, 'b> {
    candidates: RefCell<&'a mut Candidates<'b>>,
    roots: &'a [Id],
    options: Options,
    /// Each with the lists of options that wants have had for it, best first.
    slots: RefCell<IndexMap<Slot, IndexSet<Vec<Id>>>>,
    decisions: Cell<usize>,
}

/// The outer error is a fault in a recipe; the inner one says why there is no solution.
pub fn solve(
    candidates: &mut Candidates,
    roots: &[Id],
    options: Options,
) -> Result<std::result::Result<Hints, Problems>> {
    let slots = RefCell::new([(Slot::Requests, [vec![0]].into())].into());
    let problem =
        Problem { candidates: candidates.into(), roots, options, slots, decisions: Cell::new(0) };
    match pubgrub::resolve(&problem, 0, 0_usize) {
        Ok(chosen) => {
            let slots = problem.slots.borrow();
            let hint = |(slot, id): (SlotId, Id)| match slots.get_index(slot)?.0 {
                Slot::Name(scope, name) => Some(((*scope, name.clone()), id)),
                _ => None,
            };
            Ok(Ok(chosen.into_iter().filter_map(hint).collect()))
        }
        Err(PubGrubError::NoSolution(proof)) => problem.explain(&proof).map(Err),
        Err(
            PubGrubError::ErrorRetrievingDependencies { source, .. }
            | PubGrubError::ErrorChoosingVersion { source, .. }
            | PubGrubError::ErrorInShouldCancel(source),
        ) => Err(source),
    }
}

/// Every set here is a union of single versions.
fn members(set: &Ranges<Id>) -> impl Iterator<Item = Id> {
    set.iter()
        .filter_map(|(lowest, _)| if let Bound::Included(id) = lowest { Some(*id) } else { None })
}

impl Problem<'_, '_> {
    fn one_of(&self, slot: Slot, options: &[Id]) -> (SlotId, Ranges<Id>) {
        let mut slots = self.slots.borrow_mut();
        let entry = slots.entry(slot);
        let slot = entry.index();
        entry.or_default().insert(options.to_vec());
        (slot, options.iter().map(|&id| (Bound::Included(id), Bound::Included(id))).collect())
    }

    /// The package holds each of its names.
    fn claims(&self, scope: Scope, id: Id) -> Vec<(SlotId, Ranges<Id>)> {
        let names = self.candidates.borrow().packages[id].claims();
        names.into_iter().map(|name| self.one_of(Slot::Name(scope, name), &[id])).collect()
    }

    fn needs(&self, slot: SlotId, id: Id) -> Result<Vec<(SlotId, Ranges<Id>)>> {
        let scope = match self.slots.borrow().get_index(slot) {
            Some((Slot::Name(scope, _) | Slot::Alias(scope, ..), _)) => Some(*scope),
            _ => None,
        };
        let Some(scope) = scope else {
            let roots = self.roots.iter().enumerate();
            return Ok(roots
                .flat_map(|(at, &id)| self.claims(self.options.scope_of_request(at), id))
                .collect());
        };
        let mut needs = self.claims(scope, id);
        let is_own_slot = needs.first().is_some_and(|(own, _)| *own == slot);
        needs.retain(|(other, _)| *other != slot);
        if !is_own_slot {
            return Ok(needs);
        }
        let wants = self.candidates.borrow_mut().wants(id)?;
        for (index, want) in wants.iter().enumerate() {
            if want.options.is_empty() && self.options.skip_missing {
                continue;
            }
            let scope = if want.need == Need::Run { scope } else { Scope::Tool(id, index) };
            let (name, candidates) = (want.requirement.name.clone(), self.candidates.borrow());
            let is_held = |&option: &Id| candidates.packages[option].holds(&name);
            let slot = if want.options.iter().all(is_held) {
                Slot::Name(scope, name)
            } else {
                Slot::Alias(scope, name, id)
            };
            needs.push(self.one_of(slot, &want.options));
        }
        Ok(needs)
    }

    /// The requirements that the proof rests on.
    fn explain(&self, proof: &DerivationTree<SlotId, Ranges<Id>, String>) -> Result<Problems> {
        let (mut open, mut seen, mut used) =
            (vec![proof], HashSet::new(), BTreeMap::<_, BTreeSet<Id>>::new());
        while let Some(step) = open.pop() {
            match step {
                DerivationTree::Derived(derived)
                    if derived.shared_id.is_none_or(|id| seen.insert(id)) =>
                {
                    open.extend([&*derived.cause1, &*derived.cause2]);
                }
                DerivationTree::External(External::FromDependencyOf(asker, ids, wanted, _))
                    if *asker != 0 =>
                {
                    used.entry((*asker, *wanted)).or_default().extend(members(ids));
                }
                _ => {}
            }
        }
        let (slots, mut problems) = (self.slots.borrow(), Problems::default());
        for ((_, wanted), askers) in used {
            let Some((Slot::Name(_, name) | Slot::Alias(_, name, _), _)) = slots.get_index(wanted)
            else {
                continue;
            };
            let with_wants = |id| Ok((id, self.candidates.borrow_mut().wants(id)?));
            let askers = askers.into_iter().map(with_wants).collect::<Result<Vec<_>>>()?;
            let wants = askers.iter().flat_map(|(id, wants)| wants.iter().map(|want| (*id, want)));
            problems.add_to_knot(wants.filter(|(_, want)| want.requirement.name == *name));
        }
        Ok(problems)
    }
}

impl DependencyProvider for Problem<'_, '_> {
    type P = SlotId;
    type V = Id;
    type VS = Ranges<Id>;
    type M = String;
    type Err = Error;
    /// What is forced, then what has caused trouble, then what is nearest to the requests.
    type Priority = (bool, u32, Reverse<SlotId>);

    fn prioritize(
        &self,
        slot: &SlotId,
        set: &Ranges<Id>,
        counts: &PackageResolutionStatistics,
    ) -> Self::Priority {
        (members(set).nth(1).is_none(), counts.conflict_count(), Reverse(*slot))
    }

    /// By the ranking of the want that has the most of `set` among its options.
    fn choose_version(&self, slot: &SlotId, set: &Ranges<Id>) -> Result<Option<Id>> {
        let (slots, size, mut best) = (self.slots.borrow(), members(set).count(), (0, None));
        for options in &slots[*slot] {
            let mut allowed = options.iter().copied().filter(|id| set.contains(id));
            let Some(first) = allowed.next() else { continue };
            best = std::cmp::max_by_key((allowed.count() + 1, Some(first)), best, |pair| pair.0);
            if best.0 == size {
                break;
            }
        }
        Ok(best.1)
    }

    fn get_dependencies(
        &self,
        slot: &SlotId,
        id: &Id,
    ) -> Result<Dependencies<SlotId, Ranges<Id>, String>> {
        let mut merged = IndexMap::<SlotId, Ranges<Id>>::new();
        for (slot, set) in self.needs(*slot, *id)? {
            merged.entry(slot).and_modify(|known| *known = known.intersection(&set)).or_insert(set);
        }
        Ok(Dependencies::Available(merged.into_iter().collect()))
    }

    fn should_cancel(&self) -> Result<()> {
        self.decisions.set(self.decisions.get() + 1);
        if self.decisions.get() > MAX_DECISIONS { Err(super::too_hard()) } else { Ok(()) }
    }
}
