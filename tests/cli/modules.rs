use crate::site::Site;

#[test]
fn a_module_sets_only_the_paths_that_exist_and_unloads_cleanly() {
    let site = Site::new();
    let rest =
        "moduleclass = 'tools'\nprovides = ['C++.lib']\nmodule.paths.TOYPATH = ['data', 'absent']";
    site.package(
        "my-toy/1.0",
        "Tarball",
        &[("bin/toy", ""), ("data/x", "")],
        rest,
    );
    site.rbuild("my-toy-1.0.toml").ok();
    let listing = "env | grep -v -e '^_' -e ^LMOD -e ^LOADEDMODULES | sort";
    let script = format!(
        "{listing} > before; module load my-toy; {listing} | comm -13 before -; module purge; {listing} | diff before -"
    );
    let changes = site
        .lmod(&script)
        .ok()
        .stdout
        .replace(&site.text("prefix/software/my-toy/1.0"), "ROOT");
    let expected = [
        "CMAKE_PREFIX_PATH=ROOT",
        "EBROOTCPLUSPLUSLIB=ROOT",
        "EBROOTMYMINTOY=ROOT",
        "EBVERSIONCPLUSPLUSLIB=1.0",
        "EBVERSIONMYMINTOY=1.0",
        "PATH=ROOT/bin:/usr/bin:/bin",
        "TOYPATH=ROOT/data",
    ];
    assert_eq!(changes.lines().collect::<Vec<_>>(), expected);
    assert_eq!(
        site.read("prefix/modules/tools/my-toy/1.0.lua"),
        site.read("prefix/modules/all/my-toy/1.0.lua")
    );
}

#[test]
fn checks_run_in_the_environment_that_lmod_gives() {
    let site = Site::new();
    site.library("net/1", "net", "lib", "module.env.SHARED = 'net'");
    let dump = "env | grep -E '^(EB|SHARED|PATH|LD_LIBRARY_PATH|LIBRARY_PATH|CMAKE)' | sort";
    let rest = format!(
        "dependencies.net = '1'\nmodule.env.SHARED = 'app'\nsanity.commands = [\"{dump} > {}\"]",
        site.text("seen")
    );
    site.program("app/1", "net", "$(LDFLAGS)", &rest);
    site.rbuild("app-1.toml --system-path /usr/bin:/bin").ok();
    assert_eq!(
        site.lmod(&format!("module load app; {dump}")).ok().stdout,
        site.read("seen")
    );
}

#[test]
fn any_text_comes_back_byte_for_byte() {
    let values = [
        "\"double\" 'single' \\ \\n ]] ]=] -- $(touch hacked) `touch hacked` $HOME; * ? ~ !x %s",
        "first\ntouch hacked\n\n 100% 'é' \\ ]]\n",
        "tab\t return\r bell\x079 é 漢字  two spaces ",
        "-n",
    ];
    let site = Site::new();
    for value in values {
        let quoted = toml::Value::from(value);
        site.bundle(
            "toy/1",
            &format!("description = {quoted}\nmodule.env.VALUE = {quoted}"),
        );
        site.rbuild("toy-1.toml --rebuild").ok();
        assert_eq!(
            site.lmod("module load toy && printenv -0 VALUE")
                .ok()
                .stdout,
            format!("{value}\0")
        );
        site.lmod("module help toy").ok().says(value.trim());
        site.lmod("module load toy; module unload toy; printenv VALUE")
            .exits(1);
        assert!(!site.has("hacked"));
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 10, failure_persistence: None, ..Default::default() })]

    #[test]
    fn random_values_come_back_from_lmod(values in proptest::collection::vec("[\x01-\x7a|~é漢]{1,30}", 20)) {
        let site = Site::new();
        let lines = values.iter().enumerate().map(|(at, value)| format!("module.env.V{at} = {}\n", toml::Value::from(&**value)));
        site.bundle("toy/1", &lines.collect::<String>());
        site.rbuild("toy-1.toml").ok();
        proptest::prop_assert_eq!(site.lmod("module load toy && printenv -0 V{0..19}").ok().stdout, values.join("\0") + "\0");
    }
}

#[test]
fn a_second_provider_is_refused_in_either_order_and_swaps_cleanly() {
    let site = Site::new();
    site.bundle("UCX/1", "");
    site.bundle("UCX-ROCm/1", "provides = ['UCX']\nfeatures = ['rocm']");
    site.bundle("UCX-CUDA/1", "provides = ['UCX']\nfeatures = ['cuda']");
    site.bundle("UCC/1", "dependencies.UCX = '1'");
    site.bundle(
        "mpi/1",
        "dependencies.UCX = '1'\nvariants.rocm.dependencies.UCX = { features = ['rocm'] }",
    );
    for args in [
        "UCC-1.toml",
        "mpi-1.toml",
        "mpi-1.toml --variant rocm",
        "UCX-CUDA-1.toml",
    ] {
        site.rbuild(args).ok();
    }
    let state = "echo $LOADEDMODULES $EBROOTUCX";
    for pair in [
        ["UCX/1", "UCX-ROCm/1"],
        ["UCX-CUDA/1", "UCX-ROCm/1"],
        ["UCC/1", "mpi/1-rocm"],
    ] {
        for [first, second] in [pair, [pair[1], pair[0]]] {
            let alone = |module| {
                site.lmod(&format!("module load {module}; {state}"))
                    .ok()
                    .stdout
            };
            let both = site
                .lmod(&format!(
                    "module load {first}; module load {second} && exit 9; {state}"
                ))
                .ok();
            assert_eq!(both.says("provides UCX").stdout, alone(first));
            assert_eq!(
                site.lmod(&format!(
                    "module load {first}; module swap {first} {second}; {state}"
                ))
                .ok()
                .stdout,
                alone(second)
            );
        }
    }
    let swapped = site.lmod("module load mpi/1; module load mpi/1-rocm; module load mpi/1-rocm; module update; echo $LOADEDMODULES");
    assert_eq!(swapped.ok().stdout, "UCX-ROCm/1:mpi/1-rocm\n");
    site.lmod("module load UCC; module spider UCX-ROCm; module show UCX-ROCm/1")
        .ok()
        .never_says("cannot be loaded");
}

#[test]
fn module_only_rewrites_the_module_and_builds_nothing() {
    let site = Site::new();
    site.scripted(
        "toy/1",
        &format!("echo built >> {}", site.text("builds")),
        "moduleclass = 'old'\nmodule.env.WORD = 'old'",
    );
    site.rbuild("toy-1.toml --module-only")
        .exits(1)
        .says("it is not installed");
    site.rbuild("toy-1.toml").ok();
    site.edit("toy-1.toml", "'old'", "'new'");
    site.rbuild("toy-1.toml")
        .ok()
        .says("help: rbuild toy-1.toml --module-only");
    site.rbuild("toy-1.toml --module-only").ok();
    assert_eq!(
        site.lmod("module load toy; echo $WORD").ok().stdout,
        "new\n"
    );
    assert!(site.has("prefix/modules/new/toy/1.lua") && !site.has("prefix/modules/old/toy/1.lua"));

    site.shell("rm -r prefix/modules").ok();
    site.rbuild("toy-1.toml").ok().never_says("stale");
    assert!(site.has_module("toy/1"));
    assert_eq!(site.read("builds"), "built\n");
}

#[test]
fn a_module_whose_footer_does_not_load_is_not_published() {
    for (syntax, good, bad) in [
        ("lua", "setenv(\"A\", \"b\")", "setenv("),
        ("tcl", "setenv A b", "if {"),
    ] {
        let site = Site::new();
        site.bundle("lib/1", "");
        let run = |footer: &str, args: &str| {
            site.bundle(
                "toy/1",
                &format!("dependencies.lib = '1'\nmodule.{syntax}-footer = '{footer}'"),
            );
            site.rbuild(&format!("toy-1.toml --module-syntax {syntax} {args}"))
        };
        run(bad, "").exits(1).says("does not load");
        site.lmod("module load toy").exits(1);
        assert_eq!(
            run(good, "--json").ok().checks("toy/1", "pass"),
            ["module.load"]
        );
        for args in ["--rebuild", "--module-only"] {
            run(bad, args).exits(1).says("does not load");
            assert_eq!(site.lmod("module load toy; echo $A").ok().stdout, "b\n");
        }
    }
}

#[test]
fn a_tcl_module_that_lmod_could_not_read_is_not_published() {
    let site = Site::new();
    for rest in [
        r#"module.env.A = "a\nb""#,
        r#"module.aliases.ll = "ls\t-l""#,
    ] {
        site.bundle("odd/1", rest);
        site.rbuild("odd-1.toml --module-syntax tcl")
            .exits(1)
            .says("cannot hold");
    }
    for rest in [
        "description = 'a ]===] b'",
        "module.search-paths.A = { paths = ['x'], separator = '' }",
    ] {
        site.scripted("odd/1", "touch {{ installdir }}/x", rest);
        site.rbuild("odd-1.toml --module-syntax tcl")
            .exits(1)
            .says("does not load");
    }
}
