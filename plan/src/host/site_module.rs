//! What loading one of the site's modules does, learnt from the module tool itself.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, Result};
use rbuild_model::layout::Sibling;
use rbuild_model::receipt::Syntax;

use crate::settings::{Settings, path_variable};

const DEBIAN_LMOD: &str = "/usr/share/lmod/lmod/libexec/lmod";
const DEBIAN_MODULES: &str = "/usr/bin/modulecmd";
/// What Lmod or Environment Modules needs from the caller in order to find the site's modules.
const SETUP: [&str; 7] = [
    "MODULEPATH",
    "MODULEPATH_ROOT",
    "HOME",
    "LMOD_RC",
    "LMOD_PACKAGE_PATH",
    "LMOD_MODULERCFILE",
    "MODULERCFILE",
];
/// How the names of lists end, for the module tools that do not tell.
const LIST_ENDINGS: [&str; 7] = [
    "PATH",
    "_DIRS",
    "EBPYTHONPREFIXES",
    "PERL5LIB",
    "PERLLIB",
    "R_LIBS",
    "R_LIBS_SITE",
];
const SCRIPT: &str = r#"code=$("$0" bash load "$@") && eval "$code" >&2 && env -0"#;

pub fn lmod() -> PathBuf {
    path_variable("LMOD_CMD").unwrap_or(DEBIAN_LMOD.into())
}

/// The one that the caller's shell uses, or else the host's.
fn module_tool() -> PathBuf {
    let of_shell = path_variable("LMOD_CMD").or_else(|| path_variable("MODULES_CMD"));
    of_shell.unwrap_or_else(|| {
        Some(lmod())
            .filter(|lmod| lmod.exists())
            .unwrap_or(DEBIAN_MODULES.into())
    })
}

/// One that reads this syntax, if the host has any.
pub fn module_tool_for(syntax: Syntax) -> Option<PathBuf> {
    Some(if syntax == Syntax::Lua {
        lmod()
    } else {
        module_tool()
    })
    .filter(|tool| tool.exists())
}

/// A command that fails unless the caller could load `module` from `first`, with no other loaded.
pub fn trial_load(tool: &Path, module: &str, first: Vec<PathBuf>) -> Command {
    let mut environment = Environment::of_caller();
    environment
        .0
        .retain(|name, _| SETUP.contains(&&**name) || !is_bookkeeping(name));
    environment.apply(&Vec::from_iter(
        first
            .iter()
            .rev()
            .map(|folder| Edit::prepend("MODULEPATH", folder)),
    ));
    environment.set("LMOD_IGNORE_CACHE", "1");
    let mut command = environment.command("bash");
    command
        .args(["-c", r#"code=$("$0" bash load "$1") && eval "$code""#])
        .arg(tool)
        .arg(module);
    command
}

fn let_find_modules(environment: &mut Environment, first: &[PathBuf]) {
    for name in SETUP {
        env::var(name)
            .into_iter()
            .for_each(|value| environment.set(name, value));
    }
    let in_front = first
        .iter()
        .rev()
        .map(|folder| Edit::prepend("MODULEPATH", folder));
    environment.apply(&Vec::from_iter(in_front));
}

/// Gives bash a `module` command, which finds the modules in `first` and then the caller's.
pub fn define_module_command(environment: &mut Environment, first: &[PathBuf]) {
    let_find_modules(environment, first);
    environment.set("RBUILD_MODULE_TOOL", module_tool().to_string_lossy());
    environment.set(
        "BASH_FUNC_module%%",
        r#"() { local code; code=$("$RBUILD_MODULE_TOOL" bash "$@") && eval "$code"; }"#,
    );
}

/// The edits that loading `module` makes to a clean environment, with `first` in front of `MODULEPATH`.
pub fn load_site_module(module: &str, first: &[PathBuf], settings: &Settings) -> Result<Vec<Edit>> {
    load_site_modules(&[], module, first, settings)
}

/// What loading the modules does, after those that have to be loaded `earlier`.
pub fn load_site_modules(
    earlier: &[String],
    module: &str,
    first: &[PathBuf],
    settings: &Settings,
) -> Result<Vec<Edit>> {
    let mut before = settings.clean_environment();
    let_find_modules(&mut before, first);
    let failure = |cause: String| {
        Error::failure(format!("cannot load the site's module {module}"))
            .details(
                cause
                    .lines()
                    .filter(|line| !line.trim().is_empty())
                    .take(6)
                    .map(Into::into),
            )
            .help("run rbuild in a shell where `module load` finds it")
    };
    let output = before
        .command("bash")
        .args(["-c", SCRIPT])
        .arg(module_tool())
        .args(earlier)
        .arg(module)
        .output();
    let output = output.map_err(|cause| failure(cause.to_string()))?;
    if !output.status.success() {
        return Err(failure(String::from_utf8_lossy(&output.stderr).into()));
    }
    let after = String::from_utf8_lossy(&output.stdout);
    let variables = after.split('\0').filter_map(|entry| entry.split_once('='));
    let after = Environment(
        variables
            .clone()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    );
    let changed = variables.filter(|(name, value)| {
        !is_bookkeeping(name) && before.0.get(*name).is_none_or(|old| old != value)
    });
    Ok(changed
        .flat_map(|(name, value)| edits(name, value, &before, &after))
        .filter_map(at_install_path)
        .collect())
}

/// A module leads to interpreted code by the path of one generation. A build must not learn that,
/// because it would then miss every later fix.
pub fn at_install_path(mut edit: Edit) -> Option<Edit> {
    let (Edit::Prepend { value, .. } | Edit::Extend { value, .. }) = &mut edit else {
        return Some(edit);
    };
    let mut parts = Vec::new();
    for part in value.split('/') {
        let version = Sibling::split(part).map_or("", |(version, _)| version);
        match Sibling::at(Path::new(part), version) {
            Some(Sibling::Generation(_)) => parts.push(version),
            // The library's own path follows it.
            Some(Sibling::RLibraries(_)) => return None,
            _ => parts.push(part),
        }
    }
    *value = parts.join("/");
    Some(edit)
}

fn is_bookkeeping(name: &str) -> bool {
    [
        "_",
        "PWD",
        "SHLVL",
        "LOADEDMODULES",
        "_LMFILES_",
        "MODULEPATH",
    ]
    .contains(&name)
        || [
            "_ModuleTable",
            "__LMOD_",
            "LMOD_",
            "__MODULES_",
            "MODULES_",
            "BASH_FUNC_",
        ]
        .iter()
        .any(|start| name.starts_with(start))
}

fn edits(name: &str, value: &str, before: &Environment, after: &Environment) -> Vec<Edit> {
    // Lmod counts the entries of each list that a module extends, as `ENTRY:COUNT;...`.
    let counted = after
        .0
        .get(&format!("__LMOD_REF_COUNT_{name}"))
        .map(|counts| {
            Vec::from_iter(
                counts
                    .split(';')
                    .filter_map(|entry| Some(entry.rsplit_once(':')?.0)),
            )
        });
    if let Some(entries) = counted
        .as_ref()
        .filter(|entries| entries.join(":") != value)
    {
        let separator = entries
            .first()
            .and_then(|first| value.strip_prefix(first)?.get(..1));
        if let Some(separator) = separator.filter(|separator| entries.join(separator) == value) {
            let extend = |entry: &&str| Edit::Extend {
                name: name.into(),
                value: (*entry).into(),
                separator: separator.into(),
                at_end: false,
            };
            return entries.iter().rev().map(extend).collect();
        }
    }
    // A variable such as ROCM_PATH names one folder; prepending to nothing sets it all the same.
    if counted.is_none() && !LIST_ENDINGS.iter().any(|end| name.ends_with(end)) {
        return vec![Edit::set(name, value)];
    }
    let is_new = |entry: &&str| !entry.is_empty() && before.entries(name).all(|old| old != *entry);
    value
        .rsplit(':')
        .filter(is_new)
        .map(|entry| Edit::prepend(name, entry.as_ref()))
        .collect()
}
