//! Recipes by what they give, as far as that shows without loading them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::{Header, Origin, native};
use crate::spec::{ModuleName, Name, Range, Version};

/// The position of a recipe's folder on the search path, then when it was added. The lowest is strongest.
type Rank = (usize, usize);

/// A recipe, with the position of its folder on the search path.
pub struct Entry {
    shelf: usize,
    origin: Origin,
    /// That of a TOML recipe.
    header: Option<Header>,
}

#[derive(Default)]
pub struct Index {
    origins: Vec<Origin>,
    /// TOML recipes, by the names and the version in them.
    native: HashMap<Name, Vec<(Rank, Option<Version>)>>,
    /// Easyconfigs, by their file names without `.eb`. As for EasyBuild, that is their module's.
    easyconfigs: BTreeMap<String, Rank>,
    /// The names whose own folders have been added.
    filed: HashSet<Name>,
}

impl Entry {
    pub fn read(shelf: usize, origins: Vec<Origin>) -> impl Iterator<Item = Self> {
        let native = Vec::from_iter(origins.iter().filter(|origin| !origin.is_easyconfig()));
        let mut headers = crate::parallel::map(&native, |origin| header(origin)).into_iter();
        origins.into_iter().map(move |origin| {
            let header = if origin.is_easyconfig() { None } else { headers.next().flatten() };
            Self { shelf, origin, header }
        })
    }
}

impl Index {
    pub fn new(entries: Vec<Entry>) -> Self {
        let mut index = Self::default();
        entries.into_iter().for_each(|entry| index.append(entry));
        index
    }

    pub fn has_folders_of(&self, name: &Name) -> bool {
        self.filed.contains(name)
    }

    /// Only the first call for a name counts.
    pub fn add_folders_of(&mut self, name: &Name, entries: Vec<Entry>) {
        if self.filed.insert(name.clone()) {
            entries.into_iter().for_each(|entry| self.append(entry));
        }
    }

    fn append(&mut self, Entry { shelf, origin, header }: Entry) {
        let rank = (shelf, self.origins.len());
        if let (true, Origin::File(path)) = (origin.is_easyconfig(), &origin) {
            let known = self.easyconfigs.entry(easyconfig_stem(path)).or_insert(rank);
            *known = rank.min(*known);
        } else if let Some(Header { names, version }) = header {
            for name in names {
                self.native.entry(name).or_default().push((rank, version.clone()));
            }
        }
        self.origins.push(origin);
    }

    fn strongest_first(&self, ranks: impl Iterator<Item = Rank>) -> Vec<Origin> {
        let mut ranks: Vec<Rank> = ranks.collect();
        ranks.sort_unstable();
        ranks.iter().map(|&(_, at)| self.origins[at].clone()).collect()
    }

    fn native(&self, name: &Name, fits: impl Fn(&Version) -> bool) -> impl Iterator<Item = Rank> {
        let all = self.native.get(name).into_iter().flatten();
        all.filter(move |(_, version)| version.as_ref().is_none_or(&fits)).map(|(rank, _)| *rank)
    }

    /// Those that may have or provide `name` at a version in `range`.
    pub fn providers(&self, name: &Name, range: &Range) -> Vec<Origin> {
        let start = format!("{name}-{}", range.exact().map_or("", |version| version));
        let named = self.easyconfigs.range(start.clone()..);
        let easyconfigs =
            named.take_while(|(stem, _)| stem.starts_with(&start)).filter(|(stem, _)| {
                let version = stem[name.len() + 1..].split('-').next().unwrap_or_default();
                let is_version =
                    version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
                range.exact().is_some()
                    || (is_version && version.parse().is_ok_and(|v| range.contains(&v)))
            });
        let native = self.native(name, |version| range.contains(version));
        self.strongest_first(native.chain(easyconfigs.map(|(_, rank)| *rank)))
    }

    /// Those that may give `module`.
    pub fn giving(&self, module: &ModuleName) -> Vec<Origin> {
        let native = self.native(&module.name, |version| module.version.contains(&**version));
        let easyconfig = self.easyconfigs.get(&format!("{}-{}", module.name, module.version));
        self.strongest_first(native.chain(easyconfig.copied()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let of_easyconfigs = self.easyconfigs.keys().filter_map(|stem| Some(split_stem(stem)?.0));
        self.native.keys().map(|name| &**name).chain(of_easyconfigs)
    }
}

/// `NAME-VERSION`, also for `NAME/VERSION.eb`.
fn easyconfig_stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let folder = crate::files::parent(path).file_name().unwrap_or_default().to_string_lossy();
    let is_version = stem.split('-').next().is_some_and(|first| {
        first.starts_with(|c: char| c.is_ascii_digit()) && first.contains('.')
    });
    if is_version && !stem.starts_with(&*folder) { format!("{folder}-{stem}") } else { stem.into() }
}

/// The name, and all from the version on.
fn split_stem(stem: &str) -> Option<(&str, &str)> {
    let starts_version = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let dash = stem.match_indices('-').map(|(at, _)| at).find(starts_version)?;
    Some((&stem[..dash], &stem[dash + 1..]))
}

/// A file too broken to have a header goes by its name, so that its error shows when it is needed.
pub fn header(origin: &Origin) -> Option<Header> {
    origin.read().ok().and_then(|document| native::header(&document)).or_else(|| {
        let file = origin.file_name();
        let (name, rest) = split_stem(file.rsplit_once('.')?.0)?;
        Some(Header {
            names: vec![name.parse().ok()?],
            version: rest.split('-').next()?.parse().ok(),
        })
    })
}
