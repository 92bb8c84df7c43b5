//! The files that give settings, and how layers add up.

use std::env;
use std::path::{Component, Path, PathBuf};

use rbuild_model::document::Document;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::Toolchain;

use super::{CODE_OPTIONS, DeclaredExternal, Layer, Override, path_variable, user_file};

const SITE_FILE: &str = "/etc/rbuild/config.toml";

/// Strongest first, each with its file: `given`, the profile, the user's file, and the site's.
pub fn layers(given: Layer) -> Result<Vec<(Option<PathBuf>, Layer)>> {
    let here = env::current_dir().on("find", Path::new("the current folder"))?;
    let site_file = match path_variable("RBUILD_SITE_CONFIG") {
        Some(named) => Some(named),
        None => Some(PathBuf::from(SITE_FILE)).filter(|file| file.exists()),
    };
    let mut layers = vec![(None, given.with_paths(|path| absolute(path, &here)))];
    for file in user_file()
        .filter(|file| file.exists())
        .into_iter()
        .chain(site_file)
    {
        let file = absolute(&file, &here);
        layers.push((Some(file.clone()), read_file(&file)?));
    }
    if let Some(profile) = layers.iter().find_map(|(_, layer)| layer.profile.clone()) {
        layers.insert(1, (Some(profile.clone()), read_file(&profile)?));
    }
    Ok(layers)
}

impl Layer {
    /// This layer with each of its paths passed through `change`.
    fn with_paths(mut self, change: impl Fn(&Path) -> PathBuf) -> Self {
        self.change_plain_paths(&change);
        let of_groups = self
            .host_groups
            .values_mut()
            .flat_map(|group| group.externals.values_mut());
        let externals = self.externals.values_mut().chain(of_groups);
        for prefix in externals.flat_map(|external| &mut external.prefix) {
            *prefix = change(prefix);
        }
        for option in self.easybuild_options.iter_mut().flatten() {
            *option = option.trim().trim_start_matches("--").into();
            if let Some((name, paths)) = option
                .split_once('=')
                .filter(|(name, _)| CODE_OPTIONS.contains(name))
            {
                let paths = paths
                    .split(',')
                    .map(str::trim)
                    .filter(|path| !path.is_empty());
                let paths =
                    Vec::from_iter(paths.map(|path| change(Path::new(path)).display().to_string()));
                *option = format!("{name}={}", paths.join(","));
            }
        }
        for caches in &mut self.binary_caches.iter_mut() {
            caches.retain(|cache| !cache.is_empty());
            for folder in caches.iter_mut().filter(|cache| !cache.contains("://")) {
                *folder = format!("file://{}", change(Path::new(folder)).display());
            }
        }
        self
    }
}

fn read_file(path: &Path) -> Result<Layer> {
    let document = Document::read(path)?;
    let layer: Layer = document.typed(&document.parse()?)?;
    if let Some(Err(problem)) = layer.toolchain.as_deref().map(Toolchain::parse) {
        return Err(document.at(&["toolchain"], Error::request(problem)));
    }
    let check_external = |keys: &[&str], external: &DeclaredExternal| {
        if external.prefix.is_some()
            || external.module.is_some()
            || external.is_mpi(keys[keys.len() - 1])
        {
            return Ok(());
        }
        let error = Error::request(format!(
            "the external {} has no place",
            keys[keys.len() - 1]
        ));
        Err(document.at_key(
            keys,
            error.help("give its `prefix`, or the `module` that loads it"),
        ))
    };
    for (name, external) in &layer.externals {
        check_external(&["externals", name], external)?;
    }
    for (name, group) in &layer.host_groups {
        if let Some((key, problem)) = group.fault(name, &layer.host_groups) {
            return Err(document.at_key(&["host-groups", name, key], Error::request(problem)));
        }
        for (key, external) in &group.externals {
            check_external(&["host-groups", name, "externals", key], external)?;
        }
    }
    for (at, rule) in layer.overrides.iter().enumerate() {
        let is_changed = |key: &&&str| {
            rule.set.contains_key(**key)
                || rule.append.contains_key(**key)
                || rule.remove.iter().any(|path| path == **key)
        };
        if let Some(key) = Override::FIXED_KEYS.iter().find(is_changed) {
            let error = Error::request(format!(
                "an override cannot change `{key}`, by which the recipe is found"
            ));
            let error =
                error.help("use --try-software-version or --try-toolchain, or copy the recipe");
            return Err(document.at(&["overrides", &at.to_string(), "set", key], error));
        }
    }
    Ok(layer.with_paths(|given| absolute(given, files::parent(path))))
}

/// Expands `~`, anchors at `base` and resolves `..`. Other symbolic links stay, because a site's
/// stable name for its tree is often one.
fn absolute(path: &Path, base: &Path) -> PathBuf {
    let anchored = match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    anchored
        .components()
        .fold(PathBuf::new(), |mut done, part| {
            if part == Component::ParentDir {
                done = if done.is_symlink() {
                    done.canonicalize().unwrap_or(done)
                } else {
                    done
                };
                done.pop();
            } else {
                done.push(part);
            }
            done
        })
}
