//! What the probe measures: a workload's bandwidth over all ranks, and the link between two.

use serde::{Deserialize, Serialize};

/// The kernel of the row that times the vendor's own copy.
pub const COPY: &str = "copy";

/// Bandwidths are in MB/s: a rank's bytes over its time in the best run, over 10⁶. The size of
/// this does not grow with the number of ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub name: String,
    /// One of the five kernels, or [`COPY`].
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
    /// A host had more threads than CPUs, or ranks shared a device. They then took turns, and
    /// `total` is too high.
    pub oversubscribed: bool,
    /// The time of the best run, for the median rank.
    pub seconds: f64,
}

/// How some bandwidths are distributed.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Spread {
    pub min: f64,
    pub q1: f64,
    pub median: f64,
    pub q3: f64,
    pub max: f64,
    pub harmonic_mean: f64,
    pub harmonic_mean_error: f64,
}

/// The patterns of one place together, each with the bandwidth of its median rank.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub place: String,
    pub patterns: usize,
    #[serde(flatten)]
    pub spread: Spread,
}

/// The way between two ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// As in [`Measurement::place`].
    pub place: String,
    pub between: Between,
    /// What carried a large message: UCX's lanes, libfabric's provider, or `tcp`. Empty where
    /// none of them did, as when the MPI used its own shared memory.
    pub transports: Vec<String>,
    /// Whether that message arrived through TCP sockets, whatever lay above them.
    pub over_tcp: bool,
    /// Half the round trip of 8 bytes.
    pub latency_us: f64,
    /// In MB/s, one way, for messages of 4 MiB.
    pub bandwidth: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Between {
    /// Of one host, and on the same device if on any.
    Ranks,
    /// Of one host.
    Devices,
    Hosts,
}

impl Link {
    pub fn route(&self) -> String {
        match &self.transports[..] {
            [] => "a transport of the MPI's own".into(),
            named => named.join(", "),
        }
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            place,
            latency_us,
            bandwidth,
            ..
        } = self;
        let ends = match self.between {
            Between::Ranks => "within a host",
            Between::Devices => "between two devices",
            Between::Hosts => "between two hosts",
        };
        let route = self.route();
        write!(
            f,
            "{place} buffers {ends}: {latency_us:.2} µs and {bandwidth:.0} MB/s, over {route}"
        )
    }
}

/// What was measured.
pub struct Subject {
    pub name: String,
    pub kernel: String,
    pub place: String,
    pub bytes: u64,
    pub oversubscribed: bool,
}

impl Spread {
    fn of(rates: &[f64]) -> Option<Self> {
        let last = rates.len().checked_sub(1)? as f64;
        let mut sorted = rates.to_vec();
        sorted.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let position = share * last;
            let below = sorted[position.floor() as usize];
            let above = sorted[position.ceil() as usize];
            below + (above - below) * position.fract()
        };
        // The harmonic mean is the reciprocal of a plain mean, whose error carries over times its square.
        let count = rates.len() as f64;
        let harmonic_mean = count / rates.iter().map(|rate| rate.recip()).sum::<f64>();
        let squares: f64 = rates
            .iter()
            .map(|rate| (rate.recip() - harmonic_mean.recip()).powi(2))
            .sum();
        let error_of_reciprocal = (squares / last.max(1.0) / count).sqrt();
        Some(Self {
            min: quantile(0.0),
            q1: quantile(0.25),
            median: quantile(0.5),
            q3: quantile(0.75),
            max: quantile(1.0),
            harmonic_mean,
            harmonic_mean_error: error_of_reciprocal * harmonic_mean.powi(2),
        })
    }
}

impl Summary {
    pub fn of_each_place(measurements: &[Measurement]) -> Vec<Self> {
        let of_place = |rows: &[Measurement]| {
            let kernels = rows.iter().filter(|row| row.kernel != COPY);
            let rates = Vec::from_iter(kernels.map(|row| row.median));
            Some(Self {
                place: rows.first()?.place.clone(),
                patterns: rates.len(),
                spread: Spread::of(&rates)?,
            })
        };
        let places = measurements.chunk_by(|a, b| a.place == b.place);
        places.filter_map(of_place).collect()
    }
}

impl Measurement {
    /// From the seconds of each rank's runs, and each rank's host. `None` without ranks.
    ///
    /// As in Spatter, the run with the least time over all ranks counts for each of them. Their
    /// own best runs would add up to a total that the hosts never gave at once.
    pub fn reduce(subject: Subject, runs: &[Vec<f64>], hosts: &[String]) -> Option<Self> {
        let Subject {
            name,
            kernel,
            place,
            bytes,
            oversubscribed,
        } = subject;
        let of_all = |run: usize| runs.iter().map(move |seconds| seconds[run]);
        let best = (0..runs.iter().map(Vec::len).min()?)
            .min_by(|&a, &b| of_all(a).sum::<f64>().total_cmp(&of_all(b).sum()))?;
        // A run can be shorter than one tick of the clock.
        let rates: Vec<f64> = of_all(best)
            .map(|time| bytes as f64 / time.max(1e-9) / 1e6)
            .collect();
        let (slowest_rank, _) = rates.iter().enumerate().min_by(|a, b| a.1.total_cmp(b.1))?;
        let spread = Spread::of(&rates)?;
        Some(Self {
            name,
            kernel,
            place,
            ranks: rates.len(),
            bytes,
            min: spread.min,
            q1: spread.q1,
            median: spread.median,
            q3: spread.q3,
            max: spread.max,
            harmonic_mean: spread.harmonic_mean,
            harmonic_mean_error: spread.harmonic_mean_error,
            seconds: bytes as f64 / 1e6 / spread.median,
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
        // Two ranks are faster in the first run, and all together in the second.
        let runs = [[1.0, 2.0], [1.0, 8.0], [9.0, 1.0], [9.0, 4.0]].map(Vec::from);
        let found = Measurement::reduce(subject, &runs, &hosts).unwrap();
        assert_eq!(
            [
                found.min,
                found.q1,
                found.median,
                found.q3,
                found.max,
                found.total
            ],
            [1.0, 1.75, 3.0, 5.0, 8.0, 15.0]
        );
        assert_eq!(found.seconds, 8.0 / 3.0);
        assert_eq!((found.slowest_rank, &*found.slowest_host), (1, "b"));
        assert!((found.harmonic_mean - 32.0 / 15.0).abs() < 1e-12);
        assert!(
            (found.harmonic_mean_error - (115.0_f64 / 768.0 / 4.0).sqrt() * 1024.0 / 225.0).abs()
                < 1e-12
        );

        let row = |place: &str, kernel: &str, median| Measurement {
            place: place.into(),
            kernel: kernel.into(),
            median,
            ..found.clone()
        };
        let summaries = Summary::of_each_place(&[
            row("host", "gather", 2.0),
            row("host", "scatter", 6.0),
            row("device", COPY, 99.0),
            row("device", "gather", 10.0),
        ]);
        let brief = |one: &Summary| (one.patterns, one.spread.median, one.spread.harmonic_mean);
        assert_eq!(
            Vec::from_iter(summaries.iter().map(brief)),
            [(2, 4.0, 3.0), (1, 10.0, 10.0)]
        );
    }
}
