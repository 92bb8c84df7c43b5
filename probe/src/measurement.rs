//! One workload's bandwidth over all ranks. Its size does not grow with their number.

use serde::{Deserialize, Serialize};

/// Bandwidths are in MB/s: a rank's bytes over its fastest run, over 10⁶.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    /// One of the five kernels, or `copy` for the baseline.
    pub kernel: String,
    /// `host`, `device`, or `stand-in` for a test's imitation of a device.
    pub place: String,
    pub ranks: usize,
    /// For each rank and run.
    pub bytes: u64,
    pub min: f64,
    pub q1: f64,
    pub median: f64,
    pub q3: f64,
    pub max: f64,
    pub harmonic_mean: f64,
    pub harmonic_mean_error: f64,
    pub total: f64,
    pub slowest_rank: usize,
    pub slowest_host: String,
    /// A host had more threads than CPUs. The ranks then took turns, and `total` is too high.
    pub oversubscribed: bool,
}

/// What was measured.
pub struct Subject {
    pub name: String,
    pub kernel: String,
    pub place: String,
    pub bytes: u64,
    pub oversubscribed: bool,
}

impl Measurement {
    /// From each rank's fastest run, and each rank's host. `None` without ranks.
    pub fn reduce(subject: Subject, seconds: &[f64], hosts: &[String]) -> Option<Self> {
        let Subject { name, kernel, place, bytes, oversubscribed } = subject;
        // A run can be shorter than one tick of the clock.
        let rates: Vec<f64> =
            seconds.iter().map(|time| bytes as f64 / time.max(1e-9) / 1e6).collect();
        let (slowest_rank, _) = rates.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1))?;
        let mut sorted = rates.clone();
        sorted.sort_by(f64::total_cmp);
        let ranks = rates.len() as f64;
        let quantile = |share: f64| {
            let position = share * (ranks - 1.0);
            let (below, above) =
                (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
            below + (above - below) * position.fract()
        };
        // The harmonic mean is the reciprocal of a plain mean, whose error carries over times its square.
        let harmonic_mean = ranks / rates.iter().map(|rate| rate.recip()).sum::<f64>();
        let squares: f64 =
            rates.iter().map(|rate| (rate.recip() - harmonic_mean.recip()).powi(2)).sum();
        let error_of_reciprocal = (squares / (ranks - 1.0).max(1.0) / ranks).sqrt();
        Some(Self {
            name,
            kernel,
            place,
            ranks: rates.len(),
            bytes,
            min: quantile(0.0),
            q1: quantile(0.25),
            median: quantile(0.5),
            q3: quantile(0.75),
            max: quantile(1.0),
            harmonic_mean,
            harmonic_mean_error: error_of_reciprocal * harmonic_mean.powi(2),
            total: rates.iter().sum(),
            slowest_rank,
            oversubscribed,
            slowest_host: hosts.get(slowest_rank)?.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_statistics_match_a_worked_example() {
        let subject = Subject {
            name: "n".into(),
            kernel: "k".into(),
            place: "host".into(),
            bytes: 8_000_000,
            oversubscribed: false,
        };
        let hosts = ["a", "b", "c", "d"].map(String::from);
        // 4, 1, 8 and 2 MB/s. Their reciprocals have the mean 15/32 and the variance 115/768.
        let found = Measurement::reduce(subject, &[2.0, 8.0, 1.0, 4.0], &hosts).unwrap();
        assert_eq!(
            [found.min, found.q1, found.median, found.q3, found.max, found.total],
            [1.0, 1.75, 3.0, 5.0, 8.0, 15.0]
        );
        assert_eq!((found.slowest_rank, &*found.slowest_host), (1, "b"));
        assert!((found.harmonic_mean - 32.0 / 15.0).abs() < 1e-12);
        assert!(
            (found.harmonic_mean_error - (115.0_f64 / 768.0 / 4.0).sqrt() * 1024.0 / 225.0).abs()
                < 1e-12
        );
    }
}
