//! Laying the files of a view's members together.
//!
//! A folder that only one member has becomes one link. So a view has about as many links as there are
//! programs, libraries and headers, however many files its Python and R packages hold.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result, first_few};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::ModuleName;

use super::members::{Files, Member};
use crate::process;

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
type Holder<'a> = (&'a str, &'a Files);

#[derive(Default)]
struct Merger {
    links: Links,
    clashes: Vec<String>,
}

pub fn merge(owner: &ModuleName, members: &[Member]) -> Result<Links> {
    let holders = members.iter().rev();
    let holders = holders.filter_map(|member| Some((&*member.label, member.files.as_ref()?)));
    let mut merger = Merger::default();
    merger.folder(Path::new(""), &Vec::from_iter(holders))?;
    if merger.clashes.is_empty() {
        return Ok(merger.links);
    }
    Err(Error::failure(format!(
        "the packages in the view of {owner} have files that clash"
    ))
    .details(first_few(&merger.clashes, SHOWN_CLASHES))
    .help("have `build.post-install` remove one of each pair, or set `module.view = false`"))
}

/// Whether any package's file at that path will do, because nothing runs by it.
fn is_dispensable(inner: &Path) -> bool {
    let path = inner.to_string_lossy().to_uppercase();
    (!path.contains('/') && PAPERS.iter().any(|start| path.starts_with(start)))
        || (path.contains("__PYCACHE__/") && path.ends_with(".PYC"))
        || inner.ends_with("info/dir")
        || inner.ends_with("perllocal.pod")
}

impl Merger {
    fn folder(&mut self, inner: &Path, holders: &[Holder]) -> Result<()> {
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
        (by_name.iter()).try_for_each(|(name, holders)| self.entry(inner.join(name), holders))
    }

    fn entry(&mut self, inner: PathBuf, holders: &[Holder]) -> Result<()> {
        let [(first_label, first), others @ ..] = holders else {
            return Ok(());
        };
        let place = |files: &Files| files.at.join(&inner);
        let real = |files: &Files| place(files).canonicalize().ok();
        let mut others = others.to_vec();
        others.retain(|(_, files)| real(files).is_none_or(|path| Some(path) != real(first)));
        if !others.is_empty() && holders.iter().all(|(_, files)| place(files).is_dir()) {
            return self.folder(&inner, holders);
        }
        let sum = |files: &Files| {
            (place(files).is_file()).then(|| files::sha256_of_file(&place(files)).ok())?
        };
        let differs = |files: &Files| sum(files).is_none_or(|one| Some(one) != sum(first));
        for (label, files) in others {
            if !is_dispensable(&inner) && differs(files) {
                self.clashes.push(format!(
                    "{label} and {first_label} both have {}",
                    inner.display()
                ));
            }
        }
        self.links.insert(inner.clone(), first.linked.join(&inner));
        Ok(())
    }
}
