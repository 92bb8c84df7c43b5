//! `rbuild config`: each setting with its origin, EasyBuild's as rbuild's, and a drafted profile.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use serde_json::{Value, json};

use super::Args;
use crate::error::{Error, Result};
use crate::files;
use crate::report::{json::FORMAT, print, print_aside};
use crate::settings::{self, Layer, Settings};

#[derive(Debug, Clone, clap::Args)]
pub struct ConfigArgs {
    /// Print EasyBuild's configuration as a config.toml, from FILE or its usual files, and EASYBUILD_* variables
    #[arg(long, value_name = "FILE", num_args = 0..)]
    import_easybuild: Option<Vec<PathBuf>>,

    /// Print a first profile of this cluster, from the host and its scheduler
    #[arg(long, conflicts_with = "import_easybuild")]
    draft_profile: bool,

    /// Save the import as your config.toml
    #[arg(long, requires = "import_easybuild")]
    write: bool,
}

pub fn run(args: &Args, own: &ConfigArgs, matches: &ArgMatches) -> Result<()> {
    if own.draft_profile {
        print_config(args, &crate::jobs::draft_profile(&super::settings(args, None)?)?);
        return Ok(());
    }
    let Some(files) = &own.import_easybuild else { return show(args, matches) };
    let text = settings::easybuild::import(files)?;
    let layer = toml::from_str::<Layer>(&text).map_err(|cause| Error::request(cause.to_string()));
    layer
        .and_then(Settings::from_layer)
        .map_err(|error| error.about("EasyBuild's configuration"))?;
    if own.write {
        let file = settings::user_file().ok_or_else(|| Error::request("HOME is not set"))?;
        if files::is_present(&file) {
            return Err(Error::request(format!("{} exists", file.display()))
                .help("leave out --write, and add what is printed to it"));
        }
        files::write_atomically(&file, &text)?;
        print_aside(format!("wrote {}", file.display()));
    }
    print_config(args, &text);
    Ok(())
}

fn print_config(args: &Args, text: &str) {
    if args.wants_json() {
        print(json!({ "format": FORMAT, "config": text }))
    } else {
        print(text.trim_end())
    }
}

fn show(args: &Args, matches: &ArgMatches) -> Result<()> {
    let (layers, used) =
        (settings::layers(args.settings.clone())?, super::Assignment::only(args)?.settings);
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
        ("ranks", serde_json::to_value(used.ranks)),
    ];
    let command = Args::command();
    let mut rows = Vec::new();
    for name in layers
        .iter()
        .take(1)
        .filter_map(|(_, given)| given.as_object())
        .flat_map(|given| given.keys())
    {
        let id = name.replace('-', "_");
        let Some(flag) = command.get_arguments().find(|flag| *flag.get_id() == id) else {
            // Tables are only in files, and most add up over them.
            let given = layers
                .iter()
                .filter(|(_, layer)| ![json!({}), json!([]), Value::Null].contains(&layer[name]));
            rows.extend(given.filter_map(|(file, layer)| {
                Some((name, layer[name].clone(), file.as_ref()?.display().to_string()))
            }));
            continue;
        };
        rows.push(match layers.iter().find(|(_, layer)| !layer[name].is_null()) {
            Some((Some(file), layer)) => (name, layer[name].clone(), file.display().to_string()),
            Some((None, layer)) if matches.value_source(&id) == Some(ValueSource::EnvVariable) => (
                name,
                layer[name].clone(),
                flag.get_env().unwrap_or_default().display().to_string(),
            ),
            Some((None, layer)) => (name, layer[name].clone(), format!("--{name}")),
            None => {
                let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
                let told = help
                    .split_once("[default: ")
                    .map(|(_, rest)| json!(rest.trim_end_matches(']')));
                let known = derived
                    .iter()
                    .find(|(own, _)| own == name)
                    .and_then(|(_, value)| value.as_ref().ok().cloned());
                (name, known.or(told).unwrap_or_default(), "default".into())
            }
        });
    }
    if args.wants_json() {
        let settings = rows
            .iter()
            .map(|(name, value, origin)| json!({ "name": name, "value": value, "origin": origin }));
        print(json!({ "format": FORMAT, "settings": settings.collect::<Vec<_>>() }));
        return Ok(());
    }
    for (name, value, origin) in rows {
        print(format!("{name:<26} {:<36}  ({origin})", plain(&value)));
    }
    Ok(())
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
