//! Values that are known only once a package has its place: folders and the job count.
//!
//! A spec holds them as a name between two NUL bytes, which no recipe text may contain. So a
//! package's identity does not depend on where or how wide it is built.

use std::collections::BTreeMap;

use rbuild_probe::protocol::Vendor;
use serde_json::Value;

pub const INSTALL_DIR: &str = "installdir";
pub const STAGE_DIR: &str = "stagedir";
pub const SOURCE_DIR: &str = "sourcedir";
pub const BUILD_DIR: &str = "builddir";
pub const PARALLEL: &str = "parallel";
pub const MPI_PREFIX: &str = "mpi_cmd_prefix";
pub const PYTHON: &str = "python";

/// One way to spell a package's GPU targets.
pub struct GpuList {
    pub name: &'static str,
    pub vendor: Vendor,
    before_each: &'static str,
    decimal_point: &'static str,
    between: &'static str,
}

const fn amd(name: &'static str, between: &'static str) -> GpuList {
    GpuList {
        name,
        vendor: Vendor::Rocm,
        before_each: "",
        decimal_point: ".",
        between,
    }
}

const fn nvidia(name: &'static str, between: &'static str) -> GpuList {
    GpuList {
        vendor: Vendor::Cuda,
        ..amd(name, between)
    }
}

/// NVIDIA's targets as whole numbers, such as `sm_90`.
const fn whole(name: &'static str, before_each: &'static str, between: &'static str) -> GpuList {
    GpuList {
        before_each,
        decimal_point: "",
        ..nvidia(name, between)
    }
}

pub const GPU_LISTS: &[GpuList] = &[
    amd("amdgcn_capabilities", ","),
    amd("amdgcn_cc_semicolon_sep", ";"),
    amd("amdgcn_cc_space_sep", " "),
    whole("cuda_cc_cmake", "", ";"),
    whole("cuda_cc_nvhpc", "cc", ","),
    nvidia("cuda_cc_semicolon_sep", ";"),
    nvidia("cuda_cc_space_sep", " "),
    whole("cuda_cc_space_sep_no_period", "", " "),
    nvidia("cuda_compute_capabilities", ","),
    whole("cuda_int_comma_sep", "", ","),
    whole("cuda_int_semicolon_sep", "", ";"),
    whole("cuda_int_space_sep", "", " "),
    whole("cuda_sm_comma_sep", "sm_", ","),
    whole("cuda_sm_space_sep", "sm_", " "),
];

impl GpuList {
    pub fn spell(&self, targets: &[String]) -> String {
        let one = |target: &String| {
            self.before_each.to_owned() + &target.replace('.', self.decimal_point)
        };
        targets
            .iter()
            .map(one)
            .collect::<Vec<_>>()
            .join(self.between)
    }
}

/// Every late value but the dependencies' folders.
pub fn names() -> impl Iterator<Item = &'static str> {
    let places = [
        INSTALL_DIR,
        STAGE_DIR,
        SOURCE_DIR,
        BUILD_DIR,
        PARALLEL,
        MPI_PREFIX,
        PYTHON,
    ];
    places
        .into_iter()
        .chain(GPU_LISTS.iter().map(|list| list.name))
}

/// Whether any text in `value` holds a list of that vendor's targets.
pub fn mentions_gpu_list(value: &Value, vendor: Vendor) -> bool {
    let is_list = |name| {
        GPU_LISTS
            .iter()
            .any(|list| list.name == name && list.vendor == vendor)
    };
    match value {
        Value::String(text) => text.split('\0').skip(1).step_by(2).any(is_list),
        Value::Array(items) => items.iter().any(|item| mentions_gpu_list(item, vendor)),
        Value::Object(map) => map.values().any(|item| mentions_gpu_list(item, vendor)),
        _ => false,
    }
}

/// The name of the late value for a dependency's install folder.
pub fn root_of(dependency: &str) -> String {
    format!("root.{dependency}")
}

/// The name of the late value for a dependency's version.
pub fn version_of(dependency: &str) -> String {
    format!("version_of.{dependency}")
}

pub fn marker(name: &str) -> String {
    format!("\0{name}\0")
}

/// Late values by name. One that is missing shows as `<name>`.
#[derive(Debug, Clone, Default)]
pub struct Bindings(pub BTreeMap<String, String>);

impl Bindings {
    pub fn text(&self, text: &str) -> String {
        let bound = |name: &str| {
            self.0
                .get(name)
                .cloned()
                .unwrap_or_else(|| format!("<{name}>"))
        };
        let pieces = text.split('\0').enumerate();
        pieces
            .map(|(index, piece)| {
                if index % 2 == 0 {
                    piece.into()
                } else {
                    bound(piece)
                }
            })
            .collect()
    }

    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, item)| (key.clone(), self.value(item)))
                .collect(),
            other => other.clone(),
        }
    }
}
