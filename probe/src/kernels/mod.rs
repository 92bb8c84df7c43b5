//! Running a workload on the host or a device, checking its result, and timing it.

pub mod host;
mod reference;

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

pub use reference::{Order, check};

use crate::Result;
use crate::device::{Device, Kind, Launch, Memory};
use crate::workload::{Kernel, Workload};

/// The one source of the HIP and CUDA kernels.
pub const DEVICE_SOURCE: &str = include_str!("device.cu");

/// What an output holds before the kernel; no input is negative.
const UNTOUCHED: f64 = -1.0;
/// Elements after an output that must stay untouched.
const GUARD: usize = 8;

fn filled(length: usize, value: impl FnMut(usize) -> f64) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(length)
        .map_err(|_| format!("there is no memory for {length} doubles"))?;
    values.extend((0..length).map(value));
    Ok(values)
}

/// Values that differ by position and by `seed`.
pub fn input(workload: &Workload, seed: u64) -> Result<Vec<f64>> {
    let first = (seed.wrapping_add(workload.seed) % (1 << 16)) << 35;
    filled(workload.sides().0.elements(), |position| (first + position as u64) as f64)
}

pub fn blank_output(workload: &Workload) -> Result<Vec<f64>> {
    filled(workload.sides().1.elements() + GUARD, |_| UNTOUCHED)
}

/// A workload with its patterns where its kernel can read them.
pub enum Prepared<'a> {
    Host(host::Plan),
    Device {
        device: &'a dyn Device,
        workload: &'a Workload,
        patterns: [Memory<'a>; 3],
        elements: [usize; 2],
    },
}

impl<'a> Prepared<'a> {
    pub fn new(workload: &'a Workload, device: Option<&'a dyn Device>) -> Result<Self> {
        let Some(device) = device else { return Ok(Self::Host(host::Plan::new(workload))) };
        let upload = |indices: &[usize]| Memory::holding(Some((device, Kind::Device)), indices);
        let patterns =
            [upload(&workload.pattern)?, upload(&workload.gather)?, upload(&workload.scatter)?];
        let (from, to) = workload.sides();
        Ok(Self::Device { device, workload, patterns, elements: [from.elements(), to.elements()] })
    }

    /// Memory in the place where the kernel runs.
    pub fn place(&self, values: &[f64]) -> Result<Memory<'a>> {
        match self {
            Self::Host(_) => Memory::holding(None, values),
            Self::Device { device, .. } => Memory::holding(Some((*device, Kind::Device)), values),
        }
    }

    pub fn order(&self) -> Order {
        match self {
            Self::Host(_) => Order::Sequential,
            Self::Device { .. } => Order::Any,
        }
    }

    pub fn run(&self, input: &Memory, output: &mut Memory) -> Result<()> {
        match (self, input, output) {
            (Self::Host(plan), Memory::Host(input), Memory::Host(output)) => {
                plan.run(input, output);
                Ok(())
            }
            (
                Self::Device { device, workload, patterns, elements },
                Memory::Device(input),
                Memory::Device(output),
            ) if input.bytes() >= 8 * elements[0] && output.bytes() >= 8 * elements[1] => {
                let [pattern, gather, scatter] =
                    patterns.each_ref().map(|memory| memory.pointer() as u64);
                let deltas = match workload.kernel {
                    Kernel::Gs => [workload.delta_gather, workload.delta_scatter],
                    _ => [workload.delta; 2],
                };
                let sizes = [
                    workload.length(),
                    workload.count,
                    workload.wrap.min(workload.count),
                    deltas[0],
                    deltas[1],
                ];
                let arrays = [output.address(), input.address(), pattern, gather, scatter];
                device.launch(&Launch::new(workload, arrays, sizes.map(|size| size as u64)))
            }
            _ => Err("the arrays do not fit the kernel".into()),
        }
    }
}

/// The seconds of the fastest run, once its result has been checked. Every run starts with
/// `before_run`, in which ranks wait for each other.
pub fn time_on_device(
    workload: &Workload,
    device: &dyn Device,
    seed: u64,
    before_run: &mut dyn FnMut(),
) -> Result<Result<f64>> {
    let (prepared, values) = (Prepared::new(workload, Some(device))?, input(workload, seed)?);
    let (input, mut output) = (prepared.place(&values)?, prepared.place(&blank_output(workload)?)?);
    let seconds = fastest(workload.runs, before_run, &mut || prepared.run(&input, &mut output))?;
    Ok(check(workload, &values, &output.doubles()?, Order::Any).map(|()| seconds))
}

pub fn fastest(
    runs: usize,
    before_run: &mut dyn FnMut(),
    run: &mut dyn FnMut() -> Result<()>,
) -> Result<f64> {
    (0..runs).try_fold(f64::INFINITY, |best, _| {
        before_run();
        let started = Instant::now();
        run().map(|()| best.min(started.elapsed().as_secs_f64()))
    })
}

/// As [`time_on_device`], on the host. Each thread takes a share of the iterations, with arrays of
/// its own that it touches first: they lie on its NUMA node, and no two threads write one element.
pub fn time_on_host(
    workload: &Workload,
    threads: usize,
    seed: u64,
    before_run: &mut dyn FnMut(),
) -> Result<Result<f64>> {
    let shares = workload.shares(threads);
    let (start, end) = (Barrier::new(shares.len()), Barrier::new(shares.len()));
    let work = |share: &Workload, before_run: &mut dyn FnMut()| {
        let plan = host::Plan::new(share);
        // A thread without memory still keeps step, or the others would wait for ever.
        let mut arrays = input(share, seed).and_then(|input| Ok((input, blank_output(share)?)));
        let mut run_once = || {
            before_run();
            start.wait();
            let started = Instant::now();
            arrays.iter_mut().for_each(|(input, output)| plan.run(input, output));
            let span = (started, Instant::now());
            end.wait();
            span
        };
        let spans: Vec<(Instant, Instant)> = (0..workload.runs).map(|_| run_once()).collect();
        arrays
            .map(|(input, output)| check(share, &input, &output, Order::Sequential).map(|()| spans))
    };
    let results = thread::scope(|scope| {
        let others: Vec<_> =
            shares[1..].iter().map(|share| scope.spawn(|| work(share, &mut || ()))).collect();
        let own = work(&shares[0], before_run);
        let others = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or(Err("a thread crashed".into())));
        [own].into_iter().chain(others).collect::<Result<Result<Vec<_>>>>()
    })?;
    Ok(results.map(|threads| {
        let whole_run = |run: usize| {
            let spans = threads.iter().map(|spans| spans[run]);
            spans
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .map_or(0.0, |(from, to)| (to - from).as_secs_f64())
        };
        (0..workload.runs).map(whole_run).fold(f64::INFINITY, f64::min)
    }))
}
