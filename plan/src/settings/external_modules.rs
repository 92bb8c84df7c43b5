//! What a site's files say about its external modules, in the form that EasyBuild reads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;

/// A version or the start of the prefix may be the name of a variable that the module sets.
#[derive(Debug, Clone, Default)]
pub struct ModuleMetadata {
    pub names: Vec<String>,
    pub versions: Vec<String>,
    pub prefix: Option<String>,
}

/// By a module's name, with or without its version.
#[derive(Debug, Clone, Default)]
pub struct ExternalModules(BTreeMap<String, ModuleMetadata>);

impl ExternalModules {
    /// A later file goes over an earlier one, key by key.
    pub fn read(patterns: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for pattern in patterns {
            let found = files::matches(Path::new("/"), &pattern.to_string_lossy())?;
            if found.is_empty() {
                return Err(
                    Error::request(format!("there is no file {}", pattern.display()))
                        .help("correct `external-modules-metadata`"),
                );
            }
            found.iter().try_for_each(|file| all.add(file))?;
        }
        Ok(all)
    }

    fn add(&mut self, file: &Path) -> Result<()> {
        let fault = |problem: String| Error::request(problem).about(file.display());
        let mut ini = Ini::new_cs();
        ini.set_comment_symbols(&['#']);
        for (module, keys) in ini.read(Document::read(file)?.text).map_err(fault)? {
            let metadata = self.0.entry(module.clone()).or_default();
            for (key, text) in keys {
                let words = text.iter().flat_map(|text| text.split(','));
                let words = words.map(|word| word.trim().trim_matches(['"', '\'']).to_owned());
                let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()));
                match &*key.to_lowercase() {
                    "name" => metadata.names = words,
                    "version" => metadata.versions = words,
                    "prefix" => metadata.prefix = words.pop(),
                    _ => {
                        return Err(fault(format!("[{module}] has the unknown key `{key}`"))
                            .help("the keys are name, version and prefix"));
                    }
                }
            }
        }
        Ok(())
    }

    /// What its own entry lacks comes from the entry for all its versions.
    pub fn about(&self, module: &str) -> ModuleMetadata {
        let keys = [module, module.split('/').next().unwrap_or(module)];
        let entries = || keys.into_iter().filter_map(|key| self.0.get(key));
        let first = |list: fn(&ModuleMetadata) -> &Vec<String>| {
            entries()
                .map(list)
                .find(|values| !values.is_empty())
                .cloned()
                .unwrap_or_default()
        };
        ModuleMetadata {
            names: first(|metadata| &metadata.names),
            versions: first(|metadata| &metadata.versions),
            prefix: entries().find_map(|metadata| metadata.prefix.clone()),
        }
    }
}
