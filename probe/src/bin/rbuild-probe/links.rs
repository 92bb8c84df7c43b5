//! The way between two ranks: what carries their data, and how fast. The other ranks wait.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use rbuild_probe::Result;
use rbuild_probe::device::{Device, Kind};
use rbuild_probe::measurement::{Between, Link};
use rbuild_probe::protocol::Fault;
use rbuild_probe::protocol::{Event, Verdict};

use crate::messages::buffers::Buffers;
use crate::messages::calls::all_at_once;
use crate::messages::values::stream;
use crate::team::{Team, place_of};
use crate::watch::{components, lanes, sockets};

const SMALL: usize = 8;
const LARGE: usize = 4 << 20;
const ROUND_TRIPS: usize = 20;
const WINDOW: usize = 4;
/// Each figure is that of the best batch within this time, after one that warms up.
const TIME: Duration = Duration::from_millis(150);

pub fn check(team: &Team, device: Option<&dyn Device>) -> Result<Verdict> {
    let mut fault = None;
    let mut found = Vec::new();
    for (between, ends) in pairs(team) {
        team.progress(&format!("ranks {} and {}", ends[0], ends[1]));
        let mut measured_here = None;
        if let Some(seat) = ends.iter().position(|&rank| rank == team.rank) {
            let buffers = Buffers::new(device, [Some(Kind::Device); 2], WINDOW * LARGE)?;
            let mut end = End {
                team,
                peer: ends[1 - seat],
                sends: seat == 0,
                buffers,
                fault: None,
            };
            measured_here = Some(end.measure(between, place_of(device))?);
            fault = fault.or(end.fault);
        }
        team.world.barrier();
        // The sender has the times, and only the receiver can tell what arrived over TCP.
        let views: Vec<Link> = team.collect(&measured_here).into_iter().flatten().collect();
        if let [sender, receiver] = &views[..] {
            let both: BTreeSet<&String> = sender
                .transports
                .iter()
                .chain(&receiver.transports)
                .collect();
            let transports = both.into_iter().cloned().collect();
            found.push(Link {
                transports,
                over_tcp: receiver.over_tcp,
                ..sender.clone()
            });
        }
    }
    let verdict = team.judge(
        fault,
        found
            .iter()
            .map(Link::to_string)
            .collect::<Vec<_>>()
            .join("; "),
    );
    // Wrong bytes have no speed.
    if matches!(verdict, Verdict::Pass(_)) {
        found
            .into_iter()
            .for_each(|link| team.tell(&Event::Linked(link)));
    }
    Ok(verdict)
}

/// Two ranks of one host, on two devices with peer access if there are such, and two ranks of two
/// hosts. The lower rank comes first.
fn pairs(team: &Team) -> Vec<(Between, [usize; 2])> {
    let neighbours = |between: Between, is_wanted: &dyn Fn(usize, usize) -> bool| {
        let pair = team
            .ring
            .windows(2)
            .find(|pair| is_wanted(pair[0], pair[1]))?;
        Some((between, [pair[0].min(pair[1]), pair[0].max(pair[1])]))
    };
    let share_host = |a: usize, b: usize| team.hosts[a] == team.hosts[b];
    let within = neighbours(Between::Devices, &|a, b| {
        let devices = team.devices[a].as_ref().zip(team.devices[b].as_ref());
        share_host(a, b) && devices.is_some_and(|(a, b)| a.is_peer_of(b))
    })
    .or_else(|| neighbours(Between::Ranks, &share_host));
    within
        .into_iter()
        .chain(neighbours(Between::Hosts, &|a, b| !share_host(a, b)))
        .collect()
}

struct End<'a> {
    team: &'a Team,
    peer: usize,
    sends: bool,
    buffers: Buffers<'a>,
    fault: Option<Fault>,
}

impl End<'_> {
    fn measure(&mut self, between: Between, place: &str) -> Result<Link> {
        // The first message also sets the connection up, over lanes of its own.
        self.checked_message(0)?;
        let tcp_before = sockets::tcp_bytes_received();
        self.wait_for_peer();
        let (sent, mut transports) = lanes::ucx_lanes_of(|| self.checked_message(1));
        sent?;
        let over_tcp = sockets::tcp_bytes_received().saturating_sub(tcp_before) >= LARGE as u64 / 2;
        if transports.is_empty() {
            // MPICH has shared memory of its own, and Open MPI opens providers that it never uses.
            let is_libfabric =
                components::pml().map_or(between == Between::Hosts, |pml| pml == "cm");
            let provider = lanes::libfabric_provider().filter(|_| is_libfabric);
            let provider = provider.map(|name| format!("libfabric/{name}"));
            transports.extend(provider.or(over_tcp.then(|| "tcp".into())));
            transports.extend(
                lanes::gpu_ipc()
                    .filter(|_| between != Between::Hosts)
                    .map(String::from),
            );
        }

        let round_trips = self.best_batch(|end| {
            for _ in 0..ROUND_TRIPS {
                end.transfer(end.sends, 1, SMALL);
                end.transfer(!end.sends, 1, SMALL);
            }
        });
        let window = self.best_batch(|end| {
            end.transfer(end.sends, WINDOW, LARGE);
            end.transfer(!end.sends, 1, SMALL);
        });
        Ok(Link {
            place: place.into(),
            between,
            transports: transports.into_iter().collect(),
            over_tcp,
            latency_us: round_trips / (2 * ROUND_TRIPS) as f64 * 1e6,
            bandwidth: (WINDOW * LARGE) as f64 / window / 1e6,
        })
    }

    fn checked_message(&mut self, round: usize) -> Result<()> {
        let Self {
            team, peer, sends, ..
        } = *self;
        let mut images = team.images.borrow_mut();
        images.clear();
        if sends {
            images.send(LARGE, stream(team.rank, 0, round));
        } else {
            images.expect(LARGE, stream(peer, 0, round));
        }
        let wrong = self.buffers.trial(&mut images, |send, receive| {
            let ends = [
                sends.then_some((send, peer)),
                (!sends).then_some((receive, peer)),
            ];
            // SAFETY: each buffer holds a window of such messages.
            unsafe { all_at_once(team, ends, [1, LARGE, LARGE]) }
        })?;
        self.fault = self
            .fault
            .take()
            .or(wrong.map(|wrong| wrong.at(format!("{LARGE} B from rank {peer}"))));
        Ok(())
    }

    fn transfer(&mut self, sends: bool, count: usize, size: usize) {
        let Buffers { send, receive } = &mut self.buffers;
        let ends = [
            sends.then(|| (send.pointer_mut(), self.peer)),
            (!sends).then(|| (receive.pointer_mut(), self.peer)),
        ];
        // SAFETY: each buffer holds a window of the largest messages.
        unsafe { all_at_once(self.team, ends, [count, size, size]) }
    }

    /// The sender's value, on both ends.
    fn agree(&self, value: bool) -> bool {
        let peer = self.team.world.process_at_rank(self.peer as i32);
        if self.sends {
            peer.send(&u8::from(value));
            return value;
        }
        peer.receive::<u8>().0 == 1
    }

    /// Holds the sender back until the receiver has got here.
    fn wait_for_peer(&mut self) {
        self.transfer(!self.sends, 1, 0);
    }

    fn best_batch(&mut self, batch: impl Fn(&mut Self)) -> f64 {
        batch(self);
        let started = Instant::now();
        let mut best = f64::INFINITY;
        while self.agree(best.is_infinite() || started.elapsed() < TIME) {
            let before = Instant::now();
            batch(self);
            best = best.min(before.elapsed().as_secs_f64());
        }
        best
    }
}
