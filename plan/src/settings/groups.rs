//! Unix groups, by name and by number.

use rbuild_model::error::{Error, Result};

/// One field of a group's entry. getent also knows the groups in a site's directory service.
fn group_field(name: &str, field: usize) -> Option<String> {
    let output = std::process::Command::new("getent")
        .args(["group", "--", name])
        .output()
        .ok()?;
    let entry = String::from_utf8_lossy(&output.stdout).into_owned();
    entry
        .split(':')
        .nth(field)
        .filter(|_| output.status.success())
        .map(Into::into)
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
