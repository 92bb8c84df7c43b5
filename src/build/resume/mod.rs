//! How much of an earlier build still holds.
//!
//! [`decide`] is the whole decision, and touches no file. [`take_up`] reads what that needs, and
//! makes the build folder fit the answer.

mod checkouts;
mod edits;
pub mod kept;
pub mod skip;
mod state;

pub use checkouts::naming_originals;
pub use edits::remove_build_folder;
pub use state::{Finished, ResumePoint};

use rbuild_model::error::{Result, count};
use rbuild_model::files;
use rbuild_model::spec::Source;

use super::commands::Log;
use super::work::Work;
use crate::fetch::Fetched;
use checkouts::{Checkout, UnsafeChange};

/// When a build folder is used again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    AfterFailure,
    /// For `rbuild develop`, also after a success and with changed sources.
    Always,
}

/// What is true of the build that is about to start.
struct Now<'a> {
    is_fresh: bool,
    /// A hash of all that finished steps depend on.
    identity: &'a str,
    /// Whether more extensions can make a whole install of the earlier build's kept copy.
    kept_copy_fits: bool,
    checkouts: &'a [Checkout],
    /// The recipe's patches, and its commands before the configure and build steps.
    recipes_edits: &'a [String],
}

#[derive(Debug, PartialEq, Eq)]
enum Decision {
    Resume { with_kept_copy: bool },
    StartOver(Reason),
}

#[derive(Debug, PartialEq, Eq)]
enum Reason {
    Asked,
    /// The earlier build may have left files that look finished and are not.
    Interrupted,
    /// Its inputs were others, or it had finished nothing.
    NothingHolds,
    Checkout(UnsafeChange),
}

fn decide(earlier: &ResumePoint, now: &Now) -> Decision {
    let with_kept_copy = earlier.kept.is_some() && now.kept_copy_fits;
    let has_progress = !earlier.finished.is_empty() || earlier.kept_rounds > 0;
    let progress_holds = has_progress && earlier.identity == now.identity;
    if now.is_fresh {
        Decision::StartOver(Reason::Asked)
    } else if earlier.running_in.is_some() {
        Decision::StartOver(Reason::Interrupted)
    } else if !with_kept_copy && !progress_holds {
        Decision::StartOver(Reason::NothingHolds)
    } else if let Some(change) =
        checkouts::unsafe_change(&earlier.checkouts, now.checkouts, now.recipes_edits)
    {
        Decision::StartOver(Reason::Checkout(change))
    } else {
        Decision::Resume { with_kept_copy }
    }
}

/// The state to go on from. Unless an earlier build holds, the build folder is gone after this.
pub fn take_up(work: &Work, sources: &[Fetched], reuse: Reuse) -> Result<ResumePoint> {
    let instructions = &work.instructions;
    let folder = &instructions.folder;
    let identity = identity_of_build(work, sources, reuse);
    let (checkouts, recipes_edits) = match reuse {
        Reuse::Always => (
            checkouts::survey(instructions, sources)?,
            checkouts::recipes_edits(instructions),
        ),
        Reuse::AfterFailure => Default::default(),
    };
    let Some(mut earlier) = ResumePoint::read(folder)? else {
        return start_over(work, identity, checkouts);
    };
    checkouts::forget_archives(instructions, &earlier.checkouts, sources);

    let now = Now {
        is_fresh: work.switches().fresh,
        identity: &identity,
        kept_copy_fits: earlier
            .kept
            .as_ref()
            .is_some_and(|kept| kept.fits(instructions, sources)),
        checkouts: &checkouts,
        recipes_edits: &recipes_edits,
    };
    match decide(&earlier, &now) {
        Decision::Resume { with_kept_copy } => {
            earlier.kept = earlier.kept.filter(|_| with_kept_copy)
        }
        Decision::StartOver(reason) => {
            tell(work, &reason);
            return start_over(work, identity, checkouts);
        }
    }

    let known_edits = earlier.edited.clone();
    earlier.note_edits(folder)?;
    // Later passes unpack the sources again, and a checkout's files go over their copies.
    let has_later_passes = instructions.rounds() > 1
        || instructions.sets().count() > 1
        || instructions.spec.parts().count() > 1;
    if has_later_passes || reuse == Reuse::Always {
        edits::set_aside(
            folder,
            &(&earlier.edited - &known_edits),
            instructions.settings().sharing,
        )?;
    }
    if reuse == Reuse::Always {
        let changed = count(
            checkouts::catch_up(&mut earlier, &checkouts)?,
            "changed file",
        );
        work.notice(&format!("updating its build folder with {changed}"));
        files::remove(&Log::path_in(folder))?;
    }
    Ok(ResumePoint {
        identity,
        checkouts,
        ..earlier
    })
}

fn tell(work: &Work, reason: &Reason) {
    match reason {
        Reason::Asked | Reason::NothingHolds => {}
        Reason::Interrupted => {
            work.notice("the earlier build was killed or ran out of space, so it starts over")
        }
        Reason::Checkout(change) => work.notice(&format!("compiling all of it, because {change}")),
    }
}

fn start_over(work: &Work, identity: String, checkouts: Vec<Checkout>) -> Result<ResumePoint> {
    let folder = &work.instructions.folder;
    let state = ResumePoint {
        identity,
        checkouts,
        folder: folder.into(),
        ..ResumePoint::default()
    };
    let had_state = ResumePoint::path(folder).exists();
    let sharing = work.instructions.settings().sharing;
    remove_build_folder(folder, sharing)?;
    if had_state {
        sharing.for_administrators().create_folder(folder)?;
        // After a crash of the host, the earlier state must not come back.
        state.save_for_good(folder)?;
    }
    Ok(state)
}

/// A checkout under development is tracked file by file, so its content stays out of this.
fn identity_of_build(work: &Work, sources: &[Fetched], reuse: Reuse) -> String {
    let stated = &work.instructions.spec.sources;
    let mut inputs = work.item().inputs.clone();
    let mut used = Vec::from_iter(
        sources
            .iter()
            .map(|source| (&source.sha256, &source.prepare)),
    );
    if reuse == Reuse::Always {
        let mut in_step = stated.iter();
        used.retain(|_| !matches!(in_step.next(), Some(Source::Folder(_))));
        inputs.0.insert("sources".into(), format!("{stated:?}"));
    }
    let circumstances = work.plan.circumstances(work.id, &[]).hash();
    let prefix = &work.instructions.context.prefix;
    files::sha256(format!(
        "{} {circumstances} {used:?} {prefix}",
        inputs.hash()
    ))
}

#[cfg(test)]
mod tests {
    use rbuild_plan::plan::Step;

    use super::*;

    const SAME: Now = Now {
        is_fresh: false,
        identity: "same",
        kept_copy_fits: false,
        checkouts: &[],
        recipes_edits: &[],
    };

    fn configured() -> ResumePoint {
        let finished = [Step::Patch, Step::Configure].map(Finished::Step).into();
        ResumePoint {
            identity: "same".into(),
            finished,
            ..ResumePoint::default()
        }
    }

    #[test]
    fn finished_steps_hold_only_for_the_same_inputs() {
        assert_eq!(
            decide(&configured(), &SAME),
            Decision::Resume {
                with_kept_copy: false
            }
        );
        let changed = Now {
            identity: "other",
            ..SAME
        };
        assert_eq!(
            decide(&configured(), &changed),
            Decision::StartOver(Reason::NothingHolds)
        );
    }

    #[test]
    fn a_build_that_never_ended_is_not_trusted() {
        let killed = ResumePoint {
            running_in: Some("a host".into()),
            ..configured()
        };
        assert_eq!(
            decide(&killed, &SAME),
            Decision::StartOver(Reason::Interrupted)
        );
        assert_eq!(
            decide(
                &killed,
                &Now {
                    is_fresh: true,
                    ..SAME
                }
            ),
            Decision::StartOver(Reason::Asked)
        );
    }
}
