//! The pip layer, with the host's Python and pip, on an index of toy packages.

use crate::cluster::{Cluster, profile};
use crate::site::{CHECKOUT, Site};

fn site_with_index() -> Site {
    let site = Site::new();
    site.shell("echo 'int PMPI_Init() { return 0; }' | gcc -shared -xc - -o own-mpi.so")
        .ok();
    site.shell(&format!(
        "python3 {CHECKOUT}/tests/fixtures/pip/backend.py own-mpi.so"
    ))
    .ok();
    site
}

fn layer(site: &Site, module: &str, rest: &str) {
    site.recipe(
        module,
        "Pip",
        &format!(
            "options.index-url = 'file://{}'\n{rest}",
            site.text("index")
        ),
    );
}

#[test]
fn a_project_is_fetched_then_built_offline_over_the_native_layer() {
    let site = site_with_index();
    site.bundle("mpi/1", "provides = ['MPI']");
    site.write(
        "requirements.txt",
        "\u{feff}# the old one\r\n\r\nBase==1\r\n",
    );
    layer(
        &site,
        "lower/1",
        "sources = [{ file = 'requirements.txt' }]\noptions.requirements-file = 'requirements.txt'",
    );
    let rest = "sources = [{ folder = 'project' }]\ndependencies = { MPI = '1', lower = '1' }";
    layer(
        &site,
        "app/1",
        &format!("{rest}\noptions.project = '.'\noptions.imports = ['app', 'base']"),
    );
    site.rbuild("app-1.toml --offline").exits(1).says("--fetch");
    site.rbuild("app-1.toml --fetch").ok();
    site.shell("mv index gone").ok();

    let built = site.rbuild("app-1.toml --offline --json").ok();
    let passed = built.checks("app/1", "pass");
    assert!(
        ["command.pip.check", "command.import.base", "link.mpi"]
            .iter()
            .all(|name| passed.contains(&name.to_string()))
    );
    site.shell("mkdir -p $(python3 -m site --user-site) && touch $(python3 -m site --user-site)/mine.py && python3 -c 'import mine'").ok();
    let ran = site.lmod("module load app && app && python3 -c 'import base, mpi4py; print(base.__file__, base.version, mpi4py.made); import mine'");
    ran.exits(1)
        .says("site-packages/base.py 1 from source, by tool 7")
        .says("software/lower/1/")
        .says("No module named 'mine'");
    let wheel = site.sha256("gone/base/base-1-py3-none-any.whl");
    assert!(
        site.read("prefix/software/lower/1/requirements.lock")
            .starts_with(&format!("base==1 --hash=sha256:{wheel}"))
    );

    site.rbuild("app-1.toml --sanity-check-only")
        .ok()
        .never_says("stale");
    site.write("project/new.py", "");
    site.rbuild("app-1.toml")
        .ok()
        .says("changed since it was installed: sources");

    site.shell("mv gone index").ok();
    layer(
        &site,
        "newer/1",
        "dependencies.lower = '1'\noptions.requirements = ['base==2']",
    );
    site.rbuild("newer-1.toml")
        .exits(1)
        .says("cannot resolve its packages");
}

#[test]
fn a_lock_as_the_requirements_file_holds_its_versions_and_hashes() {
    let site = site_with_index();
    let wheel = site.sha256("index/base/base-1-py3-none-any.whl");
    site.write(
        "project/old.lock",
        format!("base==1 --hash=sha256:{wheel}  # base-1-py3-none-any.whl\n"),
    );
    layer(
        &site,
        "app/1",
        "sources = [{ folder = 'project' }]\noptions.project = '.'\noptions.requirements-file = 'old.lock'",
    );
    site.rbuild("app-1.toml --fetch").ok();
    site.shell("tar -xOf prefix/sources/a/app/app-1-resolved-*.tar top/requirements.lock")
        .ok()
        .says(&format!("base==1 --hash=sha256:{wheel}"));
    site.edit("project/old.lock", &wheel, &"0".repeat(64));
    site.rbuild("app-1.toml --fetch")
        .exits(1)
        .says("DO NOT MATCH THE HASHES");
}

#[test]
fn a_wheel_with_its_own_mpi_is_not_published() {
    let site = site_with_index();
    layer(&site, "app/1", "options.requirements = ['bundler']");
    site.rbuild("app-1.toml")
        .exits(1)
        .says("libs/libx-1a2b.so is an MPI of its own");
    assert!(!site.has_module("app/1"));
}

#[test]
fn a_layer_without_packages_or_sources_is_refused_at_once() {
    let site = Site::new();
    layer(&site, "app/1", "");
    site.rbuild("app-1.toml -D")
        .exits(2)
        .says("needs `requirements`");
    layer(&site, "app/1", "options.project = '.'");
    site.rbuild("app-1.toml -D").exits(2).says("folder = ");
    layer(
        &site,
        "app/1",
        "options.project = '.'\nsources = [{ folder = 'absent' }]",
    );
    site.rbuild("app-1.toml -D")
        .exits(2)
        .says("absent is not a folder");
}

#[test]
fn a_layer_that_carries_a_variant_builds_in_jobs() {
    let cluster = Cluster::start(site_with_index(), "slurm");
    cluster.configure(&profile(&cluster, "slurm", ""));
    cluster.bundle("mpi/1", "provides = ['MPI']\nvariants.rocm = {}");
    layer(
        &cluster,
        "app/1",
        "sources = [{ folder = 'project' }]\ndependencies.MPI = '1'\noptions.project = '.'",
    );
    cluster.login("rbuild app-1.toml --variant rocm --job --host-group cpu && rm -r index project && rbuild job wait").ok();
    cluster
        .lmod("module use prefix/cpu/modules/all; module load app/1-ROCm && app")
        .ok()
        .says("from source");
}

#[test]
fn the_resolved_set_is_an_input_of_the_install_the_lock_file_and_the_cache() {
    let site = site_with_index();
    let key = site.rbuild("cache keygen key").ok().stdout;
    site.configure(&format!(
        "signing-key = '{}'\ntrusted-keys = ['{}']",
        site.text("key"),
        key.trim()
    ));
    layer(&site, "app/1", "options.requirements = ['base']");
    site.write("stack.toml", "recipes = ['app-1.toml']");
    site.edit("index/base/index.html", "base-2-", "unlisted-");
    for args in ["lock stack.toml", "app-1.toml", "cache push app --to cache"] {
        site.rbuild(args).ok();
    }
    site.edit("index/base/index.html", "unlisted-", "base-2-");
    let install = |tree: &str, args: &str| {
        let ran = site
            .rbuild(&format!("--stack stack.toml --prefix {tree} --json {args}"))
            .ok();
        format!(
            "{} {}",
            ran.column("action")[0],
            &site.read(&format!("{tree}/software/app/1/requirements.lock"))[..7]
        )
    };
    assert_eq!(install("a", "--locked"), "build base==1");
    assert_eq!(
        install("b", "--locked --binary-caches cache"),
        "restore base==1"
    );
    assert_eq!(install("c", "--binary-caches cache"), "build base==2");
    site.rbuild("--stack stack.toml --prefix c --locked")
        .exits(2)
        .says("resolved packages");

    site.rbuild("app-1.toml").ok().never_says("stale");
    site.shell("cp c/sources/a/app/*.tar prefix/sources/a/app")
        .ok();
    site.rbuild("app-1.toml")
        .ok()
        .says("changed since it was installed: resolved packages");
}
