//! Why there is no solution, in words.

use std::collections::{BTreeMap, BTreeSet};

use rbuild_model::error::{Error, count, nearest};
use rbuild_model::receipt::Target;
use rbuild_model::spec::{Name, Requirement};

use super::candidates::{Id, Solver, Want};
use crate::host;

/// For one name; more would only bury the first ones.
const MAX_ASKERS: usize = 12;
const MAX_REQUIREMENTS: usize = 16;

/// Who asked for what, and how the request led to them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Asker {
    /// From a requested package to the asker. Empty for the command line itself.
    chain: Vec<Id>,
    asks: Asks,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Asks {
    Request(Option<Id>),
    Requirement(String),
    AsInstalled(String),
}

#[derive(Default)]
pub struct Problems {
    missing: BTreeMap<String, (Requirement, Asker)>,
    clashes: BTreeMap<Name, BTreeSet<Asker>>,
    cycle: Option<Vec<Id>>,
    /// Requirements that cannot all be met. Those of one name for another are listed together.
    contradiction: Vec<Vec<Asker>>,
}

impl Asker {
    pub fn new(chain: Vec<Id>, want: Option<&Want>, gets: Option<Id>) -> Self {
        let asks = match want.map(|want| (want, &want.built_with)) {
            None => Asks::Request(gets),
            Some((want, None)) => Asks::Requirement(want.requirement.to_string()),
            Some((_, Some(Target::Module(module)))) => Asks::AsInstalled(module.to_string()),
            Some((_, Some(Target::External(external)))) => Asks::AsInstalled(external.label()),
        };
        Self { chain, asks }
    }

    fn describe(&self, solver: &Solver) -> String {
        let chain = path(&self.chain, solver);
        match &self.asks {
            Asks::Request(id) => format!("{} was requested", path(id.as_slice(), solver)),
            Asks::Requirement(requirement) => format!("{chain} needs {requirement}"),
            Asks::AsInstalled(module) => format!("{chain} is installed with {module}"),
        }
    }
}

fn path(ids: &[Id], solver: &Solver) -> String {
    ids.iter()
        .map(|&id| solver.packages[id].label())
        .collect::<Vec<_>>()
        .join(" -> ")
}

impl Problems {
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty()
            && self.clashes.is_empty()
            && self.cycle.is_none()
            && !self.is_contradiction()
    }

    pub fn is_contradiction(&self) -> bool {
        !self.contradiction.is_empty()
    }

    pub fn add_to_contradiction<'a>(&mut self, wants: impl Iterator<Item = (Id, &'a Want)>) {
        let mut askers = Vec::new();
        for (package, want) in wants {
            let asker = Asker::new(vec![package], Some(want), None);
            if want.options.is_empty() {
                self.add_missing(&want.requirement, asker);
            } else {
                askers.push(asker);
            }
        }
        self.contradiction
            .extend((!askers.is_empty()).then_some(askers));
    }

    /// What leaves no choice comes first, because that is most often what has to change.
    fn contradiction_lines(&self, solver: &Solver) -> Vec<String> {
        let mut groups = Vec::from_iter(&self.contradiction);
        groups.sort_by_key(|askers| askers.len());
        let line = |askers: &&Vec<Asker>| match askers.len() - 1 {
            0 => format!("  {}", askers[0].describe(solver)),
            others => format!(
                "  {}, and so on for {}",
                askers[0].describe(solver),
                count(others, "other version")
            ),
        };
        let rest = (groups.len() > MAX_REQUIREMENTS)
            .then(|| format!("  and {} more", groups.len() - MAX_REQUIREMENTS));
        groups
            .iter()
            .take(MAX_REQUIREMENTS)
            .map(line)
            .chain(rest)
            .collect()
    }

    pub fn add_missing(&mut self, requirement: &Requirement, asker: Asker) {
        self.missing
            .entry(requirement.to_string())
            .or_insert((requirement.clone(), asker));
    }

    pub fn add_clash(&mut self, name: &Name, askers: impl IntoIterator<Item = Asker>) {
        let known = self.clashes.entry(name.clone()).or_default();
        known.extend(
            askers
                .into_iter()
                .take(MAX_ASKERS.saturating_sub(known.len())),
        );
    }

    pub fn add_cycle(&mut self, path: Vec<Id>) {
        self.cycle.get_or_insert(path);
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, asker) in other.missing {
            self.missing.entry(key).or_insert(asker);
        }
        other
            .clashes
            .into_iter()
            .for_each(|(name, askers)| self.add_clash(&name, askers));
        other
            .cycle
            .into_iter()
            .for_each(|path| self.add_cycle(path));
    }

    pub fn into_error(self, solver: &Solver) -> Error {
        let mut lines = Vec::new();
        let mut helps = Vec::new();
        for (requirement, asker) in self.missing.values() {
            let name = &requirement.name;
            lines.push(format!("no recipe for {requirement}"));
            lines.push(format!("  {}", asker.describe(solver)));
            lines.extend(
                solver
                    .lacks(requirement)
                    .iter()
                    .map(|lack| format!("  {lack}")),
            );
            let offers = solver.offers(name);
            if !offers.is_empty() {
                lines.push(format!("  available: {}", offers.join(", ")));
            } else if let Some(near) = nearest(
                name,
                solver
                    .catalog
                    .names()
                    .iter()
                    .map(String::as_str)
                    .chain(["ROCm", "CUDA"]),
            ) && near != &**name
            {
                lines.push(format!("  did you mean `{near}`?"));
            }
            lines.extend(host::advice(name).map(|advice| format!("  to use the host's: {advice}")));
        }
        if !self.missing.is_empty() {
            lines.extend(solver.catalog.absent_robot_paths());
            helps.push("put a recipe beside its user or on --robot-paths, or declare an external");
        }
        for (name, askers) in &self.clashes {
            lines.push(format!(
                "a run-time graph holds one {name}, and none suits all of these:"
            ));
            lines.extend(
                askers
                    .iter()
                    .map(|asker| format!("  {}", asker.describe(solver))),
            );
        }
        if self.is_contradiction() {
            lines.push("no choice of versions meets all of these:".into());
            lines.extend(self.contradiction_lines(solver));
        }
        let mut askers = self
            .clashes
            .values()
            .flatten()
            .chain(self.contradiction.iter().flatten());
        if askers.any(|asker| matches!(asker.asks, Asks::AsInstalled(_))) {
            helps
                .push("to give an install other dependencies, name its recipe too, with --rebuild");
        } else if !self.clashes.is_empty() || self.is_contradiction() {
            helps.push("widen one of the requirements, or make a build tool a build dependency");
        }
        lines.extend(
            self.cycle
                .iter()
                .map(|cycle| format!("dependency cycle: {}", path(cycle, solver))),
        );
        let error = Error::request("the dependencies cannot be solved").details(lines);
        if helps.is_empty() {
            error
        } else {
            error.help(helps.join("; "))
        }
    }
}
