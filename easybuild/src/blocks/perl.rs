//! Perl modules, alone or as the extensions of a bundle.

use rbuild_easyblocks::{Action, Actions, Check, Context, Easyblock, ModuleEdit, Run};

use super::parameters::{Parameters, Switch};
use super::{block, command, imports, joined, make, nothing, only, steps};

/// Where a Perl that was built from source puts modules under a prefix.
const SITE: &str = "lib/perl5/site_perl/[0-9]*";

block!(PerlModule);
block!(PerlBundle);

impl Easyblock for PerlModule {
    steps!(self::{configure, build, test, install, sanity, module});

    fn metadata_files(&self, cx: &Context) -> &[&str] {
        // The others build and test with these, whether or not they say so.
        if ["ExtUtils::", "Module::Build", "Test::Simple", "Test::More"]
            .iter()
            .any(|start| cx.name.starts_with(start))
        {
            return &[];
        }
        &[
            "META.json",
            "META.yml",
            "Makefile.PL",
            "Build.PL",
            "cpanfile",
        ]
    }
}

impl Easyblock for PerlBundle {
    steps!(install = nothing);

    fn environment(&self, _: &Context) -> Vec<(String, String)> {
        vec![("INSTALLDIRS".into(), "site".into())]
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        search_paths()
    }
}

pub(super) fn sanity(given: &Parameters, cx: &Context) -> Vec<Check> {
    imports::checks(given, cx, cx.name.clone(), "perldoc -lm %(ext_name)s")
}

pub(super) fn module(_: &Parameters, cx: &Context) -> Vec<ModuleEdit> {
    if cx.is_extension {
        return Vec::new();
    }
    let search_edits =
        ["", &format!("{SITE}/*-linux*")].map(|pattern| ModuleEdit::search("PERL5LIB", pattern));
    [search_edits.into(), search_paths()].concat()
}

/// After [`SITE`] come the places of Debian's Perl, and those of Red Hat's.
fn search_paths() -> Vec<ModuleEdit> {
    let usual = [
        SITE,
        "share/perl/[0-9]*",
        "lib/*-linux-*/perl/[0-9]*",
        "share/perl5",
    ];
    let compiled = ModuleEdit::search_when("PERL5LIB", "lib64/perl5", "lib64/perl5/auto");
    usual
        .iter()
        .map(|pattern| ModuleEdit::search("PERL5LIB", pattern))
        .chain([compiled])
        .collect()
}

/// Only the sources tell whether MakeMaker or Module::Build is in charge.
fn either(with_make: Actions, with_build: Run) -> Actions {
    let Some(Action::Run(make)) = with_make?.pop() else {
        return Ok(Vec::new());
    };
    let script = format!("if [ -e Makefile.PL ]; then {make}; else {with_build}; fi");
    only(Run::script(script).jobs(make.jobs))
}

fn configure(given: &Parameters, cx: &Context) -> Actions {
    configure_with(given, cx, "")
}

pub(super) fn configure_with(given: &Parameters, cx: &Context, more: &str) -> Actions {
    let before = given.preconfigopts.now(cx);
    let opts = &*joined(&[given.configopts.now(cx), more]);
    let flag = |usual| given.prefix_opt.as_deref().unwrap_or(usual);
    either(
        only(command(&[
            before,
            "perl Makefile.PL",
            &format!("{}={}", flag("PREFIX"), cx.prefix),
            opts,
        ])),
        command(&[before, "perl Build.PL", flag("--prefix"), &cx.prefix, opts]),
    )
}

pub(super) fn build(given: &Parameters, cx: &Context) -> Actions {
    let before = given.prebuildopts.now(cx);
    let opts = given.buildopts.now(cx);
    either(
        make::build(given, cx),
        command(&[before, "perl Build build", opts]),
    )
}

pub(super) fn test(given: &Parameters, _: &Context) -> Actions {
    if given.declines_tests() {
        return Ok(Vec::new());
    }
    let target = given
        .runtest
        .as_ref()
        .and_then(Switch::text)
        .unwrap_or("test");
    let by = |program| command(&[&given.pretestopts, program, target, &given.testopts]);
    either(only(by("make")), by("perl Build"))
}

pub(super) fn install(given: &Parameters, cx: &Context) -> Actions {
    let before = given.preinstallopts.now(cx);
    let opts = given.installopts.now(cx);
    either(
        make::install(given, cx),
        command(&[before, "perl Build install", opts]),
    )
}
