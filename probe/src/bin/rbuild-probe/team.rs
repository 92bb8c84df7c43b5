//! The ranks together. Rank 0 speaks for all, so the output does not grow with their number.

use std::cell::RefCell;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use rbuild_probe::protocol::{Event, Rank, Verdict};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::buffers::Images;

/// rbuild gets this long to stop a stuck run itself, and to say where it stuck.
const WATCHDOG_GRACE_SECONDS: u64 = 15;

static SECONDS_WITHOUT_PROGRESS: AtomicU64 = AtomicU64::new(0);

pub struct Team {
    pub world: SimpleCommunicator,
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    pub local_size: usize,
    /// Known to rank 0.
    pub hosts: Vec<String>,
    pub images: RefCell<Images>,
}

/// Ends a stuck rank, also on a host that rbuild cannot reach.
pub fn start_watchdog(limit_seconds: u64) {
    thread::spawn(move || {
        while SECONDS_WITHOUT_PROGRESS.fetch_add(1, Ordering::Relaxed)
            < limit_seconds + WATCHDOG_GRACE_SECONDS
        {
            thread::sleep(Duration::from_secs(1));
        }
        // Unlike exit, this runs no handler that could wait for MPI.
        std::process::abort();
    });
}

pub fn emit(event: &Event) {
    let mut output = std::io::stdout();
    let _ = output.write_all(event.to_line().as_bytes()).and_then(|()| output.flush());
}

impl Team {
    pub fn new(world: SimpleCommunicator) -> Self {
        let local = world.split_shared(world.rank());
        let (rank, size) = (world.rank() as usize, world.size() as usize);
        Self {
            world,
            rank,
            size,
            local_rank: local.rank() as usize,
            local_size: local.size() as usize,
            hosts: Vec::new(),
            images: RefCell::default(),
        }
    }

    pub fn next(&self) -> usize {
        (self.rank + 1) % self.size
    }

    pub fn previous(&self) -> usize {
        (self.rank + self.size - 1) % self.size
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
        emit(&Event::Aborted { rank: self.rank, cause });
        self.world.abort(1)
    }

    pub fn all(&self, holds_here: bool) -> bool {
        let mut everywhere = 0;
        self.world.all_reduce_into(&i32::from(holds_here), &mut everywhere, SystemOperation::min());
        everywhere == 1
    }

    /// Each rank's value, on rank 0. The other ranks get none.
    pub fn collect<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        let (root, text) =
            (self.world.process_at_rank(0), serde_json::json!(own).to_string().into_bytes());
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

    pub fn introduce(&mut self, own: Rank) {
        for rank in self.collect(&own) {
            self.hosts.push(rank.host.clone());
            self.tell(&Event::Rank(rank));
        }
    }

    /// A pass with `summary` unless a rank has a fault. Only rank 0's verdict counts.
    pub fn judge(&self, own_fault: Option<String>, summary: String) -> Verdict {
        let faults = self.collect(&own_fault);
        let mut faulty =
            faults.iter().enumerate().filter_map(|(rank, fault)| Some((rank, fault.as_ref()?)));
        let Some((rank, fault)) = faulty.next() else { return Verdict::Pass(summary) };
        let others = Some(faulty.count())
            .filter(|&count| count > 0)
            .map(|count| format!("; {count} more of {} ranks too", self.size));
        Verdict::Fail(format!(
            "rank {rank} on {}, {fault}{}",
            self.hosts[rank],
            others.unwrap_or_default()
        ))
    }
}
