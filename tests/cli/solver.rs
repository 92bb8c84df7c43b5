use proptest::prelude::*;

use crate::site::Site;

fn site_with(bundles: &[(&str, &str)]) -> Site {
    let site = Site::new();
    bundles
        .iter()
        .for_each(|(module, rest)| site.bundle(module, rest));
    site
}

const ROCM_PROVIDER: &str = "provides = ['net']\nfeatures = ['rocm']";

#[test]
fn picks_the_newest_version_that_satisfies_everyone() {
    let site = site_with(&[
        ("lib/1.9", ""),
        ("lib/1.10", ""),
        ("lib/2.0rc1", ""),
        ("lib/2.0", ""),
        ("mid/1", "dependencies.lib = '<1.11'"),
        ("app/1", "dependencies = { lib = '>=1', mid = '*' }"),
        ("app/2", "dependencies.lib = '*'"),
    ]);
    assert_eq!(site.plan("app-1.toml"), ["lib/1.10", "mid/1", "app/1"]);
    assert_eq!(site.plan("app-2.toml"), ["lib/2.0", "app/2"]);
    assert_eq!(
        site.plan("app-2.toml mid-1.toml"),
        ["lib/1.10", "app/2", "mid/1"]
    );
    assert_eq!(
        site.plan("lib-1.9.toml lib-2.0.toml lib-1.9.toml"),
        ["lib/1.9", "lib/2.0"]
    );
}

#[test]
fn a_later_request_moves_a_choice_that_an_earlier_graph_has_settled() {
    let site = site_with(&[
        ("base/1", ""),
        ("base/2", ""),
        ("lib/1", "dependencies.base = '*'"),
        ("left/1", "dependencies.lib = '1'"),
        ("right/1", "dependencies.lib = '1'"),
        ("old/1", "dependencies.base = '1'"),
        ("app/1", "dependencies = { left = '1', right = '1' }"),
        (
            "app/2",
            "dependencies = { left = '1', old = '1', right = '1' }",
        ),
    ]);
    // Two versions of one package cannot share a graph.
    for requests in [
        "app-1.toml left-1.toml app-2.toml",
        "app-2.toml app-1.toml left-1.toml",
    ] {
        let mut plan = site.plan(requests);
        plan.sort();
        assert_eq!(
            plan,
            [
                "app/1", "app/2", "base/1", "left/1", "lib/1", "old/1", "right/1"
            ]
        );
    }
    site.bundle("lib/1", "dependencies.base = '2'");
    site.rbuild("app-1.toml app-2.toml -D")
        .exits(2)
        .says("base");
}

#[test]
fn backs_out_of_a_clash_a_gap_and_a_cycle() {
    let site = site_with(&[
        ("base/1", ""),
        ("base/2", ""),
        ("lib/4", "build-dependencies.app = '1'"),
        ("lib/3", "dependencies.absent = '1'"),
        ("lib/2", "dependencies.base = '2'"),
        ("lib/1", "dependencies.base = '1'"),
        ("app/1", "dependencies = { lib = '*', base = '1' }"),
    ]);
    assert_eq!(site.plan("app-1.toml"), ["base/1", "lib/1", "app/1"]);
}

#[test]
fn prefers_what_is_installed_even_without_its_recipe() {
    let site = site_with(&[
        ("lib/1", ""),
        ("lib/2", ""),
        ("app/1", "dependencies.lib = '*'"),
    ]);
    site.rbuild("lib-1.toml").ok();
    assert_eq!(
        site.rbuild("app-1.toml -D --json").ok().column("action"),
        ["keep", "build"]
    );
    assert_eq!(
        site.rbuild("app-1.toml -M --json").ok().column("module"),
        ["app/1"]
    );
    site.shell("rm lib-1.toml").ok();
    assert_eq!(site.plan("app-1.toml"), ["lib/1", "app/1"]);
}

#[test]
fn one_request_for_a_feature_decides_the_provider_of_the_whole_graph() {
    let site = site_with(&[
        ("net/1", ""),
        ("net-ROCm/1", ROCM_PROVIDER),
        ("coll/1", "dependencies.net = '1'"),
        ("gpu/1", "dependencies.net = { features = ['rocm'] }"),
        ("app/1", "dependencies = { coll = '1', gpu = '1' }"),
    ]);
    assert_eq!(
        site.plan("app-1.toml"),
        ["net-ROCm/1", "coll/1", "gpu/1", "app/1"]
    );
    site.rbuild("gpu-1.toml").ok();
    assert_eq!(site.plan("coll-1.toml"), ["net/1", "coll/1"]);

    // Once built on the plain one, its module would load that.
    site.rbuild("coll-1.toml").ok();
    site.rbuild("app-1.toml")
        .exits(2)
        .says("app/1 -> coll/1 is installed with net/1")
        .says("--rebuild");
    site.rbuild("app-1.toml coll-1.toml --rebuild").ok();
    site.lmod("module load app && echo $LOADEDMODULES")
        .ok()
        .says("net-ROCm/1:coll/1:gpu/1:app/1");
}

#[test]
fn a_plug_in_over_what_it_provides_is_refused() {
    let plug_in = format!("{ROCM_PROVIDER}\ndependencies.net = '1'");
    let site = site_with(&[("net/1", ""), ("net-ROCm/1", &plug_in)]);
    site.rbuild("net-ROCm-1.toml")
        .exits(2)
        .says("holds one net");
}

#[test]
fn build_tools_may_differ_and_stay_out_of_the_run_time_graph() {
    let site = site_with(&[
        ("lib/1", ""),
        ("lib/2", ""),
        ("tool/1", "dependencies.lib = '1'"),
        ("tool/2", ""),
        ("mid/1", "build-dependencies.tool = '2'"),
        (
            "app/1",
            "dependencies = { mid = '1', lib = '2' }\nbuild-dependencies.tool = '1'",
        ),
    ]);
    let order = ["lib/2", "tool/2", "mid/1", "lib/1", "tool/1", "app/1"];
    assert_eq!(
        site.rbuild("app-1.toml --json").ok().column("module"),
        order
    );
    assert_eq!(site.plan("app-1.toml"), order);
    assert_eq!(
        site.lmod("module load app && echo $LOADEDMODULES")
            .ok()
            .stdout,
        "lib/2:mid/1:app/1\n"
    );
    site.rbuild("why lib app-1.toml")
        .ok()
        .says("lib/1\n  app/1 -> tool/1 needs lib 1\n");
    site.rbuild("graph app-1.toml")
        .ok()
        .says("└── tool/1 (build)\n    └── lib/1\n");
    site.rbuild("graph app-1.toml --format dot")
        .ok()
        .says(r#""mid/1" -> "tool/2" [style=dashed];"#);
    assert_eq!(
        site.plan("app-1.toml --rebuild --filter-deps tool,mid"),
        ["lib/2", "app/1"]
    );
}

#[test]
fn a_cycle_is_printed_as_its_path() {
    let site = site_with(&[
        ("app/1", "dependencies.a = '1'"),
        ("a/1", "dependencies.b = '1'"),
        ("b/1", "build-dependencies.c = '1'"),
        ("c/1", "dependencies.a = '1'"),
    ]);
    site.rbuild("app-1.toml")
        .exits(2)
        .says("dependency cycle: a/1 -> b/1 -> c/1 -> a/1");
}

#[test]
fn a_clash_names_each_asker_with_its_chain() {
    let site = site_with(&[
        ("lib/1", ""),
        ("lib/2", ""),
        ("deep/1", "dependencies.lib = '<2'"),
        ("left/1", "dependencies.deep = '1'"),
        ("right/1", "dependencies.lib = '>=2'"),
        ("app/1", "dependencies = { left = '1', right = '1' }"),
    ]);
    let ran = site.rbuild("app-1.toml").exits(2);
    ran.says("app/1 -> left/1 -> deep/1 needs lib <2")
        .says("app/1 -> right/1 needs lib >=2");
}

#[test]
fn all_missing_recipes_are_reported_at_once() {
    let site = site_with(&[
        (
            "mid/1",
            "dependencies.hwlco = '*'\nbuild-dependencies.gone = '3'",
        ),
        ("app/1", "dependencies = { mid = '1', zlib = '9' }"),
    ]);
    let ran = site.rbuild("app-1.toml --json").exits(2);
    assert_eq!(ran.json()["packages"], serde_json::json!([]));
    ran.says("did you mean `hwloc`?")
        .says("app/1 -> mid/1 needs gone 3")
        .says("available: zlib/1.3.1");
}

#[test]
fn toolchains_name_modules_and_do_not_mix() {
    let site = site_with(&[
        ("core/1", "toolchain = 'system'"),
        ("full/1", "dependencies.core = '1'"),
        ("other/1", ""),
        ("lib/1", "toolchain = { name = 'core', version = '1' }"),
        ("lib/2", "toolchain = { name = 'other', version = '1' }"),
        ("app/1", "dependencies.lib = '*'"),
    ]);
    assert_eq!(
        site.plan("app-1.toml --toolchain full/1"),
        ["core/1", "full/1", "lib/1-core-1", "app/1-full-1"]
    );
    site.rbuild("lib-2.toml")
        .exits(1)
        .says("the toolchain other/1 brings no `gcc`");
}

#[test]
fn the_hosts_compiler_is_a_toolchain_at_its_own_version() {
    let site = Site::new();
    let version = site
        .shell("gcc -dumpfullversion")
        .ok()
        .stdout
        .trim()
        .to_owned();
    site.library("lib/1", "one", "lib", "");
    let built = site
        .rbuild(&format!("lib-1.toml --json --toolchain GCC/{version}"))
        .ok();
    assert_eq!(built.column("action"), ["external", "build"]);
    assert!(site.has_module(&format!("lib/1-GCC-{version}")));
    site.rbuild("lib-1.toml --toolchain GCC/3.0")
        .exits(2)
        .says(&format!("available: GCC/{version}"));
}

/// For each package and version, the range of versions that it wants of each later package.
type Universe = Vec<Vec<Vec<Option<(usize, usize)>>>>;
const PACKAGES: usize = 5;
const VERSIONS: usize = 3;

/// Whether `picks`, a version for each package, holds for all that package 0 reaches.
fn holds(universe: &Universe, picks: &[usize], from: usize) -> bool {
    let mut wants = universe[from][picks[from]]
        .iter()
        .enumerate()
        .skip(from + 1);
    wants.all(|(to, want)| {
        want.is_none_or(|(a, b)| {
            (a.min(b)..=a.max(b)).contains(&picks[to]) && holds(universe, picks, to)
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn agrees_with_brute_force(universe in {
        let want = prop::option::weighted(0.7, (0..VERSIONS, 0..VERSIONS));
        prop::collection::vec(prop::collection::vec(prop::collection::vec(want, PACKAGES), VERSIONS), PACKAGES)
    }, is_hard in prop::bool::weighted(0.15)) {
        let site = Site::new();
        for (package, versions) in universe.iter().enumerate() {
            for (version, wants) in versions.iter().enumerate() {
                let later = wants.iter().enumerate().skip(package + 1);
                let lines = later.filter_map(|(to, want)| {
                    want.map(|(a, b)| format!("dependencies.p{to} = '>={}, <={}'\n", a.min(b), a.max(b)))
                });
                site.bundle(&format!("p{package}/{version}"), &lines.collect::<String>());
            }
        }
        if is_hard {
            add_ladder_of_ranges(&site);
            site.edit("p0-0.toml", "'Bundle'\n", "'Bundle'\ndependencies.q0 = '*'\n");
        }
        let digits = |code: usize| (0..PACKAGES as u32).map(|at| code / VERSIONS.pow(at) % VERSIONS).collect::<Vec<_>>();
        let all = (0..VERSIONS.pow(PACKAGES as u32)).map(digits);
        let valid: Vec<_> = all.filter(|picks| picks[0] == 0 && holds(&universe, picks, 0)).collect();

        let ran = site.rbuild("p0-0.toml -D --json").exits(if valid.is_empty() { 2 } else { 0 });
        if !valid.is_empty() {
            let mut picks = vec![usize::MAX; PACKAGES];
            for (name, version) in ran.column("name").iter().zip(ran.column("version")).filter(|(name, _)| name.starts_with('p')) {
                let slot = &mut picks[name[1..].parse::<usize>().unwrap()];
                prop_assert_eq!(std::mem::replace(slot, version.parse().unwrap()), usize::MAX);
            }
            prop_assert!(holds(&universe, &picks, 0));
            // The first dependency is decided first, so it gets the newest version of any solution.
            if let Some(first) = (1..PACKAGES).find(|&to| !is_hard && universe[0][0][to].is_some()) {
                prop_assert_eq!(Some(picks[first]), valid.iter().map(|picks| picks[first]).max());
            }
        }
    }
}

/// Each package needs the next, and a `base` that is no older than itself. Only what the last one
/// needs puts a limit on that.
fn add_ladder_of_ranges(site: &Site) {
    for package in 0..30 {
        for version in 1..=8 {
            let next = if package < 29 {
                format!("q{} = '>={}'", package + 1, version - 1)
            } else {
                "old = '1'".into()
            };
            site.bundle(
                &format!("q{package}/{version}"),
                &format!("[dependencies]\n{next}\nbase = '>={version}'"),
            );
        }
    }
    (1..=8).for_each(|version| site.bundle(&format!("base/{version}"), ""));
    site.bundle(
        "old/1",
        "dependencies.base = '<=3'\nbuild-dependencies.tool = '1'",
    );
    site.bundle("tool/1", "dependencies.base = '*'");
}

#[test]
fn ranges_on_which_backjumping_thrashes_are_solved_or_refuted() {
    let site = Site::new();
    add_ladder_of_ranges(&site);
    site.bundle("mpi/1", "provides = ['MPI']\ndependencies.base = '<=2'");
    site.bundle("app/1", "dependencies = { q0 = '*', MPI = '1' }");
    site.bundle("app/2", "dependencies.q0 = '*'");
    let planned = site.plan("app-2.toml");
    let with = |ending| {
        planned
            .iter()
            .filter(|module| module.ends_with(ending))
            .count()
    };
    assert_eq!(
        (with("/3"), with("/8"), planned.len()),
        (31, 1, 35),
        "{planned:?}"
    );
    assert!(site.plan("app-1.toml").contains(&"q29/2".into()));

    site.bundle("old/1", "dependencies = { base = '<=3', q30 = '1' }");
    site.bundle("q30/1", "dependencies.base = '>=4'");
    site.rbuild("app-2.toml")
        .exits(2)
        .says("q30/1 needs base >=4")
        .says("old/1 needs base <=3")
        .says("no choice of versions");
}
