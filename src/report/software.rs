//! The list of software for a site's user docs, from the modules of every tool.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use rbuild_easyblocks::Run;
use rbuild_model::error::{OnPath, Result};
use rbuild_model::spec::{ModuleName, Version};
use rbuild_plan::tree::{ModuleText, Tree, is_hidden_by_site};
use regex::Regex;
use serde::Serialize;
use serde_json::json;

use super::markdown::code;
use crate::output::csv_text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageFormat {
    Markdown,
    Csv,
    Html,
}

#[derive(Serialize)]
pub struct Software {
    name: String,
    version: String,
    description: String,
    homepage: String,
    /// The command that loads it, with all that has to come first in a hierarchy.
    load: String,
}

/// A `whatis` line in Lua's long brackets, in Tcl's braces, or in quotes.
static WHATIS: LazyLock<std::result::Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r#"(?s)whatis[\s(]*(?:\[=*\[(.*?)\]=*\]|\{(.*?)\}\s*\n|"((?:[^"\\]|\\.)*)")"#)
});

/// The description and the home page in another tool's module.
fn stated_in(file: &Path) -> (String, String) {
    let text = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
    let found = WHATIS
        .iter()
        .flat_map(|pattern| pattern.captures_iter(&text));
    let lines = Vec::from_iter(
        found.filter_map(|captures| Some(captures.iter().skip(1).flatten().next()?.as_str())),
    );
    let value = |keys: [&str; 2]| {
        let value = |line: &&str| {
            line.split_once(':')
                .filter(|(key, _)| keys.contains(&key.trim()))
                .map(|(_, value)| value.trim().to_owned())
        };
        lines.iter().find_map(value).unwrap_or_default()
    };
    (
        value(["Description", "Short description"]),
        value(["Homepage", "URL"]),
    )
}

/// Hidden modules are left out.
pub fn entries(tree: &Tree, is_wanted: impl Fn(&ModuleName) -> bool) -> Vec<Software> {
    let modules = tree.all_modules();
    let texts = modules.values().flatten().map(|linked| &linked.text);
    let mut openers = BTreeMap::<&Path, &ModuleText>::new();
    for (level, text) in texts.flat_map(|text| text.opens.iter().map(move |level| (level, text))) {
        openers.entry(level).or_insert(text);
    }
    let mut entries = Vec::new();
    for (module, all) in modules.iter().filter(|(module, _)| is_wanted(module)) {
        let Some(text) = all.iter().map(|linked| &linked.text).find(|module_text| {
            !module_text.load_name.contains("/.") && !is_hidden_by_site(module_text)
        }) else {
            continue;
        };
        let way = std::iter::successors(Some(text), |module_text| {
            openers.get(module_text.level()).copied()
        });
        // Modules may open each other's levels.
        let way = indexmap::IndexSet::<_>::from_iter(
            way.take(openers.len() + 1)
                .map(|module_text| &module_text.load_name),
        );
        let receipt = tree.shared_receipt(module).ok().flatten();
        let (description, homepage) = receipt.map_or_else(
            || stated_in(&text.file),
            |receipt| {
                (
                    receipt.spec.description.clone(),
                    receipt.spec.homepage.clone(),
                )
            },
        );
        let line = |text: &str| {
            Vec::from_iter(
                text.split(|c: char| c.is_whitespace() || c.is_control())
                    .filter(|word| !word.is_empty()),
            )
            .join(" ")
        };
        entries.push(Software {
            name: module.name.to_string(),
            version: module.version.to_string(),
            description: line(&description),
            homepage: Some(line(&homepage))
                .filter(|address| address.starts_with("http://") || address.starts_with("https://"))
                .unwrap_or_default(),
            load: Run::new("module")
                .arg("load")
                .args(way.into_iter().rev())
                .to_string(),
        });
    }
    entries.sort_by_cached_key(|entry| {
        (
            entry.name.to_lowercase(),
            entry.version.parse::<Version>().ok(),
        )
    });
    entries
}

pub fn render(entries: &[Software], format: PageFormat) -> Result<String> {
    match format {
        PageFormat::Markdown => Ok(markdown(entries)),
        PageFormat::Csv => csv(entries).on("write", Path::new("the list")),
        PageFormat::Html => super::fill(
            include_str!("software.html.tera"),
            &json!({ "entries": entries }),
        ),
    }
}

fn markdown(entries: &[Software]) -> String {
    let text = |text: &str| -> String {
        let escape = |c: char| match c {
            '<' => "&lt;".into(),
            '&' => "&amp;".into(),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '{' | '}' => format!("\\{c}"),
            _ => c.to_string(),
        };
        text.chars().map(escape).collect()
    };
    let row = |Software {
                   name,
                   version,
                   description,
                   homepage,
                   load,
               }: &Software| {
        let is_plain =
            !homepage.is_empty() && !homepage.contains([' ', '<', '>', '|', '\\', '(', ')', '"']);
        let name = if is_plain {
            format!("[{}]({homepage})", text(name))
        } else {
            text(name)
        };
        format!(
            "| {name} | {} | {} | {} |\n",
            text(version),
            text(description),
            code(load).replace('|', "\\|")
        )
    };
    "| Software | Version | Description | To load it |\n|---|---|---|---|\n".to_owned()
        + &entries.iter().map(row).collect::<String>()
}

fn csv(entries: &[Software]) -> csv::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["name", "version", "description", "homepage", "load"])?;
    for Software {
        name,
        version,
        description,
        homepage,
        load,
    } in entries
    {
        writer.write_record(
            [name, version, description, homepage, load].map(|cell| csv_text(cell)),
        )?;
    }
    writer.flush()?;
    Ok(String::from_utf8_lossy(writer.get_ref()).into())
}
