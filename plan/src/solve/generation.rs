//! `--try-update-deps`: which release of each dependency goes with the toolchain that a recipe moves to.
//!
//! A generation is a toolchain with those below it. What its own recipes give and use decides.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rbuild_model::error::Result;
use rbuild_model::spec::conventions::Dependencies;
use rbuild_model::spec::{Name, PackageRelease, Provider, Requirement, Spec, Toolchain, Version};

use super::Need;
use super::by_module::Chain;
use super::candidates::Solver;
use crate::parallel;
use crate::recipe::{Origin, Recipe, Tweak};

#[derive(Default)]
struct Generation {
    specs: HashMap<Name, Vec<Arc<Spec>>>,
    /// How many of its recipes use each release.
    uses: HashMap<PackageRelease, usize>,
    /// What they use from the system toolchain, such as CUDA and Java. All generations share those.
    of_system: HashSet<PackageRelease>,
}

/// One dependency of a recipe that moves.
struct Choice {
    asker: Origin,
    need: Need,
    wanted: Requirement,
    /// The best first. None if the generation lacks the package.
    releases: Vec<PackageRelease>,
}

/// For each recipe, the releases that it gets in place of its own.
type Updates = HashMap<Origin, Vec<PackageRelease>>;

/// What the run-time graph holds so far.
type Settled = HashMap<Name, PackageRelease>;

/// A suffix without the versions in it. Python's is left out, because newer generations have none.
fn kind_of(suffix: &str) -> String {
    suffix
        .replace(|c: char| c.is_ascii_digit() || c == '.', "")
        .replace("-Python-", "")
}

/// As FFTW.MPI and FFTW, which are two parts of one release.
fn is_tied(wanted: &PackageRelease, asker: &Spec) -> bool {
    wanted.version == asker.version
        && (asker.name.starts_with(&*wanted.name) || wanted.name.starts_with(&*asker.name))
}

impl Generation {
    fn add(&mut self, spec: Arc<Spec>) {
        let known = self.specs.entry(spec.name.clone()).or_default();
        if known.iter().any(|k| k.module_name() == spec.module_name()) {
            return;
        }
        known.push(spec.clone());
        for wanted in spec.dependencies.iter().chain(&spec.build_dependencies) {
            let Some(release) = wanted.release() else {
                continue;
            };
            if wanted.provider == Provider::Toolchain(None) {
                self.of_system.insert(release.clone());
            }
            *self.uses.entry(release).or_default() += 1;
        }
    }

    fn specs_of(&self, name: &Name) -> &[Arc<Spec>] {
        self.specs.get(name).map_or(&[], Vec::as_slice)
    }

    /// The higher, the better: how much it is used, and then how new it is.
    fn standing(&self, release: &PackageRelease) -> (usize, Version, String) {
        let uses = self.uses.get(release).copied().unwrap_or_default();
        (uses, release.version.clone(), release.suffix.to_string())
    }

    /// The most used first.
    fn successors_of_system(&self, old: &PackageRelease) -> Vec<PackageRelease> {
        let is_alike = |release: &&PackageRelease| {
            release.name == old.name && kind_of(&release.suffix) == kind_of(&old.suffix)
        };
        let mut releases = Vec::from_iter(self.of_system.iter().filter(is_alike).cloned());
        releases.sort_by_key(|release| Reverse(self.standing(release)));
        releases
    }

    /// The releases, with all that they load.
    fn graph(&self, releases: impl IntoIterator<Item = PackageRelease>) -> Settled {
        let mut graph = Settled::new();
        let mut open = Vec::from_iter(releases);
        while let Some(release) = open.pop() {
            if graph.contains_key(&release.name) {
                continue;
            }
            let mut specs = self.specs_of(&release.name).iter();
            if let Some(spec) = specs.find(|spec| spec.release() == release) {
                open.extend(spec.dependencies.iter().filter_map(Requirement::release));
            }
            graph.insert(release.name.clone(), release);
        }
        graph
    }

    /// One release of each name for all the choices. The toolchain loads those that are `given`.
    fn settle(&self, mut choices: Vec<Choice>, given: Vec<PackageRelease>) -> Updates {
        // Those with the least freedom settle what the others have to go with.
        choices.sort_by_key(|choice| (choice.need == Need::Build, choice.releases.len()));
        let mut updates = Updates::new();
        let mut settled = self.graph(given);
        for choice in choices {
            let old = choice.wanted.release();
            let Some(new) = self.choose(&choice.releases, &settled).or(old.as_ref()) else {
                continue;
            };
            if choice.need == Need::Run {
                for (name, release) in self.graph([new.clone()]) {
                    settled.entry(name).or_insert(release);
                }
            }
            let names_toolchain = matches!(choice.wanted.provider, Provider::Toolchain(Some(_)));
            let of_asker = updates.entry(choice.asker).or_default();
            if (Some(new) != old.as_ref() || names_toolchain)
                && of_asker.iter().all(|known| known.name != new.name)
            {
                of_asker.push(new.clone());
            }
        }
        updates
    }

    /// The first whose graph goes with what is settled. If none does, the solver explains the clash.
    fn choose<'a>(
        &self,
        releases: &'a [PackageRelease],
        settled: &Settled,
    ) -> Option<&'a PackageRelease> {
        let agrees = |release: &&PackageRelease| {
            self.graph([(*release).clone()]).values().all(|loaded| {
                settled
                    .get(&loaded.name)
                    .is_none_or(|known| known.version == loaded.version)
            })
        };
        releases.iter().find(agrees).or(releases.first())
    }
}

impl Solver<'_> {
    /// The requests with the dependencies of `target`'s generation. They have moved to it already.
    pub fn in_generation(
        &mut self,
        requests: &[Arc<Recipe>],
        target: Option<&Toolchain>,
    ) -> Result<Vec<Arc<Recipe>>> {
        let levels = self.chain(target)?;
        let generation = self.generation(&levels);
        let (choices, taken_along) = self.choices(requests, &generation)?;
        let mut given = Vec::new();
        for level in levels.iter().flatten() {
            if let Some((spec, _)) = self.catalog.giving(&level.module_name())? {
                given.extend(spec.dependencies.iter().filter_map(Requirement::release));
            }
        }
        let updates = generation.settle(choices, given);
        // Their names may change with their dependencies, and so only the solver can know them.
        for recipe in taken_along {
            let moved = self.updated(&recipe, &updates)?;
            self.add_spec(&moved.plain, &moved)?;
        }
        requests
            .iter()
            .map(|recipe| self.updated(recipe, &updates))
            .collect()
    }

    /// The recipe with the releases that were chosen for it.
    fn updated(&self, recipe: &Recipe, updates: &Updates) -> Result<Arc<Recipe>> {
        let tweak = Tweak {
            dependencies: updates.get(&recipe.origin).cloned().unwrap_or_default(),
            ..recipe.tweak.clone()
        };
        self.catalog.load(&recipe.origin, &tweak)
    }

    /// A recipe that cannot be read has no say, and stops only a run that needs it.
    fn generation(&self, levels: &Chain) -> Generation {
        let infixes = levels.iter().flatten();
        let infixes =
            Vec::from_iter(infixes.map(|level| format!("-{}-{}", level.name, level.version)));
        let is_of_levels = |text: &str| infixes.iter().any(|infix| text.contains(infix));
        let catalog = self.catalog;
        catalog.start_index();
        let of_recipes = parallel::map(&catalog.search(&is_of_levels), |origin| {
            let recipe = catalog.load(origin, &Tweak::default()).ok()?;
            Some(recipe.plain.clone())
        });
        let installs = self.tree.all_traces().into_iter();
        let of_installs = installs
            .filter(|module| is_of_levels(&module.version))
            .map(|module| Some(self.tree.receipt(&module).ok()??.spec.into()));
        let mut generation = Generation::default();
        for spec in of_recipes.into_iter().chain(of_installs).flatten() {
            if levels.contains(&spec.toolchain) {
                generation.add(spec);
            }
        }
        generation
    }

    /// Also returns the dependencies that move along because the generation lacks them. They have choices too.
    fn choices(
        &mut self,
        requests: &[Arc<Recipe>],
        from: &Generation,
    ) -> Result<(Vec<Choice>, Vec<Arc<Recipe>>)> {
        let mut choices = Vec::new();
        let mut taken_along = Vec::new();
        let mut seen: HashSet<_> = requests
            .iter()
            .map(|recipe| recipe.origin.clone())
            .collect();
        let mut open = requests.to_vec();
        while let Some(recipe) = open.pop() {
            let spec = &recipe.plain;
            // Other recipes give ranges, of which the newest that fits is taken anyway.
            if spec.conventions().dependencies != Dependencies::Named {
                continue;
            }
            let levels = self.chain(spec.toolchain.as_ref())?;
            let run = spec.dependencies.iter().map(|wanted| (Need::Run, wanted));
            let build = spec.build_dependencies.iter();
            for (need, wanted) in run.chain(build.map(|wanted| (Need::Build, wanted))) {
                let Some(old) = wanted.release().filter(|_| !self.settings.filters(wanted)) else {
                    continue;
                };
                let is_requested = |request: &Arc<Recipe>| request.plain.release() == old;
                let is_of_system = wanted.provider == Provider::Toolchain(None);
                let mut releases = if requests.iter().any(is_requested) {
                    vec![old.clone()]
                } else if is_of_system {
                    from.successors_of_system(&old)
                } else {
                    self.successors(&old, &levels, from)?
                };
                if is_tied(&old, spec) {
                    releases.retain(|release| release.version == old.version);
                }
                if releases.is_empty() && !is_of_system {
                    let written = self.catalog.load(&recipe.origin, &Tweak::default())?;
                    let old_levels = self.chain(written.plain.toolchain.as_ref())?;
                    let moved = self.moved_over(wanted, &old_levels, &levels)?;
                    let moved = moved.filter(|moved| seen.insert(moved.origin.clone()));
                    taken_along.extend(moved.clone());
                    open.extend(moved);
                }
                choices.push(Choice {
                    asker: recipe.origin.clone(),
                    need,
                    wanted: wanted.clone(),
                    releases,
                });
            }
        }
        Ok((choices, taken_along))
    }

    /// Where a generation has several, those of the same major version come first, as for Python 2.
    /// Then the installed ones do, then the most used, and then the newest.
    fn successors(
        &mut self,
        old: &PackageRelease,
        levels: &Chain,
        from: &Generation,
    ) -> Result<Vec<PackageRelease>> {
        let major = |release: &PackageRelease| release.version.split('.').next().map(String::from);
        let mut ranked = Vec::new();
        for spec in from.specs_of(&old.name) {
            let release = spec.release();
            if levels.contains(&spec.toolchain) && kind_of(&release.suffix) == kind_of(&old.suffix)
            {
                let rank = (
                    major(&release) == major(old),
                    self.is_installed(spec)?,
                    from.standing(&release),
                );
                ranked.push((rank, release));
            }
        }
        ranked.sort_by_key(|(rank, _)| Reverse(rank.clone()));
        Ok(ranked.into_iter().map(|(_, release)| release).collect())
    }

    fn is_installed(&mut self, spec: &Spec) -> Result<bool> {
        let module = &spec.module_name();
        Ok(self.tree.receipt(module)?.is_some()
            || self
                .adopt(module, &spec.version, spec.toolchain.as_ref())?
                .is_some())
    }
}
