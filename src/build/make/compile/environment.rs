//! The environment stage: the variables that all commands of one dependency set get.

use std::path::Path;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::ModuleCalls;
use rbuild_model::spec::conventions::Variables;
use rbuild_plan::host;
use rbuild_plan::plan::Instructions;

use super::wrappers::Wrappers;
use crate::build::commands::Shell;
use crate::process::{self, Mark};

pub fn prepare(shell: &mut Shell, wrappers: &mut Wrappers, mark: Option<&Mark>) -> Result<()> {
    let instructions @ Instructions {
        spec,
        folder,
        prefix,
        plan,
        ..
    } = shell.instructions;
    let mut environment = instructions.settings().clean_environment();
    environment.set("HOME", folder.join("home").to_string_lossy());
    environment.set("TMPDIR", temporary_folder(shell));
    environment.hide_repositories_above(&[folder, prefix]);
    instructions.prepare(&mut environment);
    require_compiler_of_toolchain(instructions, &environment)?;
    wrappers.wrap_compilers(instructions, &mut environment)?;
    wrappers.wrap_linkers(instructions, &mut environment)?;

    let recorded = instructions.settings().without_kept(&environment);
    let lines = Vec::from_iter(
        recorded
            .iter()
            .map(|(name, value)| format!("{name}={value}")),
    );
    shell.log.note(&lines.join("\n"))?;

    let mut unrecorded = Environment(plan.settings.network_variables().into_iter().collect());
    unrecorded
        .0
        .retain(|name, _| spec.build.unset.iter().all(|unset| **unset != **name));
    process::allow_ranks_as_root(&mut unrecorded);
    process::unpack_as_own_files(&mut unrecorded);
    if spec
        .parts()
        .any(|part| ModuleCalls::of(part) != ModuleCalls::None)
    {
        host::define_module_command(&mut unrecorded, &plan.module_folders(instructions.id));
    }
    if let Some(mark) = mark {
        unrecorded.set(Mark::VARIABLE, mark.value());
    }
    shell.environment = environment;
    shell.unrecorded = unrecorded;
    Ok(())
}

/// The host's is short enough for sockets, and is cleared by the host, so it serves where it can.
fn temporary_folder(shell: &Shell) -> String {
    let Instructions { folder, plan, .. } = shell.instructions;
    if plan.settings.sandbox || !shell.confinement.allows_temporary_folder() {
        return folder.join("tmp").display().to_string();
    }
    let of_caller = std::env::var("TMPDIR")
        .ok()
        .filter(|named| Path::new(named).is_dir());
    of_caller.unwrap_or("/tmp".into())
}

/// A module named after a toolchain must not come from whichever compiler the host has.
fn require_compiler_of_toolchain(
    instructions: &Instructions,
    environment: &Environment,
) -> Result<()> {
    let Instructions {
        spec,
        dependencies,
        compilers,
        plan,
        id,
        ..
    } = instructions;
    let Some(toolchain) = &spec.toolchain else {
        return Ok(());
    };
    let command = compilers.commands[0];
    let is_rbuilds_choice = spec.conventions().variables == Variables::Defaults
        && environment.0.get("CC").is_some_and(|name| name == command);
    // What a site's own module means by a toolchain's name is the site's affair.
    let stands_on_adopted = || {
        plan.run_closure(*id)
            .into_iter()
            .any(|below| plan.items[below].package.adopted().is_some())
    };
    let is_outside_graph = |compiler: &Path| {
        dependencies.iter().all(|provided| {
            provided
                .root
                .as_ref()
                .is_some_and(|root| !compiler.starts_with(root))
        })
    };
    if is_rbuilds_choice
        && environment
            .which(command)
            .is_some_and(|compiler| is_outside_graph(&compiler))
        && !stands_on_adopted()
    {
        return Err(
            Error::failure(format!("the toolchain {toolchain} brings no `{command}`"))
                .help("add a compiler to its dependencies, or have its module set CC to the compiler's whole path"),
        );
    }
    Ok(())
}
