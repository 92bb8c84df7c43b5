//! A copy of an install that lacks only extensions or its last rounds, so that a later run adds just those.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::receipt::Inputs;
use rbuild_model::spec::{PartId, Spec};
use rbuild_plan::plan::{Instructions, Step, extension_inputs, is_extension_input};
use serde::{Deserialize, Serialize};

use super::ResumePoint;
use crate::build::folder::BuildFolder;
use crate::build::sources::Sources;
use crate::build::work::Work;
use crate::fetch::Fetched;

/// What a running build has put in its prefix.
#[derive(Default)]
pub struct Progress {
    /// How many rounds came before the one that is at work, or that was the last.
    pub rounds: usize,
    /// The installed extensions, by their names among the package's inputs.
    pub extensions: BTreeSet<String>,
}

/// What is known of a copy that lacks only extensions.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeptCopy {
    /// The prefix that its files name.
    #[serde(default)]
    pub prefix: PathBuf,
    /// The inputs of the package, and of the extensions that the copy has.
    pub(super) inputs: Inputs,
    /// The sums of their sources.
    pub(super) sources: Vec<String>,
    /// The extension that failed, which may have left files.
    pub(super) failed: Option<String>,
    /// Whether the package's `post-install` has been through it.
    pub(super) is_finished: bool,
}

/// Why more extensions cannot make of a copy what a whole build would give.
#[derive(Debug)]
pub enum Obstacle {
    ChangedInput(String),
    NoExtensions,
    BuiltInPrefix,
    SeveralSets,
    ChangedSource,
    FailedExtensionIsGone,
    PostInstallHasRun,
    /// This extension is built in the package's own sources.
    ExtensionWithoutSource(String),
    /// This file names the old prefix in a way that cannot be changed.
    OldPrefixIn(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ChangedInput(name) => write!(f, "this input has changed: {name}"),
            Self::NoExtensions => write!(f, "it has no extensions"),
            Self::BuiltInPrefix => write!(f, "it is built in its prefix"),
            Self::SeveralSets => write!(f, "it is built with several sets of dependencies"),
            Self::ChangedSource => write!(f, "a source has changed"),
            Self::FailedExtensionIsGone => {
                write!(f, "an extension that failed is no longer listed")
            }
            Self::PostInstallHasRun => write!(f, "its post-install step has to see all extensions"),
            Self::ExtensionWithoutSource(input) => {
                write!(f, "the {input} has no source of its own")
            }
            Self::OldPrefixIn(file) => write!(f, "the old prefix is compiled into {file}"),
        }
    }
}

impl KeptCopy {
    pub(super) fn fits(&self, instructions: &Instructions, sources: &[Fetched]) -> bool {
        self.prefix == instructions.prefix
            && self.obstacle(instructions).is_none()
            && self.has_same_sources(sources)
    }

    pub(super) fn has_same_sources(&self, now: &[Fetched]) -> bool {
        let is_fetched = |sum: &String| now.iter().any(|source| source.sha256 == *sum);
        self.sources.iter().all(is_fetched)
    }

    /// The extensions that the copy has, by their names among the package's inputs.
    pub(super) fn extensions(&self) -> BTreeSet<String> {
        let names = self.inputs.0.keys();
        names
            .filter(|name| is_extension_input(name))
            .cloned()
            .collect()
    }

    /// As far as that can be told before the sources are fetched.
    pub(super) fn obstacle(&self, instructions: &Instructions) -> Option<Obstacle> {
        let Instructions { spec, plan, id, .. } = instructions;
        let Inputs(then) = &self.inputs;
        let Inputs(now) = &plan.items[*id].inputs;
        let mut names = then
            .keys()
            .chain(now.keys().filter(|name| !is_extension_input(name)));
        if let Some(changed) = names.find(|name| then.get(*name) != now.get(*name)) {
            return Some(Obstacle::ChangedInput(changed.clone()));
        }
        let is_listed = |name: &String| spec.extensions.iter().any(|part| part.true_name() == name);
        let obstacles = [
            (spec.extensions.is_empty(), Obstacle::NoExtensions),
            (spec.build.in_prefix == Some(true), Obstacle::BuiltInPrefix),
            (
                !spec.build.dependency_sets.is_empty(),
                Obstacle::SeveralSets,
            ),
            (
                !self.failed.iter().all(is_listed),
                Obstacle::FailedExtensionIsGone,
            ),
            (
                self.is_finished && has_post_install(spec),
                Obstacle::PostInstallHasRun,
            ),
        ];
        obstacles
            .into_iter()
            .find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }
}

fn has_post_install(spec: &Spec) -> bool {
    !spec.build.post_install.is_empty() || spec.patches.iter().any(|patch| patch.after_install)
}

fn place_of_copy(work: &Work) -> PathBuf {
    work.instructions.folder.join("kept")
}

/// Forgets the copy that the build folder has, and returns the empty place for the next.
pub(super) fn clear_place(work: &Work, state: &mut ResumePoint) -> Result<PathBuf> {
    state.kept = None;
    state.kept_rounds = 0;
    state.save(&work.instructions.folder)?;
    let place = place_of_copy(work);
    files::remove(&place)?;
    Ok(place)
}

fn copy_prefix(work: &Work, state: &mut ResumePoint) -> Result<()> {
    let place = clear_place(work, state)?;
    // The tests of what is copied do not run again, whatever the next run is told.
    state.tests_skipped |= work.switches().skip_tests;
    files::copy(&work.instructions.prefix, &place)?;
    files::remove(&place.join(RECORDS))
}

/// Copies what a failed build has installed, if a later run can go on from that.
pub fn keep_progress(
    work: &Work,
    state: &mut ResumePoint,
    sources: &Sources,
    progress: &Progress,
) -> Result<()> {
    let instructions @ Instructions { spec, .. } = &work.instructions;
    if spec.build.in_prefix == Some(true) || !spec.build.dependency_sets.is_empty() {
        return Ok(());
    }
    if !spec.extensions.is_empty() && matches!(state.step, Step::Extensions | Step::Check) {
        copy_prefix(work, state)?;
        state.kept = Some(describe_copy(
            work,
            sources,
            progress,
            state.step == Step::Check,
        ));
        return Ok(());
    }
    // What a post-install command has changed is no good start for the last round.
    let is_spoiled = matches!(state.step, Step::Install | Step::Check)
        && has_post_install(spec)
        && progress.rounds + 1 == instructions.rounds();
    if progress.rounds > state.kept_rounds && state.kept.is_none() && !is_spoiled {
        copy_prefix(work, state)?;
        state.kept_rounds = progress.rounds;
    }
    Ok(())
}

fn describe_copy(
    work: &Work,
    sources: &Sources,
    progress: &Progress,
    is_finished: bool,
) -> KeptCopy {
    let Instructions { spec, prefix, .. } = &work.instructions;
    let mut inputs = work.item().inputs.clone();
    inputs
        .0
        .retain(|name, _| !is_extension_input(name) || progress.extensions.contains(name));

    let extensions = spec.extension_ids().zip(extension_inputs(spec));
    let (installed, missing): (Vec<_>, Vec<_>) =
        extensions.partition(|(_, input)| progress.extensions.contains(input));
    let installed = installed.into_iter().map(|(part, _)| part);
    let parts = [PartId::Main]
        .into_iter()
        .chain(spec.component_ids())
        .chain(installed);
    KeptCopy {
        prefix: prefix.clone(),
        inputs,
        sources: parts
            .flat_map(|part| sources.of(part))
            .map(|source| source.sha256.clone())
            .collect(),
        failed: missing
            .first()
            .map(|&(part, _)| spec.part(part).true_name().into()),
        is_finished,
    }
}

/// Fills the prefix with what the rounds of an earlier run have installed, if there is a copy of that.
pub fn restore_rounds(work: &Work, state: &ResumePoint) -> Result<()> {
    if state.kept_rounds > 0 {
        files::copy(&place_of_copy(work), &work.instructions.prefix)?;
    }
    Ok(())
}

/// Fills the prefix with the copy that lacks only extensions, if there is one.
pub fn restore_extensions(
    work: &Work,
    folder: &BuildFolder,
    progress: &mut Progress,
) -> Result<()> {
    let Some(kept) = &folder.state.kept else {
        return Ok(());
    };
    files::copy(&place_of_copy(work), &work.instructions.prefix)?;
    progress.extensions = kept.extensions();
    let listed = work.instructions.spec.extensions.len();
    folder.shell.notify(&format!(
        "{} of its {listed} extensions are kept",
        progress.extensions.len()
    ))
}
