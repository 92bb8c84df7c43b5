//! Benchmarks with several points: their runs, their jobs, the table, the CSV and the plots.

use serde_json::json;

use super::{TIME, listed};
use crate::cluster::{Cluster, profile};
use crate::site::Site;

/// Of its work a tenth is serial. The weak one takes a tenth longer for each further rank.
fn with_studies(site: &Site, version: &str) {
    let keys = format!(
        r#"[benchmarks.strong]
        command = 'echo t=$((BENCH_SIZE / 10 + BENCH_SIZE * 9 / 10 / BENCH_RANKS))'
        ranks = [1, 3, 9]
        parameters = {{ size = [100, 200], label = '=a, "<b>$(touch x)' }}
        {TIME}
        [benchmarks.weak]
        command = 'echo t=$((BENCH_SIZE / BENCH_RANKS + 10 * (BENCH_RANKS - 1)))'
        ranks = [1, 11]
        parameters.size.per-rank = 100
        {TIME}"#
    );
    site.bundle(&format!("app/{version}"), &keys);
}

#[test]
fn speed_up_and_efficiency_are_in_the_table_and_the_csv() {
    let site = Site::new();
    with_studies(&site, "1");
    site.rbuild("bench app-1.toml --repeats 1")
        .ok()
        .says("speed-up  efficiency")
        .says("2.50         83%");
    let csv = site.rbuild("bench list --format csv").ok().stdout;
    site.write("all.csv", &csv);
    let read = "import csv\nfor r in csv.DictReader(open('all.csv')): \
        print(r['benchmark'], r['ranks'], r['size'], r['median'], r['speed_up'], r['efficiency'][:4], r['label'])";
    site.write("read.py", read);
    let label = r#"'=a, "<b>$(touch x)"#;
    assert_eq!(
        Vec::from_iter(
            site.shell("python3 read.py")
                .ok()
                .stdout
                .lines()
                .map(|line| line.replace(label, "L"))
        ),
        [
            "strong 1 100 100 1 1 L",
            "strong 3 100 40 2.5 0.83 L",
            "strong 9 100 20 5 0.55 L",
            "strong 1 200 200 1 1 L",
            "strong 3 200 80 2.5 0.83 L",
            "strong 9 200 40 5 0.55 L",
            "weak 1 100 100 1 1 ",
            "weak 11 1100 200 5.5 0.5 ",
        ]
    );
}

#[test]
fn the_page_plots_scaling_beside_the_ideal_and_history() {
    let site = Site::new();
    for version in ["1", "2"] {
        with_studies(&site, version);
        site.rbuild(&format!("bench app-{version}.toml --repeats 1 --only weak"))
            .ok();
    }
    site.rbuild("bench app-2.toml --repeats 1 --only strong")
        .ok();
    site.rbuild("report -o page.html").ok();
    let seen = site.seen_in_browser("measure-page.html");
    // Four studies with their ideals, and the history of each point of the weak one.
    assert_eq!(seen["visible"][".charts polyline"], 4 * 2 + 2);
    assert_eq!(
        (&seen["foreign"], &seen["overflows"]),
        (&json!(0), &json!(false))
    );
    for text in [
        "weak scaling of t",
        "size=100/rank",
        "history of t",
        "<b>$(touch x)",
    ] {
        assert!(seen["text"].as_str().unwrap().contains(text), "{text}");
    }
}

#[test]
fn threads_variables_and_warm_up_reach_a_run_with_no_rebuild() {
    let site = Site::new();
    let run = |keys: &str, variables: &str, flags: &str| {
        let command = format!(
            "command = 'echo $BENCH_THREADS $OMP_NUM_THREADS $MODE $EXTRA >> {}'",
            site.text("seen")
        );
        site.bundle(
            "app/1",
            &format!("{keys}\nbenchmarks.b.{command}\nbenchmarks.b.repeats = 1"),
        );
        site.write("seen", "");
        let rbuild = env!("CARGO_BIN_EXE_rbuild");
        let ran = site
            .shell(&format!(
                "{variables} {rbuild} bench app-1.toml --json --parallel 8 {flags}"
            ))
            .ok();
        (site.read("seen"), ran.never_says("warning").json())
    };
    assert_eq!(run("", "EXTRA=dropped", "").0, "8\n");
    for (keys, variables, flags, expected) in [
        ("", "OMP_NUM_THREADS=3", "", "3 3\n"),
        (
            "benchmarks.b.threads = [1, 2]",
            "OMP_NUM_THREADS=3",
            "",
            "1 1\n2 2\n",
        ),
        (
            "benchmarks.b.env.MODE = 'a; b'\nbenchmarks.b.warm-up = 1",
            "",
            "",
            "8 a; b\n8 a; b\n",
        ),
        ("module.env.MODE = 'new'", "", "", "8 new\n"),
        ("", "EXTRA=kept", "--keep-env EXTRA", "8 kept\n"),
    ] {
        let (seen, answer) = run(keys, variables, flags);
        assert_eq!(seen, expected);
        assert_eq!(answer["packages"][0]["action"], "keep");
        assert_eq!(
            answer["results"][0]["figures"][0]["samples"]
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
    let (_, answer) = run(
        "",
        "MY_TOKEN=hunter2hunter2 EXTRA=1",
        "--keep-env MY_TOKEN,EXTRA",
    );
    assert_eq!(
        answer["results"][0]["conditions"]["variables"],
        json!({ "EXTRA": "1" })
    );
    site.shell("grep -r hunter2 prefix").exits(1);
}

#[test]
fn the_launcher_names_only_the_hosts_of_its_point() {
    let site = Site::new();
    let command = format!("command = 'echo $BENCH_LAUNCHER >> {}'", site.text("seen"));
    site.bundle(
        "app/1",
        &format!("[benchmarks.b]\n{command}\nnodes = [1, 2, 4]\nranks = 5\nrepeats = 1"),
    );
    site.rbuild("bench app-1.toml --hosts a,b,c")
        .exits(1)
        .says("it needs 4 nodes");
    site.configure("launcher = 'run -w {hosts}'");
    site.rbuild("bench app-1.toml --hosts a,b").exits(1);
    assert_eq!(
        site.read("seen"),
        "mpiexec -n 5 -host a:5\nmpiexec -n 5 -host a:3,b:2\nrun -w a -n 5\nrun -w a,b -n 5\n"
    );
}

#[test]
fn caliper_gets_its_configuration_where_the_graph_has_it() {
    let site = Site::new();
    // A stand-in for an annotated program, which writes the metadata where its profile should go.
    site.write(
        "annotated",
        r#"[[ $CALI_CONFIG =~ ^spot\(output=\"(.*)\",profile.mpi\),metadata\(file=\"(.*)\"\)$ ]] && cp "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}"; true"#,
    );
    site.bundle("Caliper/2", "");
    let keys = format!(
        "variants.profiled = {{ versionsuffix = '-cali', dependencies.Caliper = '2' }}\n\
         [benchmarks.b]\ncommand = 'bash {}'\ncaliper = ['profile.mpi']\nparameters.size = 7\nrepeats = 1",
        site.text("annotated")
    );
    site.bundle("app/1", &keys);
    site.configure("[host-groups.milan]");
    site.rbuild("bench app-1.toml")
        .ok()
        .says("its graph has no Caliper");
    let answer = site
        .rbuild("bench app-1.toml --variant profiled --host-group milan --json")
        .ok()
        .json();
    let result = &answer["results"][0];
    assert_eq!(result["profiles"], json!(["run-1/profile.cali"]));
    let profile = site.read(&format!(
        "{}/run-1/profile.cali",
        result["folder"].as_str().unwrap()
    ));
    for fact in [
        r#""system":"milan""#,
        r#""variant":"profiled""#,
        r#""size":"7""#,
        r#""ranks":"1""#,
    ] {
        assert!(profile.contains(fact), "{profile}");
    }
}

#[test]
fn each_point_gets_its_shape_from_slurm_in_jobs() {
    let site = Site::new();
    site.write("with-gpus", "");
    let cluster = Cluster::start(site, "slurm");
    let more = "max-nodes = 2\noptions = ['--gres=gpu:mi250:1']";
    cluster.configure(&profile(&cluster, "slurm", more));
    let keys = r#"[benchmarks.b]
        command = '''gpus=$(scontrol show job $SLURM_JOB_ID | sed -n 's/.*TresPerNode=.*mi250://p')
          echo shape $SLURM_NNODES$SLURM_NTASKS$SLURM_CPUS_PER_TASK$gpus$OMP_NUM_THREADS$(srun hostname | grep -c g2)'''
        nodes = [1, 2, 2, 3, 1]
        ranks = [1, 4, 2, 3, 2]
        threads = [2, 1, 1, 1, 2]
        in-step = ['nodes', 'ranks', 'threads']
        gpus-per-rank = 1
        parameters.text = "two\nexit 1 #lines"
        repeats = 1
        figures.shape = { pattern = 'shape (\d+)', better = 'higher' }"#;
    cluster.bundle("app/1", keys);
    let submitted = cluster
        .login("rbuild bench app-1.toml --job; rbuild job wait")
        .ok();
    submitted
        .says("it needs GPUs, and cpu has no `gpu`")
        .says("it needs 3 nodes, and gpu gives a job 2")
        .says("it needs 4 cores on a node, and gpu has 2");
    let stored = cluster.rbuild("bench list --json").ok().json();
    let shapes = listed(&stored, "results", &["/figures/0/samples/0"]);
    assert!(listed(&stored, "results", &["/hosts"]).contains(&"[g1,g2]".into()));
    assert!(shapes[0].starts_with("11212"), "{shapes:?}");
    assert_eq!(shapes[1..], ["221111.0", "241212.0"]);
}

#[test]
fn each_point_gets_its_shape_from_grid_engine_in_jobs() {
    let cluster = Cluster::start(Site::new(), "grid-engine");
    cluster.configure(&profile(
        &cluster,
        "grid-engine",
        "options = ['-l', 'ngpus=1']",
    ));
    let add_resource =
        "(qconf -sc; echo ngpus ngpus INT '<=' YES JOB 0 0) > complexes; qconf -Mc complexes
        qconf -mattr exechost complex_values ngpus=2 node0";
    cluster.login(add_resource).ok();
    let keys = "[benchmarks.b]\ncommand = 'echo t=$NSLOTS$BENCH_RANKS$BENCH_THREADS'\nranks = [1, 2]\ngpus-per-rank = 1\nrepeats = 1";
    cluster.bundle("app/1", &format!("{keys}\n{TIME}"));
    cluster
        .login("rbuild bench app-1.toml --job --host-group gpu -D")
        .ok()
        .says("ngpus=2")
        .never_says(" gpu=");
    cluster
        .login("rbuild bench app-1.toml --job --host-group gpu; rbuild job wait")
        .ok();
    let stored = cluster.rbuild("bench list --json").ok().json();
    assert_eq!(
        listed(&stored, "results", &["/figures/0/samples/0"]),
        ["212.0", "221.0"]
    );
}
