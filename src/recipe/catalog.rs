//! All the recipes within reach, read no earlier than they are needed.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_easyblocks::Registry;

use super::index::{Index, header};
use super::shelf::{Shelf, list_folder};
use super::{Origin, Recipe, Site, Tweak};
use crate::error::{Error, Result};
use crate::parallel;
use crate::settings::Settings;
use crate::spec::{ModuleName, Name, Range, Spec};

pub struct Catalog<'a> {
    pub site: Site<'a>,
    /// The folders of the recipes on the command line, then the current one.
    near: Vec<PathBuf>,
    near_shelves: OnceCell<Vec<Shelf>>,
    /// The robot paths, then the built-in recipes.
    far_shelves: OnceCell<Vec<Shelf>>,
    index: OnceCell<RefCell<Index>>,
    /// The names whose own folders are in the index.
    sought: RefCell<HashSet<Name>>,
    /// With each tweak that has been asked for.
    loaded: RefCell<HashMap<Origin, Vec<Arc<Recipe>>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(settings: &'a Settings, easyblocks: &'a Registry) -> Result<Self> {
        if let Some(missing) = settings.robot_paths.iter().find(|path| !path.is_dir()) {
            let message = format!("the robot path {} is not a folder", missing.display());
            return Err(Error::request(message).help("correct `--robot-paths` or its setting"));
        }
        Ok(Self {
            near: vec![".".into()],
            far_shelves: OnceCell::new(),
            ..Self::without_recipes(settings, easyblocks)
        })
    }

    /// For looking at installs as their receipts describe them.
    pub fn without_recipes(settings: &'a Settings, easyblocks: &'a Registry) -> Self {
        let (near, near_shelves, index, sought, loaded) = Default::default();
        Self {
            site: Site { settings, easyblocks, needs_checksums: true },
            near,
            near_shelves,
            far_shelves: Vec::new().into(),
            index,
            sought,
            loaded,
        }
    }

    /// Loads the recipes on the command line. Dependencies are then looked up beside them first.
    pub fn open(&mut self, arguments: &[PathBuf], tweak: &Tweak) -> Result<Vec<Arc<Recipe>>> {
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
        (self.near_shelves, self.index, self.sought) = Default::default();
        self.load_ahead(origins.clone(), tweak);
        origins.iter().map(|origin| self.load(origin, tweak)).collect()
    }

    /// Strongest first.
    fn shelves(&self) -> impl Iterator<Item = &Shelf> {
        let near = self.near_shelves.get_or_init(|| {
            let mut seen = HashSet::new();
            let distinct =
                self.near.iter().filter(|folder| seen.insert(folder.canonicalize().ok()));
            distinct.map(|folder| Shelf::flat(folder)).collect()
        });
        let far = self.far_shelves.get_or_init(|| {
            let robot = self.site.settings.robot_paths.iter().map(|folder| Shelf::deep(folder));
            robot.chain([Shelf::built_in()]).collect()
        });
        near.iter().chain(far)
    }

    fn locate(&self, argument: &Path) -> Option<Origin> {
        if argument.exists() && !argument.is_dir() {
            return Some(Origin::File(argument.into()));
        }
        let file = argument.to_string_lossy();
        let is_named = |origin: &Origin| origin.file_name() == file;
        let in_its_place = self.shelves().find_map(|shelf| {
            let mut filed =
                file.match_indices('-').flat_map(|(end, _)| shelf.filed_under(&file[..end]));
            shelf
                .origins
                .iter()
                .find(|origin| is_named(origin))
                .cloned()
                .or_else(|| filed.find(is_named))
        });
        in_its_place.or_else(|| self.origins().into_iter().find(is_named))
    }

    fn not_found(&self, argument: &Path) -> Error {
        let error = Error::request(format!("there is no recipe `{}`", argument.display()))
            .help("`rbuild -S PATTERN` searches the recipes; `--robot-paths` adds folders");
        let beside = list_folder(crate::files::parent(argument), 1);
        let mut known: Vec<String> = beside.iter().map(|origin| origin.to_string()).collect();
        known.extend(self.origins().iter().map(Origin::file_name));
        error.suggest(&argument.to_string_lossy(), known.iter().map(String::as_str))
    }

    /// Every recipe file, strongest first.
    pub fn origins(&self) -> Vec<Origin> {
        self.shelves().flat_map(Shelf::all).collect()
    }

    /// Whether the file is a recipe, and not some other TOML file that lies in a searched folder.
    pub fn is_recipe(origin: &Origin) -> bool {
        origin.is_easyconfig() || header(origin).is_some()
    }

    fn index(&self) -> &RefCell<Index> {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (place, shelf) in self.shelves().enumerate() {
                index.extend(place, shelf.origins.clone());
            }
            index.into()
        })
    }

    /// The index, with all that it can have for this name.
    fn index_for(&self, name: &Name) -> std::cell::Ref<'_, Index> {
        if self.sought.borrow_mut().insert(name.clone()) {
            let mut index = self.index().borrow_mut();
            for (place, shelf) in self.shelves().enumerate() {
                index.extend(place, shelf.filed_under(name));
            }
        }
        self.index().borrow()
    }

    /// The recipes that have or provide `name` at a version in `range`, strongest first. A fault
    /// in any other recipe does not get in the way.
    pub fn providers(&self, name: &Name, range: &Range) -> Result<Vec<Arc<Recipe>>> {
        let origins = self.index_for(name).providers(name, range);
        self.load_ahead(origins.clone(), &Tweak::default());
        origins.iter().map(|origin| self.load(origin, &Tweak::default())).collect()
    }

    /// The recipes that may give `module`, strongest first.
    pub fn may_give(&self, module: &ModuleName) -> Vec<Origin> {
        self.index_for(&module.name).giving(module)
    }

    /// The strongest recipe that gives `module`.
    pub fn giving(&self, module: &ModuleName) -> Result<Option<(Arc<Spec>, Arc<Recipe>)>> {
        for origin in self.may_give(module) {
            let recipe = self.load(&origin, &Tweak::default())?;
            let spec = recipe.specs().find(|spec| spec.module_name() == *module).cloned();
            if let Some(spec) = spec {
                return Ok(Some((spec, recipe)));
            }
        }
        Ok(None)
    }

    /// For a suggestion. This lists every folder.
    pub fn names(&self) -> Vec<String> {
        let mut all = Index::default();
        all.extend(0, self.origins());
        all.names().map(String::from).collect()
    }

    /// Loads several at once, and returns the new ones. A fault in one shows when that one is asked for.
    pub fn load_ahead(&self, mut origins: Vec<Origin>, tweak: &Tweak) -> Vec<Arc<Recipe>> {
        origins.retain(|origin| self.known(origin, tweak).is_none());
        let site = &self.site;
        let new = parallel::map(&origins, |origin| origin.load(site, tweak).ok());
        new.into_iter().flatten().map(|recipe| self.remember(recipe)).collect()
    }

    fn known(&self, origin: &Origin, tweak: &Tweak) -> Option<Arc<Recipe>> {
        self.loaded.borrow().get(origin)?.iter().find(|recipe| recipe.tweak == *tweak).cloned()
    }

    fn remember(&self, recipe: Recipe) -> Arc<Recipe> {
        let recipe = Arc::new(recipe);
        self.loaded.borrow_mut().entry(recipe.origin.clone()).or_default().push(recipe.clone());
        recipe
    }

    pub fn load(&self, origin: &Origin, tweak: &Tweak) -> Result<Arc<Recipe>> {
        self.known(origin, tweak)
            .map_or_else(|| Ok(self.remember(origin.load(&self.site, tweak)?)), Ok)
    }

    /// The recipe's spec with those of its own variants that `is_wanted` picks.
    pub fn with_variants(
        &self,
        recipe: &Recipe,
        is_wanted: impl Fn(&Name) -> bool,
    ) -> Result<Arc<Spec>> {
        let variants: Vec<Name> =
            recipe.variant_names().filter(|name| is_wanted(name)).cloned().collect();
        if let Some(spec) = recipe.specs().find(|spec| spec.variants == variants) {
            return Ok(spec.clone());
        }
        let combined = self.load(&recipe.origin, &Tweak { variants, ..recipe.tweak.clone() })?;
        Ok(combined.variants.last().unwrap_or(&combined.plain).clone())
    }

    /// The recipes under a folder, or the one file.
    pub fn list(path: &Path) -> Vec<Origin> {
        list_folder(path, usize::MAX).into_iter().filter(Self::is_recipe).collect()
    }
}
