//! Putting one install in the place of another, so that one call on its path commits and all
//! others change nothing for users.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::files;
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::{ModuleFile, Receipt};
use rbuild_plan::tree::{Journal, Swap, SwapMethod, Tree};

use super::links::is_link_to;
use super::modules::draft_module;
use super::switch::{Replacement, fresh_name, replace_all};
use super::view::Views;
use super::{Transaction, bridge, disposal, generation};

impl Transaction<'_> {
    pub(super) fn at(&self, sibling: &Sibling) -> PathBuf {
        self.tree.beside(self.module, sibling)
    }

    /// `coming` is a rebuild's prefix, with its `receipt`, or the previous install. `interim_modules`
    /// are a rebuild's modules with its own prefix in place of the install's path.
    pub(super) fn replace_by(
        &self,
        coming: &Path,
        receipt: Option<&Receipt>,
        interim_modules: &[ModuleFile],
        views: &Views,
    ) -> Result<()> {
        let has_generation = |install: &Path| {
            Receipt::read(install)
                .is_ok_and(|found| found.is_some_and(|receipt| receipt.generation.is_some()))
        };
        // A generation's link has to follow its files, which takes a second name to lead through.
        let has_generations = has_generation(&self.prefix) || has_generation(coming);
        if !self.prefix.exists() || has_generations || views.changing().next().is_some() {
            let alone = Replacement {
                transaction: self,
                files: Some(coming.into()),
                receipt: receipt.cloned(),
            };
            return replace_all(self.tree, &[alone], views)?.or_fail();
        }
        if let Some(receipt) = receipt {
            receipt.write(coming)?;
            generation::open(self.tree, receipt, coming)?;
        }
        self.swap(coming, interim_modules)
            .and_then(|()| self.settle())
    }

    fn swap(&self, coming: &Path, interim_modules: &[ModuleFile]) -> Result<()> {
        let tree = self.tree;
        let module = self.module;
        let prefix = &self.prefix;
        let method = match tree.linked_build(module)? {
            Some(outgoing) => SwapMethod::Relink { outgoing },
            None if self.can_exchange()? => SwapMethod::Exchange,
            None => SwapMethod::MoveAndLink {
                outgoing: fresh_name(),
            },
        };
        let swap = Swap {
            built_in: Tree::build_tag(module, coming).map(Sibling::Build),
            incoming: fresh_name(),
            method,
            is_in_place: false,
            modules: self.store_module_texts(Some(coming), None)?,
        };
        let incoming = self.at(&swap.incoming);
        bridge::mark(tree, coming, &swap.incoming)?;
        self.write_journal(&Journal::Swap(swap.clone()))?;
        files::rename(coming, &incoming)?;

        bridge::open(tree, prefix, &swap.modules)?;
        if swap.built_in.is_some() {
            let path_will_be_missing = matches!(swap.method, SwapMethod::MoveAndLink { .. });
            self.link(
                coming,
                if path_will_be_missing {
                    &incoming
                } else {
                    prefix
                },
            )?;
        }
        self.check_lock()?;
        match &swap.method {
            SwapMethod::Exchange => {
                files::exchange(&incoming, prefix).and_then(|()| files::sync(files::parent(prefix)))
            }
            SwapMethod::Relink { .. } => self.link(prefix, &incoming),
            SwapMethod::MoveAndLink { outgoing } => {
                self.move_and_link(prefix, &self.at(outgoing), &incoming, || {
                    // The install's path will be missing for a moment, so the modules first do without it.
                    interim_modules
                        .iter()
                        .filter(|module| !module.is_alias)
                        .try_for_each(|interim| {
                            let path = tree.module_path(interim);
                            files::commit(draft_module(tree, &path, &interim.text)?, &path)
                        })
                })
            }
        }
    }

    /// Gives each install the texts of the modules that differ between them, and returns those modules.
    /// `unwritten` is the receipt of `coming`, if it is not yet there.
    pub(super) fn store_module_texts(
        &self,
        coming: Option<&Path>,
        unwritten: Option<&Receipt>,
    ) -> Result<Vec<ModuleFile>> {
        let tree = self.tree;
        let receipt = match (unwritten, coming) {
            (None, Some(coming)) => Receipt::read(coming)?,
            _ => unwritten.cloned(),
        };
        let is_foreign = receipt.is_none();
        let known = if is_foreign {
            tree.receipt(self.module)?
        } else {
            receipt
        };
        let mut modules = known.map(|receipt| receipt.modules).unwrap_or_default();
        let is_there = |module: &ModuleFile| {
            fs::read(tree.module_path(module)).is_ok_and(|text| module.is_in(&text))
        };
        modules.retain(|module| !module.is_alias && (is_foreign || !is_there(module)));
        // Another tool's install has had its texts since it was replaced.
        if let Some(coming) = coming.filter(|_| !is_foreign) {
            let texts = Vec::from_iter(
                modules
                    .iter()
                    .map(|module| (module, module.text.clone().into())),
            );
            bridge::keep(tree, coming, &texts)?;
        }
        if coming != Some(&self.prefix) && self.prefix.exists() {
            bridge::keep_current(tree, &self.prefix, &modules)?;
        }
        Ok(modules)
    }

    /// Tidies up around whichever install is live. Returns whether that is the new one.
    pub(super) fn settle_swap(&self, swap: &Swap) -> Result<bool> {
        let tree = self.tree;
        let module = self.module;
        let prefix = &self.prefix;
        let incoming = self.at(&swap.incoming);
        let previous = tree.previous(module);
        let built_in = swap.built_in.as_ref().map(|build| self.at(build));
        let is_linked = built_in.as_ref().is_some_and(|path| path.is_symlink());
        if let SwapMethod::MoveAndLink { outgoing } = &swap.method
            && files::must_exist(&incoming)?
            && (is_linked || !files::must_exist(prefix)?)
        {
            self.move_and_link(prefix, &self.at(outgoing), &incoming, || Ok(()))?;
        }
        if let Some(path) = built_in.as_ref().filter(|_| is_linked) {
            self.link(path, prefix)?;
        }
        bridge::close(tree, prefix, &swap.modules)?;

        if !bridge::has_mark(prefix, &swap.incoming)? {
            if built_in.is_none() && !swap.is_in_place && files::must_exist(&incoming)? {
                files::rename(&incoming, &previous)?;
            }
            return Ok(false);
        }
        let outgoing = match &swap.method {
            SwapMethod::Exchange => incoming,
            SwapMethod::Relink { outgoing } | SwapMethod::MoveAndLink { outgoing } => {
                self.at(outgoing)
            }
        };
        let has_files = !is_link_to(&outgoing, prefix) && files::must_exist(&outgoing)?;
        if has_files && is_link_to(&previous, prefix) {
            files::remove(&previous)?;
        } else if has_files {
            disposal::discard(tree, module, &previous)?;
        }
        match swap.method {
            // Programs that resolve links have learnt that folder's name.
            SwapMethod::Relink { .. } => {
                self.move_and_link(&outgoing, &previous, prefix, || Ok(()))?
            }
            _ if has_files => files::rename(&outgoing, &previous)?,
            _ => {}
        }
        Ok(true)
    }
}
