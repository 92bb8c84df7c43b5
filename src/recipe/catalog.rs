//! All the recipes within reach, read no earlier than they are needed.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_easyblocks::Registry;
use walkdir::WalkDir;

use super::{BUILT_IN, Header, Origin, Recipe, has_recipe_extension, native};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::spec::{Name, Range, Version};

type Index = HashMap<Name, Vec<(Origin, Option<Version>)>>;

pub struct Catalog<'a> {
    settings: &'a Settings,
    easyblocks: &'a Registry,
    /// The folders of the recipes on the command line, then the current one.
    near: Vec<PathBuf>,
    origins: OnceCell<Vec<Origin>>,
    index: OnceCell<Index>,
    loaded: RefCell<HashMap<Origin, Arc<Recipe>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(settings: &'a Settings, easyblocks: &'a Registry) -> Result<Self> {
        if let Some(missing) = settings.robot_paths.iter().find(|path| !path.is_dir()) {
            let message = format!("the robot path {} is not a folder", missing.display());
            return Err(Error::request(message).help("correct `--robot-paths` or its setting"));
        }
        Ok(Self {
            near: vec![".".into()],
            origins: OnceCell::new(),
            ..Self::without_recipes(settings, easyblocks)
        })
    }

    /// For looking at installs as their receipts describe them.
    pub fn without_recipes(settings: &'a Settings, easyblocks: &'a Registry) -> Self {
        let (near, index, loaded) = Default::default();
        Self { settings, easyblocks, near, origins: Vec::new().into(), index, loaded }
    }

    /// Loads the recipes on the command line. Dependencies are then looked up beside them first.
    pub fn open(&mut self, arguments: &[PathBuf]) -> Result<Vec<Arc<Recipe>>> {
        let (mut origins, mut missing) = (Vec::new(), Vec::new());
        for argument in arguments {
            match self.locate(argument) {
                Some(origin) => origins.push(origin),
                None => missing.push(self.not_found(argument)),
            }
        }
        if missing.len() > 1 {
            let lines = missing.iter().map(|e| [Some(&e.message), e.help.as_ref()]);
            let lines = lines.map(|parts| parts.into_iter().flatten().cloned().collect::<Vec<_>>());
            let error = Error::request(format!("{} recipes are missing", missing.len()));
            return Err(error.details(lines.map(|parts| parts.join("; "))));
        }
        if let Some(error) = missing.pop() {
            return Err(error);
        }
        let folders =
            origins.iter().filter_map(Origin::folder).filter(|f| !f.as_os_str().is_empty());
        self.near.splice(0..0, folders);
        self.origins.take();
        origins.iter().map(|origin| self.load(origin)).collect()
    }

    fn locate(&self, argument: &Path) -> Option<Origin> {
        if argument.exists() && !argument.is_dir() {
            return Some(Origin::File(argument.into()));
        }
        self.origins().iter().find(|origin| Path::new(&origin.file_name()) == argument).cloned()
    }

    fn not_found(&self, argument: &Path) -> Error {
        let error = Error::request(format!("there is no recipe `{}`", argument.display()))
            .help("`rbuild -S PATTERN` searches the recipes; `--robot-paths` adds folders");
        let beside = list_folder(crate::files::parent(argument), 1);
        let mut known: Vec<String> = beside.map(|origin| origin.to_string()).collect();
        known.extend(self.origins().iter().map(Origin::file_name));
        error.suggest(&argument.to_string_lossy(), known.iter().map(String::as_str))
    }

    /// Every recipe file, strongest first.
    pub fn origins(&self) -> &[Origin] {
        self.origins.get_or_init(|| {
            let mut seen = HashSet::new();
            let near = self.near.iter().filter(|folder| seen.insert(folder.canonicalize().ok()));
            let robot = self.settings.robot_paths.iter();
            let built_in = BUILT_IN.files().map(|file| file.path().to_string_lossy().into_owned());
            near.flat_map(|folder| list_folder(folder, 1))
                .chain(robot.flat_map(|folder| list_folder(folder, usize::MAX)))
                .chain(built_in.filter(|name| has_recipe_extension(name)).map(Origin::BuiltIn))
                .collect()
        })
    }

    /// Whether the file is a recipe, and not some other TOML file that lies in a searched folder.
    pub fn is_recipe(origin: &Origin) -> bool {
        header(origin).is_some()
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::new();
            for origin in self.origins() {
                let Some(Header { names, version }) = header(origin) else { continue };
                for name in names {
                    index.entry(name).or_default().push((origin.clone(), version.clone()));
                }
            }
            index
        })
    }

    /// The recipes that have or provide `name` at a version in `range`, strongest first. A fault
    /// in any other recipe does not get in the way.
    pub fn providers(&self, name: &Name, range: &Range) -> Result<Vec<Arc<Recipe>>> {
        let entries = self.index().get(name).into_iter().flatten();
        let fitting =
            entries.filter(|(_, version)| version.as_ref().is_none_or(|v| range.contains(v)));
        fitting.map(|(origin, _)| self.load(origin)).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.index().keys().map(|name| &**name)
    }

    fn load(&self, origin: &Origin) -> Result<Arc<Recipe>> {
        if let Some(recipe) = self.loaded.borrow().get(origin) {
            return Ok(recipe.clone());
        }
        let toolchain = self.settings.toolchain.as_ref();
        let recipe =
            Arc::new(native::load(origin.clone(), origin.read()?, toolchain, self.easyblocks)?);
        self.loaded.borrow_mut().insert(origin.clone(), recipe.clone());
        Ok(recipe)
    }
}

/// A file too broken to have a header goes by its name, so that its error shows when it is needed.
fn header(origin: &Origin) -> Option<Header> {
    origin.read().ok().and_then(|document| native::header(&document)).or_else(|| {
        let file = origin.file_name();
        let stem = file.rsplit_once('.')?.0;
        let starts_version = |at: &usize| stem[at + 1..].starts_with(|c: char| c.is_ascii_digit());
        let dash = stem.match_indices('-').map(|(at, _)| at).find(starts_version)?;
        let version = stem[dash + 1..].split('-').next()?.parse().ok();
        Some(Header { names: vec![stem[..dash].parse().ok()?], version })
    })
}

fn list_folder(folder: &Path, depth: usize) -> impl Iterator<Item = Origin> {
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
    walk.into_iter()
        .filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden())
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter(|entry| has_recipe_extension(&entry.file_name().to_string_lossy()))
        .map(|entry| Origin::File(entry.path().strip_prefix(".").unwrap_or(entry.path()).into()))
}
