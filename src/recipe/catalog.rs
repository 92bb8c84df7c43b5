//! All the recipes within reach, read no earlier than they are needed.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rbuild_easyblocks::Registry;
use walkdir::WalkDir;

use super::{BUILT_IN, Header, Origin, Recipe, Site, Tweak, has_recipe_extension, native};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::spec::{ModuleName, Name, Range, Spec, Version};

/// Recipes by their position in [`Catalog::origins`].
#[derive(Default)]
struct Index {
    /// TOML recipes, by the names and the version in them.
    native: HashMap<Name, Vec<(usize, Option<Version>)>>,
    /// Easyconfigs, by their file names without `.eb`. As for EasyBuild, that is their module's.
    easyconfigs: BTreeMap<String, usize>,
}

pub struct Catalog<'a> {
    pub site: Site<'a>,
    /// The folders of the recipes on the command line, then the current one.
    near: Vec<PathBuf>,
    origins: OnceCell<Vec<Origin>>,
    index: OnceCell<Index>,
    loaded: RefCell<HashMap<(Origin, Tweak), Arc<Recipe>>>,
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
        Self {
            site: Site { settings, easyblocks, needs_checksums: true },
            near,
            origins: Vec::new().into(),
            index,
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
        // The list that found them by name stands, unless one lies off the robot path.
        if arguments.iter().any(|argument| argument.exists()) {
            self.origins.take();
        } else {
            self.put_first(&origins);
        }
        origins.iter().map(|origin| self.load(origin, tweak)).collect()
    }

    fn put_first(&mut self, requested: &[Origin]) {
        let folders: HashSet<PathBuf> = requested.iter().filter_map(Origin::folder).collect();
        if let Some(origins) = self.origins.get_mut() {
            origins.sort_by_cached_key(|origin| {
                !origin.folder().is_some_and(|folder| folders.contains(&folder))
            });
        }
    }

    fn locate(&self, argument: &Path) -> Option<Origin> {
        if argument.exists() && !argument.is_dir() {
            return Some(Origin::File(argument.into()));
        }
        let is_named = |origin: &&Origin| match origin {
            Origin::File(path) => path.file_name() == Some(argument.as_os_str()),
            Origin::BuiltIn(name) => argument.as_os_str() == name.as_str(),
        };
        self.origins().iter().find(is_named).cloned()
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
            let robot = self.site.settings.robot_paths.iter();
            let built_in = BUILT_IN.files().map(|file| file.path().to_string_lossy().into_owned());
            near.flat_map(|folder| list_folder(folder, 1))
                .chain(robot.flat_map(|folder| list_folder(folder, usize::MAX)))
                .chain(built_in.filter(|name| has_recipe_extension(name)).map(Origin::BuiltIn))
                .collect()
        })
    }

    /// Whether the file is a recipe, and not some other TOML file that lies in a searched folder.
    pub fn is_recipe(origin: &Origin) -> bool {
        origin.is_easyconfig() || header(origin).is_some()
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for (at, origin) in self.origins().iter().enumerate() {
                if let (true, Origin::File(path)) = (origin.is_easyconfig(), origin) {
                    index.easyconfigs.entry(easyconfig_stem(path)).or_insert(at);
                } else if let Some(Header { names, version }) = header(origin) {
                    for name in names {
                        index.native.entry(name).or_default().push((at, version.clone()));
                    }
                }
            }
            index
        })
    }

    /// The recipes that have or provide `name` at a version in `range`, strongest first. A fault
    /// in any other recipe does not get in the way.
    pub fn providers(&self, name: &Name, range: &Range) -> Result<Vec<Arc<Recipe>>> {
        let native = self.index().native.get(name).into_iter().flatten();
        let native =
            native.filter(|(_, version)| version.as_ref().is_none_or(|v| range.contains(v)));
        let start = format!("{name}-{}", range.exact().map_or("", |version| version));
        let named = self.index().easyconfigs.range(start.clone()..);
        let easyconfigs =
            named.take_while(|(stem, _)| stem.starts_with(&start)).filter(|(stem, _)| {
                let version = stem[name.len() + 1..].split('-').next().unwrap_or_default();
                let is_version =
                    version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
                range.exact().is_some()
                    || (is_version && version.parse().is_ok_and(|v| range.contains(&v)))
            });
        let mut found: Vec<usize> =
            native.map(|(at, _)| *at).chain(easyconfigs.map(|(_, at)| *at)).collect();
        found.sort_unstable();
        found.into_iter().map(|at| self.load(&self.origins()[at], &Tweak::default())).collect()
    }

    /// The strongest recipe that gives `module`.
    pub fn giving(&self, module: &ModuleName) -> Result<Option<(Arc<Spec>, Arc<Recipe>)>> {
        let native = self.index().native.get(&module.name).into_iter().flatten();
        let native = native
            .filter(|(_, version)| version.as_ref().is_none_or(|v| module.version.contains(&**v)));
        let easyconfig =
            self.index().easyconfigs.get(&format!("{}-{}", module.name, module.version));
        let mut found: Vec<usize> = native.map(|(at, _)| at).chain(easyconfig).copied().collect();
        found.sort_unstable();
        for at in found {
            let recipe = self.load(&self.origins()[at], &Tweak::default())?;
            let spec = recipe.specs().find(|spec| spec.module_name() == *module).cloned();
            if let Some(spec) = spec {
                return Ok(Some((spec, recipe)));
            }
        }
        Ok(None)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let of_easyconfigs =
            self.index().easyconfigs.keys().filter_map(|stem| Some(split_stem(stem)?.0));
        self.index().native.keys().map(|name| &**name).chain(of_easyconfigs)
    }

    pub fn load(&self, origin: &Origin, tweak: &Tweak) -> Result<Arc<Recipe>> {
        let key = (origin.clone(), tweak.clone());
        if let Some(recipe) = self.loaded.borrow().get(&key) {
            return Ok(recipe.clone());
        }
        let recipe = Arc::new(origin.load(&self.site, tweak)?);
        self.loaded.borrow_mut().insert(key, recipe.clone());
        Ok(recipe)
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
        list_folder(path, usize::MAX).filter(Self::is_recipe).collect()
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
fn header(origin: &Origin) -> Option<Header> {
    origin.read().ok().and_then(|document| native::header(&document)).or_else(|| {
        let file = origin.file_name();
        let (name, rest) = split_stem(file.rsplit_once('.')?.0)?;
        Some(Header {
            names: vec![name.parse().ok()?],
            version: rest.split('-').next()?.parse().ok(),
        })
    })
}

fn list_folder(folder: &Path, depth: usize) -> impl Iterator<Item = Origin> {
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
    walk.into_iter()
        .filter_entry(|entry| {
            entry.depth() == 0 || !(entry.is_hidden() || entry.file_name() == "__archive__")
        })
        .flatten()
        .filter(|entry| entry.file_type().is_file())
        .filter(|entry| has_recipe_extension(&entry.file_name().to_string_lossy()))
        .map(|entry| Origin::File(entry.path().strip_prefix(".").unwrap_or(entry.path()).into()))
}
