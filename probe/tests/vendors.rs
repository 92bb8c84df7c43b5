//! The probe's assumptions against the vendors' own headers and compilers. `scripts/test` puts
//! NVIDIA's in `target/tmp/nvidia`.

#![allow(clippy::unwrap_used)]

use std::fmt::Write;
use std::process::Command;

use rbuild_probe::device::{compile, declarations};
use rbuild_probe::protocol::Vendor;
use rbuild_probe::workload::Kernel;

const NVIDIA: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/nvidia");

fn compiles(source: &str) -> Result<(), String> {
    let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
    std::fs::write(&file, source).unwrap();
    let includes = ["cuda_runtime", "cuda_nvrtc"].map(|part| format!("-I{NVIDIA}/{part}/include"));
    let flags = [
        "-fsyntax-only",
        "-Werror=incompatible-pointer-types",
        "-D__HIP_PLATFORM_AMD__",
    ];
    let output = Command::new("gcc")
        .args(flags)
        .args(includes)
        .arg(file.path())
        .output()
        .unwrap();
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

#[test]
fn each_declaration_matches_its_header() {
    for header in Vendor::ALL.into_iter().flat_map(declarations) {
        let mut source = format!("#include <stdbool.h>\n#include <{}>\n", header.file);
        for function in header.functions {
            let types: Vec<&str> = function.types.iter().map(|(c_type, _)| *c_type).collect();
            let parameters = if types.len() == 1 {
                "void".into()
            } else {
                types[1..].join(", ")
            };
            writeln!(
                source,
                "{} (*is_{1})({parameters}) = {1};",
                types[0], function.name
            )
            .unwrap();
            // A header that renames a function with a macro means that the bare symbol is an old one.
            writeln!(
                source,
                "#ifdef {0}\n#error {0} is a macro\n#endif",
                function.name
            )
            .unwrap();
            for (c_type, size) in function.types {
                writeln!(
                    source,
                    "_Static_assert(sizeof({c_type}) == {size}, \"{}\");",
                    function.name
                )
                .unwrap();
            }
        }
        for (name, value) in header.constants {
            writeln!(source, "_Static_assert({name} == {value}, \"{name}\");").unwrap();
        }
        assert_eq!(compiles(&source), Ok(()), "{}", header.file);
        assert!(
            compiles(&source.replace("(*is_", "*(*is_")).is_err(),
            "a wrong signature passes"
        );
    }
}

#[test]
fn the_real_compilers_take_the_kernels() {
    // The loader reads its search path only at the start, so the test runs itself again with it.
    let libraries = format!("{NVIDIA}/cuda_nvrtc/lib");
    if std::env::var("LD_LIBRARY_PATH").as_ref() != Ok(&libraries) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again
            .arg("the_real_compilers")
            .env("LD_LIBRARY_PATH", libraries)
            .output()
            .unwrap();
        return assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
    }
    for (vendor, target, sign) in [
        (Vendor::Rocm, "gfx90a", "amdgcn-amd-amdhsa--gfx90a"),
        (Vendor::Cuda, "sm_90", ".nv.info"),
        (Vendor::Cuda, "compute_75", ".target sm_75"),
    ] {
        let code = compile(vendor, Some(target)).unwrap().unwrap();
        let text = String::from_utf8_lossy(&code);
        assert!(text.contains(sign), "{target}");
        assert!(
            Kernel::ALL
                .iter()
                .all(|kernel| text.contains(&kernel.to_string())),
            "{target}"
        );
    }
}
