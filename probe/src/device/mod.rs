//! HIP and CUDA behind one trait. Their libraries are loaded at run time, so one probe serves
//! hosts with either, or with neither.

#![allow(unsafe_code, reason = "the boundary to the vendors' C libraries")]

mod compiler;
mod cuda;
pub mod foreign;
mod hip;
mod memory;
mod presence;

use std::ffi::c_void;

pub use compiler::compile;
pub use foreign::search_first;
pub use memory::{Kind, Memory};
pub use presence::absence;

use crate::Result;
use crate::protocol::{DeviceFacts, DeviceState, Vendor};
use crate::workload::{Kernel, Workload};

const MAX_GRID_Y: usize = 65535;
/// HIP counts the threads of one dimension in 32 bits.
const MAX_THREADS_X: usize = u32::MAX as usize;

/// One device, current on the calling thread. Each call returns once the device has finished.
/// A copy and a launch return their seconds, between two events on the device.
pub trait Device {
    fn facts(&self) -> &DeviceFacts;

    /// Whether the runtime and the device have [`Kind::Async`].
    fn has_pool(&self) -> bool;

    fn allocate(&self, kind: Kind, bytes: usize) -> Result<*mut c_void>;

    /// # Safety
    /// `pointer` came from `allocate` with this kind, and is not used again.
    unsafe fn free(&self, kind: Kind, pointer: *mut c_void);

    /// Between any two kinds of memory.
    ///
    /// # Safety
    /// Both pointers are valid for `bytes`.
    unsafe fn copy(&self, to: *mut c_void, from: *const c_void, bytes: usize) -> Result<f64>;

    /// Compiles and loads the kernels, once. `Ok(Err)`: this host has no compiler for them.
    fn load_kernels(&self) -> Result<Result<()>>;

    fn launch(&self, launch: &Launch) -> Result<f64>;
}

/// One call of a kernel. Only this crate makes one, for arrays that it has found long enough.
pub struct Launch {
    kernel: Kernel,
    grid: [u32; 2],
    block: [u32; 2],
    arguments: Vec<u64>,
}

impl Launch {
    pub(crate) fn new(workload: &Workload, arrays: [u64; 5], scalars: [u64; 6]) -> Self {
        let across = workload.length().min(workload.block);
        let down = workload.block / across;
        let grid = [
            workload.count().div_ceil(down).min(MAX_THREADS_X / across),
            workload.length().div_ceil(across).min(MAX_GRID_Y),
        ];
        let narrow = |pair: [usize; 2]| pair.map(|size| size as u32);
        Self {
            kernel: workload.kernel,
            grid: narrow(grid),
            block: narrow([across, down]),
            arguments: [&arrays[..], &scalars].concat(),
        }
    }

    /// Both vendors take a pointer to each argument, and do not write through it.
    fn parameters(&self) -> Vec<*mut c_void> {
        self.arguments
            .iter()
            .map(|argument| std::ptr::from_ref(argument).cast_mut().cast())
            .collect()
    }
}

/// Why there is no device to work on.
enum OpenError {
    /// The runtime is missing, or it sees no device.
    NoneSeen(String),
    Failed(String),
}

impl From<String> for OpenError {
    fn from(cause: String) -> Self {
        Self::Failed(cause)
    }
}

/// The device for the rank with this number on its host. Ranks share one only when they must.
pub fn open(
    vendor: Vendor,
    local_rank: usize,
) -> std::result::Result<Box<dyn Device>, DeviceState> {
    let opened = match vendor {
        Vendor::Rocm => {
            hip::Hip::open(local_rank).map(|device| Box::new(device) as Box<dyn Device>)
        }
        Vendor::Cuda => {
            cuda::Cuda::open(local_rank).map(|device| Box::new(device) as Box<dyn Device>)
        }
    };
    opened.map_err(|error| match error {
        OpenError::NoneSeen(cause) => presence::explain(vendor, &cause),
        OpenError::Failed(cause) => DeviceState::Unusable(cause),
    })
}

/// What the probe assumes of a vendor's headers: each header, with its functions and constants.
pub fn declarations(vendor: Vendor) -> [foreign::Header; 3] {
    match vendor {
        Vendor::Rocm => [hip::HEADER, hip::POOL_HEADER, compiler::HIPRTC_HEADER],
        Vendor::Cuda => [cuda::HEADER, cuda::POOL_HEADER, compiler::NVRTC_HEADER],
    }
}
