//! From a checked install to its users: now, after a verification job, or with its group.

mod group;
mod library_paths;

pub use group::{
    GroupLocks, publish_group, publish_groups, stage_earlier_builds, take_up_earlier_build,
};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::Receipt;
use rbuild_plan::plan::{Instructions, Release};
use rbuild_plan::tree::Candidate;

use self::library_paths::Renaming;
use super::Outcome;
use super::author::{finish_modules, move_modules};
use super::make::author_of;
use super::outcome::on_wait;
use super::turn::installs_in_use;
use super::work::Work;
use crate::publish::view::{self, Changed, Views};
use crate::publish::{Drift, Manifest, Transaction};
use crate::verify::dependents::{Change, Coming};

/// Refuses an install that would break a view or another install if it were published now. No build
/// can start to use the old install after this.
pub fn clear_the_way(work: &Work, transaction: &Transaction, receipt: &Receipt) -> Result<()> {
    if work.item().release != Release::Now {
        return Ok(());
    }
    view::check(work.plan.tree, &[changed(work, receipt)])?;
    if !work.is_rebuild() {
        return Ok(());
    }
    transaction.exclude_users()?;
    let Instructions { module, prefix, .. } = &work.instructions;
    let coming = Coming {
        files: prefix,
        receipt: Some(receipt),
    };
    Change::new(work.plan.tree, [(module, Some(coming))])
        .check(work.plan.site(), &work.plan.leaving)
}

pub fn release(
    work: &Work,
    transaction: Transaction,
    receipt: Receipt,
    outcome: &mut Outcome,
) -> Result<()> {
    let Instructions { module, prefix, .. } = &work.instructions;
    if work.item().task.installs() && !work.is_rebuild() && !work.item().requested {
        files::write_unsynced(&work.plan.tree.dependency_mark(module), "format 1\n")?;
    }
    let prefix = prefix.clone();
    match work.item().release {
        Release::Now => publish(work, transaction, receipt),
        Release::AfterJob => transaction.hold_back(&Candidate {
            prefix,
            receipt,
            published: None,
        }),
        Release::WithGroup(_) => {
            outcome.is_held = true;
            let published = Some(as_published_with_group(work, receipt.clone())?.into());
            group::stage_modules(work.plan, &receipt)?;
            transaction.hold_back(&Candidate {
                prefix,
                receipt,
                published,
            })
        }
    }
}

/// Comes after [`clear_the_way`].
fn publish(work: &Work, transaction: Transaction, receipt: Receipt) -> Result<()> {
    let interim_modules = if work.is_rebuild() {
        receipt.modules.clone()
    } else {
        Vec::new()
    };
    let mut receipt = as_published(work, receipt)?;
    finish_modules(work, &mut receipt)?;
    let views = views_with(work, &receipt)?;
    keep_edited_modules(work, &transaction, &receipt)?;
    let (tree, Instructions { module, prefix, .. }) = (work.plan.tree, &work.instructions);
    if work.is_rebuild() && !transaction.will_lack_its_path()? {
        Renaming::for_users(tree, prefix).apply(&tree.candidate_record(module))?;
    }
    transaction.commit(
        &work.instructions.prefix,
        &receipt,
        &interim_modules,
        &views,
    )
}

fn changed<'a>(work: &'a Work, receipt: &'a Receipt) -> Changed<'a> {
    Changed {
        module: &work.instructions.module,
        files: &work.instructions.prefix,
        receipt: Some(receipt),
    }
}

/// The views that hold the package, as they will be with this receipt.
pub fn views_with(work: &Work, receipt: &Receipt) -> Result<Views> {
    let on_wait = on_wait(work.run.observer, work.id);
    let changed = [changed(work, receipt)];
    Views::prepare(work.plan.tree, &changed, &on_wait)
}

pub fn keep_edited_modules(
    work: &Work,
    transaction: &Transaction,
    receipt: &Receipt,
) -> Result<()> {
    for copy in transaction.keep_edited_modules(&receipt.modules)? {
        work.warn(&format!(
            "its module was not as rbuild wrote it, and is kept as {}",
            copy.display()
        ));
    }
    Ok(())
}

/// The receipt of a rebuild names its own prefix until now, and from now on the install's path.
fn as_published(work: &Work, mut receipt: Receipt) -> Result<Receipt> {
    if work.is_rebuild() {
        author_of(&receipt.spec).move_to_install_path(work, &mut receipt)?;
        warn_of_sites_files(work);
    }
    Ok(receipt)
}

/// The members below it will be at their install paths by then, too.
fn as_published_with_group(work: &Work, receipt: Receipt) -> Result<Receipt> {
    let mut receipt = as_published(work, receipt)?;
    for (id, module) in installs_in_use(work.plan, work.id) {
        if work.plan.items[id].release.group().is_some()
            && let Some(held_at) = work
                .run
                .provided(id)
                .ok()
                .and_then(|provided| provided.root)
        {
            move_modules(&mut receipt, &held_at, &work.plan.tree.prefix(&module));
        }
    }
    finish_modules(work, &mut receipt).map(|()| receipt)
}

/// A site's files are not carried over, because the new install may be meant to differ there too.
fn warn_of_sites_files(work: &Work) {
    let old = work.install_path();
    if !Receipt::path(&old).exists() {
        return;
    }
    let mut changes = Manifest::drift(&old, &[]).unwrap_or_default();
    changes.retain(|change| !matches!(change, Drift::Missing(_)));
    let place = work.plan.tree.previous(&work.instructions.module);
    work.warn_of_files(
        &format!(
            "the old install has files of the site's own, which stay in {}",
            place.display()
        ),
        &Vec::from_iter(changes.iter().map(ToString::to_string)),
    );
}
