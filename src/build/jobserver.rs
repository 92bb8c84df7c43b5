//! One pool of job slots for rbuild and every `make` that it starts.
//!
//! A slot is a byte in a pipe that children inherit: the one form that every GNU make obeys. A
//! package at work holds one slot, which is the one that its top-level make takes for granted.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::error::{Error, Result};
use crate::process;

/// What the smallest pipe holds, so that filling it cannot block.
const MAX_SLOTS: usize = 4096;

pub struct Jobserver {
    inherited: (PipeReader, PipeWriter),
    /// The same pipe, opened again so that not blocking is rbuild's own affair.
    reader: File,
    size: usize,
    /// How many packages hold slots.
    holders: Mutex<usize>,
}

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
                holders: Mutex::new(0),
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
    pub fn acquire(&self) -> Result<Slots<'_>> {
        let pause = Timespec { tv_sec: 0, tv_nsec: process::POLL.subsec_nanos().into() };
        loop {
            process::check_signal()?;
            let slot = self.take(1);
            if slot.count == 1 {
                return Ok(slot);
            }
            drop(slot);
            let _ = poll(&mut [PollFd::new(&self.reader, PollFlags::IN)], Some(&pause));
        }
    }

    /// Up to `most` of the slots that are free now, for a program that cannot draw from the pool.
    pub fn take_free(&self, most: usize) -> Slots<'_> {
        self.take(self.size.min(most))
    }

    fn take(&self, most: usize) -> Slots<'_> {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders += 1;
        Slots { jobserver: self, count: self.read(most) }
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

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        let pool = self.jobserver;
        let mut holders = pool.holders.lock().unwrap_or_else(PoisonError::into_inner);
        *holders -= 1;
        // With nothing at work, the slots that killed children took along can be made good.
        let free = if *holders == 0 { rustix::io::ioctl_fionread(&pool.reader).ok() } else { None };
        pool.put(free.map_or(self.count, |free| pool.size.saturating_sub(free as usize)));
    }
}
