//! Whether two sets of runs differ.
//!
//! Times and rates are skewed, so the runs count by their logarithms. Welch's interval makes the most
//! of clean runs, and Yuen's, which trims a fifth from each end, is not widened by an outlier. Each
//! takes half of the risk, so the change lies within both.

use rbuild_model::spec::Better;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// The chance that noise alone makes any figure of a comparison count as changed.
const FALSE_ALARMS: f64 = 0.01;
/// For an interval whose one end leaves a 5% chance that a change beyond the threshold counts as none.
const RISK_OF_SAMENESS: f64 = 0.1;
const FEWEST_RUNS: usize = 3;
const TRIMMED_SHARE: f64 = 0.2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Worse,
    /// The base has it, and the other side has nothing like it.
    Lost,
    Failed,
    Inconclusive,
    Better,
    Same,
    /// Only the other side has it.
    New,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// In percent of the base, unless that is zero.
    pub change: Option<f64>,
    /// Where the change lies, in the same way, with enough runs.
    pub interval: Option<[f64; 2]>,
}

pub fn median(samples: &[f64]) -> f64 {
    Data::new(samples.to_vec()).median()
}

/// The middle of some runs, and how well they tell it.
struct Centre {
    mean: f64,
    squared_error: f64,
    freedom: f64,
}

impl Centre {
    /// With nothing trimmed, these are the plain mean and its error.
    fn new(samples: &[f64], trimmed_share: f64) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let trimmed = (sorted.len() as f64 * trimmed_share) as usize;
        let kept = &sorted[trimmed..sorted.len() - trimmed];
        let pulled_in = sorted
            .iter()
            .map(|sample| sample.clamp(kept[0], kept[kept.len() - 1]));
        let count = kept.len() as f64;
        let squares = pulled_in.variance() * (sorted.len() - 1) as f64;
        Self {
            mean: kept.mean(),
            squared_error: squares / count / (count - 1.0),
            freedom: count - 1.0,
        }
    }

    fn interval_to(&self, new: &Self, risk: f64) -> [f64; 2] {
        let squared_error = self.squared_error + new.squared_error;
        let weight = |side: &Self| side.squared_error.powi(2) / side.freedom;
        let freedom = squared_error.powi(2) / (weight(self) + weight(new));
        // Without any spread there is no distribution, and any difference is real.
        let margin = StudentsT::new(0.0, 1.0, freedom).map_or(0.0, |t| {
            t.inverse_cdf(1.0 - risk / 2.0) * squared_error.sqrt()
        });
        let shift = new.mean - self.mean;
        [shift - margin, shift + margin]
    }
}

fn interval(base: &[f64], new: &[f64], risk: f64) -> [f64; 2] {
    let [plain, trimmed] = [0.0, TRIMMED_SHARE]
        .map(|share| Centre::new(base, share).interval_to(&Centre::new(new, share), risk / 2.0));
    let [low, high] = [plain[0].max(trimmed[0]), plain[1].min(trimmed[1])];
    if low <= high {
        [low, high]
    } else {
        [plain[0].min(trimmed[0]), plain[1].max(trimmed[1])]
    }
}

/// A change counts from `threshold` percent. `figures` is the number that the comparison judges.
pub fn judge(
    base: &[f64],
    new: &[f64],
    better: Better,
    threshold: f64,
    figures: usize,
) -> Judgement {
    let [before, after] = [base, new].map(median);
    let is_positive = base.iter().chain(new).all(|&sample| sample > 0.0);
    let in_percent = |risk: f64| {
        if is_positive {
            let [base, new] =
                [base, new].map(|runs| Vec::from_iter(runs.iter().map(|run| run.ln())));
            interval(&base, &new, risk).map(|shift| 100.0 * shift.exp_m1())
        } else {
            interval(base, new, risk).map(|shift| percent(shift, before))
        }
    };
    let change = percent(after - before, before);
    let has_enough = base.len().min(new.len()) >= FEWEST_RUNS;
    let bounds = has_enough.then(|| in_percent(FALSE_ALARMS / figures as f64));
    let is_small = |percent: &f64| percent.abs() <= threshold;
    let (rise, fall) = match better {
        Better::Higher => (Verdict::Better, Verdict::Worse),
        Better::Lower => (Verdict::Worse, Verdict::Better),
    };
    let verdict = match bounds {
        Some([low, _]) if low > 0.0 && change > threshold => rise,
        Some([_, high]) if high < 0.0 && change < -threshold => fall,
        Some(_) if in_percent(RISK_OF_SAMENESS).iter().all(is_small) => Verdict::Same,
        _ => Verdict::Inconclusive,
    };
    Judgement {
        verdict,
        change: Some(change).filter(|change| change.is_finite()),
        interval: bounds.filter(|bounds| bounds.iter().all(|end| end.is_finite())),
    }
}

/// Any part of a whole that is zero is infinite, except none.
fn percent(part: f64, whole: f64) -> f64 {
    if part == 0.0 {
        0.0
    } else {
        100.0 * part / whole.abs()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::Rng;
    use proptest::test_runner::{RngAlgorithm, TestRng};
    use statrs::distribution::Normal;

    use super::*;

    const TRIALS: usize = 2000;

    fn verdict(base: &[f64], new: &[f64]) -> Verdict {
        judge(base, new, Better::Higher, 2.0, 1).verdict
    }

    #[test]
    fn the_intervals_match_worked_examples() {
        let base = [1.0, 2.0, 3.0, 4.0, 5.0];
        let new = base.map(|sample| sample + 10.0);
        let upper_end =
            |share| Centre::new(&base, share).interval_to(&Centre::new(&new, share), 0.01)[1];
        // Each has the variance 2.5, so the error is 1 at 8 degrees of freedom, where t is 3.355.
        assert!((upper_end(0.0) - 13.355).abs() < 0.001);
        // 2, 2, 3, 4, 4 has the squares 4, over 3 × 2. At 4 degrees of freedom t is 4.604.
        assert!((upper_end(0.2) - 10.0 - 4.604 * (8.0_f64 / 6.0).sqrt()).abs() < 0.001);
    }

    #[test]
    fn each_verdict_needs_its_evidence() {
        let steady = [100.0, 100.2, 99.9, 100.1, 99.8];
        let spread = [1200.0, 1300.0, 2400.0, 3500.0, 3600.0];
        assert_eq!(
            verdict(&spread, &[300.0, 350.0, 400.0, 450.0, 500.0]),
            Verdict::Worse
        );
        assert_eq!(verdict(&spread, &spread), Verdict::Inconclusive);
        assert_eq!(verdict(&steady, &steady), Verdict::Same);
        assert_eq!(
            verdict(&steady, &[110.0, 110.2, 30.0, 110.1, 109.8]),
            Verdict::Better
        );
        assert_eq!(verdict(&steady, &[50.0, 50.0]), Verdict::Inconclusive);
        assert_eq!(verdict(&[0.0; 3], &[0.0; 3]), Verdict::Same);
        assert_eq!(verdict(&[0.0; 3], &[1.0; 3]), Verdict::Better);
        assert_eq!(verdict(&[-1.0; 3], &[-2.0; 3]), Verdict::Worse);
    }

    /// The time of one run, from two numbers that are uniform between 0 and 1.
    type Noise = fn(f64, f64) -> f64;

    fn normal(chance: f64) -> f64 {
        Normal::standard().inverse_cdf(chance)
    }

    /// With `--nocapture`, this prints the table in the evidence.
    #[test]
    fn simulated_noise_raises_few_alarms_and_hides_few_changes() {
        let noises: [(&str, Noise); 4] = [
            ("normal, 1%", |first, _| 1.0 + 0.01 * normal(first)),
            ("normal, 3%", |first, _| 1.0 + 0.03 * normal(first)),
            ("skewed, 3%", |first, _| 1.0 - 0.03 * first.ln()),
            ("1%, with outliers", |first, second| {
                (1.0 + 0.01 * normal(first))
                    * if second < 0.1 {
                        1.5 + 15.0 * second
                    } else {
                        1.0
                    }
            }),
        ];
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut uniform = || (f64::from(random.next_u32()) + 0.5) / 2.0_f64.powi(32);
        for (name, noise) in noises {
            for runs in [5, 10, 20] {
                let mut shares = |factor: f64| {
                    let mut times = |factor: f64| {
                        Vec::from_iter((0..runs).map(|_| factor * noise(uniform(), uniform())))
                    };
                    let verdicts = (0..TRIALS)
                        .map(|_| judge(&times(1.0), &times(factor), Better::Lower, 2.0, 1).verdict);
                    let verdicts = Vec::from_iter(verdicts);
                    [Verdict::Worse, Verdict::Better, Verdict::Same].map(|wanted| {
                        let count = verdicts
                            .iter()
                            .filter(|&&verdict| verdict == wanted)
                            .count();
                        100.0 * count as f64 / TRIALS as f64
                    })
                };
                let [found, _, missed] = shares(1.1);
                let [worse, better, same] = shares(1.0);
                let alarms = worse + better;
                println!(
                    "| {name} | {runs} | {found:.0}% | {missed:.1}% | {alarms:.1}% | {same:.0}% |"
                );
                assert!(alarms <= 1.0 && missed <= 0.1, "{name}, {runs} runs");
                assert!(runs < 20 || found > 90.0, "{name}");
            }
        }
    }
}
