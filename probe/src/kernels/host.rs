//! The host kernels, on one thread.
//!
//! As in Spatter, each element costs the load of its index, and of both indices in a kernel with two
//! patterns. A run of neighbours could be copied several times as fast, but its figure would then say
//! nothing about gathers.

use crate::workload::{Kernel, Workload};

/// The arrays have to be as long as the workload's sides.
pub fn run(workload: &Workload, input: &[f64], output: &mut [f64]) {
    let Workload {
        pattern,
        gather,
        scatter,
        ..
    } = workload;
    let pattern = &pattern[..];
    match workload.kernel {
        Kernel::Gather => to_dense(workload, pattern, |index| index, input, output),
        Kernel::Scatter => from_dense(workload, pattern, |index| index, input, output),
        Kernel::MultiGather => to_dense(workload, gather, |inner| pattern[inner], input, output),
        Kernel::MultiScatter => {
            from_dense(workload, scatter, |inner| pattern[inner], input, output)
        }
        Kernel::Gs => between_sparse(workload, input, output),
    }
}

/// For each iteration, where it starts in the sparse array and in the dense one.
fn starts(workload: &Workload) -> impl Iterator<Item = (usize, usize)> {
    let Workload { delta, count, .. } = *workload;
    let length = workload.length();
    let end = length * workload.wrap.min(count);
    (0..count).scan(0, move |row, iteration| {
        let next = if *row + length == end {
            0
        } else {
            *row + length
        };
        Some((delta * iteration, std::mem::replace(row, next)))
    })
}

#[inline(never)]
fn to_dense(
    workload: &Workload,
    indices: &[usize],
    offset: impl Fn(usize) -> usize,
    sparse: &[f64],
    dense: &mut [f64],
) {
    for (base, row) in starts(workload) {
        let from = &sparse[base..];
        for (value, &index) in dense[row..][..indices.len()].iter_mut().zip(indices) {
            *value = from[offset(index)];
        }
    }
}

#[inline(never)]
fn from_dense(
    workload: &Workload,
    indices: &[usize],
    offset: impl Fn(usize) -> usize,
    dense: &[f64],
    sparse: &mut [f64],
) {
    for (base, row) in starts(workload) {
        let to = &mut sparse[base..];
        for (&value, &index) in dense[row..][..indices.len()].iter().zip(indices) {
            to[offset(index)] = value;
        }
    }
}

#[inline(never)]
fn between_sparse(workload: &Workload, input: &[f64], output: &mut [f64]) {
    for iteration in 0..workload.count {
        let from = &input[workload.delta_gather * iteration..];
        let to = &mut output[workload.delta_scatter * iteration..];
        for (&source, &target) in workload.gather.iter().zip(&workload.scatter) {
            to[target] = from[source];
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use crate::kernels::time_on_host;
    use crate::workload::{Kernel, Workload};

    fn pattern(length: usize) -> impl Strategy<Value = Vec<usize>> {
        let run = (0..3_usize).prop_map(move |start| (start..start + length).collect());
        prop_oneof![run, prop::collection::vec(0..40_usize, length)]
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 600, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn every_kernel_agrees_with_the_reference(
            kernel in prop::sample::select(&Kernel::ALL[..]),
            (first, second) in (1..36_usize).prop_flat_map(|length| (pattern(length), pattern(length))),
            outer in pattern(40),
            (delta, other_delta, count, wrap, threads) in (0..50, 0..50, 1..30, 1..40, 1..4_usize),
        ) {
            let is_multi = matches!(kernel, Kernel::MultiGather | Kernel::MultiScatter);
            let workload = Workload::from_json(&json!({
                "kernel": kernel, "pattern": if is_multi { &outer } else { &first },
                "pattern-gather": first, "pattern-scatter": second, "count": count, "wrap": wrap, "nruns": 1,
                "delta": delta, "delta-gather": delta, "delta-scatter": other_delta,
            }));
            prop_assert_eq!(time_on_host(&workload.unwrap(), threads, 3, &mut || ()).unwrap().err(), None);
        }
    }
}
