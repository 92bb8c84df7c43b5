//! Putting one install in the place of another, so that one step commits and all others change
//! nothing for users.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_plan::tree::{Journal, Swap, Tree, Way};

use super::links::is_link_to;
use super::modules::draft_module;
use super::presence::unique_name;
use super::{Transaction, bridge, disposal};

impl Transaction<'_> {
    fn at(&self, purpose: &str) -> PathBuf {
        self.tree.beside(self.module, purpose)
    }

    /// `coming` is a rebuild's prefix or the previous install. `detours` are a rebuild's modules with
    /// its own prefix in place of the install's path. One that `is_in_place` keeps its folder, and
    /// the install's path becomes a link to that.
    pub(super) fn swap(
        &self,
        coming: &Path,
        detours: &[ModuleFile],
        is_in_place: bool,
    ) -> Result<()> {
        let (tree, module, prefix) = (self.tree, self.module, &self.prefix);
        let fresh_name = || Tree::build_name(&unique_name());
        let way = match tree.linked_build(module)? {
            Some(outgoing) => Way::Relink { outgoing },
            None if !is_in_place && prefix.exists() && self.can_exchange()? => Way::Exchange,
            None => Way::MoveAndLink { outgoing: fresh_name() },
        };
        let modules = self.hand_over_modules(coming)?;
        let (built_in, incoming) = match Tree::purpose_of(module, coming) {
            Some(own) if is_in_place => (None, own),
            built_in => (built_in, fresh_name()),
        };
        let swap = Swap { built_in, incoming, way, is_in_place, modules };
        let incoming = self.at(&swap.incoming);
        bridge::mark(tree, coming, &swap.incoming)?;
        self.write_journal(&Journal::Swap(swap.clone()))?;
        files::rename(coming, &incoming)?;

        bridge::open(tree, prefix, &swap.modules)?;
        if swap.built_in.is_some() {
            let has_detour = matches!(swap.way, Way::MoveAndLink { .. });
            self.link(coming, if has_detour { &incoming } else { prefix })?;
        }
        self.check_lock()?;
        match &swap.way {
            Way::Exchange => {
                files::exchange(&incoming, prefix).and_then(|()| files::sync(files::parent(prefix)))
            }
            Way::Relink { .. } => self.link(prefix, &incoming),
            Way::MoveAndLink { outgoing } => {
                self.move_and_link(prefix, &self.at(outgoing), &incoming, || {
                    // The install's path will be missing for a moment, so the modules first do without it.
                    detours.iter().filter(|own| !own.is_alias).try_for_each(|detour| {
                        let path = tree.module_path(detour);
                        files::commit(draft_module(tree, &path, &detour.text)?, &path)
                    })
                })
            }
        }
    }

    /// Gives each install the texts of the modules that differ between them, and returns those modules.
    fn hand_over_modules(&self, coming: &Path) -> Result<Vec<ModuleFile>> {
        let (tree, receipt) = (self.tree, Receipt::read(coming)?);
        let is_foreign = receipt.is_none();
        let known = if is_foreign { tree.receipt(self.module)? } else { receipt };
        let mut modules = known.map(|receipt| receipt.modules).unwrap_or_default();
        let is_there =
            |own: &ModuleFile| fs::read(tree.module_path(own)).is_ok_and(|text| own.is_in(&text));
        modules.retain(|own| !own.is_alias && (is_foreign || !is_there(own)));
        // Another tool's install has had its texts since it was replaced.
        if !is_foreign {
            let texts = Vec::from_iter(modules.iter().map(|own| (own, own.text.clone().into())));
            bridge::keep(tree, coming, &texts)?;
        }
        if self.prefix.exists() {
            bridge::keep_current(tree, &self.prefix, &modules)?;
        }
        Ok(modules)
    }

    /// Tidies up around whichever install is live. Returns whether that is the new one.
    pub(super) fn settle_swap(&self, swap: &Swap) -> Result<bool> {
        let (tree, module, prefix) = (self.tree, self.module, &self.prefix);
        let (incoming, previous) = (self.at(&swap.incoming), tree.previous(module));
        let built_in = swap.built_in.as_deref().map(|purpose| self.at(purpose));
        let has_detour = built_in.as_ref().is_some_and(|path| path.is_symlink());
        if let Way::MoveAndLink { outgoing } = &swap.way
            && files::must_exist(&incoming)?
            && (has_detour || !files::must_exist(prefix)?)
        {
            self.move_and_link(prefix, &self.at(outgoing), &incoming, || Ok(()))?;
        }
        if let Some(path) = built_in.as_ref().filter(|_| has_detour) {
            self.link(path, prefix)?;
        }
        bridge::close(tree, prefix, &swap.modules)?;

        if !bridge::has_mark(prefix, &swap.incoming)? {
            if built_in.is_none() && !swap.is_in_place && files::must_exist(&incoming)? {
                files::rename(&incoming, &previous)?;
            }
            return Ok(false);
        }
        let outgoing = match &swap.way {
            Way::Exchange => incoming,
            Way::Relink { outgoing } | Way::MoveAndLink { outgoing } => self.at(outgoing),
        };
        let has_files = !is_link_to(&outgoing, prefix) && files::must_exist(&outgoing)?;
        if has_files && is_link_to(&previous, prefix) {
            files::remove(&previous)?;
        } else if has_files {
            disposal::discard(tree, module, &previous)?;
        }
        match swap.way {
            // Programs that resolve links have learnt that folder's name.
            Way::Relink { .. } => self.move_and_link(&outgoing, &previous, prefix, || Ok(()))?,
            _ if has_files => files::rename(&outgoing, &previous)?,
            _ => {}
        }
        Ok(true)
    }
}
