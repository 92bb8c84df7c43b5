//! Laying the files of a view's members together.
//!
//! A folder that only one member has becomes one link. So a view has about as many links as there are
//! programs, libraries and headers, however many files its Python and R packages hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result, first_few};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::ModuleName;

use super::members::{Files, Member};
use super::search_paths::SearchPaths;
use crate::process;
use crate::publish::generation::is_for_interpreter;

/// For each path in the view, where its link leads.
pub type Links = BTreeMap<PathBuf, PathBuf>;

/// The records of the tools that have built the members.
pub const LEFT_OUT: [&str; 3] = [RECORDS, "easybuild", ".spack"];
/// How the names start of the papers that many packages have at their top, in capitals.
const PAPERS: [&str; 7] = [
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "COPYRIGHT",
    "NOTICE",
    "AUTHORS",
];
/// Only links that lead in a circle make shared folders this deep.
const MAX_DEPTH: usize = 40;
const SHOWN_CLASHES: usize = 10;

/// A member that has something at one path.
pub type Holder<'a> = (&'a str, &'a Files);

#[derive(Default)]
struct Merger {
    links: Links,
    clashes: BTreeSet<String>,
    /// The folders that have to be real ones.
    unfolded: BTreeSet<PathBuf>,
}

pub fn merge(owner: &ModuleName, members: &[Member], paths: &SearchPaths) -> Result<Links> {
    let mut merger = Merger::default();
    merger.clashes.extend(paths.clashes.iter().cloned());
    for searched in &paths.folders {
        // R resolves a link to a whole library, and would then follow it to a later build.
        if searched.place != searched.inner || is_for_interpreter(searched.variable) {
            merger
                .unfolded
                .extend(searched.place.ancestors().map(Into::into));
        }
    }
    let holders = Vec::from_iter(members.iter().rev().filter_map(Member::holder));
    merger.folder(Path::new(""), Path::new(""), &holders)?;
    for own in paths.folders.iter().filter(|one| one.place != one.inner) {
        merger.folder(&own.place, &own.inner, &own.holders)?;
    }
    if merger.clashes.is_empty() {
        return Ok(merger.links);
    }
    Err(Error::failure(format!(
        "the packages in the view of {owner} have files that clash"
    ))
    .details(first_few(&Vec::from_iter(merger.clashes), SHOWN_CLASHES))
    .help("have `build.post-install` remove one of each pair, or set `module.view = false`"))
}

/// Whether any package's file at that path will do, because nothing runs by it.
pub fn is_dispensable(inner: &Path) -> bool {
    let path = inner.to_string_lossy().to_uppercase();
    (!path.contains('/') && PAPERS.iter().any(|start| path.starts_with(start)))
        || (path.contains("__PYCACHE__/") && path.ends_with(".PYC"))
        || inner.ends_with("info/dir")
        || inner.ends_with("perllocal.pod")
}

/// Whether it is one of the files that each virtual environment has, and that the topmost then stands for.
fn is_of_python_layer(inner: &Path, files: &Files) -> bool {
    let starts = [
        "pyvenv.cfg",
        "requirements.lock",
        "activate",
        "Activate",
        "python",
        "pip",
        "setuptools-",
        "native-layer.pth",
    ];
    let is_usual = |name: Option<&OsStr>| {
        let name = name.unwrap_or_default().to_string_lossy();
        starts.iter().any(|start| name.starts_with(start))
    };
    let is_record = inner.ends_with("RECORD") && is_usual(files::parent(inner).file_name());
    (is_usual(inner.file_name()) || is_record) && files.at.join("pyvenv.cfg").exists()
}

impl Merger {
    /// Gives the view's folder at `place` what the holders have in `inner`.
    fn folder(&mut self, place: &Path, inner: &Path, holders: &[Holder]) -> Result<()> {
        process::check_signal()?;
        let mut by_name = BTreeMap::<OsString, Vec<Holder>>::new();
        for &(label, files) in holders {
            let folder = files.at.join(inner);
            if inner.iter().count() > MAX_DEPTH {
                let fault = format!("{} is more than {MAX_DEPTH} folders deep", folder.display());
                return Err(Error::failure(fault)
                    .help(format!("remove the link in {label} that leads in a circle")));
            }
            for entry in fs::read_dir(&folder).on("read", &folder)? {
                let name = entry.on("read", &folder)?.file_name();
                by_name.entry(name).or_default().push((label, files));
            }
        }
        by_name.retain(|name, _| inner != "" || !LEFT_OUT.iter().any(|left_out| name == left_out));
        (by_name.iter())
            .try_for_each(|(name, holders)| self.entry(place.join(name), inner.join(name), holders))
    }

    fn entry(&mut self, place: PathBuf, inner: PathBuf, holders: &[Holder]) -> Result<()> {
        let [(first_label, first), others @ ..] = holders else {
            return Ok(());
        };
        let found = |files: &Files| files.at.join(&inner);
        let real = |files: &Files| found(files).canonicalize().ok();
        let mut others = others.to_vec();
        others.retain(|(_, files)| real(files).is_none_or(|path| Some(path) != real(first)));
        let is_merged = !others.is_empty() || self.unfolded.contains(&place);
        if is_merged && holders.iter().all(|(_, files)| found(files).is_dir()) {
            return self.folder(&place, &inner, holders);
        }
        let sum = |files: &Files| {
            (found(files).is_file()).then(|| files::sha256_of_file(&found(files)).ok())?
        };
        let differs = |files: &Files| sum(files).is_none_or(|one| Some(one) != sum(first));
        for (label, files) in others {
            let are_layers = is_of_python_layer(&inner, files) && is_of_python_layer(&inner, first);
            if !is_dispensable(&inner) && !are_layers && differs(files) {
                self.clashes.insert(format!(
                    "{label} and {first_label} both have {}",
                    inner.display()
                ));
            }
        }
        self.links.insert(place, first.linked.join(&inner));
        Ok(())
    }
}
