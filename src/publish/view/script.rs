//! What loading a view does: all that its members' modules do, with their search paths led into it.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::Result;
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::Syntax;
use rbuild_model::spec::late::{self, Bindings};
use serde_json::json;

use super::members::Member;
use super::states::Content;
use crate::publish::generation::is_for_interpreter;
use crate::publish::modulefile::{Effects, Template};

/// The two paths to a view.
#[derive(Clone, Copy)]
pub struct Places<'a> {
    /// This follows each change, so that a fix reaches programs and libraries.
    pub live: &'a Path,
    /// This stays with one state, so that a running job keeps its Python, Perl and R packages.
    pub state: &'a Path,
}

/// For each member. An entry of a search path stays only where it comes last, as a module tool would leave it.
fn edits(content: &Content, places: Places) -> Vec<Vec<Edit>> {
    let members = &content.graph.members;
    let mut all = Vec::from_iter(members.iter().map(|member| member.edits.clone()));
    let mut entries = HashSet::new();
    for edits in all.iter_mut().rev() {
        edits.reverse();
        edits.retain_mut(|edit| {
            let (Edit::Prepend { name, value } | Edit::Extend { name, value, .. }) = edit else {
                return true;
            };
            if let Some(inner) = content.places.get(&(name.clone(), value.clone())) {
                let top = if is_for_interpreter(name) {
                    places.state
                } else {
                    places.live
                };
                *value = PathBuf::from_iter(top.join(inner).components())
                    .display()
                    .to_string();
            }
            entries.insert((name.clone(), value.clone()))
        });
        edits.reverse();
    }
    all
}

fn bindings(members: &[Member]) -> Bindings {
    let mut bindings = Bindings::default();
    for member in members {
        for name in &member.names {
            let root = (member.files.iter())
                .map(|files| (late::root_of(name), files.prefix.display().to_string()));
            (bindings.0).extend(root.chain([(late::version_of(name), member.version.clone())]));
        }
    }
    bindings
}

pub fn text(content: &Content, places: Places, syntax: Syntax) -> Result<String> {
    let graph = &content.graph;
    let mut bindings = bindings(&graph.members);
    let mut loaded = Environment::default();
    let mut members = Vec::new();
    let mut held = String::new();
    let mut pinned = BTreeSet::new();
    for (member, edits) in graph.members.iter().zip(edits(content, places)) {
        let prefix = member
            .files
            .as_ref()
            .map(|files| files.prefix.display().to_string());
        for name in [late::INSTALL_DIR, late::STAGE_DIR] {
            bindings
                .0
                .insert(name.into(), prefix.clone().unwrap_or_default());
        }
        let effects = Effects {
            edits: &edits,
            settings: &member.settings,
            loaded: &loaded,
        };
        let effects = effects
            .values(syntax)
            .map_err(|error| error.about(&member.label))?;
        // A bare prefix has no module that another could conflict with.
        let names = member.names.iter().filter(|_| !member.modules.is_empty());
        held.extend(
            names
                .clone()
                .map(|name| format!(" {}={}", name.in_variable(), member.label)),
        );
        members.push(json!({
            "package": member.label,
            "loads": member.modules.first().filter(|_| member.needs_its_module),
            "modules": BTreeSet::from_iter(&member.modules),
            "names": Vec::from_iter(names.map(|name| json!({ "name": name, "variable": name.in_variable() }))),
            "effects": bindings.value(&effects),
        }));
        pinned.extend(
            (edits.iter().map(Edit::name))
                .filter(|name| is_for_interpreter(name))
                .map(String::from),
        );
        loaded.apply(&edits);
    }
    let earlier = format!(".{}{}", graph.owner.version, Sibling::BUILD_MARKER);
    let values = json!({
        "package": graph.owner.to_string(),
        "list": format!("__RBUILD_VIEW_{}", graph.owner.name.in_variable()),
        "held": held,
        "members": members,
        "pinned": pinned,
        "earlier": places.live.with_file_name(earlier),
    });
    Template::View.fill(syntax, &values)
}
