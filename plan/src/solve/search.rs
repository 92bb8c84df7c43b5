//! Backtracking search, which jumps straight back to the latest choice that a failure depends on.
//!
//! The state is a list of asks, each answered in turn. An ask belongs to a scope, which is one
//! run-time graph. Undoing a choice truncates what came after it. Scopes are answered one after
//! the other, so a package that turns up in a second scope already has all its edges.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use petgraph::algo::{astar, tarjan_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rbuild_model::error::Result;
use rbuild_model::spec::Name;

use super::candidates::{Id, Solver, Want};
use super::explain::{Asker, Problems};
use super::{Dependency, Need, Solution};

/// Real graphs take a few steps for each edge.
const MAX_STEPS: usize = 2_000_000;
/// A search without hints gives up after so many options that failed and choices that were undone.
const PATIENCE: usize = 2000;

#[derive(Clone, Copy)]
pub struct Options {
    /// Whether all the requests share one run-time graph.
    pub one_graph: bool,
    /// Whether to note a missing recipe and go on.
    pub skip_missing: bool,
}

/// One run-time graph.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Request(usize),
    /// All wants of a tool that have these options pose the same problem.
    Tool(Rc<[Id]>),
}

impl Scope {
    pub fn of_tool(want: &Want) -> Self {
        Self::Tool(want.options.as_slice().into())
    }
}

impl Options {
    fn graph_of_request(self, position: usize) -> usize {
        if self.one_graph { 0 } else { position }
    }

    pub fn scope_of_request(self, position: usize) -> Scope {
        Scope::Request(self.graph_of_request(position))
    }
}

/// The package to try first for each name in each run-time graph.
pub type Hints = std::collections::HashMap<(Scope, Name), Id>;

pub type Verdict = std::result::Result<Solution, Problems>;

/// The position of a choice in [`Search::choices`].
type Level = usize;

/// Asks are answered in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AskKey {
    scope: usize,
    turn: usize,
}

#[derive(Clone)]
enum Ask {
    Request(Id),
    /// The want at `index`, of the package chosen at level `by`.
    Dependency {
        by: Level,
        wants: Rc<[Want]>,
        index: usize,
    },
}

struct Choice {
    key: AskKey,
    scope: Scope,
    ask: Ask,
    options: Vec<Id>,
    /// The position in `options` of the one being tried.
    tried: usize,
    /// What trying it added: names in its scope, asks, and entries of [`Search::bound`].
    claimed: Vec<Name>,
    asked: Vec<AskKey>,
    bound: Vec<Id>,
    /// Why the other options failed.
    conflict: Conflict,
}

/// A failure, and the choices that could avoid it.
#[derive(Default)]
struct Conflict {
    levels: BTreeSet<Level>,
    problems: Problems,
}

pub struct Search<'a, 'b> {
    solver: &'a mut Solver<'b>,
    options: Options,
    open: BTreeMap<AskKey, Ask>,
    asks_made: usize,
    choices: Vec<Choice>,
    /// Who holds each name in each scope.
    holders: HashMap<usize, HashMap<Name, Level>>,
    /// The choice that first answered each want of each package.
    edges: HashMap<(Id, usize), Level>,
    /// The packages that an ask in each scope has to get, because an earlier scope has settled its want.
    bound: HashSet<(usize, Id)>,
    /// The choice that first brought in each package.
    first_chosen: HashMap<Id, Level>,
    missing: Problems,
    hints: Option<Hints>,
    wasted: usize,
}

impl Choice {
    fn package(&self) -> Option<Id> {
        self.options.get(self.tried).copied()
    }
}

impl Ask {
    fn want(&self) -> Option<(Level, &Want)> {
        match self {
            Self::Request(_) => None,
            Self::Dependency { by, wants, index } => Some((*by, &wants[*index])),
        }
    }
}

impl Conflict {
    fn absorb(&mut self, other: Self) {
        self.levels.extend(other.levels);
        self.problems.absorb(other.problems);
    }
}

impl<'a, 'b> Search<'a, 'b> {
    pub fn new(
        solver: &'a mut Solver<'b>,
        roots: &[Id],
        options: Options,
        hints: Option<Hints>,
    ) -> Self {
        let key = |turn| AskKey {
            scope: options.graph_of_request(turn),
            turn,
        };
        let open = roots
            .iter()
            .enumerate()
            .map(|(at, &id)| (key(at), Ask::Request(id)))
            .collect();
        let (choices, holders, edges, bound, first_chosen, missing) = Default::default();
        Self {
            solver,
            options,
            open,
            asks_made: roots.len(),
            choices,
            holders,
            edges,
            bound,
            first_chosen,
            missing,
            hints,
            wasted: 0,
        }
    }

    /// `None` if it gives up. An error is a fault in a recipe.
    pub fn run(mut self) -> Result<Option<Verdict>> {
        let mut conflict = None;
        for _ in 0..MAX_STEPS {
            if self.hints.is_none() && self.wasted > PATIENCE {
                break;
            }
            conflict = match conflict {
                Some(Conflict {
                    levels,
                    mut problems,
                }) if levels.is_empty() => {
                    problems.absorb(self.missing);
                    return Ok(Some(Err(problems)));
                }
                Some(conflict) => self.jump_back(conflict)?,
                None => match self.open.pop_first() {
                    Some((key, ask)) => self.answer(key, ask)?,
                    None => match self.solution() {
                        Ok(solution) if self.missing.is_empty() => return Ok(Some(Ok(solution))),
                        Ok(_) => return Ok(Some(Err(self.missing))),
                        Err(cycle) => Some(cycle),
                    },
                },
            };
        }
        Ok(None)
    }

    fn answer(&mut self, key: AskKey, ask: Ask) -> Result<Option<Conflict>> {
        let mut conflict = Conflict::default();
        let scope = match ask.want() {
            None => Scope::Request(key.scope),
            Some((by, want)) if want.need == Need::Run => self.choices[by].scope.clone(),
            Some((_, tool)) => Scope::of_tool(tool),
        };
        let options = match &ask {
            Ask::Request(id) => vec![*id],
            Ask::Dependency { by, wants, index } => {
                let want = &wants[*index];
                conflict.levels.insert(*by);
                if want.options.is_empty() {
                    let asker = self.asker(&ask, None);
                    let problems = if self.options.skip_missing {
                        &mut self.missing
                    } else {
                        &mut conflict.problems
                    };
                    problems.add_missing(&want.requirement, asker);
                }
                if let Some(&earlier) = self.edge_key(&ask).and_then(|edge| self.edges.get(&edge)) {
                    // One module has one set of dependencies, in whichever graph it turns up.
                    conflict.levels.insert(earlier);
                    vec![self.chosen(earlier)]
                } else {
                    // What is in the graph already goes first; for a tool, in its user's graph.
                    let name = &want.requirement.name;
                    let holder = self.holder(self.choices[*by].key.scope, name);
                    let hint = self
                        .hints
                        .as_ref()
                        .and_then(|all| all.get(&(scope.clone(), name.clone())));
                    let present = holder.map(|level| self.chosen(level));
                    let mut options = want.options.clone();
                    options.sort_by_key(|id| (Some(id) != hint, Some(*id) != present));
                    options
                }
            }
        };
        let is_skipped = options.is_empty() && self.options.skip_missing;
        self.choices.push(Choice {
            key,
            scope,
            ask,
            options,
            tried: 0,
            claimed: Vec::new(),
            asked: Vec::new(),
            bound: Vec::new(),
            conflict,
        });
        if is_skipped {
            Ok(None)
        } else {
            self.try_options()
        }
    }

    /// Takes the last choice's first option that fits. If none does, withdraws the choice.
    fn try_options(&mut self) -> Result<Option<Conflict>> {
        let level = self.choices.len() - 1;
        while let Some(id) = self.choices[level].package() {
            let claims = self.claims(self.choices[level].key.scope, id);
            let Some(clash) = self.clash(level, id, &claims) else {
                return self.take(level, id, claims).map(|()| None);
            };
            self.wasted += 1;
            self.choices[level].conflict.absorb(clash);
            self.choices[level].tried += 1;
        }
        Ok(self.withdraw())
    }

    fn holder(&self, scope: usize, name: &Name) -> Option<Level> {
        self.holders.get(&scope)?.get(name).copied()
    }

    /// A package whose twin holds its name goes by that of its module.
    fn claims(&self, scope: usize, id: Id) -> Vec<Name> {
        let package = &self.solver.packages[id];
        let holder = self.holder(scope, package.name());
        let has_twin = holder.is_some_and(|level| self.solver.are_twins(self.chosen(level), id));
        let as_twin = has_twin.then(|| package.label().replace('/', "-").parse().ok());
        as_twin
            .flatten()
            .map_or_else(|| package.claims(), |name| vec![name])
    }

    /// Why `id` cannot join its scope, if another package there has one of its names.
    fn clash(&self, level: Level, id: Id, claims: &[Name]) -> Option<Conflict> {
        let choice = &self.choices[level];
        let (name, holder) = claims.iter().find_map(|name| {
            let holder = self.holder(choice.key.scope, name)?;
            (self.chosen(holder) != id).then_some((name, holder))
        })?;
        let mut problems = Problems::default();
        let earlier = self.asker(&self.choices[holder].ask, Some(self.chosen(holder)));
        problems.add_clash(name, [earlier, self.asker(&choice.ask, Some(id))]);
        Some(Conflict {
            levels: [holder].into(),
            problems,
        })
    }

    fn take(&mut self, level: Level, id: Id, claimed: Vec<Name>) -> Result<()> {
        if let Some(edge) = self.edge_key(&self.choices[level].ask) {
            self.edges.entry(edge).or_insert(level);
        }
        let scope = self.choices[level].key.scope;
        if claimed
            .first()
            .is_some_and(|claim| self.holder(scope, claim).is_some())
        {
            return Ok(());
        }
        let holders = self.holders.entry(scope).or_default();
        holders.extend(claimed.iter().map(|name| (name.clone(), level)));
        self.choices[level].claimed = claimed;

        let is_first = *self.first_chosen.entry(id).or_insert(level) == level;
        let opens_scope = match self.choices[level].ask.want() {
            Some((_, want)) => want.need == Need::Build,
            None => !self.options.one_graph,
        };
        // All under it has fitted together in an earlier scope, and nothing else is in this one.
        if opens_scope && !is_first {
            return Ok(());
        }
        let wants = self.solver.wants(id)?;
        for (index, want) in wants.iter().enumerate() {
            // Most edges of a graph lead to a package that another has asked for already.
            let settled = self.edges.get(&(id, index));
            if let Some(&earlier) = settled.filter(|_| want.need == Need::Run) {
                let needed = self.chosen(earlier);
                if !self.bound.insert((scope, needed)) {
                    continue;
                }
                self.choices[level].bound.push(needed);
            }
            self.asks_made += 1;
            let turn = self.asks_made;
            let key = match want.need {
                Need::Run => AskKey { scope, turn },
                Need::Build if is_first => AskKey { scope: turn, turn },
                Need::Build => continue,
            };
            self.open.insert(
                key,
                Ask::Dependency {
                    by: level,
                    wants: wants.clone(),
                    index,
                },
            );
            self.choices[level].asked.push(key);
        }
        Ok(())
    }

    /// Reverses `take` for the last choice.
    fn untake(&mut self) {
        let level = self.choices.len() - 1;
        if let Some(edge) = self.edge_key(&self.choices[level].ask)
            && self.edges.get(&edge) == Some(&level)
        {
            self.edges.remove(&edge);
        }
        let choice = &mut self.choices[level];
        if let Some(id) = choice
            .package()
            .filter(|id| self.first_chosen.get(id) == Some(&level))
        {
            self.first_chosen.remove(&id);
        }
        let holders = self.holders.entry(choice.key.scope).or_default();
        for name in choice.claimed.drain(..) {
            holders.remove(&name);
        }
        for id in choice.bound.drain(..) {
            self.bound.remove(&(choice.key.scope, id));
        }
        for key in choice.asked.drain(..) {
            self.open.remove(&key);
        }
    }

    /// Reopens the ask of the last choice, and returns why its options failed.
    fn withdraw(&mut self) -> Option<Conflict> {
        let choice = self.choices.pop()?;
        self.wasted += 1;
        self.open.insert(choice.key, choice.ask);
        Some(choice.conflict)
    }

    fn jump_back(&mut self, mut conflict: Conflict) -> Result<Option<Conflict>> {
        let level = conflict.levels.pop_last().unwrap_or_default();
        while self.choices.len() > level + 1 {
            self.untake();
            self.withdraw();
        }
        self.untake();
        self.choices[level].conflict.absorb(conflict);
        self.choices[level].tried += 1;
        self.try_options()
    }

    /// The package of a choice that stands.
    fn chosen(&self, level: Level) -> Id {
        self.choices[level].package().unwrap_or_default()
    }

    fn edge_key(&self, ask: &Ask) -> Option<(Id, usize)> {
        match ask {
            Ask::Request(_) => None,
            Ask::Dependency { by, index, .. } => Some((self.chosen(*by), *index)),
        }
    }

    fn asker(&self, ask: &Ask, gets: Option<Id>) -> Asker {
        let levels = std::iter::successors(ask.want(), |(by, _)| self.choices[*by].ask.want());
        let mut chain: Vec<Id> = levels.map(|(by, _)| self.chosen(by)).collect();
        chain.reverse();
        Asker::new(chain, ask.want().map(|(_, want)| want), gets)
    }

    /// The graph of the choices, unless it has a cycle.
    fn solution(&self) -> std::result::Result<Solution, Conflict> {
        let mut graph = DiGraph::<Id, (Level, &Want)>::new();
        let mut nodes: HashMap<Id, NodeIndex> = HashMap::default();
        let mut requested = Vec::new();
        for (choice, id) in self
            .choices
            .iter()
            .filter_map(|choice| Some((choice, choice.package()?)))
        {
            let node = *nodes.entry(id).or_insert_with(|| graph.add_node(id));
            requested.extend(matches!(choice.ask, Ask::Request(_)).then_some(node));
        }
        for (&(from, _), &level) in BTreeMap::from_iter(&self.edges) {
            if let Some((_, want)) = self.choices[level].ask.want() {
                graph.add_edge(nodes[&from], nodes[&self.chosen(level)], (level, want));
            }
        }
        if let Some(path) = find_cycle(&graph) {
            let edges = path
                .windows(2)
                .filter_map(|pair| graph.find_edge(pair[0], pair[1]));
            let mut problems = Problems::default();
            problems.add_cycle(path.iter().map(|&node| graph[node]).collect());
            let levels = edges
                .map(|edge| graph[edge])
                .map(|(level, _)| level)
                .collect();
            return Err(Conflict { levels, problems });
        }
        let graph = graph.map(
            |_, &id| self.solver.packages[id].clone(),
            |_, (_, want)| Dependency {
                need: want.need,
                requirement: want.requirement.clone(),
            },
        );
        let (taken_along, compositions, places) = Default::default();
        Ok(Solution {
            graph,
            requested,
            taken_along,
            compositions,
            places,
            recalled: Default::default(),
            is_for_empty_tree: false,
        })
    }
}

/// A closed path, from its node that was chosen first.
fn find_cycle<E>(graph: &DiGraph<Id, E>) -> Option<Vec<NodeIndex>> {
    let is_cycle =
        |nodes: &&Vec<NodeIndex>| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]);
    let start = *tarjan_scc(graph).iter().find(is_cycle)?.iter().min()?;
    let ways_back = graph
        .edges(start)
        .filter_map(|edge| astar(graph, edge.target(), |n| n == start, |_| 1, |_| 0));
    let (_, way_back) = ways_back.min()?;
    Some([vec![start], way_back].concat())
}
