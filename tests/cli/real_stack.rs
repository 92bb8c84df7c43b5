//! Real packages, from the archives that `scripts/test` downloads.

use crate::mpi_site::{
    OPEN_MPI, OVER_UCX, RBUILD, add_infiniband, gpu_stand_in, linked_open_mpi, site_with_probes,
    verify, with_devices,
};
use crate::site::{CHECKOUT, Ran, Site};

fn with_sources(site: Site) -> Site {
    let sources = format!("{}/sources", env!("CARGO_TARGET_TMPDIR"));
    assert!(
        std::path::Path::new(&sources).is_dir(),
        "run scripts/test, which fills {sources}"
    );
    site.configure(&format!("sourcepath = ['{sources}']\noffline = true"));
    site
}

pub fn site_on_kept_stack() -> Site {
    site_on_kept_tree("stack")
}

/// Its tree stays for the next run.
pub fn site_on_kept_tree(name: &str) -> Site {
    let site = with_sources(site_with_probes());
    let stack = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    std::fs::create_dir_all(&stack).unwrap();
    let stack = std::fs::canonicalize(stack).unwrap().display().to_string();
    site.shell(&format!("ln -s {stack} prefix")).ok();
    site.configure(&format!(
        "{}\ninstallpath = '{stack}'",
        site.read("home/.config/rbuild/config.toml")
    ));
    site
}

/// With as many jobs as the host has cores, and its CUDA.
pub fn build(site: &Site, args: &str) -> Ran {
    let mut command = site.rbuild_command(&format!("{args} --json"));
    Ran::of(
        command
            .env_remove("RBUILD_PARALLEL")
            .envs(std::env::var_os("CUDA_HOME").map(|home| ("CUDA_HOME", home))),
    )
}

/// The checks that fail when an install's recipe claims a feature that it was not built with.
fn false_claim(site: &Site, recipe: &str, module: &str, feature: &str) -> Vec<String> {
    site.write(
        "claim/recipe.toml",
        format!("extends = '{recipe}'\nfeatures = ['{feature}']"),
    );
    build(site, "claim/recipe.toml --sanity-check-only")
        .exits(1)
        .checks(module, "fail")
}

#[test]
fn the_first_recipe_example_builds_on_real_zlib() {
    let site = with_sources(Site::new());
    let built = build(
        &site,
        &format!("{CHECKOUT}/examples/first-recipe/crc-1.0.toml"),
    )
    .ok();
    assert_eq!(built.column("module"), ["zlib/1.3.1", "crc/1.0"]);
    let ran = site
        .lmod("module load crc && crc 123456789 && unset LD_LIBRARY_PATH && ldd $(which crc)")
        .ok();
    ran.says("cbf43926")
        .says("software/zlib/1.3.1/lib/libz.so.1");
}

#[test]
fn clang_builds_a_c_and_a_cxx_library() {
    let site = with_sources(Site::new());
    let settings = site.read("home/.config/rbuild/config.toml");
    site.configure(&format!(
        "{settings}\nexternals.LLVM = {{ version = '14', prefix = '/usr' }}"
    ));
    build(
        &site,
        "zlib-1.3.1.toml pugixml-1.13.toml --toolchain LLVM/14",
    )
    .ok();
    for library in [
        "zlib/1.3.1-LLVM-14/lib/libz.so",
        "pugixml/1.13-LLVM-14/lib/libpugixml.so",
    ] {
        site.shell(&format!("readelf -p .comment prefix/software/{library}"))
            .ok()
            .says("clang version");
    }
}

#[test]
fn ucx_rocm_and_the_libraries_under_open_mpi_build() {
    let site = with_sources(site_with_probes());
    let built = build(
        &site,
        "UCX-ROCm-1.18.1.toml hwloc-2.12.0.toml libevent-2.1.12.toml",
    )
    .ok();
    let passed = built.checks("UCX-ROCm/1.18.1", "pass");
    assert!(
        ["link.bound", "link.rocm.uct", "command.rocm.loads"]
            .iter()
            .all(|name| passed.contains(&name.to_string()))
    );

    site.shell("mkdir plain; echo 'int other;' | gcc -shared -xc - -o plain/libucs.so.0")
        .ok();
    site.lmod("module load UCX-ROCm && LD_LIBRARY_PATH=$PWD/plain ucx_info -c")
        .ok()
        .says("\nUCX_ROCM_");

    let stack = "UCX-ROCm-1.18.1.toml hwloc-2.12.0.toml libevent-2.1.12.toml";
    restore_elsewhere(
        &site,
        stack,
        "module load UCX-ROCm hwloc && hwloc-info && ucx_info -c",
        "\nUCX_ROCM_",
    );
    climb_on_ucx_rocm(&site);
}

/// Restores to a shorter and to a longer path, and runs `script` there. The first tree is hidden from both.
fn restore_elsewhere(site: &Site, recipes: &str, script: &str, expected: &str) {
    let key = site.rbuild("cache keygen key").ok().stdout;
    site.rbuild("cache push --to cache --signing-key key").ok();
    for tree in ["p".into(), "longer/".repeat(12)] {
        let restore = format!(
            "{RBUILD} cache restore {recipes} --from cache --trusted-keys {} --installpath {tree}",
            key.trim()
        );
        let modules = format!(
            "source /usr/share/lmod/lmod/init/bash; module use {}/modules/all",
            site.text(&tree)
        );
        site.write(
            "restore",
            format!("mount -t tmpfs none prefix/ && {restore} && {modules} && {script}"),
        );
        site.shell("unshare --map-root-user --mount bash restore")
            .ok()
            .says(expected);
    }
}

/// Debian's Open MPI 4 is ROCm-aware when its UCX is, which gives a GPU stack in seconds.
fn climb_on_ucx_rocm(site: &Site) {
    let graph = "dependencies = { UCX = { version = '1.18.1', features = ['rocm'] }, ROCm = '*' }";
    linked_open_mpi(site, graph);
    let passed_over = build(site, "mpi-1.toml --skip-checks mpi.[a-oq-z]*,kernel.*").exits(1);
    assert_eq!(
        passed_over.says("Open MPI selects ob1").mpi_checks("fail"),
        ["mpi.pml"]
    );

    // A plug-in in a UCX that happens to be on the search path is no claim of Debian's MPI.
    let ucx = site.text("prefix/software/UCX-ROCm/1.18.1/lib");
    let variables = [&OVER_UCX[..], &[("LD_LIBRARY_PATH", &ucx)]].concat();
    let foreign = verify(
        site,
        &format!("--mpi {OPEN_MPI} --check mpi.bcast"),
        &variables,
    )
    .ok();
    assert!(foreign.mpi()["ladder"]["gpu"].is_null());

    let settings = OVER_UCX
        .map(|(name, value)| format!("\nmodule.env.{name} = '{value}'"))
        .concat();
    // Debian's Open MPI lacks rbuild's patch for pairs.
    linked_open_mpi(site, &format!("{graph}{settings}"));
    let built = build(site, "mpi-1.toml --skip-checks mpi.accumulatepairs").ok();
    assert_eq!(
        built.mpi_checks("not-run")[..2],
        ["mpi.hosts", "mpi.accumulatepairs"]
    );
    assert!(
        built
            .detail("mpi.rocm.uct")
            .contains("/UCX-ROCm/1.18.1/lib/ucx/libuct_rocm.so")
    );
    if !std::path::Path::new("/dev/kfd").exists() {
        assert_eq!(built.detail("gpu.sendrecv"), "no ROCm device on this host");
        assert!(
            built
                .mpi_checks("pass")
                .iter()
                .all(|name| !name.starts_with("gpu."))
        );
        verify(site, "mpi --check *.bcast --require-gpu", &[])
            .exits(1)
            .says("--require-gpu: no ROCm device");
    }
    // Without the recipe's patch, this fails. With CMA, the race would not show.
    verify(
        site,
        "mpi --check mpi.crossget --keep-env UCX_TLS",
        &[("UCX_TLS", "^cma")],
    )
    .ok();

    let stand_in = [("RBUILD_PROBE_GPU_LIBRARY", &*gpu_stand_in(site))];
    let imitated = verify(
        site,
        "mpi --check gpu.bcast --keep-env RBUILD_PROBE_GPU_LIBRARY --require-gpu",
        &stand_in,
    );
    imitated
        .exits(1)
        .says("--require-gpu: right only on a stand-in");

    let plain = site.shell("echo /usr/lib/*/libuc[mpst].so.0").ok().stdout;
    let shadowed = verify(
        site,
        "mpi --check mpi.bcast --keep-env LD_PRELOAD",
        &[("LD_PRELOAD", plain.trim())],
    )
    .exits(1);
    assert_eq!(shadowed.mpi_checks("fail"), ["mpi.ucx", "mpi.rocm.uct"]);
    assert_eq!(shadowed.says("another UCX shadows").rung(), "linked");

    site.shell("rm prefix/software/UCX-ROCm/1.18.1/lib/ucx/libuct_rocm.so*")
        .ok();
    let damaged = verify(site, "mpi --check mpi.bcast", &[])
        .exits(1)
        .says("has lost a component");
    assert_eq!(
        damaged.checks("UCX-ROCm/1.18.1", "fail"),
        ["files.manifest", "link.rocm.uct", "command.rocm.loads"]
    );
    assert_eq!(
        damaged.mpi_checks("fail"),
        ["link.rocm.uct", "mpi.rocm.uct"]
    );
}

#[test]
fn rocm_that_configure_drops_fails_the_build_with_the_cause() {
    let site = with_sources(Site::new());
    // Found before the real one, this is what a host without libhsakmt-dev looks like to the linker.
    site.write("rocm/lib/libhsakmt.so", "INPUT(-lhsakmt-absent)");
    site.shell("ln -s /usr/include rocm/include").ok();
    site.shell(&format!(
        "cp {CHECKOUT}/easyconfigs/UCX-ROCm-1.18.1.toml ucx.toml"
    ))
    .ok();
    site.shell(&format!("cp {CHECKOUT}/easyconfigs/UCX-*.patch ."))
        .ok();
    let mut command = site.rbuild_command("ucx.toml");
    let ran = Ran::of(command.env("ROCM_PATH", site.path("rocm"))).exits(1);
    ran.says("configure dropped ROCm support")
        .says("cannot find -lhsakmt")
        .never_says(": build\n");
}

#[test]
fn a_host_with_infiniband_and_without_its_headers_stops_at_configure() {
    let site = with_sources(Site::new());
    add_infiniband(&site);
    site.shell(&format!(
        "mkdir empty; cp {CHECKOUT}/easyconfigs/UCX-1.1[38].1* ."
    ))
    .ok();
    let build = |recipe| {
        with_devices(
            &site,
            &format!("mount --bind empty /usr/include/infiniband && {RBUILD} {recipe}"),
        )
    };
    build("./UCX-1.18.1.toml")
        .exits(1)
        .says("dropped InfiniBand")
        .says("libibverbs-dev")
        .never_says(": build\n");
    build("libfabric-2.1.0.toml")
        .exits(1)
        .says("dropped the verbs provider")
        .says("librdmacm-dev");
}

#[test]
#[ignore = "builds Open MPI three times: scripts/test --full"]
fn open_mpi_builds_plain_with_rocm_and_with_cuda() {
    let site = site_on_kept_stack();
    for (variant, suffix) in [
        ("", ""),
        ("--variant rocm", "-ROCm"),
        ("--variant cuda", "-CUDA"),
    ] {
        build(&site, &format!("OpenMPI-5.0.7.toml {variant}")).ok();
        let checked = build(
            &site,
            &format!("OpenMPI-5.0.7.toml {variant} --sanity-check-only"),
        )
        .ok();
        assert_eq!(checked.mpi()["ladder"]["rungs"][2]["status"], "pass");
        assert_eq!(
            checked.mpi()["ladder"]["selected"]["pml"],
            if suffix.is_empty() { "ob1" } else { "ucx" }
        );
        let links_ucx = if suffix.is_empty() {
            ""
        } else {
            "-Wl,--no-as-needed -lucp"
        };
        let script = format!(
            "module load OpenMPI/5.0.7{suffix} && mpicc {CHECKOUT}/examples/sum.c {links_ucx} -o sum
             export LD_LIBRARY_PATH=$PWD/prefix/software/UCX/1.18.1/lib:$LD_LIBRARY_PATH
             ldd sum | grep libucp
             mpirun --allow-run-as-root -n 4 --oversubscribe ./sum"
        );
        site.lmod(&script)
            .ok()
            .says(&format!("/UCX{suffix}/1.18.1/lib/libucp"))
            .says("rank 3 of 4: the sum is 6");
    }
    let ranks = format!(
        "module load OpenMPI && mpicc {CHECKOUT}/examples/sum.c -o sum && mpirun --allow-run-as-root -n 4 --oversubscribe ./sum"
    );
    restore_elsewhere(
        &site,
        "OpenMPI-5.0.7.toml --variant rocm",
        &ranks,
        "rank 3 of 4: the sum is 6",
    );

    let claim = |recipe, module, feature| false_claim(&site, recipe, module, feature);
    let rocm = [
        "files.rocm.macro",
        "link.rocm.accelerator",
        "link.rocm.uct",
        "command.rocm.accelerator",
        "mpi.pml",
    ];
    assert_eq!(claim("OpenMPI-5.0.7.toml", "OpenMPI/5.0.7", "rocm"), rocm);
    assert_eq!(
        claim("OpenMPI-5.0.7.toml", "OpenMPI/5.0.7", "cuda")[..3],
        ["files.cuda.macro", "link.cuda.accelerator", "link.cuda.uct"]
    );
    assert_eq!(
        claim("UCX-1.18.1.toml", "UCX/1.18.1", "rocm"),
        ["link.rocm.uct", "command.rocm.loads"]
    );
    assert_eq!(
        claim("UCX-1.18.1.toml", "UCX/1.18.1", "cuda")[..1],
        ["link.cuda.uct"]
    );
}
