//! The transports that carry data: UCX's lanes, libfabric's provider, and the vendors' IPC.
//!
//! UCX can print the lanes that it would choose, but only from 1.16 on. So for one message, the
//! sending functions of each of its interfaces are replaced by ones that note their use.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char, c_uint};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::interpose;

/// An interface starts with its put, get and active-message functions. All take an endpoint and
/// at most seven more integers or pointers.
type Operation =
    unsafe extern "C" fn(*const usize, usize, usize, usize, usize, usize, usize, usize) -> isize;
type Operations = [Option<Operation>; 10];

const UCS_ERR_UNSUPPORTED: isize = -22;
const OPEN_MODE_DEVICE: u64 = 1;

/// The start of `uct_iface_params_t`.
#[repr(C)]
pub struct InterfaceParameters {
    field_mask: u64,
    cpu_mask: [u64; 16],
    open_mode: u64,
    transport: *const c_char,
    device: *const c_char,
}

/// The start of `struct fi_fabric_attr`.
#[repr(C)]
pub struct FabricAttributes {
    fabric: usize,
    name: *const c_char,
    provider: *const c_char,
}

#[repr(C)]
pub struct CudaIpcHandle([u8; 64]);

struct Interface {
    /// Such as `rc_mlx5/mlx5_0:1`.
    lane: String,
    /// Its own functions, once they have been replaced.
    original: Option<Operations>,
    was_used: bool,
}

static INTERFACES: Mutex<BTreeMap<usize, Interface>> = Mutex::new(BTreeMap::new());
static PROVIDER: Mutex<Option<String>> = Mutex::new(None);
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
static HAS_HSA_IPC: AtomicBool = AtomicBool::new(false);
static HAS_CUDA_IPC: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the libraries pass null or a C string.
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
    }
}

interpose!(
    "libuct.so.0",
    real,
    fn uct_iface_open(
        domain: usize,
        worker: usize,
        parameters: *const InterfaceParameters,
        config: usize,
        opened: *mut usize,
    ) {
        let status = real(domain, worker, parameters, config, opened);
        // UCX's statuses are one byte wide.
        if status as i8 == 0 && (*parameters).open_mode & OPEN_MODE_DEVICE != 0 {
            let lane = format!(
                "{}/{}",
                text((*parameters).transport),
                text((*parameters).device)
            );
            lock(&INTERFACES).insert(
                *opened,
                Interface {
                    lane,
                    original: None,
                    was_used: false,
                },
            );
        }
        status
    }
);

interpose!(
    "libuct.so.0",
    real,
    fn uct_iface_close(interface: usize) {
        lock(&INTERFACES).remove(&interface);
        real(interface)
    }
);

interpose!(
    "libucp.so.0",
    real,
    fn ucp_mem_map(context: usize, parameters: usize, mapped: usize) {
        MAPPINGS.fetch_add(1, Ordering::Relaxed);
        real(context, parameters, mapped)
    }
);

// A layered provider opens the one below it first, so the last to return has the whole name.
interpose!(
    "libfabric.so.1",
    real,
    fn fi_fabric(attributes: *const FabricAttributes, opened: usize, context: usize) {
        let status = real(attributes, opened, context);
        if status == 0 {
            *lock(&PROVIDER) = Some(text((*attributes).provider));
        }
        status
    }
);

interpose!(
    "libhsa-runtime64.so.1",
    real,
    fn hsa_amd_ipc_memory_attach(
        handle: usize,
        size: usize,
        count: u32,
        agents: usize,
        mapped: usize,
    ) {
        let status = real(handle, size, count, agents, mapped);
        HAS_HSA_IPC.fetch_or(status == 0, Ordering::Relaxed);
        status
    }
);

interpose!(
    "libcuda.so.1",
    real,
    fn cuIpcOpenMemHandle_v2(mapped: usize, handle: CudaIpcHandle, flags: c_uint) {
        let status = real(mapped, handle, flags);
        HAS_CUDA_IPC.fetch_or(status == 0, Ordering::Relaxed);
        status
    }
);

unsafe extern "C" fn noting<const SLOT: usize>(
    endpoint: *const usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
) -> isize {
    // SAFETY: an endpoint starts with its interface, whose own function gets the same arguments.
    unsafe {
        let original = lock(&INTERFACES).get_mut(&*endpoint).and_then(|interface| {
            interface.was_used = true;
            interface.original?[SLOT]
        });
        original.map_or(UCS_ERR_UNSUPPORTED, |original_function| {
            original_function(endpoint, a, b, c, d, e, f, g)
        })
    }
}

/// The lanes on which UCX sends or fetches anything during `work`.
pub fn ucx_lanes_of<T>(work: impl FnOnce() -> T) -> (T, BTreeSet<String>) {
    const NOTING: [Operation; 10] = [
        noting::<0>,
        noting::<1>,
        noting::<2>,
        noting::<3>,
        noting::<4>,
        noting::<5>,
        noting::<6>,
        noting::<7>,
        noting::<8>,
        noting::<9>,
    ];
    for (&address, interface) in lock(&INTERFACES).iter_mut() {
        // SAFETY: the interface is open, and starts with these functions.
        interface.original =
            Some(unsafe { (address as *mut Operations).replace(NOTING.map(Some)) });
    }
    let result = work();
    let mut lanes = BTreeSet::new();
    for (&address, interface) in lock(&INTERFACES).iter_mut() {
        // SAFETY: as above.
        interface
            .original
            .inspect(|&original| unsafe { (address as *mut Operations).write(original) });
        lanes.extend(std::mem::take(&mut interface.was_used).then(|| interface.lane.clone()));
    }
    (result, lanes)
}

/// How often memory has been registered with UCX, as it is for a window of its own.
pub fn ucx_mappings() -> usize {
    MAPPINGS.load(Ordering::Relaxed)
}

pub fn libfabric_provider() -> Option<String> {
    lock(&PROVIDER).clone()
}

/// Whether this process has mapped another's device memory, and by which means.
pub fn gpu_ipc() -> Option<&'static str> {
    let used = [(&HAS_HSA_IPC, "hsa_ipc"), (&HAS_CUDA_IPC, "cuda_ipc")];
    used.into_iter()
        .find(|(was_used, _)| was_used.load(Ordering::Relaxed))
        .map(|(_, name)| name)
}
