//! Running the other tool, in the caller's environment as if by hand.

use std::fs;
use std::path::{Path, PathBuf};

use rbuild_easyblocks::Run;
use rbuild_model::environment::{Edit, Environment};
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_model::spec::Spec;
use rbuild_plan::plan::{Item, ItemId, Plan};
use rbuild_plan::recipe::{Builder, ToolCall, ToolReport, ToolTask};

use crate::process::{self, Limits};
use crate::verify::capture_within;

pub struct Command {
    pub run: Run,
    pub environment: Environment,
    pub recipe_file: PathBuf,
    report_file: PathBuf,
}

fn builder(plan: &Plan) -> Result<&'static dyn Builder> {
    plan.abilities
        .builder()
        .ok_or_else(|| Error::failure("this rbuild cannot hand packages over"))
}

pub fn is_available(plan: &Plan) -> bool {
    builder(plan).is_ok_and(|builder| builder.is_available(plan.settings))
}

/// For a task that installs nothing, and so needs no log and no share of the cores.
pub fn run_aside(plan: &Plan, id: ItemId, spec: &Spec, task: ToolTask) -> Result<ToolReport> {
    run_aside_on(&plan.tree.prefix(&spec.module_name()), plan, id, spec, task)
}

/// The same, for files that may not be at the install's path yet.
pub fn run_aside_on(
    prefix: &Path,
    plan: &Plan,
    id: ItemId,
    spec: &Spec,
    task: ToolTask,
) -> Result<ToolReport> {
    let folder = files::scratch()?;
    let command = Command::new(plan, id, spec, task, folder.path(), prefix)?;
    let mut child = command.environment.command(&command.run.program);
    child
        .args(&command.run.args)
        .envs(command.run.env.iter().cloned());
    let output = capture_within(&mut child, Limits::default());
    process::check_signal()?;
    match output.ended {
        Ok(()) => command.report(),
        Err(_) => Err(Error::failure(format!(
            "EasyBuild failed{}",
            output.last_lines()
        ))),
    }
}

impl Command {
    /// `folder` takes all that the tool writes outside `prefix`.
    pub fn new(
        plan: &Plan,
        id: ItemId,
        spec: &Spec,
        task: ToolTask,
        folder: &Path,
        prefix: &Path,
    ) -> Result<Self> {
        let item = &plan.items[id];
        let builder = builder(plan)?;
        let recipe_file = match item.package.recipe() {
            Some((_, recipe)) => builder.recipe_file(recipe, folder)?,
            None => kept_recipe(plan, prefix)?,
        };
        let is_staged = |modules: &PathBuf| {
            plan.staged_modules
                .as_ref()
                .is_some_and(|top| modules.starts_with(top))
                && modules.is_dir()
        };
        let is_hidden = |item: &Item| {
            item.address
                .as_ref()
                .is_some_and(|address| address.is_hidden())
        };
        let dependencies = item
            .dependency_ids()
            .map(|dependency| &plan.items[dependency]);
        let hidden_dependencies = dependencies.filter(|dependency| is_hidden(dependency));
        let call = ToolCall {
            task,
            spec,
            recipe_file: &recipe_file,
            folder,
            prefix,
            is_hidden: is_hidden(item),
            hidden_dependencies: hidden_dependencies
                .map(|hidden| hidden.package.name().to_string())
                .collect(),
            staged_modules: plan
                .module_folders(id)
                .into_iter()
                .filter(is_staged)
                .collect(),
            optarch: plan.optarch(id, spec),
        };
        let run = builder.command(&call, plan.settings_of(id))?;
        let report_file = call.report_file();

        let mut environment = environment(plan, item);
        environment.hide_repositories_above(&[folder, prefix]);
        Ok(Self {
            run,
            environment,
            recipe_file,
            report_file,
        })
    }

    /// What the tool has left, once the command has succeeded.
    pub fn report(&self) -> Result<ToolReport> {
        let bytes = fs::read(&self.report_file)
            .map_err(|_| Error::failure("EasyBuild ended without doing anything"))?;
        serde_json::from_slice(&bytes).on("read", &self.report_file)
    }
}

fn kept_recipe(plan: &Plan, install: &Path) -> Result<PathBuf> {
    let mut records = files::entries(&install.join(RECORDS)).into_iter();
    let recipe = records.find(|record| {
        plan.abilities
            .has_recipe_extension(&record.to_string_lossy())
    });
    recipe.ok_or_else(|| Error::failure("its recipe is gone"))
}

fn environment(plan: &Plan, item: &Item) -> Environment {
    crate::secrets::hide_callers_variables();
    let mut environment = Environment::of_caller();
    for (name, value) in &plan.settings.env {
        environment.set(name, value);
    }
    // EasyBuild fails if this is not set, as in a tree that has no module yet.
    if environment.entries("MODULEPATH").next().is_none() {
        environment.set("MODULEPATH", plan.tree.modules().to_string_lossy());
    }
    // The tool looks for a dependency by its whole name, and then loads it by its short one.
    for dependency in item.dependency_ids() {
        let of_other_tree = plan.items[dependency]
            .package
            .adopted()
            .map(|adopted| adopted.foreign.top.clone());
        let folders = of_other_tree
            .into_iter()
            .chain(plan.module_folders(dependency));
        for folder in folders.filter(|folder| folder.is_dir()).rev() {
            environment.apply([&Edit::prepend("MODULEPATH", &folder)]);
        }
    }
    environment
}
