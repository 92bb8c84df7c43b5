//! The environment of a build, as commands for bash.

use rbuild_easyblocks::Run;
use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, Result};
use rbuild_plan::plan::{Instructions, Item, ItemId, Plan, Provided};
use rbuild_plan::solve::Need;

pub(super) fn export((name, value): (String, String)) -> String {
    Run::new("export")
        .arg(format!("{name}={value}"))
        .to_string()
}

/// An external without a module makes no other kinds of edits.
fn as_command(edit: Edit) -> Option<String> {
    match edit {
        Edit::Set { name, value } => Some(export((name, value))),
        Edit::Prepend { name, value } => Some(format!(
            "{}\"${{{name}:+:${name}}}\"",
            export((name.clone(), value))
        )),
        Edit::Extend { .. } | Edit::Expand { .. } => None,
    }
}

pub(super) fn exports(instructions: &Instructions) -> impl Iterator<Item = String> {
    instructions
        .prepare(&mut Environment::default())
        .into_iter()
        .map(export)
}

/// A bash script to source. Dependencies that are not yet installed are taken to be in their places.
pub fn environment_script(plan: &Plan, id: ItemId) -> Result<String> {
    if let Some(by) = plan.items[id]
        .spec()
        .and_then(|spec| spec.hand_over.as_ref())
    {
        let message = format!(
            "{} is built by {}",
            plan.items[id].package.label(),
            by.who_and_why()
        );
        return Err(Error::request(message).help("use `eb --dump-env-script`"));
    }
    let provided = |at: ItemId| {
        if plan.items[at].task.builds() {
            Ok(Provided::expected(plan, at))
        } else {
            Provided::actual(plan, at)
        }
    };
    let instructions = Instructions::new(plan, id, &provided)?;
    let item = &plan.items[id];
    let mut lines = vec![format!(
        "# The environment in which rbuild builds {}. Source this in bash.",
        item.package.label()
    )];
    let using = |folder: std::path::PathBuf| {
        Run::new("module")
            .args(["use", &folder.to_string_lossy()])
            .to_string()
    };
    let is_loaded = |item: &&Item| {
        instructions
            .loaded()
            .any(|loaded| loaded.label == item.package.label())
    };
    for (at, item) in plan
        .items
        .iter_enumerated()
        .filter(|(_, item)| is_loaded(item))
    {
        match item.package.facts() {
            Err(external) if external.module.is_none() => {
                lines.extend(provided(at)?.environment.into_iter().filter_map(as_command))
            }
            Err(external) => lines.extend(
                external
                    .env
                    .iter()
                    .map(|(name, value)| export((name.to_string(), value.clone()))),
            ),
            Ok(_) => {}
        }
    }
    lines.extend(plan.start_of_modules(id).into_iter().map(using));
    let of_site = plan
        .items
        .iter()
        .filter(is_loaded)
        .filter_map(|item| item.package.facts().err());
    for external in
        of_site.filter(|external| external.adopted.is_none() && external.module.is_some())
    {
        lines.push(
            Run::new("module")
                .arg("load")
                .args(external.load_first.iter().chain(&external.module))
                .to_string(),
        );
    }
    let direct = item
        .needs(Need::Run)
        .chain(item.needs(Need::Build))
        .filter_map(|at| plan.items[at].address.as_ref());
    lines
        .extend(direct.map(|address| Run::new("module").args(["load", &address.name]).to_string()));
    Ok(lines
        .into_iter()
        .chain(exports(&instructions))
        .map(|line| line + "\n")
        .collect())
}
