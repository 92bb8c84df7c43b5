//! `rbuild patch`: saving the edits in a build folder as a patch of the recipe.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::FileName;
use rbuild_plan::plan::Goal;
use rbuild_plan::recipe::{Origin, Recipe, Tweak, load_text};
use rbuild_plan::sources::{ListedFile, listed_files};
use rbuild_plan::tree::Tree;

use super::Workspace;
use super::checksums::{self, known_sum};
use super::editing::{self, Written};
use crate::build::{self, ResumePoint};
use crate::output::{Progress, Verbosity, print_aside};

/// The sources as the recipe gives them, and as someone has edited them.
struct Sides {
    pristine: PathBuf,
    edited: PathBuf,
}

impl Sides {
    /// `None` for a file that is not text.
    fn difference(&self, inner: &Path) -> Result<Option<Vec<u8>>> {
        let mut diff = Command::new("diff");
        diff.arg("-u").env("LC_ALL", "C");
        for (side, top) in [("a", &self.pristine), ("b", &self.edited)] {
            let label = Path::new(side).join(inner).display().to_string();
            // patch reads a name up to a tab, if the line has one.
            let label = if label.contains(' ') {
                label + "\t"
            } else {
                label
            };
            diff.arg("--label").arg(if top.join(inner).is_file() {
                &label
            } else {
                "/dev/null"
            });
        }
        let file = |top: &PathBuf| {
            Some(top.join(inner))
                .filter(|file| file.is_file())
                .unwrap_or("/dev/null".into())
        };
        let output = diff
            .args([&self.pristine, &self.edited].map(file))
            .output()
            .on("run", Path::new("diff"))?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(String::from_utf8_lossy(&output.stderr)).on("compare", inner);
        }
        Ok(Some(output.stdout).filter(|text| text.starts_with(b"--- ")))
    }

    /// A build in the shell also leaves new files, so one counts only if an edit or the user names it.
    fn patch(&self, touched: &BTreeSet<PathBuf>, named: &[PathBuf]) -> Result<Vec<u8>> {
        let mut left = touched.clone();
        let mut patch = Vec::new();
        left.extend(named.iter().cloned());
        let mut next = Vec::from_iter(left.extract_if(.., |path| {
            named.contains(path) || self.pristine.join(path).is_file()
        }));
        while !next.is_empty() {
            for inner in &next {
                let Some(text) = self.difference(inner)? else {
                    continue;
                };
                print_aside(format!("  {}", inner.display()));
                patch.extend(text);
            }
            let text = String::from_utf8_lossy(&patch);
            let added = text
                .lines()
                .filter(|line| line.starts_with('+') && !line.starts_with("+++ "));
            let words =
                BTreeSet::from_iter(added.flat_map(|line| {
                    line.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c))
                }));
            let is_named = |path: &PathBuf| {
                path.file_name()
                    .and_then(|name| name.to_str())
                    .is_some_and(|name| name.contains('.') && words.contains(name))
            };
            next = left
                .extract_if(.., |path| {
                    is_named(path) && self.edited.join(path).is_file()
                })
                .collect();
        }
        Ok(patch)
    }
}

fn edits(ws: &Workspace, named: &[PathBuf]) -> Result<Vec<u8>> {
    let scratch = files::scratch()?;
    let mut apart = ws.clone();
    apart.settings.buildpath = scratch.path().into();
    apart.tree = Tree::new(&apart.settings);
    let plan = apart.plan(Goal::Rebuild)?;
    let found = plan
        .items
        .iter_enumerated()
        .find(|(_, item)| item.requested);
    let (id, module) = found
        .and_then(|(at, item)| Some((at, item.package.module_name()?)))
        .ok_or_else(|| Error::request("no recipe was named"))?;
    let folder = ws.tree.build_folder(&module);
    let mut state = ResumePoint::read(&folder)?.ok_or_else(|| {
        Error::request(format!("{module} has no unfinished build")).help(format!(
            "after a failed build, edit its sources in `rbuild shell {module}`"
        ))
    })?;
    state.note_edits(&folder)?;
    let pristine = build::pristine_sources(&plan, id, &Progress::new(&plan, Verbosity::Quiet))?.top;
    let edited = folder.join(
        pristine
            .strip_prefix(apart.tree.build_folder(&module))
            .map_err(|_| {
                Error::request(format!(
                    "{module} is built in its prefix, which does not outlast a failure"
                ))
            })?,
    );
    let inner = |path: &Path| Some(path.strip_prefix(&edited).ok()?.to_path_buf());
    let touched = state
        .edited
        .iter()
        .filter_map(|edited| inner(&folder.join(edited)))
        .collect();
    let sides = Sides {
        pristine,
        edited: edited.clone(),
    };
    let named = Vec::from_iter(named.iter().map(|path| {
        inner(path).unwrap_or(
            path.components()
                .filter(|part| part.as_os_str() != ".")
                .collect(),
        )
    }));
    let is_source = |path: &Path| {
        path.is_relative()
            && [&sides.pristine, &edited]
                .iter()
                .any(|top| top.join(path).is_file())
    };
    if let Some(absent) = named.iter().find(|path| !is_source(path)) {
        return Err(Error::request(format!(
            "{} has no file {}",
            edited.display(),
            absent.display()
        ))
        .about("--add"));
    }
    Some(sides.patch(&touched, &named)?)
        .filter(|patch| !patch.is_empty())
        .ok_or_else(|| {
            Error::request(format!(
                "no source in {} has an edit that the recipe lacks",
                edited.display()
            ))
            .help("name new or deleted files with --add")
        })
}

/// The text of `old` with the patch, and with its sum where the recipe's format has those.
fn with_patch(
    ws: &Workspace,
    old: &Recipe,
    (name, patch): (&str, &[u8]),
    new: &Recipe,
) -> Result<String> {
    let then = listed_files(old, &ws.settings);
    let sum = |file: &ListedFile| match then
        .iter()
        .find(|earlier| earlier.archive.file == file.archive.file)
    {
        Some(earlier) => known_sum(earlier),
        None => Ok(files::sha256(patch)),
    };
    let mut all = listed_files(new, &ws.settings);
    if all.iter().any(ListedFile::is_own_patch) {
        all.retain(|file| ws.settings.enforce_checksums && *file.archive.file == *name);
    }
    let sums = all
        .iter()
        .map(|file| Ok(file.with_sum(sum(file)?)))
        .collect::<Result<Vec<_>>>()?;
    ws.asked
        .abilities
        .format_of(&old.origin)
        .with_checksums(new, &sums)
}

pub fn save_edits(ws: Workspace, name: Option<&FileName>, named: &[PathBuf]) -> Result<Written> {
    if ws.asked.tweak != Tweak::default() {
        return Err(
            Error::request("a patch goes into a file, and --try-* makes none")
                .help("`rbuild bump` writes one"),
        );
    }
    let patch = edits(&ws, named)?;
    let ws = &editing::for_editing(ws);
    let mut catalog = ws.catalog()?;
    let old = catalog
        .open(&ws.asked.recipes, &Tweak::default())?
        .remove(0);
    let folder = editing::folder_for(ws, &old);
    let stem = format!("{}-{}", old.plain.name, old.plain.version);
    let is_free = |name: &String| {
        !files::is_present(&folder.join(name))
            && old.plain.patches.iter().all(|patch| *patch.file != **name)
    };
    let name = match name {
        Some(name) => format!("{}.patch", name.trim_end_matches(".patch")),
        None => (1..)
            .map(|number| format!("{stem}-fix-{number}.patch"))
            .find(is_free)
            .unwrap_or_default(),
    };
    if !is_free(&name) {
        return Err(Error::request(format!("there is a patch {name} already"))
            .help("choose another --name"));
    }
    let path = folder.join(old.origin.file_name());
    let is_in_place = old.origin == Origin::File(path.clone());
    if !is_in_place && files::is_present(&path) {
        return Err(Error::request(format!(
            "{} is in the way of the recipe's copy",
            path.display()
        ))
        .help("name that file, or move it away"));
    }
    // A copy in another folder would not find what the recipe extends.
    let alone = old.standing_alone();
    let text = ws
        .asked
        .abilities
        .format_of(&old.origin)
        .with_patch(if is_in_place { &old } else { &alone }, &name)?;
    let new = load_text(Origin::File(path.clone()), &text, &catalog.site)?;
    let text = with_patch(ws, &old, (&name, &patch), &new)?;
    load_text(Origin::File(path.clone()), &text, &catalog.site)?;

    let mut patches = editing::carry_patches(ws, &old, &new, &folder);
    patches.retain(|(path, _)| !path.ends_with(&name));
    patches.push((folder.join(name), patch));
    patches
        .iter()
        .try_for_each(|(path, bytes)| editing::save(ws, path, bytes))?;
    if is_in_place && !ws.asked.dry_run {
        checksums::replace(&path, &text)
    } else {
        editing::save(ws, &path, text)
    }?;
    Ok(Written {
        recipe: path,
        patches: patches.into_iter().map(|(path, _)| path).collect(),
    })
}
