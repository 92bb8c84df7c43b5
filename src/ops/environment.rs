//! `rbuild env`: a shell, or one command, with all that a recipe's build gets.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rbuild_model::environment::Environment;
use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::layout::Sibling;
use rbuild_plan::plan::{Goal, Instructions, Provided, Task};
use rustix::fs::Mode;
use rustix::process::umask;

use super::{Workspace, building};
use crate::output::{Answer, Listing, print_aside};

/// What a person needs at a terminal, and a build does not get. A name may only start so.
const PERSONAL: &str = "HOME TERM COLORTERM DISPLAY XAUTHORITY EDITOR VISUAL PAGER TMPDIR TZ \
                        SSH_AUTH_SOCK SLURM_ SLINGSHOT_";

/// Builds the dependencies that are missing. Returns only if those fail, or if nothing can be started.
pub fn enter(ws: &Workspace, command: &[OsString]) -> Result<u8> {
    ws.settings.check_places()?;
    let mut plan = ws.plan(Goal::Rebuild)?;
    let id = plan
        .items
        .position(|item| item.requested)
        .ok_or_else(|| Error::request("no recipe was named"))?;
    let label = plan.items[id].package.label();
    if let Some(by) = plan.items[id]
        .spec()
        .and_then(|spec| spec.hand_over.as_ref())
    {
        return Err(
            Error::request(format!("{label} is built by {}", by.who_and_why()))
                .help("use `eb --dump-env-script`"),
        );
    }
    plan.items[id].task = Task::Keep;
    if let Some(view) = ws.asked.view {
        return Listing::planned(&plan, view).map(|listing| {
            ws.asked.printer.show(&listing);
            0
        });
    }
    if plan.items.iter().any(|item| !item.task.is_idle()) {
        plan.check_buildable()?;
        let callers = umask(Mode::from_raw_mode(ws.settings.sharing.umask));
        let code =
            Listing::done(&plan, building::execute(ws, &plan, &Default::default())?).exit_code();
        building::refresh_spider_cache(ws, true);
        umask(callers);
        if code != 0 {
            return Ok(code);
        }
    }
    // What is compiled here must not be bound to an installed copy of the same package.
    let prefix = plan.items[id]
        .package
        .module_name()
        .map(|module| ws.tree.beside(&module, &Sibling::Unbuilt));
    let provided = |at| Provided::to_user(&plan, at, id, Provided::actual(&plan, at));
    let instructions = Instructions::with_prefix(&plan, id, prefix, &provided)?;
    let mut environment = Environment::of_caller();
    environment
        .0
        .retain(|name, _| PERSONAL.split(' ').any(|start| name.starts_with(start)));
    environment.0.extend(
        ws.settings
            .network_variables()
            .into_iter()
            .chain(ws.settings.clean_environment().0),
    );
    instructions.prepare(&mut environment);
    environment
        .0
        .extend(instructions.block.environment(&instructions.context));

    let shell = ["bash", "--norc", "--noprofile"].map(OsString::from);
    let words = if command.is_empty() {
        &shell[..]
    } else {
        command
    };
    if command.is_empty() {
        environment.set("PS1", format!("({label}) \\W \\$ "));
        print_aside(format!("the build environment of {label}; `exit` leaves"));
    }
    Err(environment.command(&words[0]).args(&words[1..]).exec()).on("run", Path::new(&words[0]))
}
