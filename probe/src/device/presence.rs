//! Whether a runtime that sees no device is right. It gives the same answer on a host without one
//! and to a user who may not open it, and only the second is a fault.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::protocol::{DeviceState, Vendor};

/// What a batch system's device cgroup answers. File permissions give EACCES.
const EPERM: i32 = 1;

fn numbered(folder: &str, stem: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_numbered = |name: &str| {
        name.strip_prefix(stem)
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_numbered))
        .map(|entry| entry.path())
        .collect()
}

/// Why this process has no device of the vendor's, if it has none. This needs no runtime.
pub fn absence(vendor: Vendor) -> Option<String> {
    match explain(vendor, "") {
        DeviceState::Absent(reason) => Some(reason),
        _ => None,
    }
}

/// `cause` is what the runtime said.
pub fn explain(vendor: Vendor, cause: &str) -> DeviceState {
    let (control, devices, selectors): (_, _, &[&str]) = match vendor {
        Vendor::Rocm => (
            "/dev/kfd",
            numbered("/dev/dri", "renderD"),
            &["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"],
        ),
        Vendor::Cuda => (
            "/dev/nvidiactl",
            numbered("/dev", "nvidia"),
            &["CUDA_VISIBLE_DEVICES"],
        ),
    };
    let control = PathBuf::from(control);
    if !control.exists() || devices.is_empty() {
        return DeviceState::Absent(format!("no {vendor} device on this host"));
    }
    let hides_all = |name: &&&str| {
        std::env::var(name).is_ok_and(|list| ["", "-1", "NoDevFiles"].contains(&list.trim()))
    };
    if let Some(name) = selectors.iter().find(hides_all) {
        return DeviceState::Absent(format!("{name} hides every {vendor} device"));
    }

    let refusal = |path: &PathBuf| {
        File::options()
            .read(true)
            .write(true)
            .open(path)
            .err()
            .map(|error| (path.clone(), error))
    };
    let all_refused = devices.iter().map(refusal).collect::<Option<Vec<_>>>();
    match refusal(&control).or_else(|| all_refused?.pop()) {
        Some((_, error)) if error.raw_os_error() == Some(EPERM) => DeviceState::Absent(format!(
            "this job was given none of the host's {vendor} devices"
        )),
        Some((path, error)) => {
            DeviceState::Unusable(format!("cannot open {}: {error}", path.display()))
        }
        None => DeviceState::Unusable(format!("{} is there, but {cause}", control.display())),
    }
}
