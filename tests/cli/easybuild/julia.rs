//! Julia's blocks beside EasyBuild's, with conda-forge's Julia and toy packages.

use super::PEERS;
use crate::site::Site;

fn pack(site: &Site, name: &str, uses: &[&str]) {
    let uuid = |name: &str| format!("00000000-0000-4000-8000-{:012x}", name.as_bytes()[0]);
    let dependencies = String::from_iter(
        uses.iter()
            .map(|other| format!("{other} = \"{}\"\n", uuid(other))),
    );
    site.write(
        &format!("{name}/Project.toml"),
        format!(
            "name = \"{name}\"\nuuid = \"{}\"\nversion = \"1.0.0\"\n[deps]\n{dependencies}",
            uuid(name)
        ),
    );
    let imports = String::from_iter(uses.iter().map(|other| format!("import {other}\n")));
    let chain = String::from_iter(uses.iter().map(|other| format!(" * {other}.chain")));
    site.write(
        &format!("{name}/src/{name}.jl"),
        format!("module {name}\n{imports}chain = \"{name}\"{chain}\nend\n"),
    );
    site.shell(&format!("tar czf {name}-1.tar.gz {name}; rm -r {name}"))
        .ok();
}

#[test]
#[ignore = "it needs Julia, which scripts/test --full installs"]
fn a_package_and_a_bundle_load_as_easybuilds_do() {
    let site = Site::new();
    let module = format!(
        "setenv('EBROOTJULIA', '{PEERS}/julia')\nsetenv('EBVERSIONJULIA', '1.10.4')\nprepend_path('PATH', '{PEERS}/julia/bin')"
    );
    pack(&site, "Low", &[]);
    pack(&site, "Mid", &["Low"]);
    pack(&site, "Top", &["Mid"]);
    // Without a registry, Pkg would try to download one.
    let registry = "preinstallopts = 'mkdir -p %(installdir)s/registries/Own && echo -e \\'name = \"Own\"\\\\nuuid = \"23338594-aafe-5451-b93e-139f81909106\"\\\\n[packages]\\' > %(installdir)s/registries/Own/Registry.toml &&'";
    site.easyconfig(
        "Low-1",
        "JuliaPackage",
        &format!("{registry}\ndependencies = [('Julia', '1.10.4')]\nsources = [SOURCE_TAR_GZ]"),
    );
    site.easyconfig("Top-1", "JuliaBundle", "dependencies = [('Julia', '1.10.4'), ('Low', '1')]\nexts_list = [('Mid', '1'), ('Top', '1')]");
    for tree in ["prefix", "peer"] {
        site.write(&format!("{tree}/modules/all/Julia/1.10.4.lua"), &module);
    }
    site.rbuild("Top-1.eb --offline").ok();
    site.eb(&format!("Top-1.eb --robot --prefix {}", site.text("peer")))
        .ok();
    let seen = |tree: &str| {
        let program = r#"using Top, Pkg; println(Top.chain); println(DEPOT_PATH[1]); println(pathof(Top)); println(filter(contains("/software/"), [DEPOT_PATH; LOAD_PATH]))"#;
        let script =
            format!("MODULEPATH=$PWD/{tree}/modules/all; module load Top; julia -e '{program}'");
        site.lmod(&script)
            .ok()
            .stdout
            .replace(&site.text(tree), "TREE")
    };
    assert!(seen("prefix").starts_with(&format!("TopMidLow\n{}\n", site.text("home/.julia"))));
    assert_eq!(seen("prefix"), seen("peer"));
    site.rbuild("Top-1.eb --sanity-check-only").ok();
    site.rbuild("Low-1.eb --rebuild --dependents --offline")
        .ok();
    assert!(seen("prefix").starts_with("TopMidLow\n"));
}
