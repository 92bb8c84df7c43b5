//! All that each easyblock returns, held against the files in this folder. That includes the blocks
//! of TOML recipes. After a change that is meant, `INSTA_UPDATE=always` writes the files again.

use std::collections::BTreeMap;
use std::fmt::Write;

use rbuild_easyblocks::{Action, Context, Dependency, Easyblock, Registry};
use rbuild_plan::recipe::Format;
use serde::Deserialize;

use crate::Easyconfigs;

const COMPILER_VARIABLES: [(&str, &str); 8] = [
    ("CC", "gcc"),
    ("CXX", "g++"),
    ("FC", "gfortran"),
    ("F90", "gfortran"),
    ("CFLAGS", "-O2"),
    ("MPICC", "mpicc"),
    ("MPICXX", "mpicxx"),
    ("MPIF90", "mpifort"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    package: Option<String>,
    needs: Vec<String>,
    options: serde_json::Map<String, serde_json::Value>,
}

fn context(case: &Case) -> Context {
    let (name, version) = case
        .package
        .as_deref()
        .unwrap_or("toy/1.0")
        .split_once('/')
        .unwrap();
    let mut context = Context::default();
    context.name = name.into();
    context.version = version.into();
    context.prefix = "/prefix".into();
    context.build_dir = "/build".into();
    context.resolved_dir = "/resolved".into();
    context.source_top = "/build/source".into();
    context.source_dir = "/build/source".into();
    context.sources = vec![format!("/sources/{name}-{version}.tar.gz")];
    context.unpacked = vec!["source/".into()];
    context.has_toolchain = true;
    context.amdgcn_capabilities = vec!["gfx90a".into()];
    context.cuda_compute_capabilities = vec!["9.0".into()];
    context.variables = COMPILER_VARIABLES
        .map(|(name, value)| (name.into(), value.into()))
        .into();
    for module in case
        .needs
        .iter()
        .map(String::as_str)
        .chain(["GCCcore/14.2.0"])
    {
        add_dependency(&mut context, module);
    }
    context
}

fn add_dependency(context: &mut Context, module: &str) {
    let (name, version) = module.split_once('/').unwrap();
    let mut dependency = Dependency::default();
    dependency.names = vec![name.into()];
    dependency.version = version.into();
    dependency.root = format!("/opt/{name}");
    dependency.libdir = format!("/opt/{name}/lib");
    dependency.direct = true;
    dependency.is_toolchain = name == "GCCcore";

    let in_variable = name.to_uppercase().replace('-', "MIN");
    context
        .variables
        .insert(format!("EBROOT{in_variable}"), dependency.root.clone());
    context
        .variables
        .insert(format!("EBVERSION{in_variable}"), version.into());
    if name.to_lowercase().ends_with("mpi") {
        context.toolchain_options.push("usempi".into());
    }
    context.dependencies.push(dependency);
}

fn describe(block: &dyn Easyblock, mut context: Context) -> Result<String, String> {
    let mut text = String::new();
    let mut section = |heading: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            writeln!(
                text,
                "{heading}:\n  {}",
                lines.join("\n").replace('\n', "\n  ")
            )
            .unwrap();
        }
    };
    let assignments = |all: Vec<(String, String)>| {
        all.iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    };
    let commands = |actions: Vec<Action>| actions.iter().map(with_text).collect();
    for round in 0..block.rounds_for(&context).max(1) {
        context.round = round;
        section("environment", assignments(block.environment(&context)));
        section("configure", commands(block.configure(&context)?));
        section("build", commands(block.build(&context)?));
        section("test", commands(block.test(&context)?));
        section("install", commands(block.install(&context)?));
    }
    context.round = 0;
    section(
        "run-time defaults",
        assignments(block.run_time_defaults(&context)),
    );
    section(
        "checks",
        block
            .sanity(&context)
            .iter()
            .map(|check| format!("{:?}", check.evidence))
            .collect(),
    );
    section(
        "module",
        block
            .module(&context)
            .iter()
            .map(|edit| format!("{edit:?}"))
            .collect(),
    );
    Ok(text)
}

/// A long file is a program of rbuild's, which has tests of its own.
fn with_text(action: &Action) -> String {
    match action {
        Action::Write { text, .. } if text.lines().count() <= 50 => {
            format!("{action}\n{}", text.trim_end())
        }
        _ => action.to_string(),
    }
}

#[test]
#[cfg_attr(
    not(target_arch = "x86_64"),
    ignore = "some blocks name the host's architecture"
)]
fn every_easyblock_gives_what_its_snapshot_holds() {
    let mut cases: BTreeMap<String, Case> = toml::from_str(include_str!("cases.toml")).unwrap();
    let blocks = Registry::builtin().over(Easyconfigs.easyblocks());
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(".");
    settings.set_omit_expression(true);
    settings.set_prepend_module_to_snapshot(false);

    let mut refusals = Vec::new();
    for name in blocks.names() {
        let case = cases.remove(name).unwrap_or_default();
        let block = blocks
            .create(name, &case.options.clone().into())
            .unwrap()
            .expect(name);
        match describe(&*block, context(&case)) {
            Ok(text) => settings.bind(|| insta::assert_snapshot!(name, text)),
            Err(reason) => refusals.push(format!("{name}: {reason}")),
        }
    }
    assert!(
        refusals.is_empty(),
        "these blocks need more in cases.toml: {refusals:#?}"
    );
    assert!(
        cases.is_empty(),
        "no block has these names: {:?}",
        cases.keys()
    );
}
