//! A first recipe for a project. `origin` gets its sources, and `project` tells how they are built.

mod origin;
mod project;

use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::spec::{Name, Version};
use rbuild_plan::settings::Settings;

/// What the user has said, in place of what can be guessed.
pub struct Hints<'a> {
    pub name: Option<&'a Name>,
    pub version: Option<&'a Version>,
    pub tag: Option<&'a str>,
}

pub struct Draft {
    pub name: Name,
    pub version: Version,
    pub text: String,
    /// What the user has to look at.
    pub doubts: Vec<String>,
}

/// A TOML string that no template reads anything into.
fn quoted(text: &str) -> String {
    let is_template = ["{{", "{%", "{#"].iter().any(|start| text.contains(start));
    toml::Value::from(if is_template {
        format!("{{% raw %}}{text}{{% endraw %}}")
    } else {
        text.into()
    })
    .to_string()
}

pub fn draft(source: &str, hints: &Hints, scratch: &Path, settings: &Settings) -> Result<Draft> {
    let found = origin::find(source, hints, scratch, settings)?;
    let name = found.name;
    let version = found.version;
    let project = match &found.top {
        Some(top) => project::survey(top, &name, found.kind),
        None => project::of_wheels(&name),
    };
    let mut lines = vec![
        format!("name = {}", quoted(&name)),
        format!("version = {}", quoted(&version)),
    ];
    lines.push(format!("easyblock = {}", quoted(project.easyblock)));
    lines.extend(
        project
            .description
            .map(|description| format!("description = {}", quoted(&description))),
    );
    lines.extend(
        found
            .homepage
            .map(|homepage| format!("homepage = {}", quoted(&homepage))),
    );
    let mut tables = vec![("[[sources]]", found.keys)];
    tables.extend([
        ("[dependencies]", project.dependencies),
        ("[build]", project.build),
        ("[options]", project.options),
    ]);
    let advice = "# It may link any library of the host. To rule that out, remove this line, and give each\n\
                  # library that the build then names a recipe under [dependencies].\nsystem-libraries = [\"*\"]";
    tables.extend([
        ("[module]", project.module),
        ("[sanity]", vec![advice.into()]),
    ]);
    for (heading, keys) in tables.into_iter().filter(|(_, keys)| !keys.is_empty()) {
        lines.extend([String::new(), heading.into()].into_iter().chain(keys));
    }
    Ok(Draft {
        name,
        version,
        text: lines.join("\n") + "\n",
        doubts: project.doubts,
    })
}
