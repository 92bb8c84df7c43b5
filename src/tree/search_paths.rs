//! Which folders of an install go on which search paths.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{RECORDS, library_folders};
use crate::environment::Edit;
use crate::files;
use crate::spec::SearchPath;

const USUAL: &[(&str, &str)] = &[
    ("PATH", "sbin"),
    ("PATH", "bin"),
    ("CPATH", "include"),
    ("MANPATH", "man"),
    ("MANPATH", "share/man"),
    ("ACLOCAL_PATH", "share/aclocal"),
    ("PKG_CONFIG_PATH", "share/pkgconfig"),
];

const EASYBUILDS: &[(&str, &[&str])] = &[
    ("ACLOCAL_PATH", &["share/aclocal"]),
    ("CLASSPATH", &["*.jar"]),
    ("CMAKE_PREFIX_PATH", &[""]),
    ("CPATH", &["include"]),
    ("GI_TYPELIB_PATH", &["lib/girepository-*", "lib64/girepository-*"]),
    ("LD_LIBRARY_PATH", &["lib", "lib64"]),
    ("LIBRARY_PATH", &["lib", "lib64"]),
    ("MANPATH", &["man", "share/man"]),
    ("PATH", &["bin", "sbin"]),
    ("PKG_CONFIG_PATH", &["lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"]),
    ("XDG_DATA_DIRS", &["share"]),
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
    /// Those of a native recipe, and of an external.
    pub fn usual_paths(self) -> Vec<Edit> {
        let Self { prefix, files_at } = self;
        let mut folders: Vec<(&str, String)> =
            USUAL.iter().map(|&(name, dir)| (name, dir.into())).collect();
        for lib in library_folders(files_at) {
            folders.extend(["LD_LIBRARY_PATH", "LIBRARY_PATH"].map(|name| (name, lib.into())));
            folders.push(("PKG_CONFIG_PATH", format!("{lib}/pkgconfig")));
        }
        folders.retain(|(_, folder)| files::has_entries(&files_at.join(folder)));
        let cmake = (!folders.is_empty() || files_at.join("share").is_dir())
            .then(|| Edit::prepend("CMAKE_PREFIX_PATH", prefix));
        folders
            .iter()
            .map(|(name, folder)| Edit::prepend(name, &prefix.join(folder)))
            .chain(cmake)
            .collect()
    }

    /// What EasyBuild puts on search paths unasked.
    pub fn easybuild_rules(self) -> Rules {
        let mut rules = Vec::from(EASYBUILDS);
        if library_folders(self.files_at).any(|folder| folder == "lib64") {
            rules.push(("CMAKE_LIBRARY_PATH", &["lib64"]));
        }
        if !self.files_at.join("bin/python").is_file() {
            rules.push(("PYTHONPATH", &["lib/python[0-9]*.[0-9]*/site-packages"]));
        }
        let rule = |patterns: &[&str]| SearchPath {
            paths: patterns.iter().map(|&pattern| pattern.into()).collect(),
            ..SearchPath::default()
        };
        rules.into_iter().map(|(name, patterns)| (name.into(), rule(patterns))).collect()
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
                    (None, false) => Edit::Prepend { name: name.clone(), value },
                    (own, at_end) => Edit::Extend {
                        name: name.clone(),
                        value,
                        separator: own.clone().unwrap_or(":".into()),
                        at_end,
                    },
                };
                edits.extend((!edits.contains(&edit)).then_some(edit));
            }
        }
        edits
    }

    fn matches(self, pattern: &str) -> Vec<PathBuf> {
        let inner = Path::new(pattern).strip_prefix(self.prefix).unwrap_or(Path::new(pattern));
        let mut found = files::matches(self.files_at, &inner.to_string_lossy()).unwrap_or_default();
        found.retain(|path| !path.to_string_lossy().contains(char::is_control));
        found
    }

    /// Links within the install are followed, so that `lib64` and `lib` count once.
    fn final_path(self, path: &Path) -> PathBuf {
        let real = path.canonicalize().ok().zip(self.files_at.canonicalize().ok());
        let followed = real.as_ref().and_then(|(real, top)| real.strip_prefix(top).ok());
        let inner = followed.or(path.strip_prefix(self.files_at).ok());
        inner.map_or(path.into(), |inner| self.prefix.join(inner).components().collect())
    }
}

/// A file counts as holding itself.
fn holds_file(path: &Path, depth: usize) -> bool {
    let entries = WalkDir::new(path).max_depth(depth).into_iter();
    entries
        .filter_entry(|entry| entry.file_name() != RECORDS)
        .flatten()
        .any(|entry| !entry.path().is_dir())
}
