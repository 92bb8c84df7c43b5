//! AMD devices, through the HIP runtime.

use std::cell::OnceCell;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::foreign::{self, Header, function_table};
use super::{Device, Kind, Launch, Memory, OpenError, compile};
use crate::protocol::{DeviceFacts, Vendor};
use crate::{Result, hardware};

type Handle = *mut c_void;

pub(super) const LIBRARIES: &[&str] = &[
    "libamdhip64.so",
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
];
const COPY_ANY_WAY: c_int = 4;
const ATTACH_GLOBAL: c_uint = 1;

function_table!(Api {
    error_name = "const char *" "hipGetErrorName" ("hipError_t": c_int) -> *const c_char;
    version = "hipError_t" "hipRuntimeGetVersion" ("int *": *mut c_int) -> c_int;
    count = "hipError_t" "hipGetDeviceCount" ("int *": *mut c_int) -> c_int;
    select = "hipError_t" "hipSetDevice" ("int": c_int) -> c_int;
    name = "hipError_t" "hipDeviceGetName" ("char *": *mut c_char, "int": c_int, "hipDevice_t": c_int) -> c_int;
    allocate = "hipError_t" "hipMalloc" ("void **": *mut Handle, "size_t": usize) -> c_int;
    allocate_managed = "hipError_t" "hipMallocManaged" ("void **": *mut Handle, "size_t": usize, "unsigned": c_uint) -> c_int;
    allocate_pinned = "hipError_t" "hipHostMalloc" ("void **": *mut Handle, "size_t": usize, "unsigned": c_uint) -> c_int;
    free_pinned = "hipError_t" "hipHostFree" ("void *": Handle) -> c_int;
    address = "hipError_t" "hipDeviceGetPCIBusId" ("char *": *mut c_char, "int": c_int, "int": c_int) -> c_int;
    can_access = "hipError_t" "hipDeviceCanAccessPeer" ("int *": *mut c_int, "int": c_int, "int": c_int) -> c_int;
    create_event = "hipError_t" "hipEventCreate" ("hipEvent_t *": *mut Handle) -> c_int;
    record = "hipError_t" "hipEventRecord" ("hipEvent_t": Handle, "hipStream_t": Handle) -> c_int;
    elapsed = "hipError_t" "hipEventElapsedTime" ("float *": *mut f32, "hipEvent_t": Handle, "hipEvent_t": Handle) -> c_int;
    free = "hipError_t" "hipFree" ("void *": Handle) -> c_int;
    copy = "hipError_t" "hipMemcpy" ("void *": Handle, "const void *": *const c_void, "size_t": usize, "hipMemcpyKind": c_int) -> c_int;
    synchronize = "hipError_t" "hipDeviceSynchronize" () -> c_int;
    load_module = "hipError_t" "hipModuleLoadData" ("hipModule_t *": *mut Handle, "const void *": *const c_void) -> c_int;
    function = "hipError_t" "hipModuleGetFunction" ("hipFunction_t *": *mut Handle, "hipModule_t": Handle, "const char *": *const c_char) -> c_int;
    launch = "hipError_t" "hipModuleLaunchKernel" ("hipFunction_t": Handle, "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint,
        "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint, "hipStream_t": Handle,
        "void **": *mut Handle, "void **": *mut Handle) -> c_int;
});

// Runtimes before ROCm 5.2 lack these.
function_table!(Pool {
    allocate = "hipError_t" "hipMallocAsync" ("void **": *mut Handle, "size_t": usize, "hipStream_t": Handle) -> c_int;
    free = "hipError_t" "hipFreeAsync" ("void *": Handle, "hipStream_t": Handle) -> c_int;
});

pub const POOL_HEADER: Header = Header {
    functions: Pool::FUNCTIONS,
    constants: &[],
    ..HEADER
};
pub const HEADER: Header = Header {
    file: "hip/hip_runtime_api.h",
    functions: Api::FUNCTIONS,
    constants: &[
        ("hipSuccess", 0),
        ("hipMemcpyDefault", COPY_ANY_WAY as i64),
        ("hipMemAttachGlobal", ATTACH_GLOBAL as i64),
    ],
};

pub struct Hip {
    api: Api,
    pool: Option<Pool>,
    events: [Handle; 2],
    facts: DeviceFacts,
    /// The module, and the code that HIP may go on reading.
    kernels: OnceCell<(Handle, Vec<u8>)>,
}

impl Api {
    fn check(&self, action: &str, status: c_int) -> Result<()> {
        // SAFETY: the call returns a static string for any number.
        let name = || unsafe { foreign::text_at((self.error_name)(status)) };
        if status == 0 {
            Ok(())
        } else {
            Err(format!("HIP cannot {action}: {} ({status})", name()))
        }
    }

    fn address_of(&self, device: c_int) -> Result<String> {
        let mut address = [0_u8; 64];
        // SAFETY: the call writes at most 63 bytes.
        let status = unsafe { (self.address)(address.as_mut_ptr().cast(), 63, device) };
        self.check("locate the device", status)
            .map(|()| foreign::text_in(&address))
    }

    fn denies_access(&self, device: c_int, other: c_int) -> bool {
        let mut can_access = 1;
        // SAFETY: the call writes one int.
        other != device
            && unsafe { (self.can_access)(&mut can_access, device, other) } == 0
            && can_access == 0
    }

    /// Waits for the work that a call with this status has started.
    fn finish(&self, action: &str, status: c_int) -> Result<()> {
        self.check(action, status)?;
        // SAFETY: it takes no arguments.
        self.check(action, unsafe { (self.synchronize)() })
    }
}

impl Hip {
    pub(super) fn open(local_rank: usize) -> std::result::Result<Self, OpenError> {
        let library = foreign::open(LIBRARIES).map_err(OpenError::NoneSeen)?;
        let api = Api::load(library)?;
        let mut count = 0;
        let mut version = 0;
        let mut name = [0_u8; 256];
        let mut events = [null_mut(); 2];
        // SAFETY: each pointer is to a local of the type and size that the call writes.
        let device = unsafe {
            api.check("count devices", (api.count)(&mut count))
                .map_err(OpenError::NoneSeen)?;
            let index = (local_rank as c_int)
                .checked_rem(count)
                .ok_or(OpenError::NoneSeen("HIP counts 0 devices".into()))?;
            api.check("select a device", (api.select)(index))?;
            api.check(
                "name the device",
                (api.name)(name.as_mut_ptr().cast(), 255, index),
            )?;
            api.check("give its version", (api.version)(&mut version))?;
            for event in &mut events {
                api.check("create an event", (api.create_event)(event))?;
            }
            index
        };
        let runtime = (version as u32 / 10_000_000, version as u32 / 100_000 % 100);
        let facts = DeviceFacts {
            name: foreign::text_in(&name),
            address: api.address_of(device)?,
            on_host: hardware::gpu_count(Vendor::Rocm).max(count as usize),
            out_of_reach: (0..count)
                .filter(|&other| api.denies_access(device, other))
                .flat_map(|other| api.address_of(other))
                .collect(),
            runtime,
            stand_in: foreign::is_stand_in(library),
        };
        Ok(Self {
            api,
            pool: Pool::load(library).ok(),
            events,
            facts,
            kernels: OnceCell::new(),
        })
    }

    /// Waits for the work that `start` queues, and returns its seconds on the device.
    fn timed(&self, action: &str, start: impl FnOnce() -> c_int) -> Result<f64> {
        let api = &self.api;
        let [before, after] = self.events;
        let mut milliseconds = 0.0;
        // SAFETY: both events are live, and the last call writes one float.
        unsafe {
            api.check(action, (api.record)(before, null_mut()))?;
            api.check(action, start())?;
            api.finish(action, (api.record)(after, null_mut()))?;
            api.check(action, (api.elapsed)(&mut milliseconds, before, after))?;
        }
        Ok(f64::from(milliseconds) / 1e3)
    }
}

impl Device for Hip {
    fn facts(&self) -> &DeviceFacts {
        &self.facts
    }

    fn has_pool(&self) -> bool {
        Memory::new(Some((self, Kind::Async)), 8).is_ok()
    }

    fn allocate(&self, kind: Kind, bytes: usize) -> Result<*mut c_void> {
        let api = &self.api;
        let mut pointer = null_mut();
        // SAFETY: the call writes one pointer.
        let status = unsafe {
            match (kind, &self.pool) {
                (Kind::Device, _) => (api.allocate)(&mut pointer, bytes),
                (Kind::Managed, _) => (api.allocate_managed)(&mut pointer, bytes, ATTACH_GLOBAL),
                (Kind::Pinned, _) => (api.allocate_pinned)(&mut pointer, bytes, 0),
                (Kind::Async, Some(pool)) => (pool.allocate)(&mut pointer, bytes, null_mut()),
                (Kind::Async, None) => return Err("this HIP has no hipMallocAsync".into()),
            }
        };
        api.finish(&format!("allocate {bytes} B of {kind} memory"), status)
            .map(|()| pointer)
    }

    unsafe fn free(&self, kind: Kind, pointer: *mut c_void) {
        // SAFETY: the caller's promise.
        unsafe {
            match (kind, &self.pool) {
                (Kind::Pinned, _) => (self.api.free_pinned)(pointer),
                (Kind::Async, Some(pool)) => (pool.free)(pointer, null_mut()),
                _ => (self.api.free)(pointer),
            }
        };
    }

    unsafe fn copy(&self, to: *mut c_void, from: *const c_void, bytes: usize) -> Result<f64> {
        // SAFETY: the caller's promise.
        self.timed("copy", || unsafe {
            (self.api.copy)(to, from, bytes, COPY_ANY_WAY)
        })
    }

    fn load_kernels(&self) -> Result<Result<()>> {
        if self.kernels.get().is_some() {
            return Ok(Ok(()));
        }
        let code = match compile(Vendor::Rocm, None)? {
            Ok(code) => code,
            Err(absent) => return Ok(Err(absent)),
        };
        let mut module = null_mut();
        // SAFETY: `code` is a whole code object, and is kept as long as the module.
        self.api.check("load the kernels", unsafe {
            (self.api.load_module)(&mut module, code.as_ptr().cast())
        })?;
        self.kernels.get_or_init(|| (module, code));
        Ok(Ok(()))
    }

    fn launch(&self, launch: &Launch) -> Result<f64> {
        let (module, _) = self.kernels.get().ok_or("the kernels are not loaded")?;
        let name = CString::new(launch.kernel.to_string()).unwrap_or_default();
        let mut function = null_mut();
        let mut parameters = launch.parameters();
        let Launch {
            grid: [grid_x, grid_y],
            block: [block_x, block_y],
            ..
        } = *launch;
        // SAFETY: a `Launch` has the kernel's arguments, for arrays that are long enough.
        unsafe {
            self.api.check(
                "find a kernel",
                (self.api.function)(&mut function, *module, name.as_ptr()),
            )?;
            let stream = null_mut();
            let extra = null_mut();
            let start = || {
                (self.api.launch)(
                    function,
                    grid_x,
                    grid_y,
                    1,
                    block_x,
                    block_y,
                    1,
                    0,
                    stream,
                    parameters.as_mut_ptr(),
                    extra,
                )
            };
            self.timed("run a kernel", start)
        }
    }
}
