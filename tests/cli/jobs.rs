//! `--job`, on a real Slurm and a real Grid Engine.

use crate::cluster::{Cluster, profile};
use crate::mpi_site::site_with_probes;
use crate::server::{Reply, Server};
use crate::site::Site;

const SUBMIT: &str = "rbuild --job --host-group cpu --json";
const WAIT: &str = "rbuild job wait --json";

fn gated(site: &Site, module: &str, then: &str) {
    site.scripted(
        module,
        &format!(
            "touch {}; {}; {then}",
            site.text("started"),
            site.gate("go")
        ),
        "",
    );
}

fn jobs_run_from_a_frozen_copy(scheduler: &str) {
    let cluster = Cluster::start(Site::new(), scheduler);
    let odd = "a 'b' \"$(touch ran)\"\n#SBATCH --hold\n#$ -h";
    let group = format!("[host-groups.cpu]\nenv.ODD = {}", toml::Value::from(odd));
    cluster.configure(&profile(&cluster, scheduler, "").replace("[host-groups.cpu]", &group));
    gated(&cluster, "base/1", "true");
    cluster.library("lib/1", "low", "lib", "dependencies.base = '1'");
    cluster.program("app/1", "low", "$(LDFLAGS)", "dependencies.lib = '1'\nsanity.commands = ['app']\n\
        build.post-install = ['printf \"%s\\n\" \"$CFLAGS\" {{ builddir }} \"$ODD\" > {{ stagedir }}/seen']");
    cluster.shell("mv *.toml *.tar.gz login").ok();

    let dry = cluster
        .login("rbuild login/app-1.toml --job --host-group cpu -D")
        .ok();
    dry.says("#!/bin/bash\n# rbuild's job to build app/1")
        .says("3 jobs to submit");
    assert!(!cluster.has("prefix"));
    let first = cluster.login(&format!("{SUBMIT} login/app-1.toml")).ok();
    assert_eq!(
        first.jobs(),
        [
            "build base/1 submitted",
            "build lib/1 submitted",
            "build app/1 submitted"
        ]
    );
    assert_eq!(first.column("status"), ["planned"; 3]);
    assert_eq!(
        cluster
            .login(&format!("{SUBMIT} login/app-1.toml"))
            .ok()
            .jobs(),
        [
            "build base/1 queued",
            "build lib/1 queued",
            "build app/1 queued"
        ]
    );

    cluster.shell("mv login/* home").ok();
    cluster.run_until("started");
    assert_eq!(
        cluster.login("rbuild job status --json").ok().jobs(),
        [
            "build base/1 running",
            "build lib/1 queued",
            "build app/1 queued"
        ]
    );
    cluster
        .login("touch go; rbuild job log -f app")
        .ok()
        .says("app.c")
        .says("== done");
    assert_eq!(cluster.login(WAIT).ok().jobs().len(), 3);
    let seen = cluster.read("prefix/cpu/software/app/1/seen");
    assert!(
        seen.starts_with(&format!(
            "-O2 -march=x86-64-v2\n{}/rbuild-",
            cluster.text("scratch")
        )) && seen.ends_with(&format!("{odd}\n")),
        "{seen}"
    );
    cluster
        .lmod("module use prefix/cpu/modules/all; module load app && app")
        .ok()
        .says("lib/1");

    assert_eq!(
        cluster
            .login(&format!("{SUBMIT} home/app-1.toml"))
            .ok()
            .never_says("is stale")
            .jobs(),
        [""; 0]
    );
    cluster
        .login("rbuild job clean; test -z \"$(find . -name ran -o -name plan.json)\"")
        .ok()
        .says("removed 1 submission");
}

#[test]
fn slurm_runs_jobs_from_a_frozen_copy() {
    jobs_run_from_a_frozen_copy("slurm");
}

#[test]
fn grid_engine_runs_jobs_from_a_frozen_copy() {
    jobs_run_from_a_frozen_copy("grid-engine");
}

/// `release` frees job 3 from what it waits for, as an administrator or a purge can.
fn no_dependent_of_a_failure_builds(scheduler: &str, release: &str) {
    let cluster = Cluster::start(Site::new(), scheduler);
    cluster.bundle("low/1", "");
    cluster.rbuild("low-1.toml --host-group cpu").ok();
    gated(&cluster, "low/1", "echo broken here; false");
    let marks = format!("touch {}", cluster.text("built"));
    cluster.scripted("patient/1", &marks, "dependencies.low = '1'");
    cluster.scripted("hasty/1", &marks, "dependencies.low = '1'");
    let all = "low-1.toml patient-1.toml hasty-1.toml --parallel 1";
    cluster.login(&format!("{SUBMIT} {all} --rebuild")).ok();
    cluster
        .login(&format!("{release}; rbuild job log -f hasty"))
        .ok()
        .says("== skipped build low/1: no result");
    cluster.write("go", "");
    assert_eq!(
        cluster.login(WAIT).exits(1).jobs(),
        [
            "build low/1 failed",
            "build patient/1 skipped",
            "build hasty/1 skipped",
            "publish low/1 skipped"
        ]
    );
    cluster
        .login("rbuild job log low; rbuild report")
        .ok()
        .says("| broken here")
        .says("1 FAILED, 2 skipped");
    assert!(!cluster.has("built") && cluster.has("prefix/cpu/modules/all/low/1.lua"));

    cluster.bundle("low/1", "");
    assert_eq!(
        cluster.login(&format!("{SUBMIT} {all}")).ok().jobs(),
        ["build patient/1 submitted", "build hasty/1 submitted"]
    );
    cluster.login(WAIT).ok();
}

#[test]
fn under_slurm_no_dependent_of_a_failure_builds() {
    no_dependent_of_a_failure_builds("slurm", "scontrol update job=3 dependency=");
}

#[test]
fn under_grid_engine_no_dependent_of_a_failure_builds() {
    no_dependent_of_a_failure_builds("grid-engine", "qalter -hold_jid 0 3");
}

/// Each case is what happens to the running job `$id`, and how that is reported.
fn endings_are_told_apart(cluster: &Cluster, cases: &[(&str, &str)]) {
    gated(cluster, "slow/1", "true");
    cluster.bundle("next/1", "dependencies.slow = '1'");
    for (event, state) in cases {
        let id = cluster
            .login(&format!("rm -f started; {SUBMIT} next-1.toml"))
            .ok()
            .json()["jobs"][0]["id"]
            .clone();
        cluster.run_until("started");
        cluster.login(&format!("id={id}; {event}")).ok();
        assert_eq!(
            cluster.login(WAIT).exits(1).jobs(),
            [&format!("build slow/1 {state}"), "build next/1 skipped"],
            "{event}"
        );
    }
    cluster
        .login(&format!("touch go; {SUBMIT} next-1.toml; {WAIT}"))
        .ok();
}

const KILL: (&str, &str) = ("pkill -KILL -f 'rbuild job ru[n]'", "vanished");

#[test]
fn slurms_endings_are_told_apart() {
    let cases = [
        ("rbuild job cancel slow", "cancelled"),
        KILL,
        (
            "sbatch --partition urgent --exclusive --output /dev/null --wrap true",
            "pre-empted",
        ),
        ("scontrol update job=$id EndTime=now+2", "timed-out"),
    ];
    endings_are_told_apart(&Cluster::start(Site::new(), "slurm"), &cases);
}

#[test]
fn grid_engines_endings_are_told_apart() {
    let cluster = Cluster::start(Site::new(), "grid-engine");
    let suspend = "qmod -sj $id; rbuild job status | grep 'suspended.*pre-empted'; qdel $id";
    endings_are_told_apart(
        &cluster,
        &[
            ("rbuild job cancel slow", "cancelled"),
            KILL,
            (suspend, "vanished"),
        ],
    );

    cluster.configure(&profile(&cluster, "grid-engine", "time-limit = '2s'"));
    cluster
        .login("rm go; rbuild next-1.toml --job --host-group gpu")
        .ok();
    assert_eq!(
        cluster.login(WAIT).exits(1).jobs(),
        ["build slow/1 timed-out", "build next/1 skipped"]
    );
    cluster
        .login("rbuild report --host-group gpu")
        .ok()
        .says("timed-out");
}

#[test]
fn a_job_that_could_never_start_is_taken_out_of_the_queue() {
    for (scheduler, fault, queue) in [
        ("slurm", "time-limit = '2d'", "squeue --noheader"),
        ("grid-engine", "options = ['-wd', '/absent']", "qstat"),
    ] {
        let cluster = Cluster::start(Site::new(), scheduler);
        cluster.configure(&profile(&cluster, scheduler, fault));
        cluster.bundle("low/1", "");
        cluster.bundle("top/1", "dependencies.low = '1'");
        cluster
            .login("rbuild top-1.toml --job --host-group gpu")
            .ok();
        assert_eq!(
            cluster
                .login(WAIT)
                .exits(1)
                .says("it could never start")
                .jobs(),
            ["build low/1 failed", "build top/1 skipped"]
        );
        assert_eq!(cluster.login(queue).ok().stdout, "");
    }
}

#[test]
fn a_rerun_completes_a_submission_that_a_queue_limit_has_cut() {
    let cluster = Cluster::start(Site::new(), "grid-engine");
    cluster.login("qconf -sconf | sed '/^#/d; s/^max_u_jobs.*/max_u_jobs 2/' > global; qconf -Mconf global").ok();
    gated(&cluster, "a/1", "true");
    cluster.bundle("b/1", "dependencies.a = '1'");
    cluster.bundle("c/1", "dependencies.b = '1'");
    let cut = cluster
        .login(&format!("{SUBMIT} c-1.toml"))
        .exits(1)
        .says("2 of 3 jobs got into the queue");
    assert_eq!(
        cut.jobs(),
        [
            "build a/1 submitted",
            "build b/1 submitted",
            "build c/1 not-submitted"
        ]
    );
    cluster.login(&format!("touch go; {WAIT}")).ok();
    assert_eq!(
        cluster.login(&format!("{SUBMIT} c-1.toml")).ok().jobs(),
        ["build c/1 submitted"]
    );
    cluster.login(WAIT).ok();
}

#[test]
fn nothing_is_submitted_with_a_path_out_of_reach_or_a_source_missing() {
    let site = Site::new();
    site.configure(&profile(&site, "slurm", ""));
    site.bundle("toy/1", "dependencies.vendor = '1'");
    site.shell("mkdir -p prefix login/vendor && ln -s ../login prefix/link")
        .ok();
    site.write(
        "vendor.toml",
        "externals.vendor = { prefix = 'login/vendor', version = '1' }",
    );
    let refused = site
        .rbuild("toy-1.toml --profile vendor.toml --installpath prefix/link --job -D")
        .exits(2);
    refused
        .says(&format!(
            "which leads to {} (the install path)",
            site.text("login")
        ))
        .says("login/vendor (vendor/1)");

    let cluster = Cluster::start(site, "slurm");
    let server = Server::start(|_, _| Reply::Body(b"data".into()));
    cluster.write("data", "data");
    cluster.recipe(
        "toy/1",
        "Tarball",
        &format!(
            "sources = [{{ url = '{}/toy.txt', sha256 = '{}' }}]",
            server.url,
            cluster.sha256("data")
        ),
    );
    // The server is outside of the cluster's network.
    cluster
        .login(&format!("{SUBMIT} toy-1.toml --download-retries 0"))
        .exits(1)
        .says("nothing was submitted");
    cluster.rbuild("toy-1.toml --fetch --sourcepath login").ok();
    cluster
        .login(&format!("{SUBMIT} toy-1.toml --sourcepath login; {WAIT}"))
        .ok();
    assert_eq!(cluster.read("prefix/cpu/software/toy/1/toy.txt"), "data");
}

#[test]
fn an_mpi_is_built_on_one_group_and_verified_on_two_nodes_of_its_own() {
    let cluster = Cluster::start(site_with_probes(), "slurm");
    let configure = |launcher: &str| {
        cluster.configure(&profile(
            &cluster,
            "slurm",
            &format!("build-on = 'cpu'\nmax-nodes = 2\nlauncher = '{launcher}'"),
        ))
    };
    let links = "mkdir {{ stagedir }}/bin; for name in mpicc mpiexec; do echo \"#!/bin/sh\nexec /usr/bin/$name.mpich \\\"\\$@\\\"\" > {{ stagedir }}/bin/$name; done; chmod +x {{ stagedir }}/bin/*";
    cluster.scripted("mpi/1", links, "sanity.mpi = true");
    let submit = "rbuild mpi-1.toml --job --host-group gpu --json";
    let installed =
        || cluster.rbuild("list --json --host-group gpu").ok().json()["installs"][0].clone();

    // No node has a GPU.
    configure("srun --mpi=pmi2 -n {ranks}");
    cluster
        .login(&format!(
            "{submit} --require-gpu --skip-checks 'mpi.[a-s]*a*'"
        ))
        .ok();
    assert_eq!(
        cluster.login(WAIT).exits(1).jobs(),
        ["build mpi/1 done", "verify mpi/1 failed"]
    );
    assert!(installed()["state"] == "held" && !cluster.has("prefix/gpu/modules/all/mpi"));
    // A job that is to use GPUs has two ranks on each node.
    assert!(
        cluster
            .read("prefix/jobs/1/2.json")
            .contains(r#""tasks": 4"#)
    );

    // The build is kept, and what depends on it waits for its check.
    cluster.bundle("app/1", "dependencies.mpi = '1'");
    let with_app = cluster.login(&submit.replace("mpi-1", "app-1")).ok().jobs();
    assert_eq!(
        with_app,
        [
            "verify mpi/1 submitted",
            "build app/1 submitted",
            "verify app/1 submitted"
        ]
    );
    cluster.login(WAIT).ok();
    cluster
        .lmod("module use prefix/gpu/modules/all; module load app")
        .ok();
    cluster.rbuild("uninstall app --host-group gpu").ok();
    let verified = installed();
    assert_eq!(
        (&verified["state"], &verified["ladder"]["rung"]),
        (&"ok".into(), &"across-nodes".into())
    );
    assert_eq!(
        verified["verifications"][0]["ladder"]["hardware"]["hosts"],
        serde_json::json!(["g1", "g2"])
    );
    assert!(
        cluster
            .read("prefix/gpu/software/mpi/1/.rbuild/receipt.json")
            .contains(r#""host": "c1""#)
    );
    assert_eq!(cluster.login(submit).ok().jobs(), [""; 0]);

    // A rebuild that fails on its own hosts never reaches users.
    let rebuild = |word: &str, check: &str| {
        let script = format!("{links}; echo {word} > {{{{ installdir }}}}/word");
        cluster.scripted(
            "mpi/1",
            &script,
            &format!("sanity.mpi = true\nsanity.commands = ['{check}']"),
        );
        cluster.login(&format!("{submit} --rebuild")).ok();
        cluster.login(WAIT).jobs()
    };
    assert!(rebuild("bad", "test $(hostname) = c1").contains(&"verify mpi/1 failed".into()));
    assert!(!cluster.has("prefix/gpu/software/mpi/1/word"));
    cluster
        .rbuild("clean --generations --host-group gpu")
        .ok()
        .says("removed candidate mpi/1");
    assert!(rebuild("good", "true").contains(&"verify mpi/1 done".into()));
    assert_eq!(cluster.read("prefix/gpu/software/mpi/1/word"), "good\n");
}

#[test]
fn slurms_own_variables_are_respected() {
    let cluster = Cluster::start(Site::new(), "slurm");
    cluster.scripted("toy/1", &cluster.gate("go"), "");
    let submit = "rbuild toy --job --host-group cpu";
    cluster
        .login(&format!("export SLURM_CLUSTERS=elsewhere; {submit}"))
        .exits(1)
        .says("elsewhere");
    assert_eq!(cluster.login("squeue -h").ok().stdout, "");
    let limit = cluster
        .login(&format!(
            "export SBATCH_TIMELIMIT=7; {submit} -q >&2; squeue -h -o %l"
        ))
        .ok()
        .stdout;
    assert_eq!(limit, "7:00\n");
    cluster.write("go", "");
}
