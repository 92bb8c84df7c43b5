//! The easyconfigs that come with EasyBuild.

use std::collections::BTreeSet;

use rbuild_model::spec::specific_block;
use serde_json::Value;

use super::corpus;
use crate::site::{CHECKOUT, Ran, Site};

/// Files that each show a rare form.
const ODD: [&str; 6] = [
    "Molpro-mpp",
    "OpenMPI-4.1.4-NVHPC",
    "Qt6-6.9.3",
    "imkl-2020",
    "WIEN2k",
    "Geneformer",
];

/// The newest easyconfigs of the packages that sites ask for first.
const ASKED_FOR: &str = include_str!("../../fixtures/easyconfigs/asked-for.txt");

fn sample(step: usize) -> Vec<String> {
    let all = glob::glob(&format!("{}/*/*/*.eb", corpus()))
        .unwrap()
        .map(|path| path.unwrap().display().to_string());
    all.enumerate()
        .filter(|(at, path)| at % step == 0 || ODD.iter().any(|odd| path.contains(odd)))
        .map(|(_, path)| path)
        .collect()
}

fn agrees_and_converts(step: usize) {
    let site = Site::new();
    for files in sample(step).chunks(2000) {
        let rbuild = |command: &str| {
            Ran::of(
                site.rbuild_command(&format!("{command} --json --robot-paths {}", corpus()))
                    .args(files),
            )
            .ok()
        };
        let theirs = Ran::of(
            site.peer("python")
                .arg(format!("{CHECKOUT}/tests/fixtures/easyconfigs/answers.py"))
                .args(files),
        )
        .ok();
        let lines = |ran: &Ran| {
            ran.stdout
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .collect::<Vec<Value>>()
        };
        let ours = lines(&rbuild("show"));
        let theirs = lines(&theirs);
        assert_eq!([ours.len(), theirs.len()], [files.len(); 2]);
        for (ours, theirs) in ours.iter().zip(&theirs) {
            // EasyBuild's parser leaves the templates that only a block fills.
            let is_filled = |value: &Value| {
                !["%(jdkarch)s", "%(cudaarch)s", "%(cudnnarch)s"]
                    .iter()
                    .any(|template| value.to_string().contains(template))
            };
            for (key, value) in theirs
                .as_object()
                .unwrap()
                .iter()
                .filter(|(_, value)| is_filled(value))
            {
                assert_eq!(&ours[key], value, "{key} of {}", ours["file"]);
            }
        }
        // It fails unless each text, read back, gives the same spec.
        assert_eq!(
            rbuild("convert").json()["recipes"]
                .as_array()
                .unwrap()
                .len(),
            files.len()
        );
    }
}

#[test]
fn a_sample_agrees_with_easybuild_and_converts() {
    agrees_and_converts(40);
}

#[test]
#[ignore = "takes EasyBuild four minutes: scripts/test --full"]
fn every_easyconfig_agrees_with_easybuild_and_converts() {
    agrees_and_converts(1);
}

#[test]
fn every_easyconfig_loads_and_finds_its_dependencies() {
    let coverage = Site::new()
        .rbuild(&format!("coverage --json {}", corpus()))
        .ok()
        .json();
    assert_eq!(
        [&coverage["files"], &coverage["loaded"]],
        [11_896; 2],
        "{}",
        coverage["unreadable"]
    );
    assert_eq!(coverage["unresolved"], serde_json::json!({}));
    let unlocks = coverage["unlocks"].as_array().unwrap();
    assert!(
        coverage["buildable"].as_u64().unwrap() * 10 >= 11_896 * 9,
        "{}",
        coverage["buildable"]
    );
    let buildable = coverage["buildable_files"].as_array().unwrap();
    let lacking = Vec::from_iter(
        ASKED_FOR
            .lines()
            .filter(|file| !buildable.contains(&(*file).into())),
    );
    assert!(lacking.is_empty(), "{lacking:?}");
    assert_eq!(unlocks.last().unwrap()["buildable_after"], 11_896);
}

#[test]
fn graphs_equal_easybuilds_through_each_toolchain_hierarchy() {
    let site = Site::new();
    let files = [
        "HPL-2.3-foss-2025b.eb",
        "HPL-2.3-intel-2025b.eb",
        "lfoss-2025b.eb",
        "NVHPC-25.9-CUDA-12.9.1.eb",
        "OSU-Micro-Benchmarks-7.5-rompi-2025a.eb",
        "Java-21.eb",
    ];
    files.iter().for_each(|file| site.assert_same_plan(file));
}

#[test]
fn each_package_under_open_mpi_has_its_commands() {
    let asked = format!(
        "OpenMPI-5.0.10-GCC-15.2.0.eb -x --json --robot-paths {}",
        corpus()
    );
    let plan = Site::new().rbuild(&asked).ok().json();
    let packages = plan["packages"].as_array().unwrap();
    assert_eq!(packages.len(), 57);
    for package in packages {
        assert_eq!(
            package["unsupported"],
            serde_json::json!([]),
            "{}",
            package["module"]
        );
    }
    let steps = |module: &str| {
        packages
            .iter()
            .find(|package| package["module"] == module)
            .unwrap()["steps"]
            .to_string()
    };
    let expected = [
        ("GCCcore/15.2.0", "--target=nvptx-none"),
        ("binutils/2.45-GCCcore-15.2.0", "--with-system-zlib"),
        ("Perl/5.42.0-GCCcore-15.2.0", "./Configure -de"),
        (
            "Python/3.14.2-GCCcore-15.2.0",
            "--with-lto --enable-optimizations",
        ),
        ("Python/3.14.2-GCCcore-15.2.0", "# pip 25.3"),
        ("OpenMPI/5.0.10-GCC-15.2.0", "/software/PRRTE/"),
    ];
    for (module, text) in expected {
        assert!(steps(module).contains(text), "{module}: {text}");
    }
}

#[test]
fn coverage_and_the_docs_give_each_block_the_proof_that_it_has() {
    let site = Site::new();
    site.easyconfig("toy-1", "Bundle", "");
    let proofs = site.rbuild("coverage --json .").ok().json()["proofs"].take();
    let with = |wanted: &[&str]| -> BTreeSet<String> {
        let all = proofs.as_object().unwrap().iter();
        all.filter(|(_, proof)| wanted.iter().any(|level| proof == level))
            .map(|(name, _)| name.clone())
            .collect()
    };
    let read = |file: &str| std::fs::read_to_string(format!("{CHECKOUT}/{file}")).unwrap();
    let cases = |file: &str| -> BTreeSet<String> {
        let tables: toml::Table = read(file).parse().unwrap();
        tables
            .keys()
            .map(|case| case.split(' ').next().unwrap().into())
            .collect()
    };
    // The tests in `julia.rs` compare these two, because a skeleton cannot stand in for Julia.
    let by_tests = ["JuliaBundle", "JuliaPackage"].map(String::from).into();
    assert_eq!(
        with(&["built", "compared"]),
        &cases("scripts/evidence/skeletons.toml") | &by_tests
    );
    assert!(with(&["built"]).is_superset(&cases("scripts/evidence/real.toml")));

    let docs = read("docs/evidence/easybuild.md");
    for proof in ["built", "compared"] {
        let rows = docs
            .lines()
            .filter_map(|line| Some(line.split_once(&format!(" | {proof} | "))?.0));
        let names = rows.flat_map(|row| row.trim_start_matches("| ").split(", "));
        let spelled = |name: &str| {
            if proofs[name].is_string() {
                name.into()
            } else {
                specific_block(name)
            }
        };
        assert_eq!(names.map(spelled).collect::<BTreeSet<_>>(), with(&[proof]));
    }
    site.rbuild("coverage .")
        .ok()
        .says("were only compared")
        .says("EB_MATLAB");
}
