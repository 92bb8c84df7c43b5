//! Recipes by what they give, as far as that shows without loading them.

use std::collections::{BTreeMap, HashMap, HashSet};

use rbuild_model::spec::{ModuleName, Name, Range, Version};

use super::{Abilities, Header, Origin};

/// The position of a recipe's folder on the search path, then when it was added. The lowest is strongest.
type Rank = (usize, usize);

/// A recipe, with the position of its folder on the search path.
pub struct IndexedFile {
    folder_rank: usize,
    origin: Origin,
    gives: Option<Gives>,
}

enum Gives {
    /// `NAME-VERSION`, by its path.
    Module(String),
    Header(Header),
}

#[derive(Default)]
pub struct Index {
    origins: Vec<Origin>,
    /// By the names and the version in their headers.
    by_header: HashMap<Name, Vec<(Rank, Option<Version>)>>,
    /// By the module that their paths name, as `NAME-VERSION`.
    by_path: BTreeMap<String, Rank>,
    /// The names whose own folders have been added.
    filed: HashSet<Name>,
}

impl IndexedFile {
    pub fn read(folder_rank: usize, origins: Vec<Origin>, abilities: &Abilities) -> Vec<Self> {
        let entry = |origin| {
            let gives = module_by_path(&origin, abilities).map(Gives::Module);
            Self {
                folder_rank,
                origin,
                gives,
            }
        };
        let mut entries: Vec<Self> = origins.into_iter().map(entry).collect();
        let unread = Vec::from_iter(entries.iter_mut().filter(|entry| entry.gives.is_none()));
        let headers = crate::parallel::map(&unread, |entry| header(&entry.origin, abilities));
        for (entry, header) in unread.into_iter().zip(headers) {
            entry.gives = header.map(Gives::Header);
        }
        entries
    }
}

impl Index {
    pub fn new(entries: Vec<IndexedFile>) -> Self {
        let mut index = Self::default();
        entries.into_iter().for_each(|entry| index.append(entry));
        index
    }

    pub fn has_folders_of(&self, name: &Name) -> bool {
        self.filed.contains(name)
    }

    /// Only the first call for a name counts.
    pub fn add_folders_of(&mut self, name: &Name, entries: Vec<IndexedFile>) {
        if self.filed.insert(name.clone()) {
            entries.into_iter().for_each(|entry| self.append(entry));
        }
    }

    fn append(
        &mut self,
        IndexedFile {
            folder_rank,
            origin,
            gives,
        }: IndexedFile,
    ) {
        let rank = (folder_rank, self.origins.len());
        if let Some(Gives::Module(stem)) = gives {
            let known = self.by_path.entry(stem).or_insert(rank);
            *known = rank.min(*known);
        } else if let Some(Gives::Header(Header { names })) = gives {
            for (name, version) in names {
                self.by_header
                    .entry(name)
                    .or_default()
                    .push((rank, version));
            }
        }
        self.origins.push(origin);
    }

    fn strongest_first(&self, ranks: impl Iterator<Item = Rank>) -> Vec<Origin> {
        let mut ranks: Vec<Rank> = ranks.collect();
        ranks.sort_unstable();
        ranks
            .iter()
            .map(|&(_, at)| self.origins[at].clone())
            .collect()
    }

    fn by_header(
        &self,
        name: &Name,
        fits: impl Fn(&Version) -> bool,
    ) -> impl Iterator<Item = Rank> {
        let all = self.by_header.get(name).into_iter().flatten();
        all.filter(move |(_, version)| version.as_ref().is_none_or(&fits))
            .map(|(rank, _)| *rank)
    }

    /// The recipes that may have or provide `name` at a version in `range`.
    pub fn providers(&self, name: &Name, range: &Range) -> Vec<Origin> {
        let start = format!("{name}-{}", range.exact().map_or("", |version| version));
        let named = self.by_path.range(start.clone()..);
        let by_path = named
            .take_while(|(stem, _)| stem.starts_with(&start))
            .filter(|(stem, _)| {
                let version = stem[name.len() + 1..].split('-').next().unwrap_or_default();
                let is_version = version
                    .trim_start_matches('v')
                    .starts_with(|c: char| c.is_ascii_digit());
                range.exact().is_some()
                    || (is_version && version.parse().is_ok_and(|v| range.contains(&v)))
            });
        let by_header = self.by_header(name, |version| range.contains(version));
        self.strongest_first(by_header.chain(by_path.map(|(_, rank)| *rank)))
    }

    /// The recipes that may give `module`.
    pub fn giving(&self, module: &ModuleName) -> Vec<Origin> {
        let by_header = self.by_header(&module.name, |version| module.version.contains(&**version));
        let by_path = self
            .by_path
            .get(&format!("{}-{}", module.name, module.version));
        self.strongest_first(by_header.chain(by_path.copied()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let by_path = self
            .by_path
            .keys()
            .filter_map(|stem| Some(split_stem(stem)?.0));
        self.by_header.keys().map(|name| &**name).chain(by_path)
    }
}

/// The name, and all from the version on.
fn split_stem(stem: &str) -> Option<(&str, &str)> {
    let starts_version = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let dash = stem
        .match_indices('-')
        .map(|(at, _)| at)
        .find(starts_version)?;
    Some((&stem[..dash], &stem[dash + 1..]))
}

/// A file too broken to have a header goes by its name, so that its error shows when it is needed.
fn header(origin: &Origin, abilities: &Abilities) -> Option<Header> {
    let by_name = || {
        let file = origin.file_name();
        let (name, rest) = split_stem(file.rsplit_once('.')?.0)?;
        Some(Header {
            names: vec![(name.parse().ok()?, rest.split('-').next()?.parse().ok())],
        })
    };
    let format = abilities.format_of(origin);
    let document = origin.read().ok();
    match document.and_then(|document| format.header(origin, &document, abilities)) {
        Some(header) if !header.names.is_empty() => Some(header),
        nameless => by_name().or(nameless),
    }
}

fn module_by_path(origin: &Origin, abilities: &Abilities) -> Option<String> {
    let Origin::File(path) = origin else {
        return None;
    };
    abilities.format_of(origin).module_by_path(path)
}

/// Whether the file is a recipe, and not some other TOML file that lies in a searched folder.
pub fn is_recipe(origin: &Origin, abilities: &Abilities) -> bool {
    module_by_path(origin, abilities).is_some() || header(origin, abilities).is_some()
}
