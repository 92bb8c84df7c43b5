//! The kernels' definitions, written as plainly as they can be and apart from the fast ones.

use super::{UNTOUCHED, compute};
use crate::Result;
use crate::workload::{Kernel, Workload};

/// Which of several writes to one element may stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Sequential,
    Any,
}

/// Calls `assign(to, from)` for each `output[to] = input[from]`, in order.
fn for_each_assignment(w: &Workload, mut assign: impl FnMut(usize, usize)) {
    let length = w.length();
    // With no delta, the last `wrap` iterations make every assignment that the earlier ones do.
    let repeats = [w.delta, w.delta_gather, w.delta_scatter] == [0; 3];
    let first = if repeats {
        w.count.saturating_sub(w.wrap)
    } else {
        0
    };
    for i in first..w.count {
        let row = length * (i % w.wrap);
        for j in 0..length {
            match w.kernel {
                Kernel::Gather => assign(row + j, w.pattern[j] + w.delta * i),
                Kernel::Scatter => assign(w.pattern[j] + w.delta * i, row + j),
                Kernel::Gs => assign(
                    w.scatter[j] + w.delta_scatter * i,
                    w.gather[j] + w.delta_gather * i,
                ),
                Kernel::MultiGather => assign(row + j, w.pattern[w.gather[j]] + w.delta * i),
                Kernel::MultiScatter => assign(w.pattern[w.scatter[j]] + w.delta * i, row + j),
            }
        }
    }
}

/// Whether `output`, blank before, is what the kernel makes of `input`. The error names the first
/// wrong element.
pub fn check(workload: &Workload, input: &[f64], output: &[f64], order: Order) -> Result<()> {
    let mut expected = vec![UNTOUCHED; output.len()];
    let assign = |to: usize, from: usize| {
        let has_matched =
            order == Order::Any && expected[to] != UNTOUCHED && expected[to] == output[to];
        if !has_matched {
            expected[to] = input[from];
        }
    };
    compute(|| for_each_assignment(workload, assign));
    match output
        .iter()
        .zip(&expected)
        .position(|(found, expected)| found != expected)
    {
        None => Ok(()),
        Some(at) => Err(format!(
            "{}, {} B: the double at byte {} is {}, not {}",
            workload.name,
            workload.bytes(),
            8 * at,
            output[at],
            expected[at]
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_value_that_some_iteration_wrote_is_accepted() {
        let entry = serde_json::json!({ "pattern": "0,2", "delta": 1, "count": 2 });
        let workload = Workload::from_json(&entry).unwrap();
        let input = [10.0, 11.0, 12.0, 13.0];
        let verdicts = |output: [f64; 3]| {
            [Order::Sequential, Order::Any]
                .map(|order| check(&workload, &input, &output, order).is_ok())
        };
        assert_eq!(verdicts([11.0, 13.0, UNTOUCHED]), [true, true]);
        assert_eq!(verdicts([10.0, 13.0, UNTOUCHED]), [false, true]);
        assert_eq!(verdicts([12.0, 13.0, UNTOUCHED]), [false, false]);
        assert_eq!(verdicts([UNTOUCHED, 13.0, UNTOUCHED]), [false, false]);
        assert_eq!(verdicts([11.0, 13.0, 0.0]), [false, false]);
    }
}
