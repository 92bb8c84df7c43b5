//! EasyBuild's configuration, as rbuild's settings.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use configparser::ini::Ini;
use rbuild_model::document::Document;
use rbuild_model::error::{Error, Result};
use rbuild_model::files;
use rbuild_plan::settings::{CODE_OPTIONS, SCHEME_OPTION, path_variable, xdg};
use toml_edit::{Array, DocumentMut, Value, value};

use crate::options::{self, Form, Treatment};

type Options = BTreeMap<String, Given>;

/// The value of an option, and where it was found.
struct Given {
    text: String,
    origin: String,
}

/// As in Python, whose `configparser` reads these files for EasyBuild.
const MAX_REFERENCES: usize = 10;
const MAX_VALUE: usize = 1 << 20;

/// Weakest first, as EasyBuild reads them.
fn usual_files() -> Vec<PathBuf> {
    let site = env::var_os("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg".into());
    let mut folders: Vec<PathBuf> = env::split_paths(&site).collect();
    folders.reverse();
    let site = folders
        .iter()
        .flat_map(|folder| files::entries(&folder.join("easybuild.d")));
    let user = xdg("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("easybuild/config.cfg"));
    let named = env::var("EASYBUILD_CONFIGFILES").unwrap_or_default();
    let named = named
        .split(',')
        .filter(|name| !name.is_empty())
        .map(PathBuf::from);
    site.chain(user)
        .filter(|file| {
            file.is_file() && file.extension().is_some_and(|extension| extension == "cfg")
        })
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
    let usual = sections.get("default").cloned().unwrap_or_default();
    for section in sections.values() {
        let written = |name: &str| {
            let text = section.get(name).or(usual.get(name)).cloned().flatten()?;
            let text: String = text
                .lines()
                .filter_map(|line| line.split(" #").next())
                .map(str::trim)
                .collect();
            Some(text.trim_matches(['"', '\'']).to_owned())
        };
        for name in section.keys() {
            let text = interpolate(&written(name).unwrap_or_default(), &written, MAX_REFERENCES);
            let text = text.map_err(|problem| {
                Error::request(format!("{}: `{name}` {problem}", file.display()))
            })?;
            set(
                options,
                &name.replace('_', "-"),
                text,
                file.display().to_string(),
            );
        }
    }
    Ok(())
}

/// `disable-NAME` is the opposite of `NAME`.
fn set(options: &mut Options, name: &str, text: String, origin: String) {
    match name.strip_prefix("disable-").zip(options::truth(&text)) {
        Some((name, is_on)) => options.insert(
            name.into(),
            Given {
                text: (!is_on).to_string(),
                origin,
            },
        ),
        None => options.insert(name.into(), Given { text, origin }),
    };
}

fn constant(name: &str) -> Option<String> {
    let home = || env::home_dir().unwrap_or_default().display().to_string();
    match name {
        "home" => Some(home()),
        "user" => env::var("USER").or(env::var("LOGNAME")).ok(),
        "default_robot_paths" => Some(shipped_easyconfigs().unwrap_or_default()),
        "default_repositorypath" => Some(home() + "/.local/easybuild/ebfiles_repo"),
        _ => None,
    }
}

/// Replaces each `%(name)s` by another value of the section, or by one of EasyBuild's constants.
fn interpolate(
    text: &str,
    written: &dyn Fn(&str) -> Option<String>,
    depth: usize,
) -> std::result::Result<String, String> {
    let mut done = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('%') {
        done += before;
        let Some((name, after)) = after
            .strip_prefix('(')
            .and_then(|inner| inner.split_once(")s"))
        else {
            done += "%";
            rest = after.strip_prefix('%').unwrap_or(after);
            continue;
        };
        let depth = depth
            .checked_sub(1)
            .ok_or("has references that go round in a circle")?;
        done += &match (
            written(&name.to_lowercase()),
            constant(&name.to_lowercase()),
        ) {
            (Some(other), _) => interpolate(&other, written, depth)?,
            (_, Some(constant)) => constant,
            _ => return Err(format!("refers to %({name})s, which is not in its section")),
        };
        if done.len() > MAX_VALUE {
            return Err("is longer than the limit of 1 MiB".into());
        }
        rest = after;
    }
    Ok(done + rest)
}

/// A folder that comes with the `eb` on `PATH`.
fn shipped(inner: &str) -> Option<PathBuf> {
    let programs = env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join("eb"))
        .collect::<Vec<_>>();
    let programs = path_variable("EB_SCRIPT_PATH").into_iter().chain(programs);
    let programs = programs.filter_map(|program| program.canonicalize().ok());
    programs
        .map(|program| files::parent(files::parent(&program)).join(inner))
        .find(|folder| folder.is_dir())
}

fn shipped_easyconfigs() -> Option<String> {
    shipped("easybuild/easyconfigs").map(|folder| folder.display().to_string())
}

/// The text of a `config.toml`. Only what changes no install is left out, and listed as comments.
pub fn import(named: &[PathBuf]) -> Result<String> {
    let mut options = Options::new();
    let files = if named.is_empty() {
        usual_files()
    } else {
        named.into()
    };
    files.iter().try_for_each(|file| read(file, &mut options))?;
    for (name, text) in env::vars_os()
        .filter_map(|(name, text)| name.into_string().ok().zip(text.into_string().ok()))
    {
        if let Some(option) = name
            .strip_prefix("EASYBUILD_")
            .filter(|option| *option != "CONFIGFILES")
        {
            set(
                &mut options,
                &option.to_lowercase().replace('_', "-"),
                text,
                name,
            );
        }
    }
    let usual = |text: String| Given {
        text,
        origin: "EasyBuild's default".into(),
    };
    options
        .entry("prefix".into())
        .or_insert(usual("~/.local/easybuild".into()));
    let metadata = shipped("etc")
        .and_then(|folder| files::matches(&folder, "*external_modules_metadata.cfg").ok());
    if let Some(found) = metadata.filter(|found| !found.is_empty()) {
        let all = Vec::from_iter(found.iter().map(|file| file.display().to_string()));
        options
            .entry("external-modules-metadata".into())
            .or_insert(usual(all.join(",")));
    }

    let mut settings = DocumentMut::new();
    let mut kept = Array::new();
    let mut notes = String::new();
    let robot = robot_paths(&mut options);
    for (name, Given { text, origin }) in &options {
        let treatment = options::treatment(name, text);
        match counterparts(name, text, &options) {
            Some(all) => all
                .into_iter()
                .for_each(|(key, setting)| settings[key] = value(setting)),
            None if matches!(treatment, Treatment::Setting(_)) => {
                return Err(Error::request(format!(
                    "{origin}: `{name}` cannot be {text:?}"
                )));
            }
            None if treatment == Treatment::Needless => {
                let advice =
                    crate::advice_for(name).filter(|_| options::takes_value(name).is_none());
                let note = format!(
                    "# {name} = {text} ({origin}){}",
                    advice.map(|text| format!(": {text}")).unwrap_or_default()
                );
                notes += &(note.replace(char::is_control, " ") + "\n");
            }
            None => kept.push_formatted(with_comment(name, text, treatment)),
        }
    }
    if robot.is_empty() {
        notes += "# robot-paths: no `eb` on PATH comes with easyconfigs, so add the folder of EasyBuild's own\n";
    } else {
        settings["robot-paths"] = value(Array::from_iter(robot));
    }
    if !kept.is_empty() {
        kept.set_trailing_comma(true);
        kept.set_trailing("\n");
        settings["easybuild-options"] = value(kept);
    }
    let heading = if notes.is_empty() {
        ""
    } else {
        "\n# These change no install, and are left out:\n"
    };
    Ok(format!("{settings}{heading}{notes}"))
}

/// An entry of `easybuild-options`, under a line that says what it does.
fn with_comment(name: &str, text: &str, treatment: Treatment) -> Value {
    let is_code = CODE_OPTIONS.contains(&name);
    let anchored = |path: &str| match path.trim() {
        in_home if in_home.starts_with('~') => in_home.to_owned(),
        relative => std::path::absolute(relative)
            .map_or(relative.into(), |whole| whole.display().to_string()),
    };
    let paths = Vec::from_iter(text.split(',').filter(|_| is_code).map(anchored)).join(",");
    let entry = options::entry(name, if is_code { &paths } else { text });
    let comment = match (name, options::why_refused(&entry)) {
        (_, Some(why)) => {
            format!("No easyconfig is built until this line is removed, because {why}.")
        }
        _ if options::PLACES.contains(&name) => "Both tools keep to this.".into(),
        ("include-easyblocks" | "include-toolchains", _) => {
            "EasyBuild builds the packages that use these.".into()
        }
        (SCHEME_OPTION, _) => {
            "EasyBuild names each module, and writes those that this puts in levels.".into()
        }
        ("hooks", _) => {
            "EasyBuild runs these. If any acts on a build step, it builds every easyconfig.".into()
        }
        _ if options::is_among(options::ABOUT_MODULES, name) => {
            "For the sake of this, EasyBuild writes the module of every easyconfig.".into()
        }
        _ if treatment == Treatment::HandsOver => {
            "For the sake of this, EasyBuild builds every easyconfig.".into()
        }
        _ => "EasyBuild gets this with each package that it builds.".into(),
    };
    Value::from(entry).decorated(
        format!("\n  # {}\n  ", comment.replace(char::is_control, " ")),
        "",
    )
}

/// `robot` goes in front, and an empty entry of `robot-paths` stands for EasyBuild's own.
fn robot_paths(options: &mut Options) -> Vec<String> {
    let mut take = |name: &str| {
        options
            .remove(name)
            .map(|given| given.text)
            .unwrap_or_default()
    };
    let first = take("robot");
    let rest = take("robot-paths");
    let first = first
        .split(':')
        .filter(|entry| entry.contains('/'))
        .map(String::from);
    let rest = rest.split(':').filter_map(|entry| {
        if entry.is_empty() {
            shipped_easyconfigs()
        } else {
            Some(entry.into())
        }
    });
    first
        .chain(rest)
        .collect::<indexmap::IndexSet<_>>()
        .into_iter()
        .collect()
}

/// The settings that do the same. There are none for an option that another one outranks.
fn counterparts<'a>(name: &'a str, text: &str, all: &Options) -> Option<Vec<(&'a str, Value)>> {
    let is_on = |name: &str| {
        all.get(name)
            .is_some_and(|value| options::truth(&value.text) == Some(true))
    };
    let under_installpath = || {
        Some(
            format!(
                "{}/{text}",
                all.get("installpath").or(all.get("prefix"))?.text
            )
            .into(),
        )
    };
    let unless_given = |key: &'a str, setting: Value| {
        Vec::from_iter((!all.contains_key(key)).then_some((key, setting)))
    };
    let number = || Some((text.parse::<f64>().ok()?.ceil() as i64).into());
    let for_group =
        |mask: &str| Some(format!("{:03o}", u32::from_str_radix(mask, 8).ok()? & !0o020).into());
    Some(match (name, options::treatment(name, text)) {
        // EasyBuild also closes the installs to all others.
        ("group", _) => vec![(name, text.into()), ("licence-group", text.into())],
        ("umask", _) if is_on("group-writable-installdir") => vec![(name, for_group(text)?)],
        ("group-writable-installdir", _) if is_on(name) => unless_given("umask", for_group("022")?),
        ("group-writable-installdir", _) => Vec::new(),
        ("max-parallel", _) => unless_given("parallel", number()?),
        ("subdir-software", _) => unless_given("installpath-software", under_installpath()?),
        ("subdir-modules", _) => unless_given("installpath-modules", under_installpath()?),
        (_, Treatment::Setting(Form::Text)) => vec![(name, text.into())],
        (_, Treatment::Setting(Form::Switch)) => vec![(name, options::truth(text)?.into())],
        (_, Treatment::Setting(Form::Number)) => vec![(name, number()?)],
        (_, Treatment::Setting(Form::List(separator))) => {
            let entries = text
                .split(separator)
                .map(str::trim)
                .filter(|entry| !entry.is_empty());
            vec![(name, Array::from_iter(entries).into())]
        }
        _ => return None,
    })
}
