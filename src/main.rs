use std::process::ExitCode;

use rbuild::easyblocks::Registry;

/// Planning spends a third of its time in glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    rbuild::run(Registry::builtin())
}
