//! Variants and features that cross a graph.

use crate::site::Site;

/// app -> io -> MPI and zip. Only one MPI has `rocm`.
fn stack() -> Site {
    let site = Site::new();
    site.bundle(
        "ompi/2",
        "provides = ['MPI']\nvariants.rocm.versionsuffix = '-ROCm'",
    );
    site.bundle("mpich/1", "provides = ['MPI']");
    site.bundle("zip/1", "");
    site.bundle("io/1", "dependencies = { MPI = '*', zip = '1' }");
    site.bundle("app/1", "dependencies.io = '1'");
    site
}

#[test]
fn a_variant_reaches_down_and_renames_only_what_leads_to_it() {
    let site = stack();
    let with_rocm = ["ompi/2-ROCm", "zip/1", "io/1-ROCm", "app/1-ROCm"];
    assert_eq!(
        site.rbuild("app-1.toml --variant ROCm --json")
            .ok()
            .column("module"),
        with_rocm
    );
    site.lmod("module load app/1-ROCm && echo $EBROOTMPI")
        .ok()
        .says("ompi/2-ROCm");
    site.rbuild("app-1.toml --variant rocm")
        .ok()
        .never_says("stale");
    site.rbuild("show app-1.toml --variant rocm --json")
        .ok()
        .says(r#""dependencies":["io/1-ROCm"]"#);
    assert_eq!(
        site.plan("app-1.toml"),
        ["ompi/2", "zip/1", "io/1", "app/1"]
    );
    assert_eq!(
        site.plan("app-1.toml --variant mpich"),
        ["mpich/1", "zip/1", "io/1-MPICH", "app/1-MPICH"]
    );
    site.rbuild("zip-1.toml --variant rocm")
        .exits(2)
        .says("no variant `rocm`");
    site.bundle(
        "plainmpi/1",
        "provides = ['MPI']\nvariants.slow.versionsuffix = '-slow'",
    );
    site.rbuild("app-1.toml --variant rocm,slow")
        .exits(2)
        .says("no recipe for MPI +rocm +slow");
    site.shell("rm plainmpi-1.toml").ok();

    site.edit(
        "io-1.toml",
        "dependencies",
        "build.env.NEW = '1'\ndependencies",
    );
    site.rbuild("app-1.toml --variant rocm")
        .ok()
        .says("io/1-ROCm is stale")
        .says("io-1.toml --variant rocm --rebuild");
    site.rbuild("uninstall app-1.toml --variant rocm").ok();
    assert!(!site.has_module("app/1-ROCm"));
}

#[test]
fn a_package_in_the_middle_may_have_the_variant_too() {
    let site = stack();
    site.bundle("hip/1", "");
    site.bundle(
        "zip/1",
        "variants.rocm = { versionsuffix = '-hip', dependencies.hip = '1' }",
    );
    assert_eq!(
        site.plan("app-1.toml --variant rocm"),
        [
            "ompi/2-ROCm",
            "hip/1",
            "zip/1-hip",
            "io/1-ROCm",
            "app/1-ROCm"
        ]
    );
}

#[test]
fn a_site_mpi_is_kept_and_passes_on_only_what_it_has() {
    let site = stack();
    let external = "[externals.cray-mpich]\nversion = '8'\nprefix = '/usr'\nprovides = ['MPI']\nenv.MPICC = 'cc'";
    site.configure(external);
    site.rbuild("app-1.toml --variant rocm")
        .exits(2)
        .says("no variant `rocm`");
    site.configure(&format!("{external}\nfeatures = ['rocm']"));
    site.scripted("app/1", "test $MPICC = cc", "dependencies.io = '1'");
    let built = site.rbuild("app-1.toml --variant rocm --json").ok();
    assert_eq!(
        built.column("module"),
        ["cray-mpich/8", "zip/1", "io/1-ROCm", "app/1-ROCm"]
    );
}

#[test]
fn a_required_feature_picks_its_variant_or_names_the_recipe_that_lacks_it() {
    let site = stack();
    site.bundle("app/1", "dependencies.io.features = ['scr']");
    site.rbuild("app-1.toml")
        .exits(2)
        .says("io-1.toml has no variant or feature `scr`");

    let variants = "variants.scr.build.env.SCR = '1'\nvariants.tiny.remove = ['dependencies.zip']";
    site.bundle(
        "io/1",
        &format!("dependencies = {{ MPI = '*', zip = '1' }}\n{variants}"),
    );
    assert_eq!(
        site.plan("app-1.toml --variant rocm"),
        ["ompi/2-ROCm", "zip/1", "io/1-scr-ROCm", "app/1-ROCm"]
    );
    site.bundle("app/1", "dependencies.io.features = ['tiny', 'scr']");
    assert_eq!(
        site.rbuild("app-1.toml --json").ok().column("module"),
        ["ompi/2", "io/1-scr-tiny", "app/1"]
    );
    site.rbuild("io-1.toml --variant tiny,scr -x --rebuild")
        .ok()
        .says("export SCR=1");

    site.edit("io-1.toml", "['dependencies.zip']", "['dependencies.zap']");
    site.rbuild("io-1.toml")
        .exits(2)
        .says("no `dependencies.zap` to remove")
        .says("io-1.toml:6");
}

#[test]
fn adios2_gets_the_hdf5_that_matches_it() {
    let site = Site::new();
    let parallel = site.plan("ADIOS2-2.10.2.toml");
    let serial = site.plan("ADIOS2-2.10.2.toml --variant serial");
    let has = |plan: &[String], start: &str| plan.iter().any(|module| module.starts_with(start));
    assert!(parallel.contains(&"HDF5/1.14.5".into()) && has(&parallel, "OpenMPI/"));
    assert!(has(&serial, "HDF5/1.14.5-serial") && !has(&serial, "OpenMPI/"));
    site.rbuild("UCC-1.7.0.toml --variant rocm")
        .exits(2)
        .says("build UCC-ROCm-1.7.0.toml");
}

#[test]
fn an_mpi_without_gpu_support_gets_no_gpu_name_from_libfabric() {
    let site = Site::new();
    for recipe in ["MPICH-4.0.2.toml", "OpenMPI-4.1.4.toml"] {
        for gpu in ["rocm", "cuda"] {
            site.rbuild(&format!("{recipe} -D --variant {gpu}"))
                .exits(2)
                .says("no variant");
        }
    }
    assert!(
        site.plan("MPICH-4.0.2.toml --variant cxi")
            .contains(&"MPICH/4.0.2-cxi".into())
    );
}
