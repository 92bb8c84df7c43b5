//! A buffer on the host or on a device. Device memory is never seen as a slice.

use std::ffi::c_void;
use std::fmt;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Device;
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    /// Host memory that the device can reach.
    Pinned,
    /// Device memory from the stream-ordered allocator.
    Async,
}

pub enum Memory<'a> {
    Host(Vec<f64>),
    Device(Allocation<'a>),
}

pub struct Allocation<'a> {
    device: &'a dyn Device,
    kind: Kind,
    pointer: *mut c_void,
    bytes: usize,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned => "pinned",
            Self::Async => "stream-ordered",
        })
    }
}

impl Allocation<'_> {
    pub fn address(&self) -> u64 {
        self.pointer as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allocation<'_> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from this device, and ends here.
        unsafe { self.device.free(self.kind, self.pointer) }
    }
}

impl<'a> Memory<'a> {
    /// At least `bytes`, on the host unless `place` names a device.
    pub fn new(place: Option<(&'a dyn Device, Kind)>, bytes: usize) -> Result<Self> {
        // No runtime allocates 0 bytes.
        let bytes = bytes.next_multiple_of(8).max(8);
        match place {
            None => Ok(Self::Host(vec![0.0; bytes / 8])),
            Some((device, kind)) => Ok(Self::Device(Allocation {
                device,
                kind,
                pointer: device.allocate(kind, bytes)?,
                bytes,
            })),
        }
    }

    pub fn holding<T: Pod>(place: Option<(&'a dyn Device, Kind)>, values: &[T]) -> Result<Self> {
        let mut memory = Self::new(place, size_of_val(values))?;
        memory.write(cast_slice(values)).map(|()| memory)
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Host(values) => size_of_val(&values[..]),
            Self::Device(allocation) => allocation.bytes,
        }
    }

    pub fn pointer(&self) -> *const u8 {
        match self {
            Self::Host(values) => values.as_ptr().cast(),
            Self::Device(allocation) => allocation.pointer.cast(),
        }
    }

    pub fn pointer_mut(&mut self) -> *mut u8 {
        match self {
            Self::Host(values) => values.as_mut_ptr().cast(),
            Self::Device(allocation) => allocation.pointer.cast(),
        }
    }

    /// Writes the start of the buffer.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.check_holds(bytes.len())?;
        match self {
            Self::Host(values) => cast_slice_mut(values)[..bytes.len()].copy_from_slice(bytes),
            Self::Device(_) if bytes.is_empty() => {}
            // SAFETY: both sides hold that many bytes.
            Self::Device(to) => unsafe {
                to.device
                    .copy(to.pointer, bytes.as_ptr().cast(), bytes.len())?;
            },
        }
        Ok(())
    }

    /// Reads the start of the buffer.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.check_holds(bytes.len())?;
        match self {
            Self::Host(values) => bytes.copy_from_slice(&cast_slice(values)[..bytes.len()]),
            // SAFETY: both sides hold that many bytes.
            Self::Device(from) => unsafe {
                from.device
                    .copy(bytes.as_mut_ptr().cast(), from.pointer, bytes.len())?;
            },
        }
        Ok(())
    }

    /// The seconds that the vendor's own copy of a whole buffer takes: the kernels' baseline.
    pub fn time_copy_from(&mut self, other: &Self) -> Result<f64> {
        self.check_holds(other.bytes())?;
        let Self::Device(from) = other else {
            return Err("only a device times a copy".into());
        };
        // SAFETY: both sides hold that many bytes.
        unsafe {
            from.device
                .copy(self.pointer_mut().cast(), from.pointer, from.bytes)
        }
    }

    pub fn doubles(&self) -> Result<Vec<f64>> {
        let mut values = vec![0.0; self.bytes() / 8];
        self.read(cast_slice_mut(&mut values)).map(|()| values)
    }

    fn check_holds(&self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes() {
            Ok(())
        } else {
            Err(format!(
                "{bytes} B do not fit a buffer of {} B",
                self.bytes()
            ))
        }
    }
}
