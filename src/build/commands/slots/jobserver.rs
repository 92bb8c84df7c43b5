//! One pool of job slots for rbuild and every `make` and `cargo` that it starts.
//!
//! A slot is a byte in a pipe that children inherit: the one form that every GNU make obeys. A
//! package at work holds one slot, which is the one that its top-level make takes for granted.
//!
//! A busy make takes a returned byte back before any other process can. So children return theirs
//! into a second pipe, from which rbuild serves the claims of other programs first. The slot of a
//! package that ends is held back too, until the scheduler has seen whether another can start.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rbuild_model::error::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd, ioctl_fionbio, ioctl_fionread};

use crate::process;

/// What the smallest pipe holds, so that filling it cannot block.
const MAX_SLOTS: usize = 4096;

#[derive(Clone)]
pub struct Jobserver {
    inherited: Arc<(PipeReader, PipeWriter)>,
    pool: Arc<Pool>,
}

struct Pool {
    /// The pipe that children read, opened again so that not blocking is rbuild's own affair.
    free: (File, PipeWriter),
    returned: PipeReader,
    size: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The packages that have their slot, and those that wait for it.
    at_work: usize,
    pub waiting: usize,
    /// Slots that wait for the next packages.
    reserved: usize,
    /// The commands that take slots from the pipe by themselves.
    pub drawing: usize,
    /// By age, which is the order in which they are served.
    pub claims: BTreeMap<u64, Claim>,
}

/// Slots beyond a package's own.
#[derive(Default)]
pub(super) struct Claim {
    pub wanted: usize,
    pub held: usize,
    /// Whether its program can give some back before it ends.
    pub can_shrink: bool,
}

/// The slot of a package at work.
pub struct Slot<'a>(&'a Jobserver);

/// One more, for work that the package does beside its first.
pub struct SpareSlot<'a>(&'a Jobserver);

pub struct Drawing<'a>(&'a Jobserver);

pub(super) fn pause() -> Timespec {
    Timespec {
        tv_sec: 0,
        tv_nsec: process::POLL.subsec_nanos().into(),
    }
}

impl Pool {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn put(&self, ledger: &mut Ledger, mut count: usize) {
        for claim in ledger.claims.values_mut() {
            let given = claim.wanted.saturating_sub(claim.held).min(count);
            claim.held += given;
            count -= given;
        }
        // The pipe has a reader and room, so this cannot fail.
        let _ = (&self.free.1).write_all(&vec![b'+'; count]);
    }

    /// False once nobody can return any more.
    fn pass_on_returned(&self, ledger: &mut Ledger) -> bool {
        let read = (&self.returned).read(&mut [0; MAX_SLOTS]);
        self.put(ledger, *read.as_ref().unwrap_or(&0));
        !matches!(read, Ok(0))
    }
}

impl Jobserver {
    pub fn new(size: usize) -> Result<Self> {
        let create = || -> io::Result<Self> {
            let (to_draw, to_free) = io::pipe()?;
            let (returned, to_return) = io::pipe()?;
            fcntl_setfd(&to_draw, FdFlags::empty())?;
            fcntl_setfd(&to_return, FdFlags::empty())?;
            ioctl_fionbio(&returned, true)?;
            let mut options = File::options();
            options
                .read(true)
                .custom_flags(OFlags::NONBLOCK.bits().cast_signed());
            let free = (
                options.open(format!("/proc/self/fd/{}", to_draw.as_raw_fd()))?,
                to_free,
            );
            let pool = Pool {
                free,
                returned,
                size: size.min(MAX_SLOTS),
                ledger: Mutex::default(),
            };
            let pool = Arc::new(pool);
            let served = pool.clone();
            std::thread::Builder::new().spawn(move || {
                let pass_on = || served.pass_on_returned(&mut served.ledger());
                while pass_on() {
                    let _ = poll(&mut [PollFd::new(&served.returned, PollFlags::IN)], None);
                }
            })?;
            Ok(Self {
                inherited: Arc::new((to_draw, to_return)),
                pool,
            })
        };
        let jobserver = create()
            .map_err(|cause| Error::failure(format!("cannot make a jobserver: {cause}")))?;
        jobserver.put(&mut jobserver.ledger(), jobserver.size());
        Ok(jobserver)
    }

    pub(super) fn size(&self) -> usize {
        self.pool.size
    }

    fn descriptors(&self) -> String {
        format!(
            "{},{}",
            self.inherited.0.as_raw_fd(),
            self.inherited.1.as_raw_fd()
        )
    }

    pub(super) fn makeflags(&self) -> String {
        // make before 4.2 knows only the first name.
        format!(
            "-j --jobserver-fds={0} --jobserver-auth={0}",
            self.descriptors()
        )
    }

    /// For the command line of make 4.2 or later.
    pub(super) fn make_argument(&self) -> String {
        format!("--jobserver-auth={}", self.descriptors())
    }

    /// Waits for one slot.
    pub fn acquire(&self) -> Result<Slot<'_>> {
        loop {
            process::check_signal()?;
            let mut ledger = self.ledger();
            let is_reserved = ledger.reserved > 0;
            if is_reserved || self.take(1) == 1 {
                ledger.at_work += 1;
                ledger.reserved -= usize::from(is_reserved);
                return Ok(Slot(self));
            }
            ledger.waiting += 1;
            drop(ledger);
            let _ = poll(
                &mut [PollFd::new(&self.pool.free.0, PollFlags::IN)],
                Some(&pause()),
            );
            self.ledger().waiting -= 1;
        }
    }

    pub fn spare_slot(&self) -> Option<SpareSlot<'_>> {
        (self.take(1) == 1).then(|| SpareSlot(self))
    }

    pub(super) fn draw(&self) -> Drawing<'_> {
        self.ledger().drawing += 1;
        Drawing(self)
    }

    /// Returns all but `most` of the reserved slots to the pool.
    pub fn keep_reserved(&self, most: usize) {
        let mut ledger = self.ledger();
        let spare = ledger.reserved.saturating_sub(most);
        ledger.reserved -= spare;
        self.put(&mut ledger, spare);
    }

    /// The jobs that each gets if all want more.
    pub(super) fn fair_part(&self, ledger: &Ledger) -> usize {
        let users = (ledger.at_work + ledger.waiting).max(ledger.claims.len());
        (self.size() / users.max(1)).max(1)
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.pool.ledger()
    }

    pub(super) fn free(&self) -> usize {
        ioctl_fionread(&self.pool.free.0).map_or(0, |count| count as usize)
    }

    /// Up to `most` of the slots that are free now.
    pub(super) fn take(&self, most: usize) -> usize {
        (&self.pool.free.0)
            .read(&mut vec![0; most.min(self.size())])
            .unwrap_or(0)
    }

    pub(super) fn put(&self, ledger: &mut Ledger, count: usize) {
        self.pool.put(ledger, count);
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let jobserver = self.0;
        let ledger = &mut self.0.ledger();
        ledger.at_work -= 1;
        ledger.reserved += 1;
        // With nothing at work, the slots that killed children took along can be made good.
        if ledger.at_work == 0 {
            jobserver.pool.pass_on_returned(ledger);
            let lost = jobserver
                .size()
                .saturating_sub(jobserver.free() + ledger.reserved);
            jobserver.put(ledger, lost);
        }
    }
}

impl Drop for SpareSlot<'_> {
    fn drop(&mut self) {
        self.0.put(&mut self.0.ledger(), 1);
    }
}

impl Drop for Drawing<'_> {
    fn drop(&mut self) {
        self.0.ledger().drawing -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::super::share::Share;
    use super::*;

    #[test]
    fn the_slot_of_a_package_goes_to_the_next_one_before_any_make() {
        let pool = Jobserver::new(2).unwrap();
        let first = pool.acquire().unwrap();
        let _second = pool.acquire().unwrap();
        drop(first);
        pool.keep_reserved(1);
        assert_eq!(pool.take(2), 0);
        drop(pool.acquire().unwrap());
        pool.keep_reserved(0);
        assert_eq!(pool.take(2), 1);
    }

    #[test]
    fn what_a_make_returns_goes_to_a_claim_up_to_its_fair_part() {
        let pool = Jobserver::new(8).unwrap();
        let _both = (pool.acquire().unwrap(), pool.acquire().unwrap());
        let _make = pool.draw();
        assert_eq!(pool.take(8), 6);
        let share = std::thread::scope(|scope| {
            let claimed = scope.spawn(|| Share::for_good(&pool, usize::MAX));
            while pool.ledger().claims.values().all(|claim| claim.wanted == 0) {
                std::thread::yield_now();
            }
            (&pool.inherited.1).write_all(b"+++").unwrap();
            claimed.join().unwrap()
        });
        assert_eq!((share.jobs(), pool.free()), (4, 0));
        drop(share);
        assert_eq!(pool.free(), 3);
    }
}
