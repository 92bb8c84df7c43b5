//! `rbuild new`: writing a first recipe into the current folder.

use std::path::PathBuf;

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_plan::recipe::{Origin, load_text};

use super::Workspace;
use super::editing::{self, Written};
use crate::draft::{self, Draft, Hints};
use crate::output::{print, print_aside};

pub fn new(ws: Workspace, source: &str, hints: &Hints) -> Result<Written> {
    let ws = &editing::for_editing(ws);
    let scratch = files::scratch()?;
    let Draft {
        name,
        version,
        text,
        doubts,
    } = draft::draft(source, hints, scratch.path(), &ws.settings)?;
    let path = PathBuf::from(format!("{name}-{version}.toml"));
    editing::refuse_to_replace(ws, &path)?;
    let recipe = load_text(Origin::File(path.clone()), &text, &ws.catalog()?.site)?;
    if ws.asked.dry_run && !ws.asked.printer.is_json {
        print(text.trim_end());
    }
    editing::save(ws, &path, text)?;
    doubts
        .iter()
        .for_each(|doubt| print_aside(format!("warning: {doubt}")));
    ws.asked.printer.remark(format!(
        "it uses the easyblock {}; build it with `rbuild {name}`",
        recipe.plain.easyblock
    ));
    Ok(Written {
        recipe: path,
        patches: Vec::new(),
    })
}
