//! The site's repository of installed easyconfigs, laid out as EasyBuild's `repositorypath` is.

use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::RECORDS;
use rbuild_plan::plan::{Item, Plan, Task};

use crate::build::{Outcome, Status};
use crate::output::print_aside;

/// The installs are published by now, so a failure here is only a warning, as in EasyBuild.
pub fn keep_easyconfigs(plan: &Plan, outcomes: &[Outcome]) {
    let Some(repository) = plan.settings.easyconfig_repository() else {
        return;
    };
    for (item, outcome) in plan.items.iter().zip(outcomes) {
        let is_new = item.task.installs() || matches!(item.task, Task::Accept);
        if is_new
            && matches!(outcome.status, Status::Done)
            && let Err(error) = keep(plan, item, &repository)
        {
            print_aside(format!(
                "warning: {} is not in the repository: {}",
                item.package.label(),
                error.message
            ));
        }
    }
}

/// It takes the install's own records, which hold no secrets.
fn keep(plan: &Plan, item: &Item, repository: &Path) -> Result<()> {
    // The easyconfig of licensed software may hold its key.
    let Some(spec) = item
        .spec()
        .filter(|spec| plan.settings.readers_of(spec).is_none())
    else {
        return Ok(());
    };
    let module = spec.module_name();
    let records = files::entries(&plan.tree.prefix(&module).join(RECORDS));
    let Some(easyconfig) = records
        .iter()
        .find(|file| file.extension().is_some_and(|ending| ending == "eb"))
    else {
        return Ok(());
    };
    let folder = repository.join(&module.name);
    plan.settings.sharing.create_folder(&folder)?;
    for patch in spec.parts().flat_map(|part| &part.patches) {
        let text = item
            .package
            .recipe()
            .and_then(|(_, recipe)| recipe.origin.sibling(&patch.file));
        if let Some((text, name)) = text.zip(Path::new(&*patch.file).file_name()) {
            files::write_atomically(&folder.join(name), text)?;
        }
    }
    let text = std::fs::read(easyconfig).on("read", easyconfig)?;
    files::write_atomically(
        &folder.join(format!("{}-{}.eb", module.name, module.version)),
        text,
    )
}
