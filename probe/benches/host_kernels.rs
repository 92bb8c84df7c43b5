//! The host kernels beside the same loops in C. Runs are interleaved on the same arrays, with one
//! thread per core. The C is compiled at `-O3` for any CPU, as the probe is, and as Spatter is by default.
//!
//! `cargo bench -p rbuild-probe`

#![allow(unsafe_code, reason = "calls the C baseline")]

use std::error::Error;
use std::process::Command;
use std::sync::Barrier;
use std::time::Instant;

use libloading::Library;
use rbuild_probe::kernels::{self, Order, host};
use rbuild_probe::workload::{Kernel, Workload};
use serde_json::json;

type Indices = *const usize;
type CKernel = unsafe extern "C" fn(
    *mut f64,
    *const f64,
    Indices,
    Indices,
    Indices,
    usize,
    usize,
    usize,
    usize,
);
type Failure = Box<dyn Error + Send + Sync>;

const RUNS: usize = 15;
/// The doubles of each thread's sparse array: 256 MiB, and 256 KiB.
const SIZES: [(&str, usize); 2] = [("memory", 1 << 25), ("cache", 1 << 15)];

struct Case {
    kernel: Kernel,
    name: &'static str,
    pattern: Vec<usize>,
    delta: usize,
}

fn cases() -> Vec<Case> {
    let uniform =
        |length: usize, stride: usize| (0..length).map(|j| j * stride).collect::<Vec<_>>();
    let patterns = [
        ("UNIFORM:8:1:NR", uniform(8, 1), 8),
        ("UNIFORM:256:1:NR", uniform(256, 1), 256),
        ("UNIFORM:8:2:NR", uniform(8, 2), 16),
        ("UNIFORM:16:8:NR", uniform(16, 8), 128),
        ("UNIFORM:100:3:NR", uniform(100, 3), 300),
        ("LAPLACIAN:2:1:100", vec![0, 99, 100, 101, 200], 1),
    ];
    let mut cases = Vec::new();
    for kernel in Kernel::ALL {
        let is_plain = matches!(kernel, Kernel::Gather | Kernel::Scatter);
        let chosen = patterns
            .iter()
            .enumerate()
            .filter(|(at, _)| is_plain || [0, 2, 4].contains(at));
        cases.extend(chosen.map(|(_, (name, pattern, delta))| Case {
            kernel,
            name,
            pattern: pattern.clone(),
            delta: *delta,
        }));
    }
    cases
}

/// One thread's times: for each run, rbuild's kernel and the C loop.
fn time_one_thread(
    case: &Case,
    doubles: usize,
    baseline: &Library,
    barrier: &Barrier,
) -> Result<(u64, Vec<[f64; 2]>), Failure> {
    let length = case.pattern.len();
    let count = doubles / case.delta;
    let reversed: Vec<usize> = (0..length).rev().collect();
    let (gather, scatter) = if case.kernel == Kernel::Gs {
        (&case.pattern, &case.pattern)
    } else {
        (&reversed, &reversed)
    };
    let workload = Workload::from_json(&json!({
        "kernel": case.kernel, "pattern": case.pattern, "pattern-gather": gather, "pattern-scatter": scatter,
        "count": count, "delta": case.delta, "delta-gather": case.delta, "delta-scatter": case.delta,
    }))?;
    let input = kernels::input(&workload, 0)?;
    let mut output = kernels::blank_output(&workload)?;
    // SAFETY: the signatures are those of baseline.c, and the arrays are as long as the workload's sides.
    let in_c = unsafe { *baseline.get::<CKernel>(&case.kernel.to_string())? };
    let run = |contestant: usize, output: &mut [f64]| unsafe {
        let to = output.as_mut_ptr();
        let from = input.as_ptr();
        match contestant {
            0 => host::run(&workload, &input, output),
            _ => in_c(
                to,
                from,
                case.pattern.as_ptr(),
                gather.as_ptr(),
                scatter.as_ptr(),
                length,
                count,
                1,
                case.delta,
            ),
        }
    };
    for contestant in [0, 1] {
        let mut fresh = kernels::blank_output(&workload)?;
        run(contestant, &mut fresh);
        kernels::check(&workload, &input, &fresh, Order::Sequential)?;
    }
    let repeats = ((1 << 23) / doubles).max(1);
    let mut timed = |contestant| {
        barrier.wait();
        let started = Instant::now();
        (0..repeats).for_each(|_| run(contestant, &mut output));
        started.elapsed().as_secs_f64() / repeats as f64
    };
    Ok((
        workload.bytes(),
        (0..RUNS).map(|_| [0, 1].map(&mut timed)).collect(),
    ))
}

fn main() -> Result<(), Failure> {
    let library = concat!(env!("CARGO_TARGET_TMPDIR"), "/baseline.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline.c");
    if !Command::new("cc")
        .args(["-O3", "-shared", "-fPIC", source, "-o", library])
        .status()?
        .success()
    {
        return Err("cannot compile the baseline".into());
    }
    // SAFETY: the library has no initializers.
    let baseline = unsafe { Library::new(library) }?;
    let threads = std::thread::available_parallelism()?.get();
    println!("GB/s on {threads} threads, the fastest of {RUNS} runs");
    println!(
        "{:<7} {:<13} {:<18} {:>7} {:>7} {:>6}",
        "in", "kernel", "pattern", "rbuild", "C", "of C"
    );
    for (place, doubles) in SIZES {
        for case in cases() {
            let barrier = Barrier::new(threads);
            let results = std::thread::scope(|scope| {
                let all: Vec<_> = (0..threads)
                    .map(|_| scope.spawn(|| time_one_thread(&case, doubles, &baseline, &barrier)))
                    .collect();
                all.into_iter()
                    .map(|thread| thread.join().unwrap_or(Err("a thread panicked".into())))
                    .collect::<Result<Vec<_>, _>>()
            })?;
            let [ours, in_c] = [0, 1].map(|contestant| {
                let slowest_thread = |run: usize| {
                    results
                        .iter()
                        .map(|(_, times)| times[run][contestant])
                        .fold(0.0, f64::max)
                };
                let bytes: u64 = results.iter().map(|(bytes, _)| bytes).sum();
                bytes as f64 / (0..RUNS).map(slowest_thread).fold(f64::INFINITY, f64::min) / 1e9
            });
            let Case { kernel, name, .. } = case;
            println!(
                "{place:<7} {kernel:<13} {name:<18} {ours:>7.1} {in_c:>7.1} {:>6.2}",
                ours / in_c
            );
        }
    }
    Ok(())
}
