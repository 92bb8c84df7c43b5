//! What an installed LLVM has to hold and to do.

use rbuild_easyblocks::{Check, Context};

use super::{Llvm, triple};
use crate::blocks::{each, files, joined, when};

/// A file that shows each project to be installed.
const SIGNS: [(&str, &str); 8] = [
    ("clang", "bin/clang bin/clang++ lib/libclang.so"),
    ("flang", "bin/bbc"),
    ("mlir", "bin/mlir-opt"),
    ("polly", "lib/libPolly.a"),
    ("clang-tools-extra", "bin/clangd bin/clang-tidy"),
    ("lld", "bin/ld.lld"),
    ("lldb", "bin/lldb"),
    ("bolt", "bin/llvm-bolt"),
];

const CXX_PROGRAM: &str = "printf '#include <iostream>\\nint main() { std::cout << 42; }\\n' > a.cpp; clang++ a.cpp; ./a.out";

impl Llvm {
    pub(super) fn checks(&self, cx: &Context) -> Vec<Check> {
        let projects = self.projects();
        let built = SIGNS
            .iter()
            .filter(|(name, _)| projects.split(' ').any(|project| project == *name));
        let mut checks = Vec::from_iter(built.flat_map(|(_, paths)| files(paths)));
        let runtimes = format!("lib/{}", triple());
        let openmp = if cx.release().0 < 19 {
            "lib"
        } else {
            &runtimes
        };
        checks.extend(files(&joined(&[
            when(self.build_shared_libs, "lib/libLLVM.so"),
            when(
                self.build_runtimes,
                &each(
                    &format!("{runtimes}/"),
                    "libc++.a libc++abi.a libunwind.a",
                    "",
                ),
            ),
            when(self.build_openmp, &format!("{openmp}/libomp.so")),
            when(self.offloads(), &format!("{openmp}/libomptarget.so")),
        ])));
        checks.extend([
            Check::folder("include/llvm"),
            Check::command("llvm-config --system-libs all"),
        ]);
        checks.extend(
            (!self.minimal)
                .then(|| Check::prints("command.clang++ builds a program", CXX_PROGRAM, "42")),
        );
        checks.extend(
            self.python_bindings
                .then(|| Check::command("python -c 'import clang, mlir'")),
        );
        checks
    }
}
