//! hiprtc and nvrtc, whose interfaces differ only in names. Neither needs a device.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use super::foreign::{self, Header, function_table};
use crate::Result;
use crate::kernels::DEVICE_SOURCE;
use crate::protocol::Vendor;

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut c_char) -> c_int;

function_table!(Hiprtc {
    create = "hiprtcResult" "hiprtcCreateProgram" ("hiprtcProgram *": *mut Program, "const char *": *const c_char,
        "const char *": *const c_char, "int": c_int, "const char **": Texts, "const char **": Texts) -> c_int;
    compile = "hiprtcResult" "hiprtcCompileProgram" ("hiprtcProgram": Program, "int": c_int, "const char **": Texts) -> c_int;
    log_size = "hiprtcResult" "hiprtcGetProgramLogSize" ("hiprtcProgram": Program, "size_t *": *mut usize) -> c_int;
    log = "hiprtcResult" "hiprtcGetProgramLog" ("hiprtcProgram": Program, "char *": *mut c_char) -> c_int;
    code_size = "hiprtcResult" "hiprtcGetCodeSize" ("hiprtcProgram": Program, "size_t *": *mut usize) -> c_int;
    code = "hiprtcResult" "hiprtcGetCode" ("hiprtcProgram": Program, "char *": *mut c_char) -> c_int;
    destroy = "hiprtcResult" "hiprtcDestroyProgram" ("hiprtcProgram *": *mut Program) -> c_int;
});

function_table!(Nvrtc {
    create = "nvrtcResult" "nvrtcCreateProgram" ("nvrtcProgram *": *mut Program, "const char *": *const c_char,
        "const char *": *const c_char, "int": c_int, "const char *const *": Texts, "const char *const *": Texts) -> c_int;
    compile = "nvrtcResult" "nvrtcCompileProgram" ("nvrtcProgram": Program, "int": c_int, "const char *const *": Texts) -> c_int;
    log_size = "nvrtcResult" "nvrtcGetProgramLogSize" ("nvrtcProgram": Program, "size_t *": *mut usize) -> c_int;
    log = "nvrtcResult" "nvrtcGetProgramLog" ("nvrtcProgram": Program, "char *": *mut c_char) -> c_int;
    cubin_size = "nvrtcResult" "nvrtcGetCUBINSize" ("nvrtcProgram": Program, "size_t *": *mut usize) -> c_int;
    cubin = "nvrtcResult" "nvrtcGetCUBIN" ("nvrtcProgram": Program, "char *": *mut c_char) -> c_int;
    ptx_size = "nvrtcResult" "nvrtcGetPTXSize" ("nvrtcProgram": Program, "size_t *": *mut usize) -> c_int;
    ptx = "nvrtcResult" "nvrtcGetPTX" ("nvrtcProgram": Program, "char *": *mut c_char) -> c_int;
    destroy = "nvrtcResult" "nvrtcDestroyProgram" ("nvrtcProgram *": *mut Program) -> c_int;
});

pub const HIPRTC_HEADER: Header = Header {
    file: "hip/hiprtc.h",
    functions: Hiprtc::FUNCTIONS,
    constants: &[("HIPRTC_SUCCESS", 0)],
};
pub const NVRTC_HEADER: Header = Header {
    file: "nvrtc.h",
    functions: Nvrtc::FUNCTIONS,
    constants: &[("NVRTC_SUCCESS", 0)],
};

struct Compiler {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    log: (GetSize, GetBytes),
    code: (GetSize, GetBytes),
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
}

impl Compiler {
    fn load(vendor: Vendor, wants_cubin: bool) -> Result<Self> {
        match vendor {
            Vendor::Rocm => {
                // Before ROCm 5.3, hiprtc is a part of the runtime.
                let apart = [
                    "libhiprtc.so",
                    "libhiprtc.so.7",
                    "libhiprtc.so.6",
                    "libhiprtc.so.5",
                ];
                let library = foreign::open(&[&apart[..], super::hip::LIBRARIES].concat())?;
                let Hiprtc {
                    create,
                    compile,
                    log_size,
                    log,
                    code_size,
                    code,
                    destroy,
                } = Hiprtc::load(library)?;
                Ok(Self {
                    create,
                    compile,
                    log: (log_size, log),
                    code: (code_size, code),
                    destroy,
                })
            }
            Vendor::Cuda => {
                let names = [
                    "libnvrtc.so",
                    "libnvrtc.so.13",
                    "libnvrtc.so.12",
                    "libnvrtc.so.11.2",
                ];
                let api = Nvrtc::load(foreign::open(&names)?)?;
                let code = if wants_cubin {
                    (api.cubin_size, api.cubin)
                } else {
                    (api.ptx_size, api.ptx)
                };
                Ok(Self {
                    create: api.create,
                    compile: api.compile,
                    log: (api.log_size, api.log),
                    code,
                    destroy: api.destroy,
                })
            }
        }
    }

    fn run(&self, options: &[CString]) -> Result<Vec<u8>> {
        let source = CString::new(DEVICE_SOURCE).map_err(|cause| cause.to_string())?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, each buffer has the size that the library asked
        // for, and the program is used only between its creation and its destruction.
        unsafe {
            let status = (self.create)(
                &mut program,
                source.as_ptr(),
                c"kernels.cu".as_ptr(),
                0,
                null(),
                null(),
            );
            if status != 0 {
                return Err(format!("the kernel compiler gave error {status}"));
            }
            let read = |(get_size, get_bytes): (GetSize, GetBytes)| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0_u8; size + 1];
                (get_bytes(program, bytes.as_mut_ptr().cast()) == 0).then_some(bytes)
            };
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let code = (status == 0)
                .then(|| read(self.code))
                .flatten()
                .ok_or_else(|| {
                    let log = foreign::text_in(&read(self.log).unwrap_or_default());
                    format!(
                        "the kernels did not compile (error {status}): {}",
                        log.chars().take(600).collect::<String>()
                    )
                });
            (self.destroy)(&mut program);
            code
        }
    }
}

/// The kernels' code with a NUL after it, for a target such as `gfx90a`, `sm_90`, or `compute_75`
/// for PTX. With none, HIP compiles for the current device and CUDA gives PTX. `Ok(Err)`: this
/// host has no such compiler.
pub fn compile(vendor: Vendor, target: Option<&str>) -> Result<Result<Vec<u8>>> {
    let option = target
        .map(|target| CString::new(format!("--gpu-architecture={target}")))
        .transpose();
    let option = option.map_err(|cause| cause.to_string())?;
    match Compiler::load(
        vendor,
        target.is_some_and(|target| target.starts_with("sm_")),
    ) {
        Ok(compiler) => compiler.run(option.as_slice()).map(Ok),
        Err(cause) => Ok(Err(format!(
            "there is no run-time compiler for {vendor} kernels: {cause}"
        ))),
    }
}
