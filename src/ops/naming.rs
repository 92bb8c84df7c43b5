//! From what a user typed to the module that they mean.

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::ModuleName;
use rbuild_plan::settings::Glob;
use rbuild_plan::solve::{LostDependencies, Solver};
use rbuild_plan::tree::Inventory;

use super::Workspace;
use super::workspace::Chosen;

/// A recipe, `NAME/VERSION`, or `NAME` when only one version of it `fits`.
pub fn module_named(
    ws: &Workspace,
    text: &str,
    fits: &dyn Fn(&ModuleName) -> bool,
) -> Result<Option<ModuleName>> {
    if ws.asked.abilities.has_recipe_extension(text) {
        let module =
            |_: Solver, all: Vec<Chosen>| Ok(all.last().map(|chosen| chosen.spec.module_name()));
        return Ok(ws
            .with_chosen(&[text.into()], LostDependencies::Rebuild.into(), module)?
            .filter(fits));
    }
    let (name, version) = text
        .split_once(['/', '@'])
        .map_or((text, None), |(name, version)| (name, Some(version)));
    let Ok(name) = name.parse() else {
        return Ok(None);
    };
    let known: std::collections::BTreeSet<_> = ws
        .tree
        .traces(&name)
        .into_iter()
        .chain(ws.tree.unfinished_builds(&name))
        .collect();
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
    module_named(ws, text, &|module| {
        !matches!(ws.tree.shared_receipt(module), Ok(None))
    })
}

/// One whose removal was interrupted counts too.
pub fn installed(ws: &Workspace, text: &str) -> Result<ModuleName> {
    let fits = |module: &ModuleName| {
        !matches!(ws.tree.shared_receipt(module), Ok(None)) || ws.tree.is_interrupted(module)
    };
    module_named(ws, text, &fits)?.ok_or_else(|| {
        let traces = ws.tree.all_traces().into_iter().filter(fits);
        let known: Vec<String> = traces
            .flat_map(|module| [module.name.to_string(), module.to_string()])
            .filter(|name| name.contains('/') == text.contains('/'))
            .collect();
        let error = Error::request(format!(
            "rbuild has not installed {text} in {}",
            ws.settings.installpath.display()
        ));
        error
            .help("`rbuild list` shows what it has")
            .suggest(text, known.iter().map(String::as_str))
    })
}

/// An install of rbuild's or of another tool's.
pub fn of_any_tool(ws: &Workspace, text: &str) -> Result<ModuleName> {
    let is_others = |module: &ModuleName| ws.tree.foreign_files(module).is_some();
    installed(ws, text).or_else(|error| module_named(ws, text, &is_others)?.ok_or(error))
}

/// The installs whose `NAME/VERSION` a shell pattern selects. There is at least one.
pub fn matching(ws: &Workspace, pattern: &str) -> Result<Vec<ModuleName>> {
    let glob: Glob = pattern
        .parse()
        .map_err(|cause| Error::request(format!("`{pattern}` is no pattern: {cause}")))?;
    let inventory = Inventory::read(&ws.tree)?;
    let all = inventory.modules().chain(inventory.others().keys());
    let found = Vec::from_iter(
        all.filter(|module| glob.selects(&module.to_string()))
            .cloned(),
    );
    if found.is_empty() {
        let error = Error::request(format!(
            "no install in {} matches `{pattern}`",
            ws.settings.installpath.display()
        ));
        return Err(error.help("a pattern covers all of NAME/VERSION, as in '*-GCCcore-12.3.0*'"));
    }
    Ok(found)
}
