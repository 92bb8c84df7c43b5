//! The plans and configure lines of the built-in recipes.

use crate::site::{CHECKOUT, Site};

/// A site with a stand-in for CUDA: only the header that gives its version.
fn site_with_cuda_header() -> Site {
    let site = Site::new();
    site.write("cuda/include/cuda.h", "#define CUDA_VERSION 12090\n");
    site.configure(&format!(
        "[externals.CUDA]\nprefix = '{}'",
        site.text("cuda")
    ));
    site
}

fn configure_line(site: &Site, args: &str, module: &str) -> String {
    let steps = site
        .rbuild(&format!("{args} -x --json"))
        .ok()
        .package(module)["steps"]
        .clone();
    let commands = steps
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|step| step["commands"].as_array().unwrap());
    let line = commands
        .filter_map(|command| command.as_str())
        .find(|line| line.starts_with("./configure"));
    format!(
        "{} ",
        line.unwrap().replace(&site.text("prefix/software/"), "")
    )
}

#[track_caller]
fn assert_has(line: &str, flags: &[&str]) {
    for flag in flags {
        assert!(line.contains(&format!(" {flag} ")), "no {flag} in {line}");
    }
}

#[test]
fn every_built_in_recipe_plans_and_changes_nothing() {
    let site = site_with_cuda_header();
    for path in glob::glob(&format!("{CHECKOUT}/easyconfigs/*.toml"))
        .unwrap()
        .flatten()
    {
        site.rbuild(&format!("{} -x", path.file_name().unwrap().display()))
            .ok()
            .says("\n  install:\n");
    }
    assert!(!site.has("prefix"));
}

#[test]
fn the_headline_has_one_ucx_and_one_ucc_in_each_variant() {
    let site = site_with_cuda_header();
    for (variant, suffix) in [
        ("", ""),
        ("--variant rocm", "-ROCm"),
        ("--variant cuda", "-CUDA"),
    ] {
        let args = format!("OpenMPI-5.0.10.toml {variant}");
        let mut plan = site.plan(&args);
        plan.retain(|module| module.starts_with("UC"));
        assert_eq!(
            plan,
            [format!("UCX{suffix}/1.20.1"), format!("UCC{suffix}/1.7.0")]
        );
        let ucx = format!("--with-ucx={}", plan[0]);
        let ucc = format!("--with-ucc={}", plan[1]);
        assert_has(&configure_line(&site, &args, &plan[1]), &[&ucx]);
        let line = configure_line(&site, &args, &format!("OpenMPI/5.0.10{suffix}"));
        assert_has(
            &line,
            &[
                &ucx,
                &ucc,
                "--with-pmix=PMIx/6.1.0",
                "--with-prrte=PRRTE/4.1.0",
                "--without-ofi",
            ],
        );
        assert_eq!(line.contains("--without-rocm"), suffix != "-ROCm");
        assert_eq!(line.contains("--without-cuda"), suffix != "-CUDA");
    }
}

#[test]
fn gpu_targets_come_from_the_settings_or_the_recipe_and_are_never_native() {
    let site = site_with_cuda_header();
    let rocm = |args: &str| {
        configure_line(
            &site,
            &format!("UCC-ROCm-1.7.0.toml {args}"),
            "UCC-ROCm/1.7.0",
        )
    };
    assert_has(
        &rocm(""),
        &["'--with-rocm-arch=--offload-arch=gfx908 --offload-arch=gfx90a'"],
    );
    assert_has(
        &rocm("--amdgcn-capabilities gfx942"),
        &["--with-rocm-arch=--offload-arch=gfx942"],
    );
    let cuda = configure_line(
        &site,
        "UCC-CUDA-1.7.0.toml --cuda-compute-capabilities 9.0a,8.0",
        "UCC-CUDA/1.7.0",
    );
    let code = ["90a,code=sm_90a", "80,code=sm_80", "90,code=compute_90"]
        .map(|rest| format!("-gencode=arch=compute_{rest}"));
    assert_has(
        &cuda,
        &[&format!("'--with-nvcc-gencode={}'", code.join(" "))],
    );

    for (toolkit, version, targets) in [
        ("ROCm", "6.2.4", "gfx908,gfx90a,gfx942"),
        ("ROCm", "7.0.1", "gfx908,gfx90a,gfx942,gfx950"),
        ("CUDA", "12.6", "8.0,9.0"),
        ("CUDA", "13.0", "8.0,9.0,10.0"),
    ] {
        let other = Site::new();
        other.configure(&format!(
            "externals.{toolkit} = {{ prefix = '/opt', version = '{version}' }}"
        ));
        other
            .rbuild(&format!("UCC-{toolkit}-1.7.0.toml -D"))
            .ok()
            .says(&format!("for {targets}\n"));
    }

    site.rbuild("UCC-ROCm-1.7.0.toml -D --amdgcn-capabilities native")
        .exits(2)
        .says("such as gfx90a");
    site.recipe(
        "mine/1.7.0",
        "UCC",
        "dependencies = { UCX = '*', ROCm = '*' }",
    );
    site.rbuild("mine-1.7.0.toml")
        .exits(2)
        .says("no GPU target; pass --amdgcn-capabilities");
}

#[test]
fn open_mpi_4_gets_its_own_flags_and_the_recipe_has_the_last_word() {
    let site = Site::new();
    let rest = "dependencies.hwloc = '*'\noptions.configure = ['--with-lustre=/l']\nvariants.rocm.dependencies.ROCm = '*'";
    site.recipe("OpenMPI/4.1.6", "OpenMPI", rest);
    let line = configure_line(
        &site,
        "OpenMPI-4.1.6.toml --filter-deps hwloc",
        "OpenMPI/4.1.6",
    );
    assert_has(
        &line,
        &[
            "--without-verbs",
            "--with-hwloc=external",
            "--with-pmix=internal",
            "--with-lustre=/l",
        ],
    );
    assert!(
        !["prrte", "rocm", "--without-lustre"]
            .iter()
            .any(|word| line.contains(word)),
        "{line}"
    );
    site.rbuild("OpenMPI-4.1.6.toml --variant rocm")
        .exits(2)
        .says("need Open MPI 5.0 or later");
}

#[test]
fn a_rocm_under_usr_cannot_bring_the_hosts_open_mpi_into_the_link() {
    let site = Site::new();
    site.configure("[externals.ROCm]\nprefix = '/usr'");
    let plan = site.rbuild("OpenMPI-5.0.7.toml --variant rocm -x");
    plan.ok().says("make SHELL=/bin/sh opal_rocm_LDFLAGS=\n");
}

#[test]
fn planning_runs_nothing_that_a_recipe_names() {
    let site = Site::new();
    let touch = format!("touch {}", site.text("ran"));
    site.scripted("toy/1", &touch, &format!("sanity.commands = ['{touch}']"));
    for args in ["-D", "-x", "-M", "show", "graph", "why toy", "--fetch"] {
        site.rbuild(&format!("{args} toy-1.toml")).ok();
    }
    assert!(!site.has("ran"));
}

#[test]
fn the_commands_show_the_settings_that_an_install_stores() {
    let site = Site::new();
    site.configure("externals.ROCm = { prefix = '/usr', version = '6.2.4' }");
    let shown = site
        .rbuild("OpenMPI-5.0.10.toml --variant rocm -x")
        .ok()
        .stdout;
    let (_, file) = shown.split_once("/etc/openmpi-mca-params.conf (").unwrap();
    let (file, defaults) = file.split_once("\n  run-time defaults:\n").unwrap();
    assert!(file.contains("\n      | coll_ucc_enable = 1\n"), "{file}");
    assert!(
        defaults
            .lines()
            .any(|line| line == "    coll_ucc_enable = 1"),
        "{defaults}"
    );
    site.rbuild("zlib-1.3.1.toml -x")
        .ok()
        .never_says("run-time defaults");
}
