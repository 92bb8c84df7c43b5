//! What earlier builds in the tree say about the builds of a plan.

use std::time::{Duration, Instant};

use rbuild_model::spec::ModuleName;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::{Item, PerItem, Plan};
use rbuild_plan::tree::Tree;

use super::cost::Cost;
use super::replay::{Simulated, replay};

pub struct Forecast {
    cores: usize,
    builds: PerItem<Build>,
}

struct Build {
    after: Vec<usize>,
    cost: Option<Cost>,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Waiting,
    Running(Instant),
    Over,
}

#[derive(Debug, Clone, Copy)]
pub enum TimeLeft {
    About(Duration),
    /// Some packages have never been built here.
    AtLeast(Duration),
}

/// The cost of an earlier build of this module, or else of the version with the most alike name.
fn earlier_cost(module: &ModuleName, tree: &Tree) -> Option<Cost> {
    let mut others = Vec::from_iter(tree.traces(&module.name));
    let alike = |other: &ModuleName| {
        other
            .version
            .bytes()
            .zip(module.version.bytes())
            .take_while(|(a, b)| a == b)
            .count()
    };
    others.sort_by_key(|other| (other == module, alike(other)));
    others.iter().rev().find_map(|other| {
        let receipt = tree
            .receipt(other)
            .ok()?
            .filter(|receipt| receipt.restored.is_none())?;
        Some(Cost::of(&receipt.steps, receipt.run?.jobs))
    })
}

impl Forecast {
    pub fn new(plan: &Plan) -> Self {
        let of_groups: Vec<Tree> = plan
            .settings
            .other_groups()
            .map(|other| Tree::new(&other))
            .collect();
        let build = |item: &Item| {
            let module = item.package.module_name().filter(|_| item.task.builds());
            let mut trees = [plan.tree].into_iter().chain(&of_groups);
            Build {
                after: item.dependency_ids().map(usize::from).collect(),
                progress: if module.is_some() {
                    Progress::Waiting
                } else {
                    Progress::Over
                },
                cost: module.and_then(|module| trees.find_map(|tree| earlier_cost(&module, tree))),
            }
        };
        Self {
            cores: plan.settings.parallel,
            builds: plan.items.iter().map(build).collect(),
        }
    }

    /// For each item. A build with no record counts as the median one.
    pub fn seconds(&self) -> Vec<f64> {
        let of_build = |build: &Build| Some(build.cost.as_ref()?.seconds(self.cores));
        let mut known: Vec<f64> = self.builds.iter().filter_map(of_build).collect();
        known.sort_by(f64::total_cmp);
        let usual = known.get(known.len() / 2).copied().unwrap_or(1.0);
        let seconds = |build: &Build| {
            of_build(build).unwrap_or(if build.progress == Progress::Over {
                0.0
            } else {
                usual
            })
        };
        self.builds.iter().map(seconds).collect()
    }

    pub fn start(&mut self, id: ItemId) {
        if self.builds[id].progress == Progress::Waiting {
            self.builds[id].progress = Progress::Running(Instant::now());
        }
    }

    pub fn end(&mut self, id: ItemId) {
        self.builds[id].progress = Progress::Over;
    }

    /// `None` when the records leave less than a second.
    pub fn time_left(&self) -> Option<TimeLeft> {
        let rest = |build: &Build| Simulated {
            after: build.after.clone(),
            cost: match (&build.cost, build.progress) {
                (Some(cost), Progress::Waiting) => cost.clone(),
                (Some(cost), Progress::Running(since)) => {
                    cost.after(since.elapsed().as_secs_f64(), self.cores)
                }
                _ => Cost::default(),
            },
        };
        let seconds = replay(
            &self.builds.iter().map(rest).collect::<Vec<_>>(),
            self.cores,
        );
        let left = Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|left| left.as_secs() > 0)?;
        let is_known = |build: &Build| build.cost.is_some() || build.progress == Progress::Over;
        let is_whole = self.builds.iter().all(is_known);
        Some(if is_whole {
            TimeLeft::About(left)
        } else {
            TimeLeft::AtLeast(left)
        })
    }
}
