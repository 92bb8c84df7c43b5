//! Meson, and the Ninja steps that CMake shares.

use super::parameters::{Parameters, Switch, or};
use super::{bin_and_lib, block, command, object_folder, only, steps};
use crate::action::word;
use crate::{Action, Actions, Context, Easyblock, Jobs};

block!(MesonNinja);

impl Easyblock for MesonNinja {
    steps!(configure = configure, build = build, test = test, install = install; sanity = bin_and_lib);
}

fn configure(given: &Parameters, cx: &Context) -> Actions {
    let own = given.configopts.now(cx);
    let levels = [("noopt", 0), ("lowopt", 1), ("opt", 3)];
    let level = levels.into_iter().find(|(option, _)| cx.has_toolchain_option(option));
    let debug = if cx.has_toolchain_option("debug") { " --debug" } else { "" };
    let kind = match &given.build_type {
        Some(kind) => format!("--buildtype={kind}"),
        None => format!("--optimization={}{debug}", level.map_or(2, |(_, level)| level)),
    };
    let ndebug = match &given.ndebug {
        Some(Switch::Text(text)) => text.to_lowercase(),
        other => other.as_ref().is_none_or(Switch::is_on).to_string(),
    };
    let run = command(&[
        given.preconfigopts.now(cx),
        Some(or(&given.configure_cmd, "meson"))
            .filter(|own| *own != "meson")
            .unwrap_or("meson setup"),
        &format!("--prefix {} {kind}", cx.prefix),
        own,
        if own.contains("-Dlibdir") || own.contains("--libdir") { "" } else { "-Dlibdir=lib" },
        &format!("-Db_ndebug={ndebug}"),
        or(&given.build_dir, &word(&cx.source_dir)),
    ]);
    let is_separate = given.separate_build_dir.as_ref().is_none_or(Switch::is_on);
    Ok(is_separate
        .then(|| Action::Enter(object_folder(cx)))
        .into_iter()
        .chain([run.into()])
        .collect())
}

pub(super) fn build(given: &Parameters, cx: &Context) -> Actions {
    let (before, after) = (given.prebuildopts.now(cx), given.buildopts.now(cx));
    only(
        command(&[before, or(&given.build_cmd, "ninja"), "-v $RBUILD_JOBS", after])
            .jobs(Jobs::Variable),
    )
}

fn test(given: &Parameters, _: &Context) -> Actions {
    let tests = given.runtest.as_ref().and_then(Switch::text);
    Ok(tests
        .iter()
        .map(|tests| command(&[&given.pretestopts, tests, &given.testopts]).into())
        .collect())
}

pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    let (before, after) = (given.preinstallopts.now(cx), given.installopts.now(cx));
    let run = command(&[before, or(&given.install_cmd, "ninja"), "$RBUILD_JOBS", after, "install"]);
    only(run.jobs(Jobs::Variable))
}
