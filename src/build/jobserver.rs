//! One pool of job slots for rbuild and every `make` that it starts.
//!
//! A slot is a byte in a pipe that children inherit: the one form that every GNU make obeys. A
//! package at work holds one slot, which is the one that its top-level make takes for granted.
//!
//! A busy make takes a returned byte back before any other process can. So the slot of a package
//! that ends stays out of the pipe, until the scheduler has seen whether another can start.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rbuild_model::error::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::process;

/// What the smallest pipe holds, so that filling it cannot block.
const MAX_SLOTS: usize = 4096;

pub struct Jobserver {
    inherited: (PipeReader, PipeWriter),
    /// The same pipe, opened again so that not blocking is rbuild's own affair.
    reader: File,
    size: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// How many [`Slots`] there are.
    holders: usize,
    /// Slots that wait for the next packages.
    reserved: usize,
}

/// The slot of a package at work.
pub struct OwnSlot<'a>(Slots<'a>);

pub struct Slots<'a> {
    jobserver: &'a Jobserver,
    count: usize,
}

impl Jobserver {
    pub fn new(size: usize) -> Result<Self> {
        let create = || -> io::Result<Self> {
            let (read, write) = io::pipe()?;
            fcntl_setfd(&read, FdFlags::empty())?;
            fcntl_setfd(&write, FdFlags::empty())?;
            let mut options = File::options();
            options.read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
            let reader = options.open(format!("/proc/self/fd/{}", read.as_raw_fd()))?;
            Ok(Self {
                inherited: (read, write),
                reader,
                size: size.min(MAX_SLOTS),
                held: Mutex::default(),
            })
        };
        let jobserver = create()
            .map_err(|cause| Error::failure(format!("cannot make a jobserver: {cause}")))?;
        jobserver.put(jobserver.size);
        Ok(jobserver)
    }

    pub fn makeflags(&self) -> String {
        let fds = format!("{},{}", self.inherited.0.as_raw_fd(), self.inherited.1.as_raw_fd());
        // make before 4.2 knows only the first name.
        format!("-j --jobserver-fds={fds} --jobserver-auth={fds}")
    }

    /// For the command line of make 4.2 or later.
    pub fn make_argument(&self) -> String {
        format!(
            "--jobserver-auth={},{}",
            self.inherited.0.as_raw_fd(),
            self.inherited.1.as_raw_fd()
        )
    }

    /// Waits for one slot.
    pub fn acquire(&self) -> Result<OwnSlot<'_>> {
        let pause = Timespec { tv_sec: 0, tv_nsec: process::POLL.subsec_nanos().into() };
        loop {
            process::check_signal()?;
            let mut held = self.held();
            let is_reserved = held.reserved > 0;
            if is_reserved || self.read(1) == 1 {
                (held.holders, held.reserved) =
                    (held.holders + 1, held.reserved - usize::from(is_reserved));
                return Ok(OwnSlot(Slots { jobserver: self, count: 1 }));
            }
            drop(held);
            let _ = poll(&mut [PollFd::new(&self.reader, PollFlags::IN)], Some(&pause));
        }
    }

    /// Returns all but `most` of the reserved slots to the pool.
    pub fn keep_reserved(&self, most: usize) {
        let mut held = self.held();
        let spare = held.reserved.saturating_sub(most);
        held.reserved -= spare;
        self.put(spare);
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Up to `most` of the slots that are free now, for a program that cannot draw from the pool.
    pub fn take_free(&self, most: usize) -> Slots<'_> {
        let mut held = self.held();
        held.holders += 1;
        Slots { jobserver: self, count: self.read(self.size.min(most)) }
    }

    fn read(&self, most: usize) -> usize {
        (&self.reader).read(&mut vec![0; most]).unwrap_or(0)
    }

    fn put(&self, count: usize) {
        // The pipe has a reader and room, so this cannot fail.
        let _ = (&self.inherited.1).write_all(&vec![b'+'; count]);
    }
}

impl Slots<'_> {
    pub fn count(&self) -> usize {
        self.count
    }
}

impl Drop for OwnSlot<'_> {
    fn drop(&mut self) {
        self.0.jobserver.held().reserved += std::mem::take(&mut self.0.count);
    }
}

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        let pool = self.jobserver;
        let mut held = pool.held();
        held.holders -= 1;
        // With nothing at work, the slots that killed children took along can be made good.
        let free =
            (held.holders == 0).then(|| rustix::io::ioctl_fionread(&pool.reader).ok()).flatten();
        pool.put(
            free.map_or(self.count, |free| pool.size.saturating_sub(free as usize + held.reserved)),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slot_of_a_package_goes_to_the_next_one_before_any_make() {
        let pool = Jobserver::new(2).unwrap();
        let (first, _second) = (pool.acquire().unwrap(), pool.acquire().unwrap());
        drop(first);
        pool.keep_reserved(1);
        assert_eq!(pool.read(2), 0);
        drop(pool.acquire().unwrap());
        pool.keep_reserved(0);
        assert_eq!(pool.read(2), 1);
    }
}
