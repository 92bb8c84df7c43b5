//! Running a workload on the host or a device, checking its result, and timing it.

pub mod host;
mod reference;

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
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

static COMPUTING: AtomicUsize = AtomicUsize::new(0);

/// Whether a thread is in a loop over host memory. That may take minutes, and cannot hang.
pub fn is_computing() -> bool {
    COMPUTING.load(Ordering::Relaxed) > 0
}

fn compute<T>(work: impl FnOnce() -> T) -> T {
    COMPUTING.fetch_add(1, Ordering::Relaxed);
    let result = work();
    COMPUTING.fetch_sub(1, Ordering::Relaxed);
    result
}

fn filled(length: usize, value: impl FnMut(usize) -> f64) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(length)
        .map_err(|_| format!("there is no memory for {length} doubles"))?;
    compute(|| values.extend((0..length).map(value)));
    Ok(values)
}

/// Values that differ by position and by `seed`.
pub fn input(workload: &Workload, seed: u64) -> Result<Vec<f64>> {
    let first = (seed.wrapping_add(workload.seed) % (1 << 16)) << 35;
    filled(workload.sides().0.elements(), |position| {
        (first + position as u64) as f64
    })
}

pub fn blank_output(workload: &Workload) -> Result<Vec<f64>> {
    filled(workload.sides().1.elements() + GUARD, |_| UNTOUCHED)
}

/// A workload with its patterns where its kernel can read them.
pub enum Prepared<'a> {
    Host(&'a Workload),
    Device {
        device: &'a dyn Device,
        workload: &'a Workload,
        patterns: [Memory<'a>; 3],
        elements: [usize; 2],
    },
}

impl<'a> Prepared<'a> {
    pub fn new(workload: &'a Workload, device: Option<&'a dyn Device>) -> Result<Self> {
        let Some(device) = device else {
            return Ok(Self::Host(workload));
        };
        let upload = |indices: &[usize]| Memory::holding(Some((device, Kind::Device)), indices);
        let patterns = [
            upload(&workload.pattern)?,
            upload(&workload.gather)?,
            upload(&workload.scatter)?,
        ];
        let (from, to) = workload.sides();
        Ok(Self::Device {
            device,
            workload,
            patterns,
            elements: [from.elements(), to.elements()],
        })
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
        self.run_storing(0.0, input, output).map(drop)
    }

    /// A device stores only the values from `least` up. Returns the seconds.
    fn run_storing(&self, least: f64, input: &Memory, output: &mut Memory) -> Result<f64> {
        match (self, input, output) {
            (Self::Host(workload), Memory::Host(input), Memory::Host(output)) => {
                let started = Instant::now();
                host::run(workload, input, output);
                Ok(started.elapsed().as_secs_f64())
            }
            (
                Self::Device {
                    device,
                    workload,
                    patterns,
                    elements,
                },
                Memory::Device(input),
                Memory::Device(output),
            ) if input.bytes() >= 8 * elements[0] && output.bytes() >= 8 * elements[1] => {
                let [pattern, gather, scatter] =
                    patterns.each_ref().map(|memory| memory.pointer() as u64);
                let deltas = match workload.kernel {
                    Kernel::Gs => [workload.delta_gather, workload.delta_scatter],
                    _ => [workload.delta; 2],
                };
                let scalars = [
                    workload.length() as u64,
                    workload.count as u64,
                    workload.wrap.min(workload.count) as u64,
                    deltas[0] as u64,
                    deltas[1] as u64,
                    least.to_bits(),
                ];
                let arrays = [output.address(), input.address(), pattern, gather, scatter];
                device.launch(&Launch::new(workload, arrays, scalars))
            }
            _ => Err("the arrays do not fit the kernel".into()),
        }
    }
}

/// The seconds of each run, once the result has been checked. Every run starts with `before_run`,
/// in which ranks wait for each other.
///
/// Spatter's gathers on a device store nothing. So here they store in one run for the check, and
/// the same code only loads in the timed ones.
pub fn time_on_device(
    workload: &Workload,
    device: &dyn Device,
    seed: u64,
    before_run: &mut dyn FnMut(),
) -> Result<Result<Vec<f64>>> {
    let prepared = Prepared::new(workload, Some(device))?;
    let values = input(workload, seed)?;
    let input = prepared.place(&values)?;
    let mut output = prepared.place(&blank_output(workload)?)?;
    prepared.run(&input, &mut output)?;
    let only_loads = matches!(workload.kernel, Kernel::Gather | Kernel::MultiGather);
    let least = if only_loads { f64::INFINITY } else { 0.0 };
    let run = |_| {
        before_run();
        prepared.run_storing(least, &input, &mut output)
    };
    let seconds = (0..workload.runs).map(run).collect::<Result<_>>()?;
    Ok(check(workload, &values, &output.doubles()?, Order::Any).map(|()| seconds))
}

/// As [`time_on_device`], on the host. Each thread takes a share of the iterations, with arrays of
/// its own that it touches first: they lie on its NUMA node, and no two threads write one element.
pub fn time_on_host(
    workload: &Workload,
    threads: usize,
    seed: u64,
    before_run: &mut dyn FnMut(),
) -> Result<Result<Vec<f64>>> {
    let shares = workload.shares(threads);
    let start = Barrier::new(shares.len());
    let end = Barrier::new(shares.len());
    let work = |share: &Workload, before_run: &mut dyn FnMut()| {
        // A thread without memory still keeps step, or the others would wait for ever.
        let mut arrays = input(share, seed).and_then(|input| Ok((input, blank_output(share)?)));
        let mut run_once = || {
            before_run();
            start.wait();
            let span = compute(|| {
                let started = Instant::now();
                arrays
                    .iter_mut()
                    .for_each(|(input, output)| host::run(share, input, output));
                (started, Instant::now())
            });
            end.wait();
            span
        };
        let spans: Vec<(Instant, Instant)> = (0..workload.runs).map(|_| run_once()).collect();
        arrays
            .map(|(input, output)| check(share, &input, &output, Order::Sequential).map(|()| spans))
    };
    let results = thread::scope(|scope| {
        let others: Vec<_> = shares[1..]
            .iter()
            .map(|share| scope.spawn(|| work(share, &mut || ())))
            .collect();
        let of_first_share = work(&shares[0], before_run);
        let others = others
            .into_iter()
            .map(|thread| thread.join().unwrap_or(Err("a thread crashed".into())));
        [of_first_share]
            .into_iter()
            .chain(others)
            .collect::<Result<Result<Vec<_>>>>()
    })?;
    Ok(results.map(|threads| {
        let whole_run = |run: usize| {
            let spans = threads.iter().map(|spans| spans[run]);
            spans
                .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
                .map_or(0.0, |(from, to)| (to - from).as_secs_f64())
        };
        (0..workload.runs).map(whole_run).collect()
    }))
}
