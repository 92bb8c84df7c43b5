//! `rbuild config`: each setting with its origin, EasyBuild's as rbuild's, and a drafted profile.

use std::path::PathBuf;

use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::settings::{self, Layer, Settings};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Invocation, Workspace};
use crate::output::{Answer, Verbosity, print, print_aside};

/// The text of a settings file.
#[derive(Serialize)]
pub struct ConfigFile {
    config: String,
}

impl Answer for ConfigFile {
    fn print_text(&self, _: Verbosity) {
        print(self.config.trim_end());
    }
}

pub fn draft_profile(asked: &Invocation) -> Result<ConfigFile> {
    Ok(ConfigFile {
        config: crate::jobs::draft_profile(&asked.settings(None)?)?,
    })
}

pub fn import_easybuild(named: &[PathBuf], saves: bool) -> Result<ConfigFile> {
    let config = rbuild_easybuild::import(named)?;
    let layer = toml::from_str::<Layer>(&config).map_err(|cause| Error::request(cause.to_string()));
    layer
        .and_then(Settings::from_layer)
        .map_err(|error| error.about("EasyBuild's configuration"))?;
    if saves {
        let file = settings::user_file().ok_or_else(|| Error::request("HOME is not set"))?;
        if files::is_present(&file) {
            return Err(Error::request(format!("{} exists", file.display()))
                .help("leave out --write, and add what is printed to it"));
        }
        files::write_atomically(&file, &config)?;
        print_aside(format!("wrote {}", file.display()));
    }
    Ok(ConfigFile { config })
}

/// What the command line knows about a setting that is a flag too.
pub struct Flag {
    /// The variable that gave it, or else the flag.
    pub given_as: String,
    pub default_in_words: Option<String>,
}

#[derive(Serialize)]
pub struct Origins {
    settings: Vec<Setting>,
}

#[derive(Serialize)]
struct Setting {
    name: String,
    value: Value,
    origin: String,
}

impl Answer for Origins {
    fn print_text(&self, _: Verbosity) {
        for Setting {
            name,
            value,
            origin,
        } in &self.settings
        {
            print(format!("{name:<26} {:<36}  ({origin})", plain(value)));
        }
    }
}

pub fn show(ws: &Workspace, flag_for: impl Fn(&str) -> Option<Flag>) -> Result<Origins> {
    let layers = settings::layers(ws.asked.layer.clone())?;
    let used = &ws.settings;
    let layers: Vec<(_, Value)> = layers
        .into_iter()
        .map(|(file, layer)| (file, serde_json::to_value(layer).unwrap_or_default()))
        .collect();
    let derived = [
        ("installpath", serde_json::to_value(&used.installpath)),
        ("installpath-software", serde_json::to_value(&used.software)),
        ("installpath-modules", serde_json::to_value(&used.modules)),
        ("buildpath", serde_json::to_value(&used.buildpath)),
        ("sourcepath", serde_json::to_value(&used.sourcepath)),
        ("system-path", serde_json::to_value(&used.system_path)),
        ("parallel", serde_json::to_value(used.parallel)),
        ("ranks", serde_json::to_value(used.rank_count())),
    ];
    let mut settings = Vec::new();
    let first = layers.first().and_then(|(_, given)| given.as_object());
    for name in first.into_iter().flat_map(|given| given.keys()) {
        let mut add = |value, origin| {
            settings.push(Setting {
                name: name.clone(),
                value,
                origin,
            })
        };
        let given = layers
            .iter()
            .map(|(file, layer)| (file, layer[name].clone()));
        match (
            flag_for(name),
            given.clone().find(|(_, value)| !value.is_null()),
        ) {
            // Tables are only in files, and most add up over them.
            (None, _) => {
                for (file, value) in
                    given.filter(|(_, value)| ![json!({}), json!([]), Value::Null].contains(value))
                {
                    file.iter()
                        .for_each(|file| add(value.clone(), file.display().to_string()));
                }
            }
            (_, Some((Some(file), value))) => add(value, file.display().to_string()),
            (Some(flag), Some((None, value))) => add(value, flag.given_as),
            (Some(flag), None) => {
                let known = derived
                    .iter()
                    .find(|(derived_name, _)| derived_name == name);
                let known = known.and_then(|(_, value)| value.as_ref().ok().cloned());
                add(
                    known.unwrap_or(flag.default_in_words.into()),
                    "default".into(),
                );
            }
        }
    }
    Ok(Origins { settings })
}

/// An external or an override is told by its name.
fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items
            .iter()
            .map(|item| plain(item.get("name").unwrap_or(item)))
            .collect::<Vec<_>>()
            .join(", "),
        Value::Object(table) => table.keys().cloned().collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
