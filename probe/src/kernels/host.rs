//! The host kernels, on one thread.
//!
//! All five are one loop between two [`Side`]s. It is compiled for the common pattern lengths,
//! where the offsets stay in registers and their bounds checks leave the loop, and for runs of
//! neighbouring elements, which move as vectors. The probe is shared between hosts, so the
//! instruction set is chosen when it runs.

use multiversion::multiversion;

use crate::workload::{Side, Workload};

pub struct Plan {
    from: Walk,
    to: Walk,
    count: usize,
    /// Whether a side starts over after more than one row.
    wraps: bool,
}

/// A side whose smallest offset is 0.
struct Walk {
    start: usize,
    offsets: Vec<usize>,
    span: usize,
    delta: usize,
    /// The base that follows the last row, at which the walk starts over.
    end: usize,
    is_run: bool,
}

impl Walk {
    fn new(side: &Side) -> Self {
        let start = side.offsets.iter().copied().min().unwrap_or(0);
        let offsets: Vec<usize> = side.offsets.iter().map(|offset| offset - start).collect();
        let is_run = offsets
            .iter()
            .enumerate()
            .all(|(position, &offset)| offset == position);
        let delta = if side.rows == 1 { 0 } else { side.delta };
        Self {
            start,
            offsets,
            span: side.span() - start,
            delta,
            end: delta * side.rows,
            is_run,
        }
    }

    #[inline(always)]
    fn next(&self, base: usize) -> usize {
        let next = base + self.delta;
        if next == self.end { 0 } else { next }
    }
}

impl Plan {
    pub fn new(workload: &Workload) -> Self {
        let (from, to) = workload.sides();
        let count = workload.count();
        let wraps = [from.rows, to.rows]
            .iter()
            .any(|rows| (2..count).contains(rows));
        Self {
            from: Walk::new(&from),
            to: Walk::new(&to),
            count,
            wraps,
        }
    }

    /// The arrays have to be as long as the workload's sides.
    pub fn run(&self, input: &[f64], output: &mut [f64]) {
        dispatch(
            self,
            &input[self.from.start..],
            &mut output[self.to.start..],
        );
    }

    /// Calls `body` with the part of each array that an iteration spans.
    #[inline(always)]
    fn each_iteration(
        &self,
        spans: [usize; 2],
        input: &[f64],
        output: &mut [f64],
        body: impl Fn(&[f64], &mut [f64]),
    ) {
        let mut from = 0;
        let mut to = 0;
        if self.wraps {
            for _ in 0..self.count {
                body(&input[from..][..spans[0]], &mut output[to..][..spans[1]]);
                from = self.from.next(from);
                to = self.to.next(to);
            }
            return;
        }
        // Sizes that cannot overflow leave one comparison for each array in the loop.
        let [from_delta, to_delta, from_span, to_span] =
            [self.from.delta, self.to.delta, spans[0], spans[1]]
                .map(|size| size.min(isize::MAX as usize));
        for _ in 0..self.count {
            body(
                &input[from..from + from_span],
                &mut output[to..to + to_span],
            );
            from += from_delta;
            to += to_delta;
        }
    }

    #[inline(always)]
    fn fixed<const L: usize>(&self, input: &[f64], output: &mut [f64]) {
        let from: [usize; L] = std::array::from_fn(|j| self.from.offsets[j]);
        let to: [usize; L] = std::array::from_fn(|j| self.to.offsets[j]);
        let spans = [self.from.span, self.to.span];
        assert!(
            from.iter().all(|&offset| offset < spans[0])
                && to.iter().all(|&offset| offset < spans[1])
        );
        match (self.from.is_run, self.to.is_run) {
            // Stride 1 into one row. With no checks in the loop, more loads are in flight.
            (true, true) if !self.wraps && self.from.delta == L && self.to.delta == 0 => {
                let row = &mut output[..L];
                for source in &input.as_chunks::<L>().0[..self.count] {
                    row.copy_from_slice(source);
                    // Or the compiler would copy only the last row.
                    std::hint::black_box(&*row);
                }
            }
            (true, true) => self.each_iteration([L, L], input, output, |i, o| o.copy_from_slice(i)),
            (false, true) => self.each_iteration([spans[0], L], input, output, |i, o| {
                (0..L).for_each(|j| o[j] = i[from[j]])
            }),
            (true, false) => self.each_iteration([L, spans[1]], input, output, |i, o| {
                (0..L).for_each(|j| o[to[j]] = i[j])
            }),
            // Two sets of offsets do not fit in the registers.
            (false, false) => self.any_length(input, output),
        }
    }

    #[inline(always)]
    fn any_length(&self, input: &[f64], output: &mut [f64]) {
        let from = &self.from.offsets[..];
        let to = &self.to.offsets[..];
        let spans = [self.from.span, self.to.span];
        match (self.from.is_run, self.to.is_run) {
            (true, true) => self.each_iteration(spans, input, output, copy_run),
            (false, true) => self.each_iteration(spans, input, output, |i, o| {
                let (o_fours, o_rest) = o.as_chunks_mut::<4>();
                let (fours, rest) = from.as_chunks::<4>();
                o_fours
                    .iter_mut()
                    .zip(fours)
                    .for_each(|(o, from)| *o = [i[from[0]], i[from[1]], i[from[2]], i[from[3]]]);
                o_rest
                    .iter_mut()
                    .zip(rest)
                    .for_each(|(o, &from)| *o = i[from]);
            }),
            (true, false) => self.each_iteration(spans, input, output, |i, o| {
                let (i_fours, i_rest) = i.as_chunks::<4>();
                let (fours, rest) = to.as_chunks::<4>();
                i_fours
                    .iter()
                    .zip(fours)
                    .for_each(|(i, to)| (0..4).for_each(|j| o[to[j]] = i[j]));
                i_rest.iter().zip(rest).for_each(|(&i, &to)| o[to] = i);
            }),
            (false, false) if from.len() < 32 => {
                self.each_iteration(spans, input, output, |i, o| {
                    from.iter().zip(to).for_each(|(&from, &to)| o[to] = i[from]);
                })
            }
            (false, false) => self.each_iteration(spans, input, output, |i, o| {
                let (from_fours, from_rest) = from.as_chunks::<4>();
                let (to_fours, to_rest) = to.as_chunks::<4>();
                from_fours
                    .iter()
                    .zip(to_fours)
                    .for_each(|(from, to)| (0..4).for_each(|j| o[to[j]] = i[from[j]]));
                from_rest
                    .iter()
                    .zip(to_rest)
                    .for_each(|(&from, &to)| o[to] = i[from]);
            }),
        }
    }
}

/// Adding zero keeps the compiler from calling memcpy, which is slower on a row at a time.
#[inline(always)]
fn copy_run(from: &[f64], to: &mut [f64]) {
    to.iter_mut()
        .zip(from)
        .for_each(|(to, from)| *to = from + 0.0);
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx2", "x86_64+avx2"))]
fn dispatch(plan: &Plan, input: &[f64], output: &mut [f64]) {
    macro_rules! by_length {
        ($($length:literal)*) => {
            match plan.from.offsets.len() {
                $($length => plan.fixed::<$length>(input, output),)*
                _ => plan.any_length(input, output),
            }
        };
    }
    by_length!(1 2 3 4 5 6 7 8 9 13 16 32);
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
