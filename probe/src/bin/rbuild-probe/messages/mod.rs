//! Each kind of message, at each size, between each pair of kinds of memory.

pub mod buffers;
pub mod calls;
mod exchange;
mod one_sided;
pub mod values;

use std::collections::BTreeSet;

use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind};
use rbuild_probe::protocol::Message::{self, *};
use rbuild_probe::protocol::{Event, Fault, Symptom, Unusual, Verdict, Work};

use crate::team::Team;
use crate::watch::{components, lanes, ucc};
use buffers::Buffers;
use exchange::{ATOMIC_BYTES, Exchange, LARGEST};
use one_sided::Window;

/// Up to here each size is sent twice from the same address, which shows stale caches.
const LARGEST_REPEATED: usize = 1 << 20;
/// One size for each protocol, for the checks that vary a call which gets all sizes.
const FEW_SIZES: [usize; 7] = [0, 8, 257, 4099, 65537, 1 << 18, (4 << 20) + 3];
const RACE_TRIES: usize = 200;

/// The kinds of memory to send from and to receive into. `None` is the host's.
type Route = [Option<Kind>; 2];

fn sizes(message: Message) -> Vec<usize> {
    match message {
        Matched | InFlight => FEW_SIZES[..6].into(),
        Atomics => vec![ATOMIC_BYTES],
        // Each pair can be a transfer of its own.
        AccumulatePairs => FEW_SIZES[1..4].into(),
        // Replies have to fill a queue before the race can show, and then it takes some tries.
        CrossGet => FEW_SIZES.into_iter().chain([4 << 20; RACE_TRIES]).collect(),
        InPlace | Float | Double | Minloc | UserOp | ReduceScatter | ReduceScatterBlock | Scan
        | Gatherv | Scatterv | Allgatherv | Alltoallv | Accumulate => FEW_SIZES.into(),
        // Every power of two with its odd neighbours brackets any eager or rendezvous threshold.
        _ => {
            let around =
                (3..=20).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]);
            [0, 1, 3]
                .into_iter()
                .chain(around)
                .chain([(4 << 20) + 3, LARGEST])
                .collect()
        }
    }
}

fn routes(message: Message, on_device: bool) -> Vec<Route> {
    let device = Some(Kind::Device);
    let managed = Some(Kind::Managed);
    match message {
        _ if !on_device => vec![[None, None]],
        SendRecv | Isend | Matched | InFlight | Strided | Put | Get | Accumulate
        | AccumulatePairs | Atomics | CrossGet => {
            vec![
                [None, device],
                [device, None],
                [device, device],
                [managed, managed],
            ]
        }
        // `Unusual::Uneven` has the collectives whose buffers differ.
        _ => vec![[device, device], [managed, managed]],
    }
}

fn name(route: Route) -> String {
    let [from, to] = route.map(|kind| kind.map_or("host".into(), |kind| kind.to_string()));
    format!("{from} to {to}")
}

fn names(routes: &[Route]) -> String {
    routes
        .iter()
        .copied()
        .map(name)
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn check(team: &Team, message: Message, device: Option<&dyn Device>) -> Result<Verdict> {
    let routes = routes(message, device.is_some());
    let sizes = sizes(message);
    let distinct = BTreeSet::from_iter(sizes.iter().copied());
    let range = match distinct.last().copied().unwrap_or(0) >> 10 {
        0 => "single words".into(),
        kib @ ..1024 => format!("{} sizes up to {kib} KiB", distinct.len()),
        kib => format!("{} sizes up to {} MiB", distinct.len(), kib >> 10),
    };
    let mut summary = format!("{range}; {}", names(&routes));
    let mut sweep = Sweep::new(team, device);
    routes
        .iter()
        .try_for_each(|&route| sweep.run(message, route, &sizes))?;
    if !sweep.components.is_empty() {
        let components = Vec::from_iter(sweep.components);
        summary += &format!("; by {}", components.join(" and "));
        team.tell(&Event::Components(Work::Message(message), components));
    }
    Ok(team.judge(sweep.fault, summary))
}

pub fn check_buffers(
    team: &Team,
    unusual: Unusual,
    device: Option<&dyn Device>,
) -> Result<Verdict> {
    let [plain, managed, pinned, pooled] =
        [Kind::Device, Kind::Managed, Kind::Pinned, Kind::Async].map(|kind| device.map(|_| kind));
    let routes: &[Route] = match unusual {
        Unusual::Fresh => &[[plain, plain]],
        Unusual::Mixed => &[[managed, plain], [plain, managed]],
        Unusual::Pinned => &[[pinned, pinned], [pinned, plain], [plain, pinned]],
        Unusual::Async if team.all(device.is_some_and(Device::has_pool)) => {
            &[[pooled, pooled], [pooled, plain], [plain, pooled]]
        }
        Unusual::Uneven => return check_uneven(team, device),
        Unusual::Async => {
            return Ok(Verdict::Inapplicable(
                "the device has no stream-ordered allocator".into(),
            ));
        }
    };
    let mut sweep = Sweep {
        renews_buffers: unusual == Unusual::Fresh,
        ..Sweep::new(team, device)
    };
    for &route in routes {
        sweep.run(Isend, route, &FEW_SIZES)?;
        for collective in [Allreduce, Alltoall]
            .into_iter()
            .filter(|_| route[0] == route[1])
        {
            sweep.run(collective, route, &FEW_SIZES)?;
        }
    }
    let renewed = if sweep.renews_buffers {
        ", with new buffers for each call"
    } else {
        ""
    };
    Ok(team.judge(sweep.fault, format!("{}{renewed}", names(routes))))
}

/// A collective library may choose its algorithm by the kind of memory, on each rank alone.
fn check_uneven(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    let on_device = Some(Kind::Device);
    let on_host = None;
    // First the ranks differ, and then one rank's two buffers do.
    let routes = match team.rank % 2 {
        0 => [[on_device, on_device], [on_device, on_device]],
        _ => [[on_host, on_host], [on_host, on_device]],
    };
    let mut sweep = Sweep::new(team, device);
    for route in routes {
        for collective in [
            Allreduce,
            Reduce,
            ReduceScatterBlock,
            Bcast,
            Allgather,
            Alltoall,
        ] {
            sweep.run(collective, route, &FEW_SIZES)?;
        }
    }
    let summary = "six collectives, with host and device buffers in each call";
    Ok(team.judge(sweep.fault, summary.into()))
}

/// A collective library may take only predefined types, and decide that on each rank alone.
pub fn check_datatypes(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    let kind = device.map(|_| Kind::Device);
    let mut sweep = Sweep {
        varies_types: true,
        ..Sweep::new(team, device)
    };
    // Such a fault gives wrong bytes in a small broadcast, and elsewhere only a hang.
    sweep.run(Bcast, [kind, kind], &[8])?;
    if team.all(sweep.fault.is_none()) {
        for collective in [Bcast, Gather, Scatter, Allgather, Alltoall] {
            sweep.run(collective, [kind, kind], &FEW_SIZES[1..])?;
        }
    }
    let summary =
        "five collectives, in which the ranks describe the same bytes with different types";
    Ok(team.judge(sweep.fault, summary.into()))
}

/// Open MPI falls back from UCC without a word.
pub fn check_ucc(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    let kind = device.map(|_| Kind::Device);
    let mut fault = None;
    for size in [1 << 18, 4 << 20] {
        let mut sweep = Sweep::new(team, device);
        sweep.run(Allreduce, [kind, kind], &[size])?;
        let other = sweep.components.iter().find(|name| *name != "ucc");
        let fell_back = other.map(|other| {
            Symptom::FellBackFromUcc
                .fault(format!("{size} B: Allreduce fell back from UCC to {other}"))
        });
        fault = fault.or(sweep.fault).or(fell_back);
    }
    Ok(team.judge(
        fault,
        "UCC completed Allreduce of 256 KiB and 4 MiB on every rank".into(),
    ))
}

/// A series of calls, as this rank has seen it.
struct Sweep<'a> {
    team: &'a Team,
    device: Option<&'a dyn Device>,
    renews_buffers: bool,
    varies_types: bool,
    /// The first one. A rank goes on to the end all the same, to keep step with the others.
    fault: Option<Fault>,
    /// The components of Open MPI that completed the calls.
    components: BTreeSet<String>,
}

impl<'a> Sweep<'a> {
    fn new(team: &'a Team, device: Option<&'a dyn Device>) -> Self {
        Self {
            team,
            device,
            renews_buffers: false,
            varies_types: false,
            fault: None,
            components: BTreeSet::new(),
        }
    }

    fn run(&mut self, message: Message, route: Route, sizes: &[usize]) -> Result<()> {
        let team = self.team;
        team.progress(&name(route));
        let largest = Exchange::new(team, message, sizes.iter().copied().max().unwrap_or(0), 0);
        let mut buffers = Buffers::new(self.device, route, largest.capacity())?;
        let mappings = lanes::ucx_mappings();
        let window = match message {
            Put | Accumulate | AccumulatePairs | Atomics => {
                Some(Window::new(team, &mut buffers.receive))
            }
            Get | CrossGet => Some(Window::new(team, &mut buffers.send)),
            _ => None,
        };
        if window.is_some() && components::pml().is_some() {
            let is_ucx = lanes::ucx_mappings() > mappings;
            self.components.insert(
                if is_ucx {
                    "ucx"
                } else {
                    "a component other than ucx"
                }
                .into(),
            );
        }

        let mut images = team.images.borrow_mut();
        let mut has_bypassed_ucc = false;
        let repeats =
            |&size: &usize| std::iter::repeat_n(size, if size <= LARGEST_REPEATED { 2 } else { 1 });
        for (round, size) in sizes.iter().flat_map(repeats).enumerate() {
            let mut exchange = Exchange::new(team, message, size, round);
            if self.varies_types {
                exchange = exchange.with_differing_types();
            }
            let place = format!("{message:?} of {} B, {}", exchange.size, name(route));
            team.progress(&place);
            if self.renews_buffers {
                // The old ones go only now, so that addresses both change and come back.
                buffers = Buffers::new(self.device, route, exchange.capacity())?;
            }
            images.clear();
            exchange.describe(&mut images);
            ucc::take_ending();
            // SAFETY: the buffers hold what `describe` laid out, and nothing else uses them meanwhile.
            let mut wrong = buffers.trial(&mut images, |send, receive| unsafe {
                exchange.perform(send, receive, window.as_ref())
            })?;
            // A fence has a barrier in it, which is not the call under test.
            match ucc::take_ending().filter(|_| window.is_none()) {
                Some(Ok(())) => drop(self.components.insert("ucc".into())),
                Some(Err(status)) if message == Iallreduce => {
                    wrong = Some(
                        format!(
                            "UCC ended the call with error {status}, and Open MPI reported success"
                        )
                        .into(),
                    );
                }
                // MPI returns from an empty call before any component sees it.
                _ => has_bypassed_ucc |= size > 0,
            }
            self.fault = self.fault.take().or(wrong.map(|wrong| wrong.at(place)));
        }
        self.components.extend(
            has_bypassed_ucc
                .then(|| components::besides_ucc(message))
                .flatten(),
        );
        Ok(())
    }
}
