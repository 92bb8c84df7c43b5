//! A copy of an install that lacks only extensions or its last rounds, so that a later run adds just those.

use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::{Inputs, RECORDS};
use rbuild_model::spec::Spec;
use rbuild_plan::plan::{Instructions, Step, extension_inputs, is_extension_input};
use serde::{Deserialize, Serialize};

use super::steps::Steps;
use crate::cache::{Move, names_of};
use crate::fetch::Fetched;

#[derive(Debug, Serialize, Deserialize)]
pub struct Kept {
    /// The one that its files name.
    #[serde(default)]
    pub prefix: PathBuf,
    /// Those of the package, and of the extensions that the copy has.
    inputs: Inputs,
    /// The sums of their sources.
    sources: Vec<String>,
    /// The extension that failed, which may have left files.
    failed: Option<String>,
    /// Whether the package's `post-install` has been through it.
    is_finished: bool,
}

fn has_ending(spec: &Spec) -> bool {
    !spec.build.post_install.is_empty() || spec.patches.iter().any(|patch| patch.after_install)
}

fn can_be_kept(spec: &Spec) -> bool {
    spec.build.in_prefix != Some(true) && spec.build.dependency_sets.is_empty()
}

impl Kept {
    /// Why more extensions cannot make of it what a whole build of `spec` would give.
    pub fn obstacle(&self, spec: &Spec, inputs: &Inputs, sources: &[Fetched]) -> Option<String> {
        let mut changed = (self.inputs.0.keys())
            .chain(inputs.0.keys().filter(|name| !is_extension_input(name)))
            .filter(|name| self.inputs.0.get(*name) != inputs.0.get(*name));
        let is_fetched = |sum: &String| sources.iter().any(|source| source.sha256 == *sum);
        let is_listed = |name: &String| spec.extensions.iter().any(|part| part.true_name() == name);
        let others = [
            (spec.extensions.is_empty(), "it has no extensions"),
            (spec.build.in_prefix == Some(true), "it is built in its prefix"),
            (
                !spec.build.dependency_sets.is_empty(),
                "it is built with several sets of dependencies",
            ),
            (!self.sources.iter().all(is_fetched), "a source has changed"),
            (!self.failed.iter().all(is_listed), "an extension that failed is no longer listed"),
            (
                self.is_finished && has_ending(spec),
                "its post-install step has to see all extensions",
            ),
        ];
        let other = others.into_iter().find_map(|(holds, reason)| holds.then(|| reason.into()));
        changed.next().map(|name| format!("this input has changed: {name}")).or(other)
    }
}

impl Steps<'_> {
    fn kept_copy(&self) -> PathBuf {
        self.instructions.folder.join("kept")
    }

    fn copy_aside(&mut self, files_at: &Path) -> Result<()> {
        (self.state.kept, self.state.kept_rounds) = (None, 0);
        self.state.save(&self.instructions.folder)?;
        files::remove(&self.kept_copy())?;
        files::copy(files_at, &self.kept_copy())?;
        files::remove(&self.kept_copy().join(RECORDS))
    }

    fn keep(&mut self, files_at: &Path, kept: Kept) -> Result<()> {
        self.copy_aside(files_at)?;
        self.state.kept = Some(kept);
        Ok(())
    }

    /// After a failure in a later round. What a post-install command has changed is no good start.
    pub(super) fn keep_rounds(&mut self) -> Result<()> {
        let Instructions { spec, prefix, .. } = self.instructions;
        let is_late =
            [Step::Install, Step::Check].iter().any(|step| self.state.step == step.to_string());
        let is_spoiled =
            is_late && has_ending(spec) && self.rounds_done + 1 == self.instructions.rounds();
        let is_wanted = self.state.kept.is_none() && can_be_kept(spec);
        if self.rounds_done > self.state.kept_rounds && is_wanted && !is_spoiled {
            self.copy_aside(prefix)?;
            self.state.kept_rounds = self.rounds_done;
        }
        Ok(())
    }

    /// Returns how many rounds need not run again.
    pub(super) fn restore_rounds(&self) -> Result<usize> {
        if self.state.kept_rounds > 0 {
            files::copy(&self.kept_copy(), &self.instructions.prefix)?;
        }
        Ok(self.state.kept_rounds)
    }

    /// For `--skip`.
    pub(super) fn keep_old_install(&mut self) -> Result<()> {
        let Instructions { spec, module, prefix, .. } = self.instructions;
        let Some(receipt) = self.run.plan.tree.receipt(module)? else { return Ok(()) };
        let sources = receipt.sources.into_iter().map(|source| source.sha256).collect();
        let kept = Kept {
            prefix: prefix.clone(),
            inputs: receipt.inputs,
            sources,
            failed: None,
            is_finished: true,
        };
        let mut missing = (extension_inputs(spec).into_iter().zip(&spec.extensions))
            .filter(|(name, _)| !kept.inputs.0.contains_key(name));
        let needs_build = missing.find(|(_, part)| part.sources.is_empty());
        let obstacle = kept
            .obstacle(spec, &self.run.plan.items[self.index].inputs, self.sources)
            .or(needs_build.map(|(name, _)| format!("the {name} has no source of its own")));
        let tree = self.run.plan.tree;
        let reason = match obstacle {
            Some(reason) => reason,
            None => {
                self.keep(&tree.folder(module)?, kept)?;
                if self.run.plan.settings.policy.is_read_only {
                    rbuild_model::sharing::make_writable(&self.kept_copy())?;
                }
                // The copy must not lead its programs to the old install.
                let from =
                    Vec::from_iter(tree.paths(module).iter().flat_map(|path| names_of(path)));
                let Err(error) = (Move { from: &from, to: prefix, prefix, harmless: &[] })
                    .apply(&self.kept_copy())
                else {
                    return Ok(());
                };
                crate::process::check_signal()?;
                self.state.kept = None;
                error.details.first().map_or(error.message.clone(), |file| {
                    format!("the old prefix is compiled into {file}")
                })
            }
        };
        self.notify(&format!("--skip builds all of it, because {reason}"))
    }

    /// After a failure among the extensions, or of the checks.
    pub(super) fn keep_extensions(&mut self) -> Result<()> {
        let Instructions { spec, prefix, .. } = self.instructions;
        let is_finished = self.state.step == Step::Check.to_string();
        if spec.extensions.is_empty()
            || !can_be_kept(spec)
            || !(is_finished || self.state.step == Step::Extensions.to_string())
        {
            return Ok(());
        }
        let mut inputs = self.run.plan.items[self.index].inputs.clone();
        inputs.0.retain(|name, _| !is_extension_input(name) || self.installed.contains(name));
        let (done, missing): (Vec<_>, Vec<_>) =
            (extension_inputs(spec).into_iter().zip(&spec.extensions))
                .partition(|(name, _)| self.installed.contains(name));
        let parts = spec.base_parts().chain(done.into_iter().map(|(_, part)| part));
        let sources =
            parts.flat_map(|part| self.fetched_for(part)).map(|source| source.sha256.clone());
        let failed = missing.first().map(|(_, part)| part.true_name().into());
        self.keep(
            prefix,
            Kept {
                prefix: prefix.clone(),
                inputs,
                sources: sources.collect(),
                failed,
                is_finished,
            },
        )
    }

    pub(super) fn restore_kept(&mut self) -> Result<()> {
        let Some(kept) = &self.state.kept else { return Ok(()) };
        files::copy(&self.kept_copy(), &self.instructions.prefix)?;
        self.installed =
            kept.inputs.0.keys().filter(|name| is_extension_input(name)).cloned().collect();
        let (there, all) = (self.installed.len(), self.instructions.spec.extensions.len());
        self.notify(&format!("{there} of its {all} extensions are kept"))
    }
}
