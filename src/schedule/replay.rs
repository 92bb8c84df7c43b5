//! Costs through the real [`Schedule`], which gives the estimate of the time that a run has left.

use super::cost::Cost;
use super::{Job, Schedule};

/// A package that may only come after those with lower numbers.
#[derive(Debug, Clone)]
pub struct Simulated {
    pub after: Vec<usize>,
    pub cost: Cost,
}

/// The seconds until all have ended.
pub fn replay(packages: &[Simulated], cores: usize) -> f64 {
    let jobs = packages.iter().map(|package| Job {
        after: package.after.clone(),
        needs_sources: false,
        seconds: package.cost.seconds(cores),
    });
    let mut schedule = Schedule::new(jobs.collect(), cores, false);
    let mut running = Vec::<(usize, Cost)>::new();
    let mut clock = 0.0;
    loop {
        while let Some(index) = schedule.start_next() {
            match packages[index].cost.clone() {
                cost if cost.phases.is_empty() => schedule.finish(index, true),
                cost => running.push((index, cost)),
            }
        }
        if running.is_empty() {
            return clock;
        }
        let width = |cost: &Cost| cost.phases[0].width(cores);
        running.sort_by(|(_, a), (_, b)| width(a).total_cmp(&width(b)));
        let speeds = even_shares(running.iter().map(|(_, cost)| width(cost)), cores);
        let works = running.iter().map(|(_, cost)| cost.phases[0].work);
        let lengths: Vec<f64> = works
            .zip(&speeds)
            .map(|(work, speed)| work / speed)
            .collect();
        let step = lengths.iter().copied().fold(f64::INFINITY, f64::min);
        clock += step;
        for (((_, cost), speed), length) in running.iter_mut().zip(speeds).zip(lengths) {
            if length > step {
                cost.phases[0].work -= speed * step;
            } else {
                cost.phases.pop_front();
            }
        }
        for (index, _) in running.extract_if(.., |(_, cost)| cost.phases.is_empty()) {
            schedule.finish(index, true);
        }
    }
}

/// As the jobserver gives them out: the same to all, but for those that want less. `wanted` rises.
fn even_shares(wanted: impl ExactSizeIterator<Item = f64>, cores: usize) -> Vec<f64> {
    let count = wanted.len();
    let mut free = cores as f64;
    let share = |(served, wanted): (usize, f64)| {
        let share = wanted.min(free / (count - served) as f64);
        free -= share;
        share
    };
    wanted.enumerate().map(share).collect()
}

#[cfg(test)]
mod tests {
    use super::super::cost::Phase;
    use super::*;

    fn package(after: &[usize], configure: f64, compile: f64) -> Simulated {
        let phases = [
            Phase {
                work: configure,
                share: 0.0,
            },
            Phase {
                work: compile,
                share: 1.0,
            },
        ];
        Simulated {
            after: after.to_vec(),
            cost: Cost {
                phases: phases.into(),
            },
        }
    }

    #[test]
    fn others_compile_while_one_configures() {
        let packages = [
            package(&[], 10.0, 8.0),
            package(&[], 0.0, 30.0),
            package(&[0, 1], 1.0, 4.0),
        ];
        assert_eq!(replay(&packages, 4), 12.0 + 2.0);
    }

    #[test]
    fn cores_are_not_given_out_twice() {
        let packages = [package(&[], 0.0, 40.0), package(&[], 0.0, 40.0)];
        assert_eq!(replay(&packages, 4), 20.0);
    }

    #[test]
    fn a_running_package_has_less_left() {
        assert_eq!(package(&[], 10.0, 8.0).cost.after(11.0, 4).seconds(4), 1.0);
    }
}
