//! The command line that a printed remedy has to repeat in order to reach the same install.

use std::path::Path;

use clap::Args;
use rbuild_easyblocks::word;
use rbuild_model::error::Error;
use rbuild_plan::plan::{ItemId, Plan};
use rbuild_plan::recipe::Tweak;
use rbuild_plan::settings::Layer;
use serde_json::{Value, json};

/// Their addresses may hold passwords, and they shape no install.
const UNREPEATED: [&str; 2] = ["mirrors", "binary-caches"];
/// The commands that errors advise, and whose answer depends on the settings.
const ON_THE_TREE: [&str; 7] = ["bench", "clean", "job", "list", "lock", "shell", "sync"];
/// How the flags start that tell where a tree and its builds are.
const PLACES: [&str; 5] = [
    "--prefix",
    "--installpath",
    "--buildpath",
    "--profile",
    "--easybuild-options",
];

/// The words that name an item's recipe again, with the settings that were `given` as flags.
pub fn request(plan: &Plan, id: ItemId, given: &Layer) -> Option<String> {
    let (spec, recipe) = plan.items[id].package.recipe()?;
    let origin = &recipe.origin;
    let mut words = vec![word(
        &origin
            .folder()
            .map_or(origin.file_name(), |_| origin.to_string()),
    )];
    words.extend(spec.variant_list().map(|names| flag("variant", &names)));
    words.extend(tweak_flags(&recipe.tweak));
    words.extend(setting_flags(given));
    words.extend(
        plan.settings
            .host_group
            .iter()
            .map(|name| flag("host-group", name)),
    );
    Some(words.join(" "))
}

/// Gives each command in the help of an error what it needs to reach the same tree and stack.
pub fn completed(
    error: Error,
    given: &Layer,
    host_groups: &[String],
    stack: Option<&Path>,
) -> Error {
    let Some(help) = &error.help else {
        return error;
    };
    let complete = |command: &str| {
        let mut words = vec![match stack {
            Some(stack) => command.replace("STACK", &word(&stack.to_string_lossy())),
            None => command.into(),
        }];
        // A lock file depends on all the settings, and is always for all of a stack's groups.
        let is_lock = command.starts_with("rbuild lock");
        let names_tree = |flag: &String| PLACES.iter().any(|start| flag.starts_with(start));
        words.extend(
            setting_flags(given)
                .into_iter()
                .filter(|flag| is_lock || command.starts_with("rbuild sync") || names_tree(flag)),
        );
        let groups = host_groups.iter().filter(|_| !is_lock);
        words.extend(groups.map(|pattern| flag("host-group", pattern)));
        words.join(" ")
    };
    let is_on_tree = |piece: &str| {
        let verb = piece
            .strip_prefix("rbuild ")
            .and_then(|rest| rest.split(' ').next());
        verb.is_some_and(|verb| ON_THE_TREE.contains(&verb))
    };
    let pieces = help.split('`').enumerate().map(|(at, piece)| {
        let is_quoted = at % 2 == 1;
        if is_quoted && is_on_tree(piece) {
            complete(piece)
        } else {
            piece.into()
        }
    });
    let help = Some(Vec::from_iter(pieces).join("`"));
    Error { help, ..error }
}

fn flag(name: &str, value: &str) -> String {
    let joint = if value.starts_with('-') || value.is_empty() {
        '='
    } else {
        ' '
    };
    format!("--{name}{joint}{}", word(value))
}

fn tweak_flags(tweak: &Tweak) -> Vec<String> {
    let toolchain = tweak.toolchain.iter().map(|toolchain| match toolchain {
        Some(named) => flag(
            "try-toolchain",
            &format!("{},{}", named.name, named.version),
        ),
        None => flag("try-toolchain", "system,system"),
    });
    let version = tweak
        .version
        .iter()
        .map(|version| flag("try-software-version", version));
    let amendments = tweak
        .amendments
        .iter()
        .map(|(name, value)| flag("try-amend", &format!("{name}={value}")));
    let updates = (!tweak.dependencies.is_empty()).then(|| "--try-update-deps".into());
    toolchain
        .chain(updates)
        .chain(version)
        .chain(amendments)
        .collect()
}

fn setting_flags(given: &Layer) -> Vec<String> {
    let values = json!(given);
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let mut flags = Vec::new();
    for argument in Layer::augment_args(clap::Command::new("rbuild")).get_arguments() {
        let Some(name) = argument
            .get_long()
            .filter(|name| !UNREPEATED.contains(name))
        else {
            continue;
        };
        let texts = match (&values[name], argument.get_value_delimiter()) {
            (Value::Null, _) => continue,
            (Value::Array(items), None) => items.iter().map(text).collect(),
            (Value::Array(items), Some(delimiter)) => {
                vec![Vec::from_iter(items.iter().map(text)).join(&delimiter.to_string())]
            }
            (one, _) => vec![text(one)],
        };
        // What came from a variable holds for the next command too.
        let variable = argument
            .get_env()
            .and_then(|variable| std::env::var(variable).ok());
        for value in texts
            .iter()
            .filter(|value| variable.as_ref() != Some(value))
        {
            flags.push(match values[name] {
                Value::Bool(true) => format!("--{name}"),
                Value::Bool(false) => format!("--{name}=false"),
                _ => flag(name, value),
            });
        }
    }
    flags
}
