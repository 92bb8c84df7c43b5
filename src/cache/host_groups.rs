//! The trees of the other host groups as a cache. They are the site's own, and need no signature.

use std::path::Path;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_model::receipt::{Link, Receipt, RestoredFrom};
use rbuild_model::spec::Name;
use rbuild_plan::plan::ItemId;
use rbuild_plan::plan::Plan;
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::Need;
use rbuild_plan::tree::Tree;

use super::{INSTALL, Taken, names_of};
use crate::publish::Manifest;

/// An install that another host group has built from the same inputs.
pub struct SameBuild {
    pub host_group: Name,
    tree: Tree,
    receipt: Receipt,
}

impl SameBuild {
    /// Asked when the package's turn comes, because the other group may have only just built it.
    pub fn find(plan: &Plan, id: ItemId, needs_tests: bool) -> Option<Self> {
        let item = &plan.items[id];
        let spec = item.spec().filter(|_| plan.may_reuse_a_build(id))?;
        // The inputs name an external, and do not say where it is.
        let targets = |links: &[Link]| Vec::from_iter(links.iter().map(|link| link.target.clone()));
        let is_same = |receipt: &Receipt| {
            receipt.inputs == item.inputs
                && receipt.edited_sources.is_empty()
                && plan.is_same_build(id, receipt)
                && receipt.cpu == Some(plan.required_cpu(id).to_string())
                && targets(&receipt.dependencies) == targets(&plan.links(id, Need::Run))
                && !(receipt.tests_failed || (needs_tests && receipt.tests_skipped))
                && !receipt
                    .restored
                    .as_ref()
                    .is_some_and(|restored| restored.keeps_old_prefix)
        };
        let in_group = |other: Settings| {
            let tree = Tree::new(&other);
            let receipt = tree.receipt(&spec.module_name()).ok()?.filter(is_same)?;
            Some(Self {
                host_group: other.host_group?,
                tree,
                receipt,
            })
        };
        plan.settings
            .other_groups()
            .filter(|other| other.env == plan.settings.env)
            .find_map(in_group)
    }

    /// The copy is what is checked, so the other tree needs no lock.
    pub fn take(&self, into: &Path) -> Result<Taken<'_>> {
        let receipt = &self.receipt;
        let copy = into.join(INSTALL);
        files::copy(&self.tree.folder(&receipt.spec.module_name())?, &copy)?;
        let is_planned_one =
            Receipt::read(&copy)?.is_some_and(|copied| copied.inputs == receipt.inputs);
        if !is_planned_one || !Manifest::drift(&copy, &receipt.spec.sanity.volatile)?.is_empty() {
            return Err(Error::failure(
                "its files have changed since it was installed",
            ));
        }
        files::remove(&Receipt::path(&copy))?;
        let from = RestoredFrom::HostGroup {
            host_group: self.host_group.clone(),
        };
        Ok(Taken {
            receipt,
            roots: names_of(&self.tree.software),
            from,
        })
    }
}
