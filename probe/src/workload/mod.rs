//! A workload: one gather or scatter kernel with its patterns, as Spatter defines them.

mod pattern;
mod suite;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use suite::Selection;

use crate::Result;

/// For one array, in doubles.
const MAX_ELEMENTS: usize = 1 << 34;
/// Device kernels count iterations in 32 bits.
const MAX_COUNT: usize = 1 << 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    Gather,
    Scatter,
    Gs,
    MultiGather,
    MultiScatter,
}

/// Only [`Workload::from_json`] makes one, so every index is within the arrays' lengths.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Workload {
    pub name: String,
    pub kernel: Kernel,
    /// A pattern that the kernel does not use is empty.
    pub(crate) pattern: Vec<usize>,
    pub(crate) gather: Vec<usize>,
    pub(crate) scatter: Vec<usize>,
    pub(crate) delta: usize,
    pub(crate) delta_gather: usize,
    pub(crate) delta_scatter: usize,
    pub(crate) count: usize,
    pub(crate) wrap: usize,
    pub runs: usize,
    /// Varies the values in the arrays.
    pub seed: u64,
    /// Threads in a device's block.
    pub(crate) block: usize,
}

/// One array of a kernel. Iteration `i` touches `offsets[j] + delta * (i % rows)`.
#[derive(Debug, Clone)]
pub struct Side {
    pub offsets: Vec<usize>,
    pub delta: usize,
    pub rows: usize,
}

impl Kernel {
    pub const ALL: [Self; 5] = [
        Self::Gather,
        Self::Scatter,
        Self::Gs,
        Self::MultiGather,
        Self::MultiScatter,
    ];
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Kernel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let named = Self::ALL
            .into_iter()
            .find(|kernel| kernel.to_string().eq_ignore_ascii_case(text.trim()));
        named.ok_or_else(|| {
            format!(
                "there is no kernel `{text}`; use gather, scatter, gs, multigather or multiscatter"
            )
        })
    }
}

impl Side {
    /// The elements that one iteration spans.
    pub fn span(&self) -> usize {
        self.offsets
            .iter()
            .max()
            .map_or(0, |last| last.saturating_add(1))
    }

    /// The elements of the whole array.
    pub fn elements(&self) -> usize {
        self.delta
            .saturating_mul(self.rows - 1)
            .saturating_add(self.span())
    }
}

impl Workload {
    /// The elements that one iteration moves.
    pub fn length(&self) -> usize {
        match self.kernel {
            Kernel::Gather | Kernel::Scatter => self.pattern.len(),
            Kernel::Gs | Kernel::MultiGather => self.gather.len(),
            Kernel::MultiScatter => self.scatter.len(),
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The bytes that Spatter counts for one run.
    pub fn bytes(&self) -> u64 {
        let sparse_sides = if self.kernel == Kernel::Gs { 2 } else { 1 };
        8 * sparse_sides * self.length() as u64 * self.count as u64
    }

    /// The array that is read, and the one that is written.
    pub fn sides(&self) -> (Side, Side) {
        let sparse = |offsets: &[usize], delta| Side {
            offsets: offsets.into(),
            delta,
            rows: self.count,
        };
        let through = |inner: &[usize]| {
            sparse(
                &inner.iter().map(|&at| self.pattern[at]).collect::<Vec<_>>(),
                self.delta,
            )
        };
        let dense = || Side {
            offsets: (0..self.length()).collect(),
            delta: self.length(),
            rows: self.wrap.min(self.count),
        };
        match self.kernel {
            Kernel::Gather => (sparse(&self.pattern, self.delta), dense()),
            Kernel::Scatter => (dense(), sparse(&self.pattern, self.delta)),
            Kernel::Gs => (
                sparse(&self.gather, self.delta_gather),
                sparse(&self.scatter, self.delta_scatter),
            ),
            Kernel::MultiGather => (through(&self.gather), dense()),
            Kernel::MultiScatter => (dense(), through(&self.scatter)),
        }
    }

    /// The iterations divided among up to `threads`.
    pub fn shares(&self, threads: usize) -> Vec<Self> {
        let threads = threads.clamp(1, self.count);
        let share = |thread| self.count / threads + usize::from(thread < self.count % threads);
        (0..threads)
            .map(|thread| Self {
                count: share(thread),
                ..self.clone()
            })
            .collect()
    }

    fn validate(&self) -> Result<()> {
        if self.kernel == Kernel::Gs && self.gather.len() != self.scatter.len() {
            return Err("gs needs two patterns of the same length".into());
        }
        let mut inner = self
            .gather
            .iter()
            .chain(&self.scatter)
            .filter(|_| self.kernel != Kernel::Gs);
        if let Some(index) = inner.find(|&&index| index >= self.pattern.len()) {
            return Err(format!(
                "the inner index {index} is past the end of `pattern`"
            ));
        }
        let (from, to) = self.sides();
        if from.elements().max(to.elements()) > MAX_ELEMENTS || self.count > MAX_COUNT {
            return Err(
                "it is past the limit of 128 GiB for an array, or of 2^31 for `count`".into(),
            );
        }
        Ok(())
    }
}
