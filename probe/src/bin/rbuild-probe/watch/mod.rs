//! What MPI really does with a call, seen from inside the process. Nothing here changes what it
//! selects.
//!
//! The program exports a few functions of UCC, UCX, libfabric and the GPU runtimes under their own
//! names, so MPI's calls come here first and are passed on. `build.rs` lists them.

pub mod components;
pub mod lanes;
pub mod sockets;
pub mod ucc;

/// Defines `$name`, which runs `$body` with `$real` as the library's own function of that name.
macro_rules! interpose {
    ($library:literal, $real:ident, fn $name:ident($($argument:ident: $type:ty),* $(,)?) $body:block) => {
        /// # Safety
        /// As for the library's own function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> std::ffi::c_int {
            type Real = unsafe extern "C" fn($($type),*) -> std::ffi::c_int;
            // SAFETY: the caller has this library loaded already, and the signature is the library's.
            static REAL: std::sync::LazyLock<Option<Real>> = std::sync::LazyLock::new(|| unsafe {
                let library = Box::leak(Box::new(libloading::Library::new($library).ok()?));
                library.get(stringify!($name)).ok().map(|symbol| *symbol)
            });
            let Some($real) = *REAL else { return -1 };
            // SAFETY: the caller's promise.
            unsafe { $body }
        }
    };
}
use interpose;
