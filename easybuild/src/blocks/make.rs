//! Blocks around `make`, or a compiler command in its place.

use std::path::Path;

use rbuild_easyblocks::steps::{Given, make};
use rbuild_easyblocks::{Action, Actions, Context, Easyblock, Run, Transfer, word};
use regex::Regex;

use super::parameters::{FileToCopy, FilesToCopy, Parameters, Strictness, Switch, or};
use super::{bin_and_lib, block, command, forward, only, steps};

/// Keeps old Automake from probing `tar`, which hangs for large user numbers.
const NO_TAR_PROBE: &str =
    r#"am__tar='tar chf - "$$tardir"' am__untar='tar xf -' am_cv_prog_tar_ustar=none"#;

block!(ConfigureMake);
block!(MakeCp);
block!(CmdCp);

impl Easyblock for ConfigureMake {
    steps!(self::{configure, build, test, install}, sanity = bin_and_lib);
}

impl make::Autotools for ConfigureMake {
    const FOLLOWS_EASYBUILD: bool = true;

    fn given_to_configure(&self, cx: &Context) -> Given<'_> {
        self.given.to_configure(cx, "")
    }

    fn configure_using(&self, cx: &Context, _: Run, flags: Vec<String>) -> Actions {
        configure_with(&self.given, cx, &flags.join(" "))
    }

    fn test_using(&self, cx: &Context, usual: &str) -> Actions {
        test_by_default(&self.given, cx, usual)
    }
}

impl Easyblock for MakeCp {
    steps!(self::{build, test}, configure = configure_if_asked, install = copy, sanity = bin_and_lib);
}

impl Easyblock for CmdCp {
    steps!(
        configure = configure_if_asked,
        build = compile_each,
        test = test
    );
    forward!(install = copy, sanity = bin_and_lib);
}

pub(super) fn configure(given: &Parameters, cx: &Context) -> Actions {
    configure_with(given, cx, "")
}

pub(super) fn configure_with(given: &Parameters, cx: &Context, more: &str) -> Actions {
    let script = or(&given.configure_cmd, "./configure");
    configure_by(
        given,
        cx,
        &format!("{}{script}", given.configure_cmd_prefix),
        more,
    )
}

pub(super) fn configure_by(given: &Parameters, cx: &Context, script: &str, more: &str) -> Actions {
    let prefix = format!(
        "{}{}",
        given.prefix_opt.as_deref().unwrap_or("--prefix="),
        cx.prefix
    );
    let system = |flag, name: &Option<String>| {
        name.as_ref()
            .map(|name| format!("--{flag}={name}"))
            .unwrap_or_default()
    };
    let mut run = command(&[
        given.preconfigopts.now(cx),
        if given.tar_config_opts {
            NO_TAR_PROBE
        } else {
            ""
        },
        script,
        if given.configure_without_installdir {
            ""
        } else {
            &prefix
        },
        &system("build", &given.build_type),
        &system("host", &given.host_type),
        given.configopts.now(cx),
        more,
    ]);
    if given.unrecognized_configure_options == Strictness::Error {
        run.forbidden_line = Some("configure: WARNING: unrecognized options:".into());
    }
    only(run)
}

fn configure_if_asked(given: &Parameters, cx: &Context) -> Actions {
    if given.with_configure {
        configure(given, cx)
    } else {
        Ok(Vec::new())
    }
}

pub(super) fn build(given: &Parameters, cx: &Context) -> Actions {
    build_with(given, cx, "")
}

pub(super) fn build_with(given: &Parameters, cx: &Context, more: &str) -> Actions {
    let none = [String::new()];
    let targets = Some(given.build_cmd_targets.all()).filter(|all| !all.is_empty());
    let make = |target: &String| {
        make::build(given.to_build(cx), &[target])
            .text(more)
            .run()
            .into()
    };
    Ok(targets.unwrap_or(&none).iter().map(make).collect())
}

/// Arguments for a Makefile that sets these variables itself, but for those that `buildopts` has.
pub(super) fn from_environment(given: &Parameters, cx: &Context, names: &str) -> String {
    let stated = format!(" {}", given.buildopts.now(cx));
    let lacking = names
        .split(' ')
        .filter(|name| !stated.contains(&format!(" {name}=")));
    Vec::from_iter(lacking.map(|name| format!(r#"{name}="${name}""#))).join(" ")
}

pub(super) fn test(given: &Parameters, _: &Context) -> Actions {
    test_with(given, "make")
}

pub(super) fn test_with(given: &Parameters, default: &str) -> Actions {
    let program = or(&given.test_cmd, default);
    if program == default && !given.runtest.as_ref().is_some_and(Switch::is_on) {
        return Ok(Vec::new());
    }
    let target = given
        .runtest
        .as_ref()
        .and_then(Switch::text)
        .unwrap_or_default();
    Ok(Vec::from_iter(
        make::test(given.to_test(default), &[target]).map(Action::Run),
    ))
}

/// For a package whose tests run unless the easyconfig says no.
pub(super) fn test_by_default(given: &Parameters, cx: &Context, target: &str) -> Actions {
    if given.runtest.is_some() {
        return test(given, cx);
    }
    Ok(Vec::from_iter(
        make::test(given.to_test("make"), &[target]).map(Action::Run),
    ))
}

pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    install_with(given, cx, "")
}

pub(super) fn install_with(given: &Parameters, cx: &Context, more: &str) -> Actions {
    only(make::install(given.to_install(cx)).text(more).run())
}

fn copy(given: &Parameters, cx: &Context) -> Actions {
    copy_from(given, cx, &cx.source_dir)
}

pub(super) fn copy_from(given: &Parameters, cx: &Context, folder: &str) -> Actions {
    let transfer = |pattern: &String, name: Option<&String>, into: &str| {
        // A folder may be given with `%(installdir)s` in front.
        let into = format!(
            "{}/{}",
            cx.prefix,
            into.strip_prefix(&cx.prefix).unwrap_or(into)
        );
        let mut files = Transfer::new(pattern, vec![folder.into(), cx.source_top.clone()], into);
        files.name = name.cloned();
        files.follows_links = given.follows_links();
        Action::Transfer(files)
    };
    let mut actions = vec![Action::Enter(folder.into())];
    for entry in &given.files_to_copy {
        match entry {
            FilesToCopy::ToTop(pattern) => actions.push(transfer(pattern, None, "")),
            FilesToCopy::ToFolder(files, into) => {
                actions.extend(files.iter().map(|file| match file {
                    FileToCopy::Pattern(pattern) => transfer(pattern, None, into),
                    FileToCopy::Renamed(pattern, name) => transfer(pattern, Some(name), into),
                }))
            }
        }
    }
    Ok(actions)
}

fn compile_each(given: &Parameters, cx: &Context) -> Actions {
    let default = vec![(".*".into(), "$CC $CFLAGS %(source)s -o %(target)s".into())];
    let mut rules = Vec::new();
    for (pattern, template) in given.cmds_map.as_ref().unwrap_or(&default) {
        let regex = Regex::new(&format!("^(?:{pattern})"));
        rules.push((
            regex.map_err(|_| format!("the pattern `{pattern}` in cmds_map"))?,
            template,
        ));
    }
    let compile = |source: &String| {
        let path = Path::new(source);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let (_, template) = (rules.iter().find(|(regex, _)| regex.is_match(&name)))
            .ok_or_else(|| format!("no pattern in cmds_map matches {name}"))?;
        let target = word(&path.file_stem().unwrap_or_default().to_string_lossy());
        let fill = |part: &str| {
            part.replace("%(source)s", &word(source))
                .replace("%(target)s", &target)
        };
        Ok(command(&[&template.split("%%").map(fill).collect::<Vec<_>>().join("%")]).into())
    };
    cx.sources.iter().map(compile).collect()
}
