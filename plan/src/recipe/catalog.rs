//! All the recipes within reach, read no earlier than they are needed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::HashMap;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::{ModuleName, Name, Range, Spec};

use super::index::{Index, IndexedFile, is_recipe};
use super::listing::{self, Depth, Filter};
use super::search_folder::SearchFolder;
use super::{Abilities, Origin, Recipe, Site, Tweak, native};
use crate::parallel::{self, Shared};
use crate::settings::Settings;

pub struct Catalog<'a> {
    pub site: Site<'a>,
    /// The folders of the recipes on the command line, then the current one.
    near: Vec<PathBuf>,
    near_folders: OnceLock<Vec<SearchFolder>>,
    /// The robot paths.
    far_folders: OnceLock<Vec<SearchFolder>>,
    index: OnceLock<Mutex<Index>>,
    /// These are the weakest, and so are read only where the others do not answer.
    built_in: Option<SearchFolder>,
    built_in_index: OnceLock<Index>,
    loaded: Loaded,
}

/// The recipes that have been read, with each tweak that has been asked for. Its clones share them.
#[derive(Clone, Default)]
pub struct Loaded(Arc<Shared<HashMap<Origin, Vec<Arc<Recipe>>>>>);

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each built-in recipe is in `NAME-VERSION.toml`, so none has to be read to rule it out.
fn is_named_for(built_in: &Origin, module: &ModuleName) -> bool {
    let Origin::BuiltIn(file) = built_in else {
        return false;
    };
    let version = || {
        file.name
            .strip_prefix(&*module.name)?
            .strip_prefix('-')?
            .strip_suffix(".toml")
    };
    version().is_some_and(|version| module.version.starts_with(version))
}

impl<'a> Catalog<'a> {
    pub fn new(settings: &'a Settings, abilities: &'static Abilities) -> Result<Self> {
        // A folder that is not there yet is passed over, because sites share their settings among hosts.
        if let Some(file) = settings.robot_paths.iter().find(|path| path.is_file()) {
            let message = format!("the robot path {} is not a folder", file.display());
            return Err(Error::request(message).help("correct `--robot-paths` or its setting"));
        }
        Ok(Self {
            near: vec![".".into()],
            far_folders: OnceLock::new(),
            built_in: Some(SearchFolder::built_in(abilities)),
            ..Self::without_recipes(settings, abilities)
        })
    }

    /// For looking at installs as their receipts describe them.
    pub fn without_recipes(settings: &'a Settings, abilities: &'static Abilities) -> Self {
        let (near, near_folders, index, loaded) = Default::default();
        Self {
            site: Site::new(settings, abilities),
            near,
            near_folders,
            far_folders: Vec::new().into(),
            index,
            built_in: None,
            built_in_index: OnceLock::new(),
            loaded,
        }
    }

    /// For catalogs under the same settings, while no recipe changes.
    pub fn sharing(self, loaded: Loaded) -> Self {
        Self { loaded, ..self }
    }

    /// Has names looked up in `folder` before the current one.
    pub fn starting_in(mut self, folder: &Path) -> Self {
        self.near.insert(0, Path::new(".").join(folder));
        self
    }

    pub(super) fn is_in_first_folder(&self, origin: &Origin) -> bool {
        let real = |folder: &Path| Path::new(".").join(folder).canonicalize().ok();
        origin
            .folder()
            .zip(self.near.first())
            .is_some_and(|(folder, first)| real(&folder) == real(first))
    }

    /// Loads the recipes on the command line. Dependencies are then looked up beside them first.
    pub fn open(&mut self, arguments: &[PathBuf], tweak: &Tweak) -> Result<Vec<Arc<Recipe>>> {
        let mut origins = Vec::new();
        let mut missing = Vec::new();
        for argument in arguments {
            let text = argument.to_string_lossy();
            // A program in the current folder may well have its package's name.
            let is_path = text.contains('/') && argument.is_file();
            let is_name = !is_path && !self.site.abilities.has_recipe_extension(&text);
            match is_name
                .then(|| self.by_name(&text))
                .transpose()?
                .flatten()
                .or_else(|| self.locate(argument))
            {
                Some(origin) => origins.push(origin),
                None => missing.push(self.not_found(argument)),
            }
        }
        if missing.len() > 1 {
            let line = |one: &Error| {
                one.help
                    .iter()
                    .fold(one.message.clone(), |text, help| text + "; " + help)
            };
            let error = Error::request(format!("{} recipes are missing", missing.len()));
            return Err(error.details(missing.iter().map(line)));
        }
        if let Some(error) = missing.pop() {
            return Err(error);
        }
        let folders = origins
            .iter()
            .filter_map(Origin::folder)
            .filter(|f| !f.as_os_str().is_empty());
        let folders = indexmap::IndexSet::<_>::from_iter(folders);
        self.near.splice(0..0, folders);
        (self.near_folders, self.index) = Default::default();
        self.load_all(&origins, tweak)
    }

    /// Strongest first.
    fn folders(&self) -> impl Iterator<Item = &SearchFolder> {
        let near = self.near_folders.get_or_init(|| {
            let mut seen = HashSet::new();
            let distinct = self
                .near
                .iter()
                .filter(|folder| seen.insert(folder.canonicalize().ok()));
            distinct
                .map(|folder| SearchFolder::flat(folder, self.site.abilities))
                .collect()
        });
        let far = self.far_folders.get_or_init(|| {
            let robot = self.site.settings.robot_paths.iter();
            robot
                .map(|folder| SearchFolder::deep(folder, self.site.abilities))
                .collect()
        });
        near.iter().chain(far).chain(&self.built_in)
    }

    /// The folders that are searched for recipes, for another tool.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let all = self.near.iter().chain(&self.site.settings.robot_paths);
        let all = indexmap::IndexSet::<_>::from_iter(all.flat_map(std::path::absolute));
        all.into_iter().collect()
    }

    fn locate(&self, argument: &Path) -> Option<Origin> {
        if argument.exists() && !argument.is_dir() {
            return Some(Origin::File(argument.into()));
        }
        let file = argument.to_string_lossy();
        let is_named = |origin: &Origin| origin.has_file_name(&file);
        let in_its_place = self.folders().find_map(|folder| {
            let mut filed = file
                .match_indices('-')
                .flat_map(|(end, _)| folder.filed_under(&file[..end]));
            let loose = folder.origins.iter().find(|origin| is_named(origin));
            loose.cloned().or_else(|| filed.find(is_named))
        });
        in_its_place.or_else(|| self.matching(&|name| name == file).into_iter().next())
    }

    /// A line for each, to go with an error about a recipe that is not found.
    pub fn absent_robot_paths(&self) -> impl Iterator<Item = String> {
        let all = self.site.settings.robot_paths.iter();
        all.filter(|path| !path.exists())
            .map(|path| format!("the robot path {} does not exist", path.display()))
    }

    fn not_found(&self, argument: &Path) -> Error {
        let error = Error::request(format!("there is no recipe `{}`", argument.display()))
            .help("`rbuild -S PATTERN` searches the recipes; `--robot-paths` adds folders")
            .details(self.absent_robot_paths());
        let text = argument.to_string_lossy();
        if !self.site.abilities.has_recipe_extension(&text) {
            let names = self.names();
            return match self.other_versions(&text) {
                Some(advice) => error.help(advice),
                None => error.suggest(&text, names.iter().map(String::as_str)),
            };
        }
        let beside =
            SearchFolder::flat(rbuild_model::files::parent(argument), self.site.abilities).origins;
        let mut known: Vec<String> = beside.iter().map(|origin| origin.to_string()).collect();
        known.extend(self.matching(&|_| true).iter().map(Origin::file_name));
        error.suggest(
            &argument.to_string_lossy(),
            known.iter().map(String::as_str),
        )
    }

    /// Strongest first. This lists every folder.
    fn matching(&self, filter: Filter) -> Vec<Origin> {
        self.folders()
            .flat_map(|folder| folder.matching(filter))
            .collect()
    }

    /// What `pick` takes from each folder. Other threads may work meanwhile, so no lock may be held.
    fn entries(&self, pick: impl Fn(&SearchFolder) -> Vec<Origin>) -> Vec<IndexedFile> {
        self.folders()
            .enumerate()
            .flat_map(|(at, folder)| IndexedFile::read(at, pick(folder), self.site.abilities))
            .collect()
    }

    fn index(&self) -> &Mutex<Index> {
        self.index.get().unwrap_or_else(|| {
            let first = Index::new(self.entries(SearchFolder::on_disk));
            self.index.get_or_init(|| first.into())
        })
    }

    fn built_in_index(&self) -> &Index {
        self.built_in_index.get().unwrap_or_else(|| {
            let origins = self
                .built_in
                .iter()
                .flat_map(|folder| folder.origins.clone())
                .collect();
            let index = Index::new(IndexedFile::read(0, origins, self.site.abilities));
            self.built_in_index.get_or_init(|| index)
        })
    }

    /// For several threads to use, which would otherwise each start the index.
    pub fn start_index(&self) {
        self.index();
    }

    /// The index, with all that it can have for this name.
    fn index_for(&self, name: &Name) -> MutexGuard<'_, Index> {
        let index = self.index();
        if !lock(index).has_folders_of(name) {
            let filed = self.entries(|folder| folder.filed_under(name));
            lock(index).add_folders_of(name, filed);
        }
        lock(index)
    }

    /// The recipes that have or provide `name` at a version in `range`, strongest first. A fault
    /// in any other recipe does not get in the way.
    pub fn providers(&self, name: &Name, range: &Range) -> Result<Vec<Arc<Recipe>>> {
        self.load_all(&self.may_provide(name, range), &Tweak::default())
    }

    pub(super) fn may_provide(&self, name: &Name, range: &Range) -> Vec<Origin> {
        let mut origins = self.index_for(name).providers(name, range);
        origins.extend(self.built_in_index().providers(name, range));
        origins
    }

    /// The recipes that may give `module`, strongest first. Only loading one can tell.
    pub fn may_give(&self, module: &ModuleName) -> impl Iterator<Item = Origin> {
        let on_disk = self.index_for(&module.name).giving(module);
        let built_in = self.built_in.iter().flat_map(|folder| &folder.origins);
        let built_in = built_in.filter(|origin| is_named_for(origin, module));
        on_disk.into_iter().chain(built_in.cloned())
    }

    /// The strongest recipe that gives `module`.
    pub fn giving(&self, module: &ModuleName) -> Result<Option<(Arc<Spec>, Arc<Recipe>)>> {
        for origin in self.may_give(module) {
            let recipe = self.load(&origin, &Tweak::default())?;
            let spec = recipe
                .specs()
                .find(|spec| spec.module_name() == *module)
                .cloned();
            if let Some(spec) = spec {
                return Ok(Some((spec, recipe)));
            }
        }
        Ok(None)
    }

    /// For a suggestion. This lists every folder.
    pub fn names(&self) -> Vec<String> {
        Index::new(self.entries(|folder| folder.matching(&|_| true)))
            .names()
            .map(String::from)
            .collect()
    }

    fn load_all(&self, origins: &[Origin], tweak: &Tweak) -> Result<Vec<Arc<Recipe>>> {
        match origins
            .iter()
            .map(|origin| self.known(origin, tweak))
            .collect()
        {
            Some(all) => Ok(all),
            None => parallel::map(origins, |origin| self.load(origin, tweak))
                .into_iter()
                .collect(),
        }
    }

    fn known(&self, origin: &Origin, tweak: &Tweak) -> Option<Arc<Recipe>> {
        self.loaded
            .0
            .lock()
            .get(origin)?
            .iter()
            .find(|recipe| recipe.tweak == *tweak)
            .cloned()
    }

    pub fn load(&self, origin: &Origin, tweak: &Tweak) -> Result<Arc<Recipe>> {
        if let Some(known) = self.known(origin, tweak) {
            return Ok(known);
        }
        let site = Site {
            catalog: Some(self),
            ..self.site
        };
        let recipe = Arc::new(origin.load(&site, tweak)?);
        self.loaded
            .0
            .lock()
            .entry(origin.clone())
            .or_default()
            .push(recipe.clone());
        Ok(recipe)
    }

    /// The recipe's spec with those of its own variants that `is_wanted` picks.
    pub fn with_variants(
        &self,
        recipe: &Recipe,
        is_wanted: impl Fn(&Name) -> bool,
    ) -> Result<Arc<Spec>> {
        let variants: Vec<Name> = recipe
            .variant_names()
            .filter(|name| is_wanted(name))
            .cloned()
            .collect();
        if let Some(spec) = recipe.specs().find(|spec| spec.variants == variants) {
            return Ok(spec.clone());
        }
        let combine = |all: &native::Combinations| all.spec(&recipe.document, &self.site, variants);
        recipe
            .combinations
            .as_ref()
            .map_or(Ok(recipe.plain.clone()), combine)
    }

    /// The recipes whose file names pass the filter, strongest first.
    pub fn search(&self, filter: Filter) -> Vec<Origin> {
        let named = self.matching(filter).into_iter();
        named
            .filter(|origin| is_recipe(origin, self.site.abilities))
            .collect()
    }

    /// The recipes under a folder, or the one file.
    pub fn list(path: &Path, abilities: &Abilities) -> Vec<Origin> {
        let named = listing::list(path, Depth::Deep, &|name| {
            abilities.has_recipe_extension(name)
        });
        named
            .into_iter()
            .filter(|origin| is_recipe(origin, abilities))
            .collect()
    }
}
