//! Meson, and the Ninja steps that CMake shares.

use rbuild_easyblocks::steps::meson;
use rbuild_easyblocks::{Action, Actions, Context, Easyblock, word};

use super::parameters::{Parameters, Switch, or};
use super::{bin_and_lib, block, command, object_folder, only, steps};

block!(MesonNinja);

impl Easyblock for MesonNinja {
    steps!(self::{configure, build, test, install}, sanity = bin_and_lib);
}

fn configure(given: &Parameters, cx: &Context) -> Actions {
    configure_with(given, cx, "")
}

pub(super) fn configure_with(given: &Parameters, cx: &Context, more: &str) -> Actions {
    let levels = [("noopt", 0), ("lowopt", 1), ("opt", 3)];
    let level = levels
        .into_iter()
        .find(|(option, _)| cx.has_toolchain_option(option));
    let (kind, is_debug) = match &given.build_type {
        Some(kind) => (format!("--buildtype={kind}"), false),
        None => (
            format!("--optimization={}", level.map_or(2, |(_, level)| level)),
            cx.has_toolchain_option("debug"),
        ),
    };
    let flags: Vec<&str> = [&*kind]
        .into_iter()
        .chain(is_debug.then_some("--debug"))
        .collect();
    let ndebug = match &given.ndebug {
        Some(Switch::Text(text)) => text.to_lowercase(),
        other => other.as_ref().is_none_or(Switch::is_on).to_string(),
    };
    let program = given
        .configure_cmd
        .as_deref()
        .filter(|command| *command != "meson")
        .unwrap_or_default();
    let run = meson::setup(given.to_configure(cx, program), cx, &flags)
        .text(more)
        .text(&format!("-Db_ndebug={ndebug}"))
        .text(or(&given.build_dir, &word(&cx.source_dir)))
        .run();
    let is_separate = given.separate_build_dir.as_ref().is_none_or(Switch::is_on);
    Ok(is_separate
        .then(|| Action::Enter(object_folder(cx)))
        .into_iter()
        .chain([run.into()])
        .collect())
}

pub(super) fn build(given: &Parameters, cx: &Context) -> Actions {
    only(meson::ninja(given.to_build(cx), &["-v"]).run())
}

pub(super) fn test(given: &Parameters, _: &Context) -> Actions {
    let tests = given.runtest.as_ref().and_then(Switch::text);
    Ok(tests
        .iter()
        .map(|tests| command(&[&given.pretestopts, tests, &given.testopts]).into())
        .collect())
}

pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    only(
        meson::ninja(given.to_install(cx), &[])
            .text("install")
            .run(),
    )
}
