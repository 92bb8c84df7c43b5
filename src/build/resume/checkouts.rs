//! `rbuild develop`: bringing a kept build folder up to date with a checkout.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::conventions::Unpacking;
use rbuild_model::spec::{Folder, Source};
use rbuild_plan::plan::{Instructions, Step};
use rbuild_plan::sources::Locator;
use serde::{Deserialize, Serialize};

use super::{Finished, ResumePoint};
use crate::build::work::Work;
use crate::fetch::{self, Fetched};

/// A folder source as it was copied into the build folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkout {
    archive: PathBuf,
    target: PathBuf,
    /// The kind, mode and content of each entry, by its path under `target`.
    entries: BTreeMap<String, String>,
}

/// A change to a checkout that make could not be trusted with. Each has the path of the file.
#[derive(Debug, PartialEq, Eq)]
pub enum UnsafeChange {
    Removed(String),
    AutotoolsInput(String),
    /// The copy in the build folder has the recipe's edits, which a new copy would lose.
    EditedByRecipe(String),
}

impl fmt::Display for UnsafeChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Removed(name) => write!(f, "{name} is gone, and what was made of it must go too"),
            Self::AutotoolsInput(name) => write!(f, "{name} has changed"),
            Self::EditedByRecipe(name) => {
                write!(
                    f,
                    "{name} has changed, and the recipe patches it or runs a command on it"
                )
            }
        }
    }
}

type TarEntry<'a> = tar::Entry<'a, BufReader<File>>;

fn each_entry(
    archive: &Path,
    mut work: impl FnMut(String, &mut TarEntry) -> io::Result<()>,
) -> Result<()> {
    let mut walk = || {
        for entry in tar::Archive::new(BufReader::new(File::open(archive)?)).entries_with_seek()? {
            let mut entry = entry?;
            let inner = PathBuf::from_iter(entry.path()?.iter().skip(1));
            work(inner.to_string_lossy().into(), &mut entry)?;
        }
        io::Result::Ok(())
    };
    walk().on("unpack", archive)
}

fn place_of_copy(instructions: &Instructions, folder: &Folder) -> PathBuf {
    let into = folder.into.as_deref().unwrap_or_default();
    match instructions.spec.conventions().unpacking {
        Unpacking::WithoutTopFolder => instructions.sources().join(into),
        Unpacking::AsArchived => Path::new(&instructions.context.build_dir)
            .join(into)
            .join("top"),
    }
}

/// Has a line of output name a file of the user's checkout in place of its copy, so that an editor
/// opens the one that lasts. A file that only the copy has keeps its path.
pub fn naming_originals(work: &Work, line: &str) -> String {
    let instructions = &work.instructions;
    let mut line = line.to_owned();
    for source in &instructions.spec.sources {
        let (Source::Folder(folder), Ok(recipe)) = (source, work.recipe()) else {
            continue;
        };
        let locator = Locator::new(instructions.settings(), instructions.spec, recipe);
        let copy = place_of_copy(instructions, folder)
            .join("")
            .display()
            .to_string();
        let Some(((before, after), top)) = line.split_once(&copy).zip(locator.original(folder))
        else {
            continue;
        };
        if after
            .split_once([':', '('])
            .is_some_and(|(file, _)| top.join(file).is_file())
        {
            line = format!("{before}{}/{after}", top.display());
        }
    }
    line
}

/// Describes each of the package's sources that is a folder.
pub fn survey(instructions: &Instructions, sources: &[Fetched]) -> Result<Vec<Checkout>> {
    let mut all = Vec::new();
    for (source, fetched) in instructions.spec.sources.iter().zip(sources) {
        let Source::Folder(folder) = source else {
            continue;
        };
        let target = place_of_copy(instructions, folder);
        let mut entries = BTreeMap::new();
        each_entry(&fetched.path, |name, entry| {
            let header = entry.header();
            let mut content = files::Hashing::default();
            let kind = format!(
                "{:?} {} {:?}",
                header.entry_type(),
                header.mode()?,
                entry.link_name()?
            );
            io::copy(entry, &mut content)?;
            entries.insert(name, files::sha256(kind + &content.sha256()));
            Ok(())
        })?;
        all.push(Checkout {
            archive: fetched.path.clone(),
            target,
            entries,
        });
    }
    Ok(all)
}

impl Checkout {
    fn changed<'a>(&'a self, then: &'a Self) -> impl Iterator<Item = &'a String> {
        self.entries
            .iter()
            .filter(|(name, sum)| then.entries.get(*name) != Some(sum))
            .map(|(name, _)| name)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The texts with which the recipe may change a source file: its patches, and its commands before
/// the configure and build steps.
pub fn recipes_edits(instructions: &Instructions) -> Vec<String> {
    let build = &instructions.spec.build;
    let patches = files::entries(&instructions.patch_folder())
        .into_iter()
        .flat_map(std::fs::read);
    let patches = patches.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    patches
        .chain(build.pre_configure.iter().chain(&build.pre_build).cloned())
        .collect()
}

pub fn unsafe_change(
    then: &[Checkout],
    now: &[Checkout],
    recipes_edits: &[String],
) -> Option<UnsafeChange> {
    for (then, now) in then.iter().zip(now) {
        if let Some(name) = then
            .entries
            .keys()
            .find(|name| !now.entries.contains_key(*name))
        {
            return Some(UnsafeChange::Removed(name.clone()));
        }
        for name in now.changed(then) {
            if [".ac", ".am", ".m4"]
                .iter()
                .any(|ending| name.ends_with(ending))
            {
                return Some(UnsafeChange::AutotoolsInput(name.clone()));
            }
            let is_named = recipes_edits
                .iter()
                .any(|text| text.contains(file_name(name)));
            if is_named && then.entries.contains_key(name) {
                return Some(UnsafeChange::EditedByRecipe(name.clone()));
            }
        }
    }
    None
}

/// Copies what has changed into the build folder, with the time of now, and has the steps run
/// again that may depend on it. Returns how many entries that were.
pub fn catch_up(state: &mut ResumePoint, now: &[Checkout]) -> Result<usize> {
    let mut count = 0;
    let mut needs_configure = false;
    for (then, now) in state.checkouts.iter().zip(now) {
        let changed = BTreeSet::from_iter(now.changed(then));
        // A new file may fall under a pattern that only the configure step looks at.
        needs_configure |= changed.iter().any(|name| {
            !then.entries.contains_key(*name)
                || name.ends_with(".in")
                || file_name(name).starts_with("configure")
        });
        count += changed.len();
        each_entry(&now.archive, |name, entry| {
            if !changed.contains(&name) {
                return Ok(());
            }
            let path = now
                .target
                .join(PathBuf::from_iter(entry.path()?.iter().skip(1)));
            files::remove(&path).map_err(io::Error::other)?;
            entry.set_preserve_mtime(false);
            entry.unpack(path).map(drop)
        })?;
    }
    if needs_configure {
        state.repeat(Step::Configure);
    }
    state.repeat(Step::Build);
    state.repeat(Step::Test);
    state
        .finished
        .retain(|done| !matches!(done, Finished::RecipeCommand(Step::Build, _)));
    state.flaky_tests.clear();
    state.tests_failed = false;
    state.is_incremental = true;
    Ok(count)
}

/// Each run packs the checkout anew, and the `earlier` archives would fill the source path. That of the
/// live install stays for its rebuilds, until a later run finds that install replaced.
pub fn forget_archives(instructions: &Instructions, earlier: &[Checkout], in_use: &[Fetched]) {
    let tree = instructions.plan.tree;
    let sources_of = |receipt: Result<Option<Receipt>>| {
        let sources = receipt
            .ok()
            .flatten()
            .map(|receipt| receipt.sources)
            .unwrap_or_default();
        Vec::from_iter(
            sources
                .into_iter()
                .filter_map(|source| source.path)
                .map(PathBuf::from),
        )
    };
    let of_live = sources_of(tree.receipt(&instructions.module));
    let of_previous = sources_of(tree.previous_receipt(&instructions.module));
    let names = Vec::from_iter(earlier.iter().map(|checkout| checkout.archive.file_name()));
    let of_previous = of_previous
        .iter()
        .filter(|path| names.contains(&path.file_name()));
    for archive in earlier
        .iter()
        .map(|checkout| &checkout.archive)
        .chain(of_previous)
    {
        let real = archive.canonicalize().ok();
        let mut needed = in_use.iter().map(|source| &source.path).chain(&of_live);
        if needed.all(|path| path.canonicalize().ok() != real) && fetch::was_downloaded(archive) {
            let _ = fetch::forget_download(archive)
                .map(|()| std::fs::remove_dir(files::parent(archive)));
        }
    }
}
