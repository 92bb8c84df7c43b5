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
