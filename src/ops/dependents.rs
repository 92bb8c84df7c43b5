//! `rbuild dependents`: all in the tree that uses an install, an external or a library.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::{Link, Target};
use rbuild_model::spec::ModuleName;
use rbuild_plan::parallel;
use rbuild_plan::tree::Inventory;
use serde::Serialize;
use walkdir::WalkDir;

use super::{Workspace, naming};
use crate::elf;
use crate::output::{Answer, Verbosity, print, print_aside};

#[derive(Serialize)]
pub struct Dependents {
    subject: String,
    dependents: Vec<Dependent>,
}

#[derive(Serialize)]
struct Dependent {
    module: String,
    #[serde(flatten)]
    usage: Usage,
}

#[derive(Serialize)]
#[serde(tag = "relation", rename_all = "kebab-case")]
enum Usage {
    /// `through` is its own dependency that leads there.
    Loads {
        through: Option<String>,
    },
    BuiltWith,
    Holds {
        files: Vec<String>,
    },
    Links {
        files: Vec<String>,
    },
}

impl Answer for Dependents {
    fn print_text(&self, _: Verbosity) {
        let width = self
            .dependents
            .iter()
            .map(|dependent| dependent.module.len())
            .max()
            .unwrap_or(0);
        let listed = |files: &[String]| match files {
            [first, second, rest @ ..] if rest.len() > 1 => {
                format!("{first}, {second} and {} more", rest.len())
            }
            few => few.join(", "),
        };
        for Dependent { module, usage } in &self.dependents {
            let how = match usage {
                Usage::Loads { through: None } => "loads it".into(),
                Usage::Loads {
                    through: Some(other),
                } => format!("loads it through {other}"),
                Usage::BuiltWith => "was built with it".into(),
                Usage::Holds { files } => format!("holds {}", listed(files)),
                Usage::Links { files } => format!("links it in {}", listed(files)),
            };
            print(format!(
                "{module:<width$}  {}",
                how.replace(char::is_control, " ")
            ));
        }
        if self.dependents.is_empty() {
            print_aside(format!("nothing in this tree uses {}", self.subject));
        }
    }
}

pub fn dependents(ws: &Workspace, subject: &str) -> Result<Dependents> {
    let ws = &ws.at_rest();
    let inventory = Inventory::read(&ws.tree)?;
    let file = subject.rsplit('/').next().unwrap_or(subject);
    let is_file = file.ends_with(".so") || file.contains(".so.") || file.ends_with(".a");
    let named = || {
        inventory
            .others()
            .keys()
            .find(|other| other.to_string() == subject)
            .cloned()
    };
    let (subject, dependents) =
        match naming::of_any_tool(ws, subject).or_else(|error| named().ok_or(error)) {
            Ok(module) => {
                let found = loading(
                    &inventory,
                    inventory.direct_dependents(&module),
                    inventory.built_with(&module),
                );
                (module.to_string(), found)
            }
            Err(_) if is_file => (file.into(), of_library(ws, &inventory, file)),
            Err(error) => (
                subject.into(),
                of_external(&inventory, subject).ok_or_else(|| with_advice(error, subject))?,
            ),
        };
    Ok(Dependents {
        subject,
        dependents,
    })
}

fn with_advice(error: Error, subject: &str) -> Error {
    let advice = subject
        .starts_with("lib")
        .then(|| format!("for a library, give its file's name: {subject}.so"));
    error.details(advice)
}

/// From those that load it directly upwards, the nearest first.
fn loading(
    inventory: &Inventory,
    direct: &[ModuleName],
    built_with: &[ModuleName],
) -> Vec<Dependent> {
    let mut open = VecDeque::from_iter(direct.iter().map(|dependent| (dependent, None)));
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some((module, through)) = open.pop_front() {
        if seen.insert(module) {
            found.push(Dependent {
                module: module.to_string(),
                usage: Usage::Loads { through },
            });
            open.extend(
                inventory
                    .direct_dependents(module)
                    .iter()
                    .map(|dependent| (dependent, Some(module.to_string()))),
            );
        }
    }
    let only_built = built_with.iter().filter(|dependent| seen.insert(dependent));
    found.extend(only_built.map(|dependent| Dependent {
        module: dependent.to_string(),
        usage: Usage::BuiltWith,
    }));
    found
}

fn of_external(inventory: &Inventory, name: &str) -> Option<Vec<Dependent>> {
    let is_it = |link: &Link| matches!(&link.target, Target::External(external) if external.label() == name || external.names().any(|other| other.eq_ignore_ascii_case(name)));
    let mut direct = Vec::new();
    let mut built_with = Vec::new();
    for (module, receipt) in inventory
        .modules()
        .filter_map(|module| Some((module, inventory.receipt(module)?)))
    {
        direct.extend(
            receipt
                .dependencies
                .iter()
                .any(is_it)
                .then(|| module.clone()),
        );
        built_with.extend(
            receipt
                .build_dependencies
                .iter()
                .any(is_it)
                .then(|| module.clone()),
        );
    }
    Some(loading(inventory, &direct, &built_with)).filter(|found| !found.is_empty())
}

/// `libz.so` stands for each of its versions.
fn is_version_of(name: &str, library: &str) -> bool {
    name.strip_prefix(library)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn of_library(ws: &Workspace, inventory: &Inventory, library: &str) -> Vec<Dependent> {
    let mut roots = BTreeMap::from_iter(
        inventory
            .modules()
            .map(|module| (module, ws.tree.prefix(module))),
    );
    for (module, all) in inventory.others() {
        let root = all.iter().find_map(|linked| linked.text.root.clone());
        roots.extend(
            root.filter(|root| !rbuild_model::environment::is_system_prefix(root))
                .map(|root| (module, root)),
        );
    }
    let roots = Vec::from_iter(roots);
    let mut holders = Vec::new();
    let mut linkers = Vec::new();
    for ((module, _), (held, linking)) in roots
        .iter()
        .zip(parallel::map(&roots, |(_, root)| search(root, library)))
    {
        let dependent = |usage| Dependent {
            module: module.to_string(),
            usage,
        };
        holders.extend((!held.is_empty()).then(|| dependent(Usage::Holds { files: held })));
        linkers.extend((!linking.is_empty()).then(|| dependent(Usage::Links { files: linking })));
    }
    holders.into_iter().chain(linkers).collect()
}

/// Most files of a tree have one of these endings, and so need not be opened.
fn is_text_by_name(file: &Path) -> bool {
    let endings = [
        "h", "hpp", "py", "pyc", "pm", "cmake", "pc", "html", "txt", "json", "toml", "eb", "log",
    ];
    file.extension()
        .is_some_and(|own| endings.iter().any(|ending| own == *ending))
}

/// The files under `root` that are the library, and those that need it.
fn search(root: &Path, library: &str) -> (Vec<String>, Vec<String>) {
    let inner = |path: PathBuf| {
        path.strip_prefix(root)
            .unwrap_or(&path)
            .display()
            .to_string()
    };
    let mut held = Vec::new();
    let mut linking = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name().into_iter().flatten() {
        // Programs name `libz.so.1` where the file is `libz.so.1.3.1`.
        let is_meant = |name: &String| {
            is_version_of(name, library) || (name.contains(".so.") && is_version_of(library, name))
        };
        if is_version_of(&entry.file_name().to_string_lossy(), library) {
            held.push(inner(entry.into_path()));
        } else if entry.file_type().is_file()
            && !is_text_by_name(entry.path())
            && elf::needed(entry.path()).iter().any(is_meant)
        {
            linking.push(inner(entry.into_path()));
        }
    }
    (held, linking)
}
