//! Loading, mixing and converting easyconfigs.

use super::CORE;
use crate::site::{CHECKOUT, Site};

#[test]
fn a_fault_is_shown_at_its_line_and_nothing_runs() {
    let site = Site::new();
    for (line, message) in [
        ("import os; os.system('touch ran')", "this call of `system`"),
        ("x = open('ran', 'w')", "call of `open`"),
        (
            "sources = [SOURCE_TAR_GZZ]",
            "`SOURCE_TAR_GZZ` has no value",
        ),
        ("sources = [{'filname': 'a'}]", "did you mean `filename`"),
        ("dependencies = [('a', 1.2)]", "where a name, a version"),
        ("dependencies = [('a', '>=1')]", "is not a version"),
        ("versionsuffix = '/../x'", "is not a suffix"),
        ("skipsteps = ['bild']", "unknown variant `bild`"),
        ("modextravars = {'A B': '1'}", "is not a variable name"),
        ("description = “quoted”", "U+201C"),
        ("postinstallcmds = ['a\\0installdir\\0']", "NUL"),
    ] {
        site.easyconfig("bad-1", "Bundle", line);
        let failed = site
            .rbuild("bad-1.eb --json")
            .exits(2)
            .says(message)
            .says("bad-1.eb:7:");
        assert_eq!(failed.json()["error"]["location"]["line"], 7);
    }
    assert!(!site.has("ran"));
}

#[test]
fn one_odd_extension_is_found_among_many_that_are_alike() {
    let site = Site::new();
    let planned = |odd: &str| {
        let list = format!(
            "exts_defaultclass = 'RPackage'\nexts_list = [('a%d' % n, '1') for n in range(40)] + \
             [('odd', '1', {odd})] + [('z%d' % n, '1') for n in range(40)]"
        );
        site.easyconfig("many-1", "Bundle", &list);
        site.rbuild("many-1.eb -D --json")
    };
    let lacking = |odd| planned(odd).ok().package("many/1")["unsupported"].to_string();
    assert_eq!(lacking("{}"), "[]");
    for (odd, gap) in [
        (
            "{'source_tmpl': '%(unheard)s.tgz'}",
            "the template %(unheard)s",
        ),
        ("{'unheard_of': 1}", "the parameter `unheard_of`"),
        ("{'easyblock': 'Unheard'}", "the easyblock Unheard"),
        (
            "{'postinstallcmds': ['module purge']}",
            "a `module` command",
        ),
    ] {
        assert!(lacking(odd).contains(gap), "{odd}");
    }
    planned("{'skipsteps': ['bild']}")
        .exits(2)
        .says("unknown variant `bild`");
}

#[test]
fn a_file_as_editors_save_it_is_the_same_recipe() {
    let site = Site::with_toys();
    let text = site.read("configured-1.0-GCCcore-12.3.0.eb");
    let converted = |file: &str| site.rbuild(&format!("convert {file}")).ok().stdout;
    site.write(
        "SAVED.EB",
        format!("\u{feff}\r\n{}", text.replace('\n', "\r\n").trim_end()),
    );
    assert_eq!(
        converted("SAVED.EB"),
        converted("configured-1.0-GCCcore-12.3.0.eb")
    );
}

#[test]
fn one_graph_mixes_both_formats_and_a_module_name_is_one_package() {
    let site = Site::new();
    site.scripted("low/1", "echo toml > {{ stagedir }}/from", "");
    site.shell_easyconfig("robot/l/low/low-1", "echo easyconfig > $D/from", "");
    for version in ["1.9", "1.10", "2.0"] {
        site.shell_easyconfig(
            &format!("robot/m/mid/mid-{version}"),
            "cp $EBROOTLOW/from $D",
            "dependencies = [('low', '1')]",
        );
    }
    site.shell_easyconfig("robot/m/mid/mid-1.11-GCCcore-12.3.0", "true", CORE);
    site.write("robot/m/mid/mid-3.0.eb", "this one is broken");
    site.bundle("top/1", "dependencies = { mid = '<2', low = '1' }");
    assert_eq!(
        site.rbuild("top-1.toml --robot-paths robot --json")
            .ok()
            .column("module"),
        ["low/1", "mid/1.10", "top/1"]
    );
    assert_eq!(site.read("prefix/software/mid/1.10/from"), "toml\n");
    assert_eq!(
        site.rbuild("robot/l/low/low-1.eb --json")
            .ok()
            .column("action"),
        ["keep"]
    );
    site.rbuild("-S ^mid-1 --robot-paths robot")
        .ok()
        .says("robot/m/mid/mid-1.10.eb")
        .never_says("2.0");
}

#[test]
fn a_dependency_is_sought_from_its_parents_toolchain_down() {
    let site = Site::new();
    site.stand_in("prefix", "GCCcore/12.3.0", "");
    site.stand_in("prefix", "GCC/12.3.0", "load(\"GCCcore/12.3.0\")");
    site.stand_in("prefix", "gompi/2023a", "depends_on(\"GCC/12.3.0\")");
    let on = |name: &str, version: &str| {
        format!("toolchain = {{'name': '{name}', 'version': '{version}'}}")
    };
    site.easyconfig("both-1-GCC-12.3.0", "Bundle", &on("GCC", "12.3.0"));
    site.easyconfig("both-1-GCCcore-12.3.0", "Bundle", CORE);
    site.stand_in("prefix", "there/1-GCCcore-12.3.0", "");
    site.easyconfig("plain-1", "Bundle", "");
    site.easyconfig(
        "app-1-gompi-2023a",
        "Bundle",
        &format!(
            "{}\ndependencies = [('both', '1'), ('there', '1')]",
            on("gompi", "2023a")
        ),
    );
    let plan = site.plan("app-1-gompi-2023a.eb");
    assert!(
        ["both/1-GCC-12.3.0", "there/1-GCCcore-12.3.0"]
            .iter()
            .all(|module| plan.contains(&module.to_string())),
        "{plan:?}"
    );
    site.edit("app-1-gompi-2023a.eb", "'there'", "'plain'");
    site.rbuild("app-1-gompi-2023a.eb -D")
        .exits(2)
        .says("no recipe for plain 1")
        .says("available: plain/1");
}

#[test]
fn a_converted_recipe_keeps_its_templates_and_is_the_same_install() {
    let site = Site::with_toys();
    let files = "configured-1.0-GCCcore-12.3.0 bundled-1.0-GCCcore-12.3.0 made-1.0 ";
    site.rbuild(&files.replace(' ', ".eb ")).ok();
    site.rbuild(&format!(
        "convert --output toml {}",
        files.replace(' ', ".eb ")
    ))
    .ok();
    site.rbuild("convert --output toml made-1.0.eb")
        .exits(2)
        .says("--force");
    assert!(
        site.read("toml/made-1.0.toml")
            .contains(r#"file = "toy-{{ version }}.zip""#)
    );
    site.shell("rm *.eb *.patch*").ok();
    let converted = format!(
        "--robot-paths toml --sourcepath . {}",
        files.replace(' ', ".toml ")
    );
    let again = site
        .rbuild(&format!("{converted} --json"))
        .ok()
        .never_says("stale;");
    assert_eq!(again.column("action"), ["keep"; 4]);
    site.rbuild(&format!("{converted} --rebuild")).ok();

    let schema = jsonschema::validator_for(&site.rbuild("schema").ok().json()).unwrap();
    let everything = site
        .rbuild(&format!(
            "convert {CHECKOUT}/tests/fixtures/easyconfigs/everything-1.2.3-GCCcore-12.2.0.eb"
        ))
        .ok();
    for text in [
        site.read("toml/made-1.0.toml"),
        everything.says("# Uses each kind").stdout,
    ] {
        let tree: serde_json::Value = toml::from_str(&text).unwrap();
        schema
            .validate(&tree)
            .unwrap_or_else(|fault| panic!("{fault}"));
    }
}

#[test]
fn coverage_counts_closures_and_ranks_what_is_lacking() {
    let site = Site::new();
    site.easyconfig("ec/fine-1", "Bundle", "");
    site.easyconfig("ec/base-1", "Waf", "");
    site.easyconfig(
        "ec/rare-1",
        "OCamlPackage",
        "dependencies = [('base', '1')]",
    );
    site.easyconfig(
        "ec/user-1",
        "Bundle",
        "builddependencies = [('base', '1'), ('fine', '1')]",
    );
    site.easyconfig("ec/lost-1", "Bundle", "dependencies = [('absent', '1')]");
    site.write("ec/broken-1.eb", "name = \n");
    let counts = |coverage: &serde_json::Value| {
        ["files", "loaded", "supported", "buildable"].map(|key| coverage[key].as_u64().unwrap())
    };
    let coverage = site.rbuild("coverage ec --json").ok().json();
    assert_eq!(counts(&coverage), [6, 5, 3, 1]);
    let first = &coverage["unlocks"][0];
    assert_eq!(
        (
            &first["easyblock"],
            &first["holds_up"],
            &first["buildable_after"]
        ),
        (&"Waf".into(), &3.into(), &3.into())
    );
    site.rbuild("coverage ec")
        .ok()
        .says("ec/broken-1.eb:1")
        .says("absent 1")
        .says("the easyblock OCamlPackage");

    site.stand_in("prefix", "base/1", "");
    assert_eq!(
        counts(&site.rbuild("coverage ec --json").ok().json()),
        [6, 5, 3, 3]
    );
}
