//! How many of a folder's recipes rbuild can build, and what would add the most.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexSet;
use rbuild_model::error::Error;
use serde::Serialize;

use crate::parallel;
use crate::recipe::{Catalog, Gap, Origin, Tweak};
use crate::solve::{LostDependencies, Package, Solver};
use crate::tree::Tree;

/// Positions in [`Closures::obstacles`].
type Obstacles = BTreeSet<usize>;

#[derive(Default, Serialize)]
pub struct Coverage {
    pub files: usize,
    pub loaded: usize,
    /// The recipes for which rbuild lacks nothing, whatever their dependencies need.
    pub supported: usize,
    /// The recipes for which rbuild lacks nothing in the whole closure. A module that is there needs nothing.
    pub buildable: usize,
    /// The others that load and have recipes for their whole closure. EasyBuild would have to help.
    pub need_hand_over: usize,
    /// Those that would be among the last, but need an easyblock that the `eb` on `PATH` lacks too.
    pub beyond_easybuild: usize,
    pub buildable_files: Vec<String>,
    pub unreadable: Vec<Unreadable>,
    /// Each requirement that no recipe meets, with how many recipes it holds up.
    pub unresolved: BTreeMap<String, usize>,
    /// What is lacking, in the order that gains the most soonest.
    pub unlocks: Vec<Unlock>,
}

#[derive(Serialize)]
pub struct Unreadable {
    pub file: String,
    pub error: Error,
}

#[derive(Serialize)]
pub struct Unlock {
    pub lacks: String,
    /// Its name, if that is an easyblock.
    pub easyblock: Option<String>,
    /// The recipes that have it themselves, and those that have it in their closures.
    pub used_by: usize,
    pub holds_up: usize,
    /// With it, and with all before it.
    pub buildable_after: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Obstacle {
    Lacking(Gap),
    Unresolved(String),
}

struct Closures<'a> {
    catalog: &'a Catalog<'a>,
    solver: Solver<'a>,
    obstacles: IndexSet<Obstacle>,
    /// `None` while the package's dependencies are being visited.
    of_package: HashMap<usize, Option<Obstacles>>,
}

impl Closures<'_> {
    /// Without recursion, because a chain of recipes may be of any length.
    fn of(&mut self, root: usize) -> Obstacles {
        let mut open = vec![(root, false)];
        while let Some((id, has_visited_dependencies)) = open.pop() {
            if !has_visited_dependencies && self.of_package.contains_key(&id) {
                continue;
            }
            let dependencies = match self.solver.package(id) {
                Package::New { .. } => self.solver.first_dependencies(id).unwrap_or_else(|error| {
                    vec![Err(format!("a readable recipe: {}", error.message))]
                }),
                _ => Vec::new(),
            };
            if !has_visited_dependencies {
                self.of_package.insert(id, None);
                open.push((id, true));
                open.extend(dependencies.iter().flatten().map(|&other| (other, false)));
                continue;
            }
            let mut all = Obstacles::new();
            let mut of_package_itself = Vec::new();
            if let Package::New { spec, recipe } = self.solver.package(id) {
                of_package_itself.extend(
                    recipe
                        .gaps(spec, &self.catalog.site)
                        .into_iter()
                        .map(Obstacle::Lacking),
                );
            }
            for dependency in dependencies {
                match dependency.map(|other| &self.of_package[&other]) {
                    Ok(Some(theirs)) => all.extend(theirs),
                    Ok(None) => {
                        of_package_itself.push(Obstacle::Unresolved("a dependency cycle".into()))
                    }
                    Err(requirement) => of_package_itself.push(Obstacle::Unresolved(requirement)),
                }
            }
            all.extend(
                of_package_itself
                    .into_iter()
                    .map(|obstacle| self.obstacles.insert_full(obstacle).0),
            );
            self.of_package.insert(id, Some(all));
        }
        self.of_package[&root].clone().unwrap_or_default()
    }
}

pub fn measure(origins: &[Origin], catalog: &Catalog, tree: &Tree) -> Coverage {
    let mut closures = Closures {
        catalog,
        solver: Solver::new(catalog, tree, LostDependencies::Rebuild),
        obstacles: IndexSet::new(),
        of_package: HashMap::new(),
    };
    let mut coverage = Coverage {
        files: origins.len(),
        ..Coverage::default()
    };
    let mut waiting = BTreeMap::<Obstacles, usize>::new();
    let mut used_by = HashMap::<Gap, usize>::new();
    let read = |origin: &Origin| {
        let loaded = catalog.load(origin, &Tweak::default());
        loaded.inspect(|recipe| _ = recipe.gaps_of_plain_parts(catalog.site.abilities))
    };
    for (origin, loaded) in origins.iter().zip(parallel::map(origins, read)) {
        let (id, recipe) = match loaded
            .and_then(|recipe| Ok((closures.solver.add_spec(&recipe.plain, &recipe)?, recipe)))
        {
            Ok(found) => found,
            Err(error) => {
                coverage.unreadable.push(Unreadable {
                    file: origin.to_string(),
                    error,
                });
                continue;
            }
        };
        let of_recipe = recipe.gaps(&recipe.plain, &catalog.site);
        coverage.supported += usize::from(of_recipe.is_empty());
        of_recipe
            .into_iter()
            .for_each(|gap| *used_by.entry(gap).or_default() += 1);
        match closures.of(id) {
            none if none.is_empty() => coverage.buildable_files.push(origin.file_name()),
            obstacles => *waiting.entry(obstacles).or_default() += 1,
        }
    }

    coverage.loaded = coverage.files - coverage.unreadable.len();
    coverage.buildable = coverage.buildable_files.len();
    let is_lacking = |&at: &usize| matches!(closures.obstacles[at], Obstacle::Lacking(_));
    let only_lacking = waiting
        .iter()
        .filter(|(obstacles, _)| obstacles.iter().all(is_lacking));
    let is_beyond_tool = |obstacle: &Obstacle| match (obstacle, catalog.site.abilities.builder()) {
        (Obstacle::Lacking(Gap::Easyblock(name)), Some(tool)) => {
            tool.lacks_easyblock(name, catalog.site.settings)
        }
        _ => false,
    };
    let beyond_tool = Vec::from_iter(closures.obstacles.iter().map(is_beyond_tool));
    for (obstacles, recipes) in only_lacking {
        match obstacles.iter().any(|&at| beyond_tool[at]) {
            true => coverage.beyond_easybuild += recipes,
            false => coverage.need_hand_over += recipes,
        }
    }
    let mut holds_up = vec![0; closures.obstacles.len()];
    waiting
        .iter()
        .for_each(|(obstacles, recipes)| obstacles.iter().for_each(|&at| holds_up[at] += recipes));
    let mut lacking = BTreeMap::new();
    for (at, obstacle) in closures.obstacles.into_iter().enumerate() {
        match obstacle {
            Obstacle::Lacking(gap) => lacking.extend([(at, gap)]),
            Obstacle::Unresolved(requirement) => {
                coverage.unresolved.extend([(requirement, holds_up[at])])
            }
        }
    }
    let mut waiting = Vec::from_iter(waiting);
    let mut buildable_after = coverage.buildable;
    while let Some((at, gap)) =
        most_useful(&waiting, &lacking, holds_up.len()).and_then(|at| lacking.remove_entry(&at))
    {
        for (obstacles, recipes) in &mut waiting {
            if obstacles.remove(&at) && obstacles.is_empty() {
                buildable_after += *recipes;
            }
        }
        coverage.unlocks.push(Unlock {
            used_by: used_by.get(&gap).copied().unwrap_or(0),
            holds_up: holds_up[at],
            buildable_after,
            lacks: gap.to_string(),
            easyblock: if let Gap::Easyblock(name) = gap {
                Some(name)
            } else {
                None
            },
        });
    }
    coverage
}

/// Most recipes wait for many things, so no single one frees them. Each gives its obstacles a share.
fn most_useful(
    waiting: &[(Obstacles, usize)],
    lacking: &BTreeMap<usize, Gap>,
    count: usize,
) -> Option<usize> {
    let mut shares = vec![0.0; count];
    for (obstacles, recipes) in waiting {
        obstacles
            .iter()
            .for_each(|&at| shares[at] += *recipes as f64 / obstacles.len() as f64);
    }
    lacking
        .keys()
        .copied()
        .max_by(|&a, &b| shares[a].total_cmp(&shares[b]).then(b.cmp(&a)))
}
