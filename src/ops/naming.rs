//! From what a user typed to the module that they mean.

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::ModuleName;
use rbuild_plan::solve::{LostDependencies, Solver};

use super::Workspace;
use super::workspace::Chosen;

/// A recipe, `NAME/VERSION`, or `NAME` when only one version of it `fits`.
pub fn module_named(
    ws: &Workspace,
    text: &str,
    fits: &dyn Fn(&ModuleName) -> bool,
) -> Result<Option<ModuleName>> {
    if ws.asked.abilities.has_recipe_extension(text) {
        let module = |_: Solver, all: Vec<Chosen>| Ok(all.last().map(|own| own.spec.module_name()));
        return Ok(ws
            .with_chosen(&[text.into()], LostDependencies::Rebuild.into(), module)?
            .filter(fits));
    }
    let (name, version) =
        text.split_once('/').map_or((text, None), |(name, version)| (name, Some(version)));
    let Ok(name) = name.parse() else { return Ok(None) };
    let known: std::collections::BTreeSet<_> =
        ws.tree.traces(&name).into_iter().chain(ws.tree.unfinished_builds(&name)).collect();
    let mut found: Vec<_> = known
        .into_iter()
        .filter(|module| version.is_none_or(|version| *module.version == *version) && fits(module))
        .collect();
    if found.len() > 1 {
        let names: Vec<String> = found.iter().map(ToString::to_string).collect();
        return Err(Error::request(format!("`{text}` has several versions"))
            .help(format!("name one of: {}", names.join(", "))));
    }
    Ok(found.pop())
}

/// An install that cannot be read counts, so that its fault gets reported.
pub fn installed_module(ws: &Workspace, text: &str) -> Result<Option<ModuleName>> {
    module_named(ws, text, &|module| !matches!(ws.tree.receipt(module), Ok(None)))
}

/// One whose removal was interrupted counts too.
pub fn installed(ws: &Workspace, text: &str) -> Result<ModuleName> {
    let fits = |module: &ModuleName| {
        !matches!(ws.tree.receipt(module), Ok(None)) || ws.tree.is_interrupted(module)
    };
    module_named(ws, text, &fits)?.ok_or_else(|| {
        let traces = ws.tree.all_traces().into_iter().filter(fits);
        let known: Vec<String> = traces.map(|module| module.to_string()).collect();
        let error = Error::request(format!(
            "rbuild has not installed {text} in {}",
            ws.settings.installpath.display()
        ));
        error
            .help("`rbuild list` shows what it has")
            .suggest(text, known.iter().map(String::as_str))
    })
}
