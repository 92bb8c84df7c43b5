//! The functions and variables that an install needs from the libraries of others.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rbuild_model::environment::system_library_folders;

use super::Change;
use crate::elf::{self, Symbols};

/// The files that the loader would find for one.
struct Libraries {
    symbols: Vec<Rc<Symbols>>,
    is_complete: bool,
}

impl Libraries {
    fn define(&self, name: &str) -> bool {
        self.symbols
            .iter()
            .any(|library| library.defined.contains(name))
    }
}

pub(super) struct SymbolCheck<'a> {
    change: &'a Change<'a>,
    /// What a file of a member defines now, and the file that takes its place does not.
    lost: HashSet<String>,
    known: RefCell<HashMap<PathBuf, Rc<Symbols>>>,
}

impl<'a> SymbolCheck<'a> {
    pub fn new(change: &'a Change<'a>) -> Self {
        let mut lost = HashSet::new();
        for module in change.members.keys() {
            let live = change.tree.prefix(module);
            for (file, dynamic) in elf::files_under(&live) {
                // A new release of a library has a new file behind the same name.
                let soname = dynamic.ok().and_then(|dynamic| dynamic.soname);
                let by_soname = soname.and_then(|name| change.after(&file.with_file_name(name)));
                let new = by_soname.or_else(|| change.after(&file));
                let kept = new
                    .map(|new| elf::symbols(&new).defined)
                    .unwrap_or_default();
                lost.extend(
                    elf::symbols(&file)
                        .defined
                        .into_iter()
                        .filter(|name| !kept.contains(name)),
                );
            }
        }
        Self {
            lost,
            ..Self::without_losses(change)
        }
    }

    /// For [`Self::missed_by`] alone.
    pub fn without_losses(change: &'a Change<'a>) -> Self {
        Self {
            change,
            lost: HashSet::new(),
            known: RefCell::default(),
        }
    }

    pub fn loses_any(&self) -> bool {
        !self.lost.is_empty()
    }

    fn symbols(&self, file: &Path) -> Rc<Symbols> {
        let mut known = self.known.borrow_mut();
        known
            .entry(file.into())
            .or_insert_with(|| elf::symbols(file).into())
            .clone()
    }

    /// `find` gives the file that a path leads to, before or after the change.
    fn libraries(
        &self,
        file: &Path,
        loaded: &[PathBuf],
        find: impl Fn(&Path) -> Option<PathBuf>,
    ) -> Libraries {
        let mut found = Libraries {
            symbols: Vec::new(),
            is_complete: true,
        };
        let mut folders = Vec::new();
        let mut seen = HashSet::new();
        let mut open = vec![file.to_owned()];
        while let Some(user) = open.pop() {
            let dynamic = elf::read(&user).ok().flatten().unwrap_or_default();
            folders.extend(dynamic.folders(&user));
            for name in (dynamic.needed.iter()).filter(|name| seen.insert((*name).clone())) {
                let all = folders.iter().chain(loaded).chain(system_library_folders());
                let library = (dynamic.places(name, all).iter()).find_map(|place| find(place));
                found.is_complete &= library.is_some();
                found
                    .symbols
                    .extend(library.iter().map(|library| self.symbols(library)));
                open.extend(library);
            }
        }
        found
    }

    fn libraries_now(&self, file: &Path, loaded: &[PathBuf]) -> Libraries {
        self.libraries(file, loaded, |path| path.exists().then(|| path.into()))
    }

    fn libraries_after(&self, file: &Path, loaded: &[PathBuf]) -> Libraries {
        self.libraries(file, loaded, |path| self.change.after(path))
    }

    /// The first file of the install at `top` that needs a symbol that goes.
    pub fn first_lost_symbol(&self, top: &Path, loaded: &[PathBuf]) -> Option<String> {
        elf::files_under(top).find_map(|(file, _)| {
            let Symbols {
                needed,
                maybe_copied,
                ..
            } = elf::symbols(&file);
            let mut at_risk = needed
                .iter()
                .chain(&maybe_copied)
                .filter(|name| self.lost.contains(*name))
                .peekable();
            at_risk.peek()?;
            let now = self.libraries_now(&file, loaded);
            let after = self.libraries_after(&file, loaded);
            // A plug-in gets symbols from the program that loads it, and names no library for them.
            let is_lost_to_plug_in = |name: &String| {
                let coming = self
                    .change
                    .members
                    .values()
                    .flatten()
                    .map(|coming| coming.files);
                let mut others = coming.chain([top]).flat_map(elf::files_under);
                needed.contains(name)
                    && now.is_complete
                    && !others.any(|(other, _)| self.symbols(&other).defined.contains(name))
            };
            let name = at_risk.find(|name| {
                !after.define(name) && (now.define(name) || is_lost_to_plug_in(name))
            })?;
            Some(format!(
                "{} needs the symbol {name}",
                file.strip_prefix(top).ok()?.display()
            ))
        })
    }

    /// A symbol that a file in `previous` needs, and that its dependencies have lost since it was live.
    pub fn missed_by(&self, previous: &Path, live: &Path) -> Option<String> {
        elf::files_under(previous).find_map(|(file, _)| {
            let inner = file.strip_prefix(previous).ok()?;
            let twin = live.join(inner);
            let of_twin = elf::symbols(&twin).needed;
            let mut only_here = elf::symbols(&file).needed;
            only_here.retain(|name| !of_twin.contains(name));
            only_here.first()?;
            // Nothing can be told of a plug-in, which is never whole by itself.
            let for_twin = self.libraries_now(&twin, &[]);
            let is_self_contained =
                twin.exists() && of_twin.iter().all(|name| for_twin.define(name));
            let after = self.libraries_after(&file, &[]);
            let name = only_here
                .iter()
                .find(|name| is_self_contained && after.is_complete && !after.define(name))?;
            Some(format!(
                "{} needs the symbol {name}, which its dependency no longer has",
                inner.display()
            ))
        })
    }
}
