//! Which folders of an install go on which search paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::SearchPath;
use rbuild_model::spec::conventions::SearchPaths::{self, Ruled, Usual};
use walkdir::WalkDir;

use super::library_folders;

/// A variable, a pattern for what goes in front on it, and the conventions that have the rule.
struct Rule(&'static str, &'static str, &'static [SearchPaths]);

const BOTH: &[SearchPaths] = &[Usual, Ruled];

const RULES: &[Rule] = &[
    Rule("PATH", "sbin", &[Usual]),
    Rule("PATH", "bin", BOTH),
    Rule("PATH", "sbin", &[Ruled]),
    Rule("CPATH", "include", BOTH),
    Rule("MANPATH", "man", BOTH),
    Rule("MANPATH", "share/man", BOTH),
    Rule("ACLOCAL_PATH", "share/aclocal", BOTH),
    Rule("PKG_CONFIG_PATH", "share/pkgconfig", &[Usual]),
    Rule("LD_LIBRARY_PATH", "lib", BOTH),
    Rule("LIBRARY_PATH", "lib", BOTH),
    Rule("PKG_CONFIG_PATH", "lib/pkgconfig", BOTH),
    Rule("LD_LIBRARY_PATH", "lib64", BOTH),
    Rule("LIBRARY_PATH", "lib64", BOTH),
    Rule("PKG_CONFIG_PATH", "lib64/pkgconfig", BOTH),
    Rule("PKG_CONFIG_PATH", "share/pkgconfig", &[Ruled]),
    Rule("CMAKE_PREFIX_PATH", "", BOTH),
    Rule("CMAKE_LIBRARY_PATH", "lib64", &[Ruled]),
    Rule("CLASSPATH", "*.jar", &[Ruled]),
    Rule("GI_TYPELIB_PATH", "lib/girepository-*", &[Ruled]),
    Rule("GI_TYPELIB_PATH", "lib64/girepository-*", &[Ruled]),
    Rule(
        "PYTHONPATH",
        "lib/python[0-9]*.[0-9]*/site-packages",
        &[Ruled],
    ),
    Rule("XDG_DATA_DIRS", "share", &[Ruled]),
];

/// An install at `prefix`, whose files are now in `files_at`.
#[derive(Clone, Copy)]
pub struct Install<'a> {
    pub prefix: &'a Path,
    pub files_at: &'a Path,
}

/// The patterns for each variable.
pub type Rules = BTreeMap<String, SearchPath>;

impl Install<'_> {
    /// The rules that hold for these files.
    fn rules(self, conventions: SearchPaths) -> impl Iterator<Item = &'static Rule> {
        let is_link = move |name| library_folders(self.files_at).all(|real| real != name);
        RULES.iter().filter(move |Rule(variable, pattern, of)| {
            of.contains(&conventions)
                && match (*variable, pattern.split('/').next()) {
                    ("PYTHONPATH", _) => !self.files_at.join("bin/python").is_file(),
                    ("CMAKE_LIBRARY_PATH", _) => !is_link("lib64"),
                    (_, Some(top @ ("lib" | "lib64"))) => conventions == Ruled || !is_link(top),
                    _ => true,
                }
        })
    }

    /// The edits of [`SearchPaths::Usual`], which externals get too: each folder that has entries.
    pub fn usual_paths(self) -> Vec<Edit> {
        let mut edits = Vec::new();
        for Rule(variable, folder, _) in self.rules(Usual) {
            if !folder.is_empty() && files::has_entries(&self.files_at.join(folder)) {
                edits.push(Edit::prepend(variable, &self.prefix.join(folder)));
            } else if folder.is_empty()
                && (!edits.is_empty() || self.files_at.join("share").is_dir())
            {
                edits.push(Edit::prepend(variable, self.prefix));
            }
        }
        edits
    }

    /// The rules of [`SearchPaths::Ruled`], for blocks and recipes to change.
    pub fn first_rules(self) -> Rules {
        let mut rules = Rules::new();
        for &Rule(variable, pattern, _) in self.rules(Ruled) {
            rules
                .entry(variable.into())
                .or_default()
                .paths
                .push(pattern.into());
        }
        rules
    }

    /// `is_asked` says for which variables the recipe has patterns of its own.
    pub fn paths_by(self, rules: &Rules, is_asked: impl Fn(&str) -> bool) -> Vec<Edit> {
        let mut edits = Vec::new();
        for (name, rule) in rules {
            // Programs and libraries are found only right in the folder.
            let depth = if ["PATH", "LD_LIBRARY_PATH"].contains(&&**name) && !is_asked(name) {
                1
            } else {
                usize::MAX
            };
            let found = rule.paths.iter().flat_map(|pattern| self.matches(pattern));
            for path in found.filter(|path| rule.allow_empty || holds_file(path, depth)) {
                let value = self.final_path(&path).display().to_string();
                let edit = match (&rule.separator, rule.append) {
                    (None, false) => Edit::Prepend {
                        name: name.clone(),
                        value,
                    },
                    (given_separator, at_end) => Edit::Extend {
                        name: name.clone(),
                        value,
                        separator: given_separator.clone().unwrap_or(":".into()),
                        at_end,
                    },
                };
                edits.extend((!edits.contains(&edit)).then_some(edit));
            }
        }
        edits
    }

    fn matches(self, pattern: &str) -> Vec<PathBuf> {
        let inner = Path::new(pattern)
            .strip_prefix(self.prefix)
            .unwrap_or(Path::new(pattern));
        let mut found = files::matches(self.files_at, &inner.to_string_lossy()).unwrap_or_default();
        found.retain(|path| !path.to_string_lossy().contains(char::is_control));
        found
    }

    /// Links within the install are followed, so that `lib64` and `lib` count once.
    pub fn final_path(self, path: &Path) -> PathBuf {
        let real = path
            .canonicalize()
            .ok()
            .zip(self.files_at.canonicalize().ok());
        let followed = real
            .as_ref()
            .and_then(|(real, top)| real.strip_prefix(top).ok());
        let inner = followed.or(path.strip_prefix(self.files_at).ok());
        inner.map_or(path.into(), |inner| {
            self.prefix.join(inner).components().collect()
        })
    }
}

/// A file counts as holding itself. Where the depth is open, so does a link to a folder count.
fn holds_file(path: &Path, depth: usize) -> bool {
    let entries = WalkDir::new(path).max_depth(depth).into_iter();
    entries
        .filter_entry(|entry| entry.file_name() != RECORDS)
        .flatten()
        .any(|entry| {
            !entry.path().is_dir() || (depth > 1 && entry.depth() > 0 && entry.path_is_symlink())
        })
}
