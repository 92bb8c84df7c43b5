//! Which folder of a view takes the place of each entry of its members' search paths.
//!
//! A search through the view has to find what a search through the members finds: nothing more, and in the same order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use rbuild_model::environment::Edit;

use super::members::{Files, Member};
use super::merging::{Holder, LEFT_OUT, is_dispensable};
use crate::publish::generation::is_for_interpreter;

/// A folder of the view that is on a search path.
pub struct Searched<'a> {
    pub variable: &'a str,
    /// Its path in the view.
    pub place: PathBuf,
    /// The path in the members that it merges, and those members.
    pub inner: PathBuf,
    pub holders: Vec<Holder<'a>>,
}

#[derive(Default)]
pub struct SearchPaths<'a> {
    pub folders: Vec<Searched<'a>>,
    /// For a variable and one of its entries, the path in the view.
    pub places: HashMap<(String, String), PathBuf>,
    /// The names that another package would come to provide.
    pub clashes: Vec<String>,
}

struct Entry<'a> {
    value: &'a str,
    /// Its member and its path in that, unless the view does not have it.
    within: Option<(Holder<'a>, PathBuf)>,
    label: &'a str,
    is_at_end: bool,
}

fn within<'a>(
    entry: &Path,
    installs: &HashMap<&Path, Holder<'a>>,
) -> Option<(Holder<'a>, PathBuf)> {
    let holder @ (_, files) = *entry.ancestors().find_map(|above| installs.get(above))?;
    let inner = PathBuf::from_iter(entry.strip_prefix(&files.prefix).ok()?.components());
    let real = |folder: &str| files.at.join(folder).canonicalize().ok();
    let inner = match inner.strip_prefix("lib64") {
        // Each folder on `LD_LIBRARY_PATH` slows the start of every program.
        Ok(rest) if real("lib") == real("lib64") => Path::new("lib").iter().chain(rest).collect(),
        _ => inner,
    };
    let is_left_out = LEFT_OUT.iter().any(|folder| inner.starts_with(folder));
    let is_below = inner.iter().all(|part| part != "..");
    (!is_left_out && is_below && files.at.join(&inner).is_dir()).then_some((holder, inner))
}

/// The names that a search by `variable` can find in a folder. Only interpreters look for folders.
fn findable(variable: &str, folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    let takes_folders = is_for_interpreter(variable);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let found = entries.filter(move |entry| takes_folders || !entry.path().is_dir());
    found
        .map(|entry| entry.file_name())
        .filter(|name| name != "__pycache__")
}

impl<'a> SearchPaths<'a> {
    pub fn of(members: &'a [Member]) -> Self {
        let holders = Vec::from_iter(members.iter().filter_map(Member::holder));
        let installs =
            HashMap::from_iter(holders.iter().map(|holder| (&*holder.1.prefix, *holder)));
        let mut variables = BTreeMap::<&str, Vec<Entry>>::new();
        for member in members {
            for edit in &member.edits {
                let (name, value, is_at_end) = match edit {
                    Edit::Prepend { name, value } => (name, value, false),
                    Edit::Extend {
                        name,
                        value,
                        at_end,
                        ..
                    } => (name, value, *at_end),
                    _ => continue,
                };
                // What comes after the user's own entries must not share a folder with what comes before them.
                let within = within(Path::new(value), &installs).filter(|_| !is_at_end);
                let entries = variables.entry(name).or_default();
                entries.insert(
                    0,
                    Entry {
                        value,
                        within,
                        label: &member.label,
                        is_at_end,
                    },
                );
            }
        }
        let mut paths = Self::default();
        for (variable, mut entries) in variables {
            entries.retain(|entry| !entry.is_at_end);
            paths.add(variable, &entries, &holders);
            paths.check_order(variable, &entries);
        }
        paths
    }

    /// `entries` are in the order of the search.
    fn add(&mut self, variable: &'a str, entries: &[Entry<'a>], all: &[Holder<'a>]) {
        let mut by_inner = IndexMap::<&Path, Vec<&Entry>>::new();
        for entry in entries {
            if let Some((_, inner)) = &entry.within {
                by_inner.entry(inner).or_default().push(entry);
            }
        }
        for (inner, entries) in by_inner {
            let holders = entries
                .iter()
                .filter_map(|entry| Some(entry.within.as_ref()?.0));
            let holders = IndexMap::<&str, &Files>::from_iter(holders);
            // A member may have a folder of that name which it keeps off the search path.
            let would_expose = |(label, files): &Holder| {
                let mut names = findable(variable, &files.at.join(inner));
                !holders.contains_key(label) && names.any(|name| !is_dispensable(&inner.join(name)))
            };
            let name = inner.file_name().unwrap_or_default().to_string_lossy();
            let place = match all.iter().any(would_expose) {
                true => inner.with_file_name(format!("{name}.for-{variable}")),
                false => inner.into(),
            };
            let key = |entry: &&Entry| ((variable.into(), entry.value.into()), place.clone());
            self.places.extend(entries.iter().map(key));
            let holders = holders.into_iter().collect();
            self.folders.push(Searched {
                variable,
                place,
                inner: inner.into(),
                holders,
            });
        }
    }

    /// An entry moves up to the first that has its folder of the view, and so past those between them.
    fn check_order(&mut self, variable: &str, entries: &[Entry]) {
        let place = |entry: &Entry| self.places.get(&(variable.into(), entry.value.into()));
        let places = Vec::from_iter(entries.iter().map(place));
        let new_position = |at: usize| match places[at] {
            None => at,
            own => places.iter().position(|other| *other == own).unwrap_or(at),
        };
        let positions = Vec::from_iter((0..entries.len()).map(new_position));
        if positions.is_sorted() {
            return;
        }
        let mut first_with = HashMap::<OsString, usize>::new();
        let mut clashes = BTreeSet::new();
        for (at, entry) in entries.iter().enumerate() {
            let folder = (entry.within.as_ref())
                .map_or(entry.value.into(), |((_, files), inner)| {
                    files.at.join(inner)
                });
            for name in findable(variable, &folder).filter(|name| !is_dispensable(name.as_ref())) {
                let first = *first_with.entry(name.clone()).or_insert(at);
                if positions[at] < positions[first] && entries[first].label != entry.label {
                    let (one, other) = (entry.label, entries[first].label);
                    clashes.insert(format!(
                        "{one} and {other} both have {} on {variable}",
                        name.display()
                    ));
                }
            }
        }
        self.clashes.extend(clashes);
    }
}
