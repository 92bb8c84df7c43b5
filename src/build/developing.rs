//! `rbuild develop`: bringing a kept build folder up to date with a checkout.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Source;
use rbuild_model::spec::conventions::Unpacking;
use rbuild_plan::plan::{Instructions, Plan, Step};
use serde::{Deserialize, Serialize};

use super::{ResumePoint, Run};
use crate::fetch::{self, Fetched};

/// A folder source as it was copied into the build folder.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkout {
    archive: PathBuf,
    target: PathBuf,
    /// The kind, mode and content of each entry, by its path under `target`.
    entries: BTreeMap<String, String>,
}

/// What keeps a package's build folder from being used twice.
pub(super) fn obstacle(plan: &Plan, index: usize) -> Option<&'static str> {
    let spec = plan.items[index].spec()?;
    let has_rounds = plan
        .planned_instructions(index)
        .is_ok_and(|own| own.rounds() > 1 || !own.later_sets.is_empty());
    let all = [
        (spec.hand_over.is_some(), "another tool builds it"),
        (spec.parts().count() > 1, "it has components or extensions"),
        (spec.build.in_prefix == Some(true), "it is built in its prefix"),
        (super::has_resolver(plan, index), "pip builds it"),
        (has_rounds, "it is built in several rounds"),
    ];
    all.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

pub(super) fn keeps_folder(run: &Run, index: usize) -> bool {
    run.options.switches.develops
        && run.plan.items[index].requested
        && obstacle(run.plan, index).is_none()
}

type Entry<'a> = tar::Entry<'a, BufReader<File>>;

fn each_entry(
    archive: &Path,
    mut work: impl FnMut(String, &mut Entry) -> io::Result<()>,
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

/// Those of the package's sources that are folders.
pub(super) fn checkouts(instructions: &Instructions, sources: &[Fetched]) -> Result<Vec<Checkout>> {
    let mut all = Vec::new();
    for (source, fetched) in instructions.spec.sources.iter().zip(sources) {
        let Source::Folder(folder) = source else { continue };
        let into = folder.into.as_deref().unwrap_or_default();
        let target = match instructions.spec.conventions().unpacking {
            Unpacking::WithoutTopFolder => instructions.sources().join(into),
            Unpacking::AsArchived => {
                Path::new(&instructions.context.build_dir).join(into).join("top")
            }
        };
        let mut entries = BTreeMap::new();
        each_entry(&fetched.path, |name, entry| {
            let (header, mut content) = (entry.header(), files::Hashing::default());
            let kind =
                format!("{:?} {} {:?}", header.entry_type(), header.mode()?, entry.link_name()?);
            io::copy(entry, &mut content)?;
            entries.insert(name, files::sha256(kind + &content.sha256()));
            Ok(())
        })?;
        all.push(Checkout { archive: fetched.path.clone(), target, entries });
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

/// Why make could not be trusted with these changes.
pub(super) fn reason_to_start_over(
    instructions: &Instructions,
    then: &[Checkout],
    now: &[Checkout],
) -> Option<String> {
    let build = &instructions.spec.build;
    let patches = files::entries(&instructions.patch_folder()).into_iter().flat_map(std::fs::read);
    let mut recipe =
        Vec::from_iter(patches.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    recipe.extend(build.pre_configure.iter().chain(&build.pre_build).cloned());
    then.iter().zip(now).find_map(|(then, now)| {
        let gone = then.entries.keys().find(|name| !now.entries.contains_key(*name));
        gone.map(|name| format!("{name} is gone, and what was made of it must go too")).or_else(
            || {
                now.changed(then).find_map(|name| {
                    if [".ac", ".am", ".m4"].iter().any(|ending| name.ends_with(ending)) {
                        return Some(format!("{name} has changed"));
                    }
                    let is_edited = then.entries.contains_key(name)
                        && recipe.iter().any(|text| text.contains(file_name(name)));
                    is_edited.then(|| {
                        format!(
                            "{name} has changed, and the recipe patches it or runs a command on it"
                        )
                    })
                })
            },
        )
    })
}

impl ResumePoint {
    /// Copies what has changed, with the time of now, and returns how many entries that were.
    pub(super) fn catch_up(&mut self, now: &[Checkout]) -> Result<usize> {
        let (mut count, mut needs_configure) = (0, false);
        for (then, now) in self.checkouts.iter().zip(now) {
            let changed = std::collections::BTreeSet::from_iter(now.changed(then));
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
                let path = now.target.join(PathBuf::from_iter(entry.path()?.iter().skip(1)));
                files::remove(&path).map_err(io::Error::other)?;
                entry.set_preserve_mtime(false);
                entry.unpack(path).map(drop)
            })?;
        }
        let again =
            [Step::Build, Step::Test].into_iter().chain(needs_configure.then_some(Step::Configure));
        let again = Vec::from_iter(again.map(|step| step.to_string()));
        self.finished.retain(|done| !again.contains(done) && !done.starts_with("pre-build"));
        (self.flaky_tests, self.tests_failed, self.is_incremental) = (Vec::new(), false, true);
        Ok(count)
    }

    /// Each run packs the checkout anew, and those copies would fill the source path.
    pub(super) fn forget_archives_besides(&self, now: &[Fetched]) {
        for Checkout { archive, .. } in &self.checkouts {
            if now.iter().all(|own| own.path != *archive) && fetch::was_downloaded(archive) {
                let _ = fetch::forget_download(archive)
                    .map(|()| std::fs::remove_dir(files::parent(archive)));
            }
        }
    }
}
