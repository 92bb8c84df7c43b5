//! The order of a build, as data. `-x` prints this list, a build runs it, and a resume is a
//! position in it.

use std::fmt;

use rbuild_model::spec::PartId;
use serde::{Deserialize, Serialize};

use super::Instructions;

/// The steps of a pass, which takes one part from its sources to its install.
const PASS: [Step; 6] = [
    Step::Unpack,
    Step::Patch,
    Step::Configure,
    Step::Build,
    Step::Test,
    Step::Install,
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Loads the dependencies of one set. A build folder notes it as no step at all.
    #[default]
    #[serde(rename = "")]
    Environment,
    Unpack,
    Patch,
    Configure,
    Build,
    Test,
    Install,
    /// Stands before the stages of a set's extensions. All of those are unpacked and patched
    /// first, and extensions that do not need each other are then installed at the same time.
    Extensions,
    /// The commands and patches that follow an install. Users see it as the end of that step.
    PostInstall,
    Check,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stage {
    /// The number of the dependency set.
    pub set: usize,
    pub part: PartId,
    pub round: usize,
    pub step: Step,
}

pub struct Procedure {
    stages: Vec<Stage>,
}

/// A place in a [`Procedure`]. The default is its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(usize);

/// What the order of a build depends on, for one dependency set.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub rounds: usize,
    pub components: usize,
    pub extensions: usize,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PostInstall => Self::Install.fmt(f),
            step => f.pad(&format!("{step:?}").to_lowercase()),
        }
    }
}

impl Stage {
    /// Only this pass can be resumed step by step. Later ones need what it has put in the prefix.
    pub fn is_in_first_pass(self) -> bool {
        (self.set, self.part, self.round) == (0, PartId::Main, 0) && PASS.contains(&self.step)
    }
}

impl Procedure {
    pub fn of(instructions: &Instructions) -> Self {
        let shape = |of_set: &Instructions| Shape {
            rounds: of_set.rounds(),
            components: of_set.spec.components.len(),
            extensions: of_set.spec.extensions.len(),
        };
        Self::for_sets(&Vec::from_iter(instructions.sets().map(shape)))
    }

    pub fn for_sets(sets: &[Shape]) -> Self {
        let mut stages = Vec::new();
        for (set, shape) in sets.iter().enumerate() {
            let mut add = |part, round, steps: &[Step]| {
                stages.extend(steps.iter().map(|&step| Stage {
                    set,
                    part,
                    round,
                    step,
                }));
            };
            add(PartId::Main, 0, &[Step::Environment]);

            // As many rounds as sets go in pairs.
            let is_paired = shape.rounds == sets.len();
            for round in (0..shape.rounds).filter(|&round| !is_paired || round == set) {
                add(PartId::Main, round, &PASS);
            }
            for component in (0..shape.components).map(PartId::Component) {
                add(component, 0, &PASS);
            }

            let last_round = if shape.components == 0 {
                shape.rounds - 1
            } else {
                0
            };
            if shape.extensions > 0 {
                add(PartId::Main, last_round, &[Step::Extensions]);
            }
            for extension in (0..shape.extensions).map(PartId::Extension) {
                add(extension, 0, &PASS);
                add(extension, 0, &[Step::PostInstall]);
            }
            if set + 1 == sets.len() {
                add(PartId::Main, last_round, &[Step::PostInstall, Step::Check]);
            }
        }
        Self { stages }
    }

    /// For `--skip-test-step`.
    pub fn drop_tests(&mut self) {
        self.stages.retain(|stage| stage.step != Step::Test);
    }

    /// Leaves out the work on parts whose files are there already.
    pub fn drop_passes(&mut self, is_there: impl Fn(PartId) -> bool) {
        let is_of_part = |stage: &Stage| stage.part != PartId::Main || PASS.contains(&stage.step);
        self.stages
            .retain(|stage| !(is_of_part(stage) && is_there(stage.part)));
    }

    pub fn stages(&self) -> impl Iterator<Item = (Position, Stage)> {
        self.stages
            .iter()
            .enumerate()
            .map(|(number, &stage)| (Position(number), stage))
    }

    pub fn stage(&self, position: Position) -> Stage {
        self.stages[position.0]
    }

    /// The first stage that `is_wanted` picks, or else the start.
    pub fn find(&self, is_wanted: impl Fn(Stage) -> bool) -> Position {
        Position(
            self.stages
                .iter()
                .position(|&stage| is_wanted(stage))
                .unwrap_or_default(),
        )
    }

    /// The stage after the last one that `is_finished` picks, or else the start.
    pub fn after_last(&self, is_finished: impl Fn(Stage) -> bool) -> Position {
        let last = self.stages.iter().rposition(|&stage| is_finished(stage));
        Position(last.map_or(0, |number| number + 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stages_of(sets: &[Shape], step: Step) -> Vec<(usize, PartId, usize)> {
        let procedure = Procedure::for_sets(sets);
        let stages = procedure.stages().filter(|(_, stage)| stage.step == step);
        stages
            .map(|(_, stage)| (stage.set, stage.part, stage.round))
            .collect()
    }

    #[test]
    fn rounds_pair_up_with_as_many_sets_and_otherwise_repeat_for_each() {
        let main = PartId::Main;
        let two_rounds = Shape {
            rounds: 2,
            components: 0,
            extensions: 0,
        };
        assert_eq!(
            stages_of(&[two_rounds; 2], Step::Build),
            [(0, main, 0), (1, main, 1)]
        );
        assert_eq!(stages_of(&[two_rounds; 3], Step::Build).len(), 6);
    }

    #[test]
    fn the_package_has_one_post_install_and_it_is_for_the_last_set() {
        let shape = Shape {
            rounds: 1,
            components: 1,
            extensions: 1,
        };
        let extension = PartId::Extension(0);
        assert_eq!(
            stages_of(&[shape; 2], Step::PostInstall),
            [(0, extension, 0), (1, extension, 0), (1, PartId::Main, 0)]
        );
    }
}
