//! The ranks together. Rank 0 speaks for all, so the output does not grow with their number.

use std::cell::RefCell;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use rbuild_probe::device::Device;
use rbuild_probe::kernels;
use rbuild_probe::protocol::{DeviceFacts, Event, Fault, Rank, Verdict};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::messages::buffers::Images;

/// rbuild gets this long to stop a stuck run itself, and to say where it stuck.
const WATCHDOG_GRACE_SECONDS: u64 = 15;

static SECONDS_WITHOUT_PROGRESS: AtomicU64 = AtomicU64::new(0);

pub struct Team {
    pub world: SimpleCommunicator,
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    pub local_size: usize,
    /// Each rank's host, and its device.
    pub hosts: Vec<String>,
    pub devices: Vec<Option<DeviceFacts>>,
    /// The ranks by host, so that a message round the ring both stays within hosts and crosses
    /// between them, wherever the launcher has put the ranks.
    pub ring: Vec<usize>,
    /// This rank's place in the ring.
    pub seat: usize,
    pub images: RefCell<Images>,
}

/// Ends a stuck rank, also on a host that rbuild cannot reach, and speaks up for a busy one.
pub fn start_watchdog(limit_seconds: u64, waits_for_others: bool) {
    // One rank's share of a large benchmark can take minutes longer than another's.
    let patience = if waits_for_others {
        10 * limit_seconds
    } else {
        limit_seconds
    };
    thread::spawn(move || {
        loop {
            let silent = SECONDS_WITHOUT_PROGRESS.fetch_add(1, Ordering::Relaxed);
            if silent >= limit_seconds / 4 && kernels::is_computing() {
                SECONDS_WITHOUT_PROGRESS.store(0, Ordering::Relaxed);
                emit(&Event::Busy);
            } else if silent >= patience + WATCHDOG_GRACE_SECONDS {
                // Unlike exit, this runs no handler that could wait for MPI.
                std::process::abort();
            }
            thread::sleep(Duration::from_secs(1));
        }
    });
}

/// Where work runs, as measurements name it.
pub fn place_of(device: Option<&dyn Device>) -> &'static str {
    match device {
        None => "host",
        Some(device) if device.facts().stand_in => "stand-in",
        Some(_) => "device",
    }
}

pub fn emit(event: &Event) {
    let mut output = std::io::stdout();
    let _ = output
        .write_all(event.to_line().as_bytes())
        .and_then(|()| output.flush());
}

impl Team {
    pub fn new(world: SimpleCommunicator) -> Self {
        let local = world.split_shared(world.rank());
        let rank = world.rank() as usize;
        let size = world.size() as usize;
        Self {
            world,
            rank,
            size,
            local_rank: local.rank() as usize,
            local_size: local.size() as usize,
            hosts: Vec::new(),
            devices: Vec::new(),
            ring: (0..size).collect(),
            seat: rank,
            images: RefCell::default(),
        }
    }

    pub fn next(&self) -> usize {
        self.ring[(self.seat + 1) % self.size]
    }

    pub fn previous(&self) -> usize {
        self.ring[(self.seat + self.size - 1) % self.size]
    }

    pub fn tell(&self, event: &Event) {
        SECONDS_WITHOUT_PROGRESS.store(0, Ordering::Relaxed);
        if self.rank == 0 {
            emit(event);
        }
    }

    pub fn progress(&self, place: &str) {
        self.tell(&Event::At(place.into()));
    }

    pub fn abort(&self, cause: String) -> ! {
        emit(&Event::Aborted {
            rank: self.rank,
            cause,
        });
        self.world.abort(1)
    }

    pub fn all(&self, holds_here: bool) -> bool {
        let mut everywhere = 0;
        self.world.all_reduce_into(
            &i32::from(holds_here),
            &mut everywhere,
            SystemOperation::min(),
        );
        everywhere == 1
    }

    /// Each rank's value, on rank 0. The other ranks get none.
    pub fn collect<T: Serialize + DeserializeOwned>(&self, value_here: &T) -> Vec<T> {
        let root = self.world.process_at_rank(0);
        let text = serde_json::json!(value_here).to_string().into_bytes();
        if self.rank != 0 {
            root.gather_into(&(text.len() as i32));
            root.gather_varcount_into(&text[..]);
            return Vec::new();
        }
        let mut lengths = vec![0_i32; self.size];
        root.gather_into_root(&(text.len() as i32), &mut lengths[..]);
        let starts: Vec<i32> = lengths
            .iter()
            .scan(0, |end, length| Some(std::mem::replace(end, *end + length)))
            .collect();
        let mut texts = vec![0_u8; lengths.iter().sum::<i32>() as usize];
        root.gather_varcount_into_root(
            &text[..],
            &mut PartitionMut::new(&mut texts[..], &lengths[..], &starts[..]),
        );
        let parse = |(&start, &length): (&i32, &i32)| {
            let parsed = serde_json::from_slice(&texts[start as usize..][..length as usize]);
            parsed.unwrap_or_else(|_| self.abort("MPI_Gatherv damaged a rank's report".into()))
        };
        starts.iter().zip(&lengths).map(parse).collect()
    }

    pub fn introduce(&mut self, this_rank: Rank) {
        // Gathers and sends only: a faulty broadcast is for its own check to find.
        let mut places: Vec<(String, Option<DeviceFacts>)> = Vec::new();
        for rank in self.collect(&this_rank) {
            places.push((rank.host.clone(), rank.ready_device().cloned()));
            self.tell(&Event::Rank(rank));
        }
        if self.rank == 0 {
            let text = serde_json::json!(places).to_string().into_bytes();
            (1..self.size).for_each(|rank| self.world.process_at_rank(rank as i32).send(&text[..]));
        } else {
            let (text, _) = self.world.process_at_rank(0).receive_vec::<u8>();
            places = serde_json::from_slice(&text)
                .unwrap_or_else(|_| self.abort("MPI_Send damaged the list of hosts".into()));
        }
        (self.hosts, self.devices) = places.into_iter().unzip();
        self.ring.sort_by_key(|&rank| &self.hosts[rank]);
        self.seat = self
            .ring
            .iter()
            .position(|&rank| rank == self.rank)
            .unwrap_or(0);
    }

    /// A pass with `summary` unless a rank has a fault. Only rank 0's verdict counts.
    pub fn judge(&self, fault_here: Option<Fault>, summary: String) -> Verdict {
        let faults = self.collect(&fault_here);
        let mut faulty = faults
            .iter()
            .enumerate()
            .filter_map(|(rank, fault)| Some((rank, fault.as_ref()?)));
        let Some((rank, fault)) = faulty.next() else {
            return Verdict::Pass(summary);
        };
        let others = Some(faulty.count())
            .filter(|&count| count > 0)
            .map(|count| format!("; {count} more of {} ranks too", self.size));
        let text = format!(
            "rank {rank} on {}, {}{}",
            self.hosts[rank],
            fault.text,
            others.unwrap_or_default()
        );
        Verdict::Fail(Fault { text, ..*fault })
    }
}
