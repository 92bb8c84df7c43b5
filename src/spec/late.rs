//! Values that are known only once a package has its place: folders and the job count.
//!
//! A spec holds them as a name between two NUL bytes, which no recipe text may contain. So a
//! package's identity does not depend on where or how wide it is built.

use std::collections::BTreeMap;

use serde_json::Value;

pub const INSTALL_DIR: &str = "installdir";
pub const STAGE_DIR: &str = "stagedir";
pub const SOURCE_DIR: &str = "sourcedir";
pub const BUILD_DIR: &str = "builddir";
pub const PARALLEL: &str = "parallel";
pub const MPI_PREFIX: &str = "mpi_cmd_prefix";
pub const PYTHON: &str = "python";

/// The GPU targets in each form that has a name: whether they are NVIDIA's, what goes in front of
/// each, whether it keeps its dot, and what goes between them.
pub const GPU_LISTS: [(&str, bool, &str, bool, &str); 14] = [
    ("amdgcn_capabilities", false, "", true, ","),
    ("amdgcn_cc_semicolon_sep", false, "", true, ";"),
    ("amdgcn_cc_space_sep", false, "", true, " "),
    ("cuda_cc_cmake", true, "", false, ";"),
    ("cuda_cc_nvhpc", true, "cc", false, ","),
    ("cuda_cc_semicolon_sep", true, "", true, ";"),
    ("cuda_cc_space_sep", true, "", true, " "),
    ("cuda_cc_space_sep_no_period", true, "", false, " "),
    ("cuda_compute_capabilities", true, "", true, ","),
    ("cuda_int_comma_sep", true, "", false, ","),
    ("cuda_int_semicolon_sep", true, "", false, ";"),
    ("cuda_int_space_sep", true, "", false, " "),
    ("cuda_sm_comma_sep", true, "sm_", false, ","),
    ("cuda_sm_space_sep", true, "sm_", false, " "),
];

/// Every late value but the dependencies' folders.
pub fn names() -> impl Iterator<Item = &'static str> {
    let places = [INSTALL_DIR, STAGE_DIR, SOURCE_DIR, BUILD_DIR, PARALLEL, MPI_PREFIX, PYTHON];
    places.into_iter().chain(GPU_LISTS.map(|(name, ..)| name))
}

/// Whether any text in `value` holds a list of NVIDIA's targets, or else of AMD's.
pub fn mentions_gpu_list(value: &Value, of_nvidia: bool) -> bool {
    match value {
        Value::String(text) => text.split('\0').skip(1).step_by(2).any(|used| {
            GPU_LISTS.iter().any(|(name, is_nvidia, ..)| *name == used && *is_nvidia == of_nvidia)
        }),
        Value::Array(items) => items.iter().any(|item| mentions_gpu_list(item, of_nvidia)),
        Value::Object(map) => map.values().any(|item| mentions_gpu_list(item, of_nvidia)),
        _ => false,
    }
}

/// The name of the late value for a dependency's install folder.
pub fn root_of(dependency: &str) -> String {
    format!("root.{dependency}")
}

pub fn marker(name: &str) -> String {
    format!("\0{name}\0")
}

/// Late values by name. One that is missing shows as `<name>`.
#[derive(Debug, Clone, Default)]
pub struct Bindings(pub BTreeMap<String, String>);

impl Bindings {
    pub fn text(&self, text: &str) -> String {
        let bound = |name: &str| self.0.get(name).cloned().unwrap_or_else(|| format!("<{name}>"));
        let pieces = text.split('\0').enumerate();
        pieces
            .map(|(index, piece)| if index % 2 == 0 { piece.into() } else { bound(piece) })
            .collect()
    }

    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(map) => {
                map.iter().map(|(key, item)| (key.clone(), self.value(item))).collect()
            }
            other => other.clone(),
        }
    }
}
