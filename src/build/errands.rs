//! Running the tool that a package is handed to, in the caller's environment as if by hand.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::Run;
use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::receipt::RECORDS;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::Plan;
use rbuild_plan::recipe::{Builder, Delivery, Errand, Order};

use crate::fetch::Fetched;
use crate::process::Limits;
use crate::verify::capture_within;

/// A command for the tool, and what it needs.
pub(super) struct Prepared {
    pub run: Run,
    pub environment: Environment,
    pub recipe_file: PathBuf,
    delivery_file: PathBuf,
}

fn tool(plan: &Plan) -> Result<&'static dyn Builder> {
    plan.abilities.builder().ok_or_else(|| Error::failure("this rbuild cannot hand packages over"))
}

pub(super) fn is_available(plan: &Plan) -> bool {
    tool(plan).is_ok_and(|tool| tool.is_available(plan.settings))
}

/// `folder` takes all that the tool writes outside `prefix`.
pub(super) fn prepare(
    plan: &Plan,
    index: usize,
    spec: &Spec,
    order: Order,
    (folder, prefix): (&Path, &Path),
) -> Result<Prepared> {
    let (item, tool) = (&plan.items[index], tool(plan)?);
    let recipe_file = match item.package.recipe() {
        Some((_, recipe)) => tool.recipe_file(recipe, folder)?,
        None => {
            let mut kept = rbuild_model::files::entries(&prefix.join(RECORDS)).into_iter();
            let found =
                kept.find(|own| plan.abilities.has_recipe_extension(&own.to_string_lossy()));
            found.ok_or_else(|| Error::failure("its recipe is gone"))?
        }
    };
    let is_staged = |own: &PathBuf| {
        plan.staged_modules.as_ref().is_some_and(|top| own.starts_with(top)) && own.is_dir()
    };
    let errand = Errand {
        staged_modules: plan.module_folders(index).into_iter().filter(is_staged).collect(),
        order,
        spec,
        recipe_file: &recipe_file,
        folder,
        prefix,
        is_hidden: item.address.as_ref().is_some_and(|own| own.is_hidden()),
        hidden_dependencies: (item.dependencies.iter().map(|&(_, at)| &plan.items[at]))
            .filter(|own| own.address.as_ref().is_some_and(|own| own.is_hidden()))
            .map(|own| own.package.name().to_string())
            .collect(),
        optarch: plan.optarch(index, spec),
    };
    let (run, delivery_file) = (tool.command(&errand, plan.settings)?, errand.delivery_file());

    let mut environment = Environment::of_caller();
    environment
        .0
        .extend(plan.settings.env.iter().map(|(name, value)| (name.to_string(), value.clone())));
    environment.hide_repositories_above(&[folder, prefix]);
    // The tool looks for a dependency by its whole name, and then loads it by its short one.
    for at in item.dependencies.iter().map(|&(_, at)| at) {
        let top = plan.items[at].package.adopted().map(|own| own.foreign.top.clone());
        let folders = Vec::from_iter(
            top.into_iter().chain(plan.module_folders(at)).filter(|own| own.is_dir()),
        );
        environment.apply(&Vec::from_iter(
            folders.iter().rev().map(|own| Edit::prepend("MODULEPATH", own)),
        ));
    }
    Ok(Prepared { run, environment, recipe_file, delivery_file })
}

impl Prepared {
    pub fn delivery(&self) -> Result<Delivery> {
        let path = &self.delivery_file;
        let none = |_| Error::failure("EasyBuild ended without doing anything");
        serde_json::from_slice(&fs::read(path).map_err(none)?).on("read", path)
    }
}

/// For an order that installs nothing, and so needs no log and no share of the cores.
pub(super) fn run_aside(plan: &Plan, index: usize, spec: &Spec, order: Order) -> Result<Delivery> {
    let folder = files::scratch()?;
    let prefix = plan.tree.prefix(&spec.module_name());
    let prepared = prepare(plan, index, spec, order, (folder.path(), &prefix))?;
    let mut command = prepared.environment.command(&prepared.run.program);
    command.args(&prepared.run.args).envs(prepared.run.env.iter().cloned());
    let output = capture_within(&mut command, Limits::default());
    crate::process::check_signal()?;
    match output.ended {
        Ok(()) => prepared.delivery(),
        Err(_) => Err(Error::failure(format!("EasyBuild failed{}", output.last_lines()))),
    }
}

/// Has the tool get the sources and patches of a package that is handed over.
pub fn fetch_handed_over(plan: &Plan, index: usize, spec: &Spec) -> Result<Vec<Fetched>> {
    run_aside(plan, index, spec, Order::Fetch)?.files.into_iter().map(Fetched::at).collect()
}
