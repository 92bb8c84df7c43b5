//! Tables of C functions that are looked up at run time.

use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

use libloading::Library;

use crate::Result;

/// Names a library to load in place of the vendor's runtime and compiler.
const OVERRIDE: &str = "RBUILD_PROBE_GPU_LIBRARY";

/// What a test holds against the vendor's own header.
pub struct Header {
    pub file: &'static str,
    pub functions: &'static [Function],
    pub constants: &'static [(&'static str, i64)],
}

pub struct Function {
    pub name: &'static str,
    /// The result and then each parameter: its C type, and the size of the Rust type used for it.
    pub types: &'static [(&'static str, usize)],
}

/// Defines a struct of function pointers, its `load`, and its `FUNCTIONS` for the header test.
macro_rules! function_table {
    ($table:ident { $($field:ident = $c_result:literal $symbol:literal ($($c_type:literal: $type:ty),*) -> $result:ty;)* }) => {
        struct $table {
            $($field: unsafe extern "C" fn($($type),*) -> $result,)*
        }

        impl $table {
            const FUNCTIONS: &[$crate::device::foreign::Function] = &[$($crate::device::foreign::Function {
                name: $symbol,
                types: &[($c_result, size_of::<$result>()), $(($c_type, size_of::<$type>())),*],
            }),*];

            fn load(library: &'static libloading::Library) -> $crate::Result<Self> {
                // SAFETY: a test holds each signature against the vendor's header, and the
                // library is never unloaded.
                Ok(Self { $($field: *unsafe { library.get($symbol) }.map_err(|cause| $crate::device::foreign::describe(&cause))?,)* })
            }
        }
    };
}
pub(super) use function_table;

pub(super) fn describe(cause: &libloading::Error) -> String {
    std::error::Error::source(cause).map_or_else(|| cause.to_string(), ToString::to_string)
}

static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// A runtime that the MPI finds by its run path may be on no search path of the probe's.
pub fn search_first(folders: &[PathBuf]) {
    FOLDERS.get_or_init(|| folders.into());
}

/// The first of `names` that loads. It stays loaded, because GPU runtimes start threads.
pub(super) fn open(names: &[&str]) -> Result<&'static Library> {
    let in_folders = FOLDERS.get().into_iter().flatten();
    let bound = in_folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let usual = bound
        .filter(|path| path.exists())
        .chain(names.iter().map(PathBuf::from));
    let mut first_error = None;
    for name in std::env::var_os(OVERRIDE).map_or_else(|| usual.collect(), |name| vec![name.into()])
    {
        // SAFETY: loading runs the library's initializers, which is what a GPU program does too.
        match unsafe { Library::new(&name) } {
            Ok(library) => return Ok(Box::leak(Box::new(library))),
            Err(cause) => first_error = first_error.or(Some(describe(&cause))),
        }
    }
    Err(first_error.unwrap_or_default())
}

pub(super) fn has_symbol(library: &Library, name: &str) -> bool {
    // SAFETY: the symbol is not used.
    unsafe { library.get::<*const u8>(name) }.is_ok()
}

/// A test's stand-in says what it is, so that nothing from it can pass for a GPU result.
pub(super) fn is_stand_in(library: &Library) -> bool {
    has_symbol(library, "rbuild_stand_in")
}

/// # Safety
/// `pointer` is null or points to a C string.
pub(super) unsafe fn text_at(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
    }
}

pub(super) fn text_in(buffer: &[u8]) -> String {
    CStr::from_bytes_until_nul(buffer)
        .unwrap_or_default()
        .to_string_lossy()
        .trim()
        .into()
}
