//! EasyBuild's configuration, as rbuild's settings.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::settings::{path_variable, xdg};
use toml_edit::{Array, DocumentMut, Value, value};

type Options = BTreeMap<String, Given>;

/// The value of an option, and where it was found.
struct Given {
    text: String,
    origin: String,
}

const SAME: [&str; 9] = [
    "prefix",
    "installpath",
    "installpath-software",
    "installpath-modules",
    "buildpath",
    "optarch",
    "group",
    "umask",
    "module-syntax",
];
const LISTS: [&str; 5] = [
    "accept-eula-for",
    "filter-deps",
    "hide-deps",
    "cuda-compute-capabilities",
    "amdgcn-capabilities",
];
const SWITCHES: [&str; 6] = [
    "cuda-sanity-check-error-on-failed-checks",
    "cuda-sanity-check-accept-ptx-as-devcode",
    "cuda-sanity-check-accept-missing-ptx",
    "cuda-sanity-check-strict",
    "ignore-osdeps",
    "update-modules-tool-cache",
];

/// Weakest first, as EasyBuild reads them.
fn usual_files() -> Vec<PathBuf> {
    let site = env::var_os("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let mut folders: Vec<PathBuf> = env::split_paths(&site).collect();
    folders.reverse();
    let site = folders.iter().flat_map(|folder| files::entries(&folder.join("easybuild.d")));
    let user = xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("easybuild/config.cfg"));
    let named = env::var("EASYBUILD_CONFIGFILES").unwrap_or_default();
    let named = named.split(',').filter(|name| !name.is_empty()).map(PathBuf::from);
    site.chain(user)
        .filter(|file| file.is_file() && file.extension().is_some_and(|own| own == "cfg"))
        .chain(named)
        .collect()
}

fn read(file: &Path, options: &mut Options) -> Result<()> {
    let mut ini = Ini::new();
    ini.set_multiline(true);
    // `;` parts the families of `optarch`.
    ini.set_inline_comment_symbols(Some(&[]));
    let sections = ini
        .read(Document::read(file)?.text)
        .map_err(|cause| Error::request(format!("{}: {cause}", file.display())))?;
    for (name, text) in sections.into_values().flatten() {
        let lines = text.iter().flat_map(|text| text.lines());
        let text: String =
            lines.filter_map(|line| line.split(" #").next()).map(str::trim).collect();
        let text = text.trim_matches(['"', '\'']).into();
        options.insert(name.replace('_', "-"), Given { text, origin: file.display().to_string() });
    }
    Ok(())
}

/// Where the `eb` on `PATH` keeps the easyconfigs that come with it.
fn shipped_easyconfigs() -> Option<String> {
    let programs =
        env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join("eb")).collect::<Vec<_>>();
    let programs = path_variable("EB_SCRIPT_PATH")
        .into_iter()
        .chain(programs)
        .filter_map(|program| program.canonicalize().ok());
    let mut folders = programs
        .map(|program| files::parent(files::parent(&program)).join("easybuild/easyconfigs"));
    folders.find(|folder| folder.is_dir()).map(|folder| folder.display().to_string())
}

/// The text of a `config.toml`. What has no counterpart is listed in it as comments.
pub fn import(named: &[PathBuf]) -> Result<String> {
    let mut options = Options::new();
    let files = if named.is_empty() { usual_files() } else { named.into() };
    files.iter().try_for_each(|file| read(file, &mut options))?;
    for (name, text) in env::vars_os()
        .filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()))
    {
        if let Some(option) =
            name.strip_prefix("EASYBUILD_").filter(|option| *option != "CONFIGFILES")
        {
            options.insert(option.to_lowercase().replace('_', "-"), Given { text, origin: name });
        }
    }
    let home = env::home_dir().unwrap_or_default().display().to_string();
    let constants = [
        ("HOME", home),
        ("USER", env::var("USER").unwrap_or_default()),
        ("DEFAULT_ROBOT_PATHS", shipped_easyconfigs().unwrap_or_default()),
    ];
    for Given { text, .. } in options.values_mut() {
        constants
            .iter()
            .for_each(|(name, constant)| *text = text.replace(&format!("%({name})s"), constant));
    }
    let usual = Given { text: "~/.local/easybuild".into(), origin: "EasyBuild's default".into() };
    options.entry("prefix".into()).or_insert(usual);

    let (mut settings, mut notes) = (DocumentMut::new(), String::new());
    let robot = robot_paths(&mut options);
    for (name, Given { text, origin }) in &options {
        match counterpart(name, text, &options).filter(|_| !text.contains("%(")) {
            Some((key, setting)) => settings[key] = value(setting),
            None => {
                let advice = crate::advice_for(name).unwrap_or("rbuild has no such setting");
                notes += &format!("# {name} = {text} ({origin}): {advice}\n")
                    .replace(['\r', '\u{7f}'], " ");
            }
        }
    }
    if robot.is_empty() {
        notes +=
            "# robot-paths: no `eb` is on PATH, so add the folder of EasyBuild's own easyconfigs\n";
    } else {
        settings["robot-paths"] = value(Array::from_iter(robot));
    }
    let heading = if notes.is_empty() { "" } else { "\n# Not imported:\n" };
    Ok(format!("{settings}{heading}{notes}"))
}

/// `robot` goes in front, and an empty entry of `robot-paths` stands for EasyBuild's own.
fn robot_paths(options: &mut Options) -> Vec<String> {
    let mut take = |name: &str| options.remove(name).map(|given| given.text).unwrap_or_default();
    let (first, rest) = (take("robot"), take("robot-paths"));
    let first = first.split(':').filter(|entry| entry.contains('/')).map(String::from);
    let rest = rest.split(':').filter_map(|entry| {
        if entry.is_empty() { shipped_easyconfigs() } else { Some(entry.into()) }
    });
    first.chain(rest).collect::<indexmap::IndexSet<_>>().into_iter().collect()
}

fn counterpart<'a>(name: &'a str, text: &str, all: &Options) -> Option<(&'a str, Value)> {
    let list = |separator| {
        Array::from_iter(text.split(separator).map(str::trim).filter(|entry| !entry.is_empty()))
            .into()
    };
    let is_on = ["1", "true", "yes", "on"].contains(&&*text.to_lowercase());
    let under_installpath =
        || Some(format!("{}/{text}", all.get("installpath").or(all.get("prefix"))?.text).into());
    Some(match name {
        _ if SAME.contains(&name) => (name, text.into()),
        // rbuild filters by name alone.
        _ if LISTS.contains(&name) && !text.contains('=') => (name, list(',')),
        _ if SWITCHES.contains(&name) => (name, is_on.into()),
        "sourcepath" => (name, list(':')),
        "parallel" | "download-timeout" => (name, (text.parse::<f64>().ok()?.ceil() as i64).into()),
        "max-parallel" if !all.contains_key("parallel") => {
            ("parallel", text.parse::<i64>().ok()?.into())
        }
        "module-naming-scheme" if ["EasyBuildMNS", "HierarchicalMNS"].contains(&text) => {
            (name, text.into())
        }
        "subdir-software" if !all.contains_key("installpath-software") => {
            ("installpath-software", under_installpath()?)
        }
        "subdir-modules" if !all.contains_key("installpath-modules") => {
            ("installpath-modules", under_installpath()?)
        }
        "group-writable-installdir" if is_on && !all.contains_key("umask") => {
            ("umask", "002".into())
        }
        _ => return None,
    })
}
