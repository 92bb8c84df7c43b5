//! Site profiles and their host groups.

use crate::cluster::Cluster;
use crate::site::{CHECKOUT, Site};

#[test]
fn each_group_has_its_own_tree_and_targets() {
    let site = Site::new();
    site.configure("optarch = '-march=native'\namdgcn-capabilities = ['gfx906']");
    site.write("site.toml", "[host-groups.old]\n[host-groups.new]\ncpu = 'X86-64-v2'\ngpu = { vendor = 'amd', arch = 'gfx942' }\nenv.WHERE = 'here'");
    site.scripted(
        "toy/1",
        "echo $CFLAGS {{ amdgcn_capabilities }} $WHERE > {{ stagedir }}/for",
        "",
    );
    let built = site
        .rbuild("toy-1.toml --profile site.toml --host-group * --json")
        .ok();
    assert_eq!(built.column("host_group"), ["old", "new"]);
    assert_eq!(
        site.read("prefix/old/software/toy/1/for"),
        "-O2 -march=x86-64 gfx906\n"
    );
    assert_eq!(
        site.read("prefix/new/software/toy/1/for"),
        "-O2 -march=x86-64-v2 gfx942 here\n"
    );
    site.rbuild("list --profile site.toml --host-group *")
        .ok()
        .says("== old\ntoy/1")
        .says("== new\ntoy/1");
    site.rbuild("uninstall toy --profile site.toml --host-group n*")
        .ok();
    assert!(site.has("prefix/old/software/toy/1") && !site.has("prefix/new/software/toy/1"));
}

#[test]
fn a_fault_in_a_profile_is_shown_at_its_line() {
    let site = Site::new();
    for (line, message) in [
        ("cpu = 'icelak'", "did you mean `icelake`"),
        ("cpu = 'native'", "no CPU target"),
        ("gpu = { vendor = 'nvidia', arch = 'gfx90a' }", "like 8.0"),
        ("memory = '256'", "like 256G"),
        ("time-limit = '4:00'", "like 4h"),
        ("build-on = 'absent'", "no host group `absent`"),
        ("build-on = 'arm'", "cannot run what is compiled"),
        ("partion = 'a'", "did you mean `partition`"),
        ("[host-groups.software]", "a folder of the install path"),
    ] {
        site.write(
            "site.toml",
            format!("host-groups.arm.cpu = 'a64fx'\n[host-groups.a]\n{line}\n"),
        );
        site.rbuild("config --profile site.toml")
            .exits(2)
            .says("site.toml:3:")
            .says(message);
    }
}

#[test]
fn the_example_profiles_give_job_scripts() {
    let site = Site::new();
    let dry = |name: &str, recipe: &str| {
        let mut command = site.rbuild_command(&format!(
            "{recipe} --job -D --profile {CHECKOUT}/examples/profiles/{name}.toml"
        ));
        // With no scheduler's command in reach, the hosts are taken on trust.
        crate::site::Ran::of(
            command
                .env_remove("RBUILD_PREFIX")
                .env_remove("RBUILD_PARALLEL")
                .env("PATH", "/absent"),
        )
        .ok()
    };
    site.bundle("app/1", "dependencies.MPI = '*'");
    dry("amd-cray", "app-1.toml")
        .says("external  cray-mpich/8.1.28")
        .says("--cpus-per-task=16 --mem=28672M --time=4:00:00 --partition=standard")
        .never_says("OpenMPI");
    dry(
        "nvidia",
        "OpenMPI-5.0.10.toml --variant cuda --toolchain GCC/14.2.0",
    )
    .says("for 9.0")
    .says("--nodes=2 --ntasks=4")
    .says("gcc/14.2.0");
    dry("grid-engine", "OpenMPI-5.0.7.toml")
        .says("-pe mpi 256")
        .says("@@broadwell")
        .says("genoa is skipped: it has no hosts");
}

#[test]
fn a_drafted_profile_serves_in_jobs() {
    for (scheduler, expected) in [
        ("slurm", "gpu = { vendor = \"amd\", arch = \"gfx90a\" }"),
        ("grid-engine", "partition = \"gpu.q\""),
    ] {
        let cluster = Cluster::start(Site::new(), scheduler);
        cluster.configure(&format!("scheduler.kind = '{scheduler}'"));
        let draft = cluster
            .login("rbuild config --draft-profile")
            .ok()
            .says(expected)
            .says("[externals.GCC]")
            .stdout;
        cluster.write(
            "site.toml",
            format!("{draft}\n[host-groups.absent]\npartition = 'none'"),
        );
        cluster.bundle("toy/1", "");
        cluster
            .login("rbuild toy-1.toml --job --profile site.toml")
            .exits(2)
            .says("shared-paths");
        let submitted = cluster.login("rbuild toy-1.toml --job --profile site.toml --shared-paths prefix --host-group '*g*,absent' --json").ok();
        assert_eq!(
            submitted.json()["skipped_host_groups"]["absent"],
            "none of its hosts is there and up"
        );
        cluster.login("rbuild job wait").ok().says("done");
    }
}
