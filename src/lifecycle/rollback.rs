//! Going back to the install before the last rebuild, together with all that was published with it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::receipt::Receipt;
use rbuild_model::spec::ModuleName;
use rbuild_plan::recipe::Site;
use rbuild_plan::tree::Tree;

use crate::publish::view::{self, Changed, Views};
use crate::publish::{self, Drift, Manifest, OnWait, Replacement, Transaction};
use crate::verify::dependents::{Change, Coming};

const SHOWN_FAULTS: usize = 10;

/// What a package goes back to.
pub enum Earlier {
    Install(Box<Receipt>),
    InstallOfAnotherTool,
    /// Its group had brought it.
    Nothing,
}

impl Earlier {
    pub fn receipt(&self) -> Option<&Receipt> {
        match self {
            Self::Install(receipt) => Some(receipt),
            Self::InstallOfAnotherTool | Self::Nothing => None,
        }
    }
}

/// The last build that was published for a package.
struct LastRebuild {
    receipt: Receipt,
    /// False once it has been rolled back.
    is_live: bool,
}

impl LastRebuild {
    fn of(tree: &Tree, module: &ModuleName) -> Option<Self> {
        let live = tree.receipt(module).ok()?.map(|receipt| Self {
            receipt,
            is_live: true,
        });
        let previous = tree.previous_receipt(module).ok()?.map(|receipt| Self {
            receipt,
            is_live: false,
        });
        let started = |one: &Self| one.receipt.run.map_or(0.0, |run| run.started);
        previous
            .into_iter()
            .chain(live)
            .max_by(|one, other| started(one).total_cmp(&started(other)))
    }

    /// The receipts of commit 4f1a0b1 name no group, but its members were built by one run.
    fn may_have_unnamed_group(&self) -> bool {
        self.receipt.request.is_none() && self.receipt.run.is_some()
    }
}

/// The package, and those that were published in one step with it and have not been changed since.
fn group_of(tree: &Tree, module: &ModuleName) -> BTreeSet<ModuleName> {
    let mut members = BTreeSet::from([module.clone()]);
    let last = LastRebuild::of(tree, module);
    let Some(last) =
        last.filter(|last| last.receipt.group.is_some() || last.may_have_unnamed_group())
    else {
        return members;
    };
    let others = tree
        .all_traces()
        .into_iter()
        .filter_map(|other| Some((LastRebuild::of(tree, &other)?, other)));
    let others = others.filter(|(other, _)| {
        other.is_live == last.is_live && other.receipt.group == last.receipt.group
    });
    if last.receipt.group.is_some() {
        members.extend(others.map(|(_, other)| other));
        return members;
    }
    let of_run = Vec::from_iter(others.filter(|(other, name)| {
        other.receipt.run == last.receipt.run && tree.previous(name).exists()
    }));
    loop {
        let known = members.len();
        for (other, name) in &of_run {
            let below = other
                .receipt
                .run_modules()
                .filter(|below| of_run.iter().any(|(_, name)| name == *below));
            let connected = Vec::from_iter(below.chain([name]).cloned());
            if connected.iter().any(|one| members.contains(one)) {
                members.extend(connected);
            }
        }
        if members.len() == known {
            return members;
        }
    }
}

fn earlier(tree: &Tree, module: &ModuleName, is_in_group: bool) -> Result<Earlier> {
    let folder = tree.previous(module);
    if let Some(receipt) = tree.previous_receipt(module)? {
        return Ok(Earlier::Install(receipt.into()));
    } else if publish::has_kept_modules(&folder) {
        return Ok(Earlier::InstallOfAnotherTool);
    }
    let was_new = tree
        .receipt(module)?
        .is_some_and(|live| live.was_new_in_group);
    if is_in_group && was_new {
        return Ok(Earlier::Nothing);
    }
    Err(Error::request(format!("{module} has no previous install"))
        .help("--rebuild keeps one, until `rbuild clean --generations`"))
}

/// What each package would go back to. It is an error unless all of that is whole, and breaks nothing.
pub fn plan(tree: &Tree, site: Site, module: &ModuleName) -> Result<BTreeMap<ModuleName, Earlier>> {
    plan_for(tree, site, module, &group_of(tree, module))
}

fn plan_for(
    tree: &Tree,
    site: Site,
    named: &ModuleName,
    members: &BTreeSet<ModuleName>,
) -> Result<BTreeMap<ModuleName, Earlier>> {
    earlier(tree, named, false)?;
    let all = members
        .iter()
        .map(|module| Ok((module.clone(), earlier(tree, module, true)?)));
    let all = all.collect::<Result<BTreeMap<_, _>>>()?;
    let folders = Vec::from_iter(all.keys().map(|module| tree.previous(module)));
    let coming = all.iter().zip(&folders).map(|((module, earlier), files)| {
        let exists = !matches!(earlier, Earlier::Nothing);
        (
            module,
            exists.then(|| Coming {
                files,
                receipt: earlier.receipt(),
            }),
        )
    });
    let change = Change::new(tree, coming);

    for (module, receipt) in all
        .iter()
        .filter_map(|(module, earlier)| Some((module, earlier.receipt()?)))
    {
        let mut faults = damage(tree, module, receipt)?;
        let lost = tree
            .lost_dependencies(receipt)
            .filter(|lost| !all.contains_key(lost));
        faults.extend(lost.map(|dependency| format!("its dependency {dependency} is gone")));
        faults.extend(change.unmet_needs(site, module));
        faults.truncate(SHOWN_FAULTS);
        if !faults.is_empty() {
            return Err(
                Error::failure(format!("the previous install of {module} cannot be used"))
                    .details(faults),
            );
        }
    }
    view::check(tree, &changes(&all, &folders))?;
    let help = "those need the install that is live now; roll them back or uninstall them first";
    change
        .check(site, &Default::default())
        .map(|()| all)
        .map_err(|error| error.help(help))
}

/// `folders` has the previous install of each. A package that goes is in no view that stays.
fn changes<'a>(all: &'a BTreeMap<ModuleName, Earlier>, folders: &'a [PathBuf]) -> Vec<Changed<'a>> {
    let staying =
        (all.iter().zip(folders)).filter(|((_, earlier), _)| !matches!(earlier, Earlier::Nothing));
    let changed = staying.map(|((module, earlier), files)| Changed {
        module,
        files,
        receipt: earlier.receipt(),
    });
    changed.collect()
}

/// What the site added, or edited while it was live, is no damage, and comes back with it.
fn damage(tree: &Tree, module: &ModuleName, previous: &Receipt) -> Result<Vec<String>> {
    let folder = tree.previous(module);
    let manifest = Manifest::read(&folder)?.unwrap_or_default();
    let no_longer_runs = |inner: &str| {
        manifest.is_program(inner.as_ref()) == Some(true)
            && folder
                .join(inner)
                .metadata()
                .is_ok_and(|found| found.mode() & 0o100 == 0)
    };
    let is_damage = |change: &&Drift| match change {
        Drift::Added(_) => false,
        Drift::Changed(path) => {
            publish::has_changed_since_swap(&folder, path) || no_longer_runs(path)
        }
        Drift::Missing(_) => true,
    };
    let drift = Manifest::drift(&folder, &previous.spec.sanity.volatile)?;
    Ok(drift
        .iter()
        .filter(is_damage)
        .map(ToString::to_string)
        .collect())
}

/// Also returns the copies of edited modules.
pub fn roll_back(
    tree: &Tree,
    site: Site,
    module: &ModuleName,
    on_wait: OnWait,
) -> Result<(BTreeMap<ModuleName, Earlier>, Vec<PathBuf>)> {
    // By name, so that two runs take their locks in the same order.
    let members = group_of(tree, module);
    let transactions = members
        .iter()
        .map(|member| Transaction::begin(tree, member, on_wait));
    let transactions = transactions.collect::<Result<Vec<_>>>()?;
    if group_of(tree, module) != members {
        return Err(
            Error::failure("another rbuild has changed its group meanwhile")
                .help("run this command again"),
        );
    }
    let mut needed = BTreeSet::new();
    for member in &members {
        needed.extend(
            tree.previous_receipt(member)?
                .iter()
                .flat_map(Receipt::run_modules)
                .cloned(),
        );
    }
    needed.retain(|dependency| {
        !members.contains(dependency) && matches!(tree.receipt(dependency), Ok(Some(_)))
    });
    let _in_use = publish::use_all(tree, &Vec::from_iter(needed), on_wait)?;
    transactions
        .iter()
        .try_for_each(Transaction::exclude_users)?;

    let all = plan_for(tree, site, module, &members)?;
    let folders = Vec::from_iter(all.keys().map(|member| tree.previous(member)));
    let views = Views::prepare(tree, &changes(&all, &folders), on_wait)?;
    let mut kept = Vec::new();
    let mut replacements = Vec::new();
    for (transaction, (member, earlier)) in transactions.iter().zip(&all) {
        kept.extend(
            transaction
                .keep_edited_modules(earlier.receipt().map_or(&[], |receipt| &receipt.modules))?,
        );
        let files = (!matches!(earlier, Earlier::Nothing)).then(|| tree.previous(member));
        replacements.push(Replacement {
            transaction,
            files,
            receipt: None,
        });
    }
    match &transactions[..] {
        [alone] => alone.roll_back(&views)?,
        _ => publish::replace_all(tree, &replacements, &views)?.or_fail()?,
    }
    Ok((all, kept))
}
