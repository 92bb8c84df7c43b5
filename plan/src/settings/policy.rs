//! A site's rules for what is installed, who may read it, and what its modules hold.

use std::path::PathBuf;

use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::VariableName;

use super::Layer;

#[derive(Debug, Clone)]
pub struct Policy {
    pub enforces_checksums: bool,
    pub has_minimal_toolchains: bool,
    /// Whether the system toolchain is the lowest level of every other.
    pub seeks_on_system: bool,
    pub filtered_variables: Vec<VariableName>,
    pub modules_header: String,
    pub modules_footer: String,
    pub licence_group: Option<String>,
    pub is_read_only: bool,
}

impl Policy {
    pub(super) fn of(layer: &Layer) -> Result<Self> {
        let text = |file: &Option<PathBuf>| {
            file.as_ref().map_or(Ok(String::new()), |file| Document::read(file).map(|own| own.text))
        };
        Ok(Self {
            enforces_checksums: layer.enforce_checksums == Some(true),
            has_minimal_toolchains: layer.minimal_toolchains == Some(true),
            seeks_on_system: layer.add_system_to_minimal_toolchains == Some(true),
            filtered_variables: layer.filter_env_vars.clone().unwrap_or_default(),
            modules_header: text(&layer.modules_header)?,
            modules_footer: text(&layer.modules_footer)?,
            licence_group: layer.licence_group.clone().filter(|name| !name.is_empty()),
            is_read_only: layer.read_only_installdir == Some(true),
        })
    }
}

pub(super) fn sharing(layer: &Layer) -> Result<Sharing> {
    let bit = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
    Ok(Sharing {
        group: layer.group.as_deref().map(group_number).transpose()?,
        umask: umask(layer.umask.as_deref().unwrap_or("022"))?,
        folder_bits: bit(layer.set_gid_bit.unwrap_or(layer.group.is_some()), 0o2000)
            | bit(layer.sticky_bit == Some(true), 0o1000),
    })
}

fn umask(text: &str) -> Result<u32> {
    let mask = u32::from_str_radix(text.trim(), 8).ok().filter(|mask| mask & !0o077 == 0);
    mask.ok_or_else(|| {
        Error::request(format!("`{text}` is no umask for a tree"))
            .help("give octal digits that leave the owner everything, such as 022, 002 or 027")
    })
}

/// One field of a group's entry. getent also knows the groups in a site's directory service.
fn group_field(name: &str, field: usize) -> Option<String> {
    let output = std::process::Command::new("getent").args(["group", "--", name]).output().ok()?;
    let entry = String::from_utf8_lossy(&output.stdout).into_owned();
    entry.split(':').nth(field).filter(|_| output.status.success()).map(Into::into)
}

pub fn group_number(name: &str) -> Result<u32> {
    name.parse()
        .ok()
        .or_else(|| group_field(name, 2)?.parse().ok())
        .ok_or_else(|| Error::request(format!("there is no group `{name}`")))
}

/// `None` for a number that has no name.
pub fn group_name(group: &str) -> Option<String> {
    group_field(group, 0)
}
