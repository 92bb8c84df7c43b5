//! The kernels on every rank: alone, chained with a message, and timed.

use std::collections::BTreeSet;

use mpi::datatype::{DynBuffer, DynBufferMut, Equivalence};
use mpi::traits::CommunicatorCollectives;
use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind, Memory};
use rbuild_probe::kernels::{self, Order, Prepared};
use rbuild_probe::measurement::{COPY, Measurement, Subject};
use rbuild_probe::protocol::Symptom;
use rbuild_probe::protocol::{Event, Verdict};
use rbuild_probe::workload::{Kernel, Selection, Workload};
use serde_json::json;

use crate::messages::calls::pass_on;
use crate::surroundings;
use crate::team::{Team, place_of};

/// Runs, strides, gaps, a stencil, repeats, and more indices than a block has threads. Each has
/// inner patterns of its own length for the kernels that take two.
const PATTERNS: [(&str, &str); 7] = [
    ("UNIFORM:8:1:NR", "UNIFORM:8:1:NR"),
    ("UNIFORM:16:3:NR", "UNIFORM:16:1:NR"),
    ("MS1:6:2,4:10,20", "5,3,1,0,2,4"),
    ("LAPLACIAN:3:1:10", "6,5,4,3,2,1,0"),
    ("5,0,5,2", "3,3,0,1"),
    ("7", "0"),
    ("UNIFORM:300:2:NR", "UNIFORM:300:1:NR"),
];
const COUNT: usize = 1031;
const LARGEST_COPY: u64 = 1 << 30;

fn time(
    team: &Team,
    workload: &Workload,
    device: Option<&dyn Device>,
    threads: usize,
) -> Result<Result<Vec<f64>>> {
    let seed = team.rank as u64;
    let mut before_run = || in_step(team, &workload.name);
    match device {
        Some(device) => kernels::time_on_device(workload, device, seed, &mut before_run),
        None => kernels::time_on_host(workload, threads, seed, &mut before_run),
    }
}

/// All ranks run at once, or their total would be a bandwidth that the host never gave.
fn in_step(team: &Team, name: &str) {
    team.progress(name);
    team.world.barrier();
}

pub fn check(team: &Team, kernel: Kernel, device: Option<&dyn Device>) -> Result<Verdict> {
    let mut fault = None;
    for (outer, inner) in PATTERNS {
        // With a row for each iteration, none can be skipped unseen.
        for wrap in [COUNT, 3] {
            let gather = if kernel == Kernel::Gs { outer } else { inner };
            let workload = Workload::from_json(&json!({
                "name": outer, "kernel": kernel, "pattern": outer, "pattern-gather": gather, "pattern-scatter": inner,
                "count": COUNT, "wrap": wrap, "nruns": 1,
            }))?;
            fault = fault.or(time(team, &workload, device, 2)?.err());
        }
    }
    Ok(team.judge(
        fault.map(|text| Symptom::WrongData.fault(text)),
        format!("{} patterns agree with the reference", PATTERNS.len()),
    ))
}

/// Packs the last columns of a grid, sends them, and unpacks them into the next rank's first ones.
pub fn check_halo(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    const WIDTH: usize = 10;
    let mut fault = None;
    for rows in [5_i32, 100_003] {
        let columns = |kernel: &str, pattern: [usize; 2]| {
            let entry = json!({ "name": "halo", "kernel": kernel, "pattern": pattern, "delta": WIDTH, "count": rows, "wrap": rows });
            Workload::from_json(&entry)
        };
        let pack = columns("gather", [WIDTH - 2, WIDTH - 1])?;
        let unpack = columns("scatter", [0, 1])?;
        team.progress(&format!("{} B", pack.bytes()));
        let packer = Prepared::new(&pack, device)?;
        let unpacker = Prepared::new(&unpack, device)?;
        let grid = packer.place(&kernels::input(&pack, team.rank as u64)?)?;
        let blank_halo = kernels::blank_output(&pack)?;
        let mut outgoing = packer.place(&blank_halo)?;
        let mut incoming = packer.place(&blank_halo)?;
        let mut ghosts = unpacker.place(&kernels::blank_output(&unpack)?)?;

        packer.run(&grid, &mut outgoing)?;
        let count = 2 * rows;
        let double = f64::equivalent_datatype();
        // SAFETY: both buffers hold that many doubles, and outlive the call.
        unsafe {
            let mut target = DynBufferMut::from_raw(incoming.pointer_mut(), count, double);
            pass_on(
                team,
                &DynBuffer::from_raw(outgoing.pointer(), count, double),
                &mut target,
            );
        }
        unpacker.run(&incoming, &mut ghosts)?;

        let neighbour = kernels::input(&pack, team.previous() as u64)?;
        let halo: Vec<f64> = neighbour
            .chunks(WIDTH)
            .flat_map(|row| &row[WIDTH - 2..])
            .copied()
            .collect();
        fault =
            fault.or(kernels::check(&unpack, &halo, &ghosts.doubles()?, Order::Sequential).err());
    }
    Ok(team.judge(
        fault.map(|text| Symptom::WrongData.fault(text)),
        "packed by a kernel, sent, and unpacked by a kernel, at 80 B and 1.6 MB".into(),
    ))
}

fn time_copy(team: &Team, device: &dyn Device, bytes: usize, runs: usize) -> Result<Vec<f64>> {
    let from = Memory::new(Some((device, Kind::Device)), bytes)?;
    let mut to = Memory::new(Some((device, Kind::Device)), bytes)?;
    let run = |_| {
        in_step(team, COPY);
        to.time_copy_from(&from)
    };
    (0..runs).map(run).collect()
}

pub fn benchmark(
    team: &Team,
    selection: &Selection,
    device: Option<&dyn Device>,
) -> Result<Verdict> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = selection.threads.unwrap_or(cores / team.local_size);
    let busy_threads = team.local_size * if device.is_some() { 1 } else { threads.max(1) };
    let addresses = team
        .devices
        .iter()
        .map(|facts| facts.as_ref().map(|facts| &facts.address));
    let devices = BTreeSet::from_iter(team.hosts.iter().zip(addresses));
    let shares_a_device = device.is_some() && devices.len() < team.size;
    let oversubscribed = !team.all(busy_threads <= surroundings::cpu_count()) || shares_a_device;
    let place = place_of(device);
    let report = |name: &str, kernel: String, bytes: u64, seconds: Vec<f64>| {
        let subject = Subject {
            name: name.into(),
            kernel,
            place: place.into(),
            bytes,
            oversubscribed,
        };
        let measurement = Measurement::reduce(subject, &team.collect(&seconds), &team.hosts);
        measurement
            .into_iter()
            .for_each(|measurement| team.tell(&Event::Measured(measurement)));
    };

    let mut to_copy_on = device;
    let mut fault = None;
    selection.each_workload(device.is_some(), |workload| {
        if let Some(device) = to_copy_on.take() {
            // As many bytes as the first kernel moves, by the vendor's own copy.
            let bytes = workload.bytes().min(LARGEST_COPY);
            let seconds = time_copy(team, device, bytes as usize, workload.runs)?;
            report("device to device", COPY.into(), bytes, seconds);
        }
        let timed = time(team, workload, device, threads)?;
        // A wrong result has no speed.
        match (team.all(timed.is_ok()), timed) {
            (true, Ok(seconds)) => report(
                &workload.name,
                workload.kernel.to_string(),
                workload.bytes(),
                seconds,
            ),
            (_, timed) => fault = fault.take().or(timed.err()),
        }
        Ok(())
    })?;
    Ok(team.judge(
        fault.map(|text| Symptom::WrongData.fault(text)),
        "every workload agrees with the reference".into(),
    ))
}
