//! Rust crates, built offline from those that the easyconfig lists.

use rbuild_easyblocks::{Action, Actions, Context, Easyblock, Jobs, Run, word};
use rbuild_model::spec::VENDORED_CRATES;

use super::parameters::Parameters;
use super::python::{self, as_python_package};
use super::{
    bin_and_lib, block, command, forward, joined, nothing, only, steps, then, variables, when,
};

/// Cargo holds each vendored crate against the lock file, by the sum of its archive.
const RECORD_SUMS: &str = r#"xargs -rd '\n' sha256sum | while read -r sum file; do
  crate=$VENDOR/$(basename "$file" .tar.gz)
  [ ! -d "$crate" ] || echo "{\"files\": {}, \"package\": \"$sum\"}" > "$crate/.cargo-checksum.json"
done"#;

/// Among the vendored crates, which cargo passes over for its dot. It has a folder for each commit.
pub(crate) const GIT_CRATES: &str = ".git-crates";

block!(Cargo);
block!(CargoPythonPackage);
block!(CargoPythonBundle);

impl Easyblock for Cargo {
    steps!(self::{build, test, install, environment}, configure = vendor, sanity = bin_and_lib);
}

impl Easyblock for CargoPythonPackage {
    steps!(python::{build, test, install, module}, configure = configure_for_python);
    forward!(sanity = python::package_checks);
    as_python_package!();

    fn environment(&self, cx: &Context) -> Vec<(String, String)> {
        [
            environment(&self.given, cx),
            python::environment(&self.given, cx),
        ]
        .concat()
    }
}

impl Easyblock for CargoPythonBundle {
    steps!(
        configure = configure_for_python,
        install = nothing,
        environment = environment
    );
    forward!(module = python::module, sanity = python::install_checks);
}

fn environment(given: &Parameters, cx: &Context) -> Vec<(String, String)> {
    let mut flags = cx.variable("CFLAGS").split(' ');
    let cpu = flags.find_map(|flag| flag.strip_prefix("-march=").or(flag.strip_prefix("-mcpu=")));
    // Other names of GCC's are not all rustc's.
    let cpu =
        cpu.filter(|cpu| *cpu == "native" || cpu.starts_with("x86-64") || cpu.starts_with("znver"));
    let cpu = cpu
        .map(|cpu| format!("-C target-cpu={cpu} "))
        .unwrap_or_default();
    let binding = cx
        .variable("LDFLAGS")
        .split(' ')
        .filter(|flag| flag.starts_with("-Wl,"));
    let binding: String = binding.map(|flag| format!(" -C link-arg={flag}")).collect();
    variables([
        ("CARGO_HOME", &format!("{}/.cargo", cx.build_dir)),
        (
            "CARGO_NET_OFFLINE",
            when(given.offline != Some(false), "true"),
        ),
        ("RUSTFLAGS", &format!("{cpu}-C linker=gcc{binding}")),
        ("RUST_BACKTRACE", "1"),
    ])
}

/// A checkout is kept as such an archive. An extension does not know its bundle's sources.
fn may_have_git_crates(cx: &Context) -> bool {
    cx.is_extension || cx.sources.iter().any(|file| file.ends_with(".tar.xz"))
}

/// An extension finds the crates as its bundle has left them.
fn vendor(given: &Parameters, cx: &Context) -> Actions {
    if given.offline == Some(false) {
        return Ok(Vec::new());
    }
    let folder = format!("{}/{VENDORED_CRATES}", cx.build_dir);
    // Extensions build side by side, so each gets a configuration of its own.
    let (sources, home) = match cx.is_extension {
        true => (&cx.source_top, format!("{}/..", cx.source_top)),
        false => (&cx.build_dir, cx.build_dir.clone()),
    };
    let from_git = Run::shell(include_str!("git-crates.sh"))
        .env("CHECKOUTS", format!("{folder}/{GIT_CRATES}"))
        .env("SOURCES", sources)
        .env("CONFIG", format!("{home}/.cargo/config.toml"));
    if cx.is_extension {
        return only(from_git);
    }
    let text = format!(
        "[source.crates-io]\nreplace-with = \"vendored\"\n\n[source.vendored]\ndirectory = {folder:?}\n"
    );
    let record = Run::script(RECORD_SUMS).input(cx.sources.join("\n"));
    let vendored = vec![
        Run::new("mkdir").args(["-p", &folder]).into(),
        record.env("VENDOR", folder).into(),
        Action::Write {
            path: format!("{}/.cargo/config.toml", cx.build_dir),
            text,
        },
    ];
    then(
        Ok(vendored),
        may_have_git_crates(cx).then(|| from_git.into()),
    )
}

fn configure_for_python(given: &Parameters, cx: &Context) -> Actions {
    then(vendor(given, cx), python::configure(given, cx)?)
}

fn profile(cx: &Context) -> &str {
    if cx.has_toolchain_option("debug") {
        "dev"
    } else {
        "release"
    }
}

fn build(given: &Parameters, cx: &Context) -> Actions {
    let lto = given
        .lto
        .iter()
        .map(|kind| format!(r#"--config 'profile.{}.lto="{kind}"'"#, profile(cx)));
    let run = command(&[
        given.prebuildopts.now(cx),
        &format!("cargo build --profile={}", profile(cx)),
        &lto.collect::<String>(),
        when(given.enable_tests != Some(false), "--tests"),
        given.buildopts.now(cx),
    ]);
    only(run.jobs(Jobs::Cargo))
}

fn test(given: &Parameters, cx: &Context) -> Actions {
    let program = format!("cargo test --profile={}", profile(cx));
    let run = command(&[&given.pretestopts, &program, &given.testopts]).jobs(Jobs::Cargo);
    if given.enable_tests == Some(false) {
        Ok(Vec::new())
    } else {
        only(run)
    }
}

fn install(given: &Parameters, cx: &Context) -> Actions {
    let program = format!(
        "cargo install --profile={} --root={} --path=.",
        profile(cx),
        cx.prefix
    );
    // It would ignore the lock file, without which a crate from git cannot be replaced.
    let checkouts = word(&format!("{}/{VENDORED_CRATES}/{GIT_CRATES}", cx.build_dir));
    let locked = format!("$([ ! -d {checkouts} ] || echo --locked)");
    let program = joined(&[&program, when(may_have_git_crates(cx), &locked)]);
    let run = command(&[
        given.preinstallopts.now(cx),
        &program,
        given.installopts.now(cx),
    ]);
    only(run.jobs(Jobs::Cargo))
}
