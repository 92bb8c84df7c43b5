//! The check that a language can load a package.

use rbuild_easyblocks::{Check, Context, word};

use super::parameters::{Parameters, Switch};

/// `usual_name` and `usual_command` hold where the easyconfig gives no `modulename` or `exts_filter`.
pub(super) fn checks(
    given: &Parameters,
    cx: &Context,
    usual_name: String,
    usual_command: &str,
) -> Vec<Check> {
    let usual = [usual_name];
    let names = given.module_names().unwrap_or(&usual);
    let template = match &given.exts_filter {
        None => usual_command.into(),
        Some((command, input)) => match input.as_ref().and_then(Switch::text) {
            Some(input) => format!("{command} <<< {}", word(input)),
            None => command.clone(),
        },
    };
    let check = |name: &String| {
        let shell = template
            .replace("%(ext_name)s", name)
            .replace("%(ext_version)s", &cx.version);
        Check::prints(&format!("command.import {name}"), &shell, "").essential()
    };
    names.iter().map(check).collect()
}
