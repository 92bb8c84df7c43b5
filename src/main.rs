use std::process::ExitCode;

use rbuild::easyblocks::Registry;

fn main() -> ExitCode {
    rbuild::run(Registry::builtin())
}
