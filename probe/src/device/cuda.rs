//! NVIDIA devices, through the driver's own library, which is all that a GPU node needs to have.

use std::cell::OnceCell;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use super::foreign::{self, Header, function_table};
use super::{Device, Kind, Launch, Memory, OpenError, compile};
use crate::protocol::{DeviceFacts, Vendor};
use crate::{Result, hardware};

type Handle = *mut c_void;

/// Beside the program, this file stands in for nvrtc.
const PREBUILT_PTX: &str = "kernels.ptx";
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;
const ATTACH_GLOBAL: c_uint = 1;

function_table!(Api {
    error_name = "CUresult" "cuGetErrorName" ("CUresult": c_int, "const char **": *mut *const c_char) -> c_int;
    init = "CUresult" "cuInit" ("unsigned": c_uint) -> c_int;
    version = "CUresult" "cuDriverGetVersion" ("int *": *mut c_int) -> c_int;
    count = "CUresult" "cuDeviceGetCount" ("int *": *mut c_int) -> c_int;
    device = "CUresult" "cuDeviceGet" ("CUdevice *": *mut c_int, "int": c_int) -> c_int;
    name = "CUresult" "cuDeviceGetName" ("char *": *mut c_char, "int": c_int, "CUdevice": c_int) -> c_int;
    attribute = "CUresult" "cuDeviceGetAttribute" ("int *": *mut c_int, "CUdevice_attribute": c_int, "CUdevice": c_int) -> c_int;
    context = "CUresult" "cuDevicePrimaryCtxRetain" ("CUcontext *": *mut Handle, "CUdevice": c_int) -> c_int;
    select = "CUresult" "cuCtxSetCurrent" ("CUcontext": Handle) -> c_int;
    allocate = "CUresult" "cuMemAlloc_v2" ("CUdeviceptr *": *mut u64, "size_t": usize) -> c_int;
    allocate_managed = "CUresult" "cuMemAllocManaged" ("CUdeviceptr *": *mut u64, "size_t": usize, "unsigned": c_uint) -> c_int;
    allocate_pinned = "CUresult" "cuMemAllocHost_v2" ("void **": *mut u64, "size_t": usize) -> c_int;
    free_pinned = "CUresult" "cuMemFreeHost" ("void *": Handle) -> c_int;
    address = "CUresult" "cuDeviceGetPCIBusId" ("char *": *mut c_char, "int": c_int, "CUdevice": c_int) -> c_int;
    can_access = "CUresult" "cuDeviceCanAccessPeer" ("int *": *mut c_int, "CUdevice": c_int, "CUdevice": c_int) -> c_int;
    create_event = "CUresult" "cuEventCreate" ("CUevent *": *mut Handle, "unsigned": c_uint) -> c_int;
    record = "CUresult" "cuEventRecord" ("CUevent": Handle, "CUstream": Handle) -> c_int;
    elapsed = "CUresult" "cuEventElapsedTime" ("float *": *mut f32, "CUevent": Handle, "CUevent": Handle) -> c_int;
    free = "CUresult" "cuMemFree_v2" ("CUdeviceptr": u64) -> c_int;
    copy = "CUresult" "cuMemcpy" ("CUdeviceptr": u64, "CUdeviceptr": u64, "size_t": usize) -> c_int;
    synchronize = "CUresult" "cuCtxSynchronize" () -> c_int;
    load_module = "CUresult" "cuModuleLoadData" ("CUmodule *": *mut Handle, "const void *": *const c_void) -> c_int;
    function = "CUresult" "cuModuleGetFunction" ("CUfunction *": *mut Handle, "CUmodule": Handle, "const char *": *const c_char) -> c_int;
    launch = "CUresult" "cuLaunchKernel" ("CUfunction": Handle, "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint,
        "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint, "unsigned": c_uint, "CUstream": Handle,
        "void **": *mut Handle, "void **": *mut Handle) -> c_int;
});

// Drivers before CUDA 11.2 lack these.
function_table!(Pool {
    allocate = "CUresult" "cuMemAllocAsync" ("CUdeviceptr *": *mut u64, "size_t": usize, "CUstream": Handle) -> c_int;
    free = "CUresult" "cuMemFreeAsync" ("CUdeviceptr": u64, "CUstream": Handle) -> c_int;
});

pub const POOL_HEADER: Header = Header {
    functions: Pool::FUNCTIONS,
    constants: &[],
    ..HEADER
};
pub const HEADER: Header = Header {
    file: "cuda.h",
    functions: Api::FUNCTIONS,
    constants: &[
        ("CUDA_SUCCESS", 0),
        (
            "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
            CAPABILITY_MAJOR as i64,
        ),
        (
            "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
            CAPABILITY_MINOR as i64,
        ),
        ("CU_MEM_ATTACH_GLOBAL", ATTACH_GLOBAL as i64),
    ],
};

pub struct Cuda {
    api: Api,
    pool: Option<Pool>,
    events: [Handle; 2],
    facts: DeviceFacts,
    /// Such as `sm_90`.
    target: String,
    module: OnceCell<Handle>,
}

impl Api {
    fn check(&self, action: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: the call leaves a static string or null.
        let name = unsafe {
            (self.error_name)(status, &mut name);
            foreign::text_at(name)
        };
        Err(format!("CUDA cannot {action}: {name} ({status})"))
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

impl Cuda {
    pub(super) fn open(local_rank: usize) -> std::result::Result<Self, OpenError> {
        let library = foreign::open(&["libcuda.so.1"]).map_err(OpenError::NoneSeen)?;
        let api = Api::load(library)?;
        let [mut count, mut version, mut device, mut major, mut minor] = [0; 5];
        let mut context = null_mut();
        let mut name = [0_u8; 256];
        let mut events = [null_mut(); 2];
        // SAFETY: each pointer is to a local of the type and size that the call writes.
        unsafe {
            api.check("start", (api.init)(0))
                .map_err(OpenError::NoneSeen)?;
            api.check("count devices", (api.count)(&mut count))?;
            let index = (local_rank as c_int)
                .checked_rem(count)
                .ok_or(OpenError::NoneSeen("CUDA counts 0 devices".into()))?;
            api.check("get a device", (api.device)(&mut device, index))?;
            // The primary context is the one that MPI and UCX expect a program's buffers to be in.
            api.check("open the device", (api.context)(&mut context, device))?;
            api.check("select the device", (api.select)(context))?;
            api.check(
                "name the device",
                (api.name)(name.as_mut_ptr().cast(), 255, device),
            )?;
            api.check(
                "describe the device",
                (api.attribute)(&mut major, CAPABILITY_MAJOR, device),
            )?;
            api.check(
                "describe the device",
                (api.attribute)(&mut minor, CAPABILITY_MINOR, device),
            )?;
            api.check("give its version", (api.version)(&mut version))?;
            for event in &mut events {
                api.check("create an event", (api.create_event)(event, 0))?;
            }
        }
        let runtime = (version as u32 / 1000, version as u32 % 1000 / 10);
        let facts = DeviceFacts {
            name: foreign::text_in(&name),
            address: api.address_of(device)?,
            on_host: hardware::gpu_count(Vendor::Cuda).max(count as usize),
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
            target: format!("sm_{major}{minor}"),
            module: OnceCell::new(),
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

    fn code(&self) -> Result<Result<Vec<u8>>> {
        let prebuilt = std::env::current_exe()
            .and_then(|program| std::fs::read(program.with_file_name(PREBUILT_PTX)));
        match prebuilt {
            Ok(ptx) => Ok(Ok([ptx, vec![0]].concat())),
            // Machine code suits a driver that is older than nvrtc, and PTX a device that is newer.
            Err(_) => {
                compile(Vendor::Cuda, Some(&self.target)).or_else(|_| compile(Vendor::Cuda, None))
            }
        }
    }
}

impl Device for Cuda {
    fn facts(&self) -> &DeviceFacts {
        &self.facts
    }

    fn has_pool(&self) -> bool {
        Memory::new(Some((self, Kind::Async)), 8).is_ok()
    }

    fn allocate(&self, kind: Kind, bytes: usize) -> Result<*mut c_void> {
        let api = &self.api;
        let mut address = 0;
        // SAFETY: the call writes one address.
        let status = unsafe {
            match (kind, &self.pool) {
                (Kind::Device, _) => (api.allocate)(&mut address, bytes),
                (Kind::Managed, _) => (api.allocate_managed)(&mut address, bytes, ATTACH_GLOBAL),
                (Kind::Pinned, _) => (api.allocate_pinned)(&mut address, bytes),
                (Kind::Async, Some(pool)) => (pool.allocate)(&mut address, bytes, null_mut()),
                (Kind::Async, None) => return Err("this driver has no cuMemAllocAsync".into()),
            }
        };
        api.finish(&format!("allocate {bytes} B of {kind} memory"), status)
            .map(|()| address as *mut c_void)
    }

    unsafe fn free(&self, kind: Kind, pointer: *mut c_void) {
        // SAFETY: the caller's promise.
        unsafe {
            match (kind, &self.pool) {
                (Kind::Pinned, _) => (self.api.free_pinned)(pointer),
                (Kind::Async, Some(pool)) => (pool.free)(pointer as u64, null_mut()),
                _ => (self.api.free)(pointer as u64),
            }
        };
    }

    unsafe fn copy(&self, to: *mut c_void, from: *const c_void, bytes: usize) -> Result<f64> {
        // SAFETY: the caller's promise. Host and device share one address space.
        self.timed("copy", || unsafe {
            (self.api.copy)(to as u64, from as u64, bytes)
        })
    }

    fn load_kernels(&self) -> Result<Result<()>> {
        if self.module.get().is_some() {
            return Ok(Ok(()));
        }
        let code = match self.code()? {
            Ok(code) => code,
            Err(absent) => return Ok(Err(absent)),
        };
        let mut module = null_mut();
        // SAFETY: `code` is a whole cubin, or PTX that ends in a NUL.
        self.api.check("load the kernels", unsafe {
            (self.api.load_module)(&mut module, code.as_ptr().cast())
        })?;
        self.module.get_or_init(|| module);
        Ok(Ok(()))
    }

    fn launch(&self, launch: &Launch) -> Result<f64> {
        let module = *self.module.get().ok_or("the kernels are not loaded")?;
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
                (self.api.function)(&mut function, module, name.as_ptr()),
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
