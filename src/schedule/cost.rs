//! What a package's build takes, by its recorded steps, on any number of cores.

use std::collections::VecDeque;

use rbuild_model::receipt::StepTime;
use rbuild_plan::plan::Step;

#[derive(Debug, Clone, Default)]
pub struct Cost {
    pub phases: VecDeque<Phase>,
}

#[derive(Debug, Clone, Copy)]
pub struct Phase {
    /// In seconds of one core.
    pub work: f64,
    /// The part of all cores that it can keep busy. It always has one.
    pub share: f64,
}

impl Phase {
    pub fn width(self, cores: usize) -> f64 {
        (self.share * cores as f64).max(1.0)
    }
}

impl Cost {
    /// A step that compiles is taken to keep the same part of any host busy as of the `cores` that
    /// it had. Every other step is serial, and lasts as long as it did.
    pub fn of(steps: &[StepTime], cores: usize) -> Self {
        let phase = |pair: &[StepTime]| {
            let wall = (pair[1].at - pair[0].at).max(0.0);
            let compiles = [Step::Build, Step::Extensions]
                .iter()
                .any(|step| step.to_string() == pair[0].step);
            if !compiles || wall == 0.0 {
                return Phase {
                    work: wall,
                    share: 0.0,
                };
            }
            let work = (pair[1].cpu.total() - pair[0].cpu.total()).max(wall);
            Phase {
                work,
                share: (work / wall / cores.max(1) as f64).min(1.0),
            }
        };
        Self {
            phases: steps.windows(2).map(phase).collect(),
        }
    }

    /// With all the cores to itself.
    pub fn seconds(&self, cores: usize) -> f64 {
        self.phases
            .iter()
            .map(|phase| phase.work / phase.width(cores))
            .sum()
    }

    /// What is left after so many seconds.
    pub fn after(&self, mut seconds: f64, cores: usize) -> Self {
        let rest = |&phase: &Phase| {
            let done = phase.work.min(seconds * phase.width(cores));
            seconds = (seconds - done / phase.width(cores)).max(0.0);
            Phase {
                work: phase.work - done,
                ..phase
            }
        };
        Self {
            phases: self.phases.iter().map(rest).collect(),
        }
    }
}
