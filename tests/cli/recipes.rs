use serde_json::{Value, json};

use crate::site::{CHECKOUT, Ran, Site};

/// The error for a ConfigureMake recipe whose fourth line starts `body`.
fn error_in(body: &str) -> Ran {
    let site = Site::new();
    site.recipe("toy/1.0", "ConfigureMake", body);
    site.rbuild("toy-1.0.toml -D").exits(2)
}

#[test]
fn errors_give_the_place_and_the_fix() {
    for (body, place, fix) in [
        ("descripton = 'x'", "4:1", "did you mean `description`?"),
        (
            "[options]\nconfigur = []",
            "5:1",
            "did you mean `configure`?",
        ),
        ("[options]\nconfigure = '--x'", "5:13", "write a list"),
        (
            "[variants.a.options]\nbuild = ['x', 3]",
            "5:15",
            "put the value in quotes",
        ),
        (
            "[variants.a]\nversion = '2'",
            "5:1",
            "unknown key `version`",
        ),
        (
            "[build_dependencies]",
            "4:2",
            "did you mean `build-dependencies`?",
        ),
        ("[dependencies]\nzlib = '~1'", "5:8", "\">=2.1, <3\""),
        (
            "[dependencies]\nzlib = { verison = '1' }",
            "5:10",
            "did you mean `version`?",
        ),
        (
            "[dependencies]\nzlib = 1.3",
            "5:8",
            "put the value in quotes",
        ),
        (
            "homepage = '{{ verison }}'",
            "4:12",
            "did you mean `version`?",
        ),
        (
            "homepage = '{{ installdir }}'",
            "4:12",
            "unknown template variable `installdir`",
        ),
        ("homepage = '{{ name'", "4:12", "{% raw %}"),
        ("options.build = ['{{ root.zlib }}']", "4:18", "zlib"),
        (
            "[[sources]]\nurl = 'https://example.org/a.tgz'",
            "4:1",
            "needs its `sha256`",
        ),
        (
            "[[sources]]\nfile = 'a'\nsha256 = 'abc'",
            "6:10",
            "all 64 hexadecimal digits",
        ),
        ("versionsuffix = '/../../x'", "4:17", "is not a suffix"),
        ("sanity.files = ['../x']", "4:17", "without `..`"),
        (
            "module.env = { 'A B' = 'x' }",
            "4:",
            "is not a variable name",
        ),
        ("description = \"a\\u0000b\"", "4:15", "NUL"),
        (
            "toolchain = { name = 'GCC' }",
            "4:13",
            "the key `version` is missing",
        ),
        ("description =\u{a0}'x'", "4:", "U+00A0"),
        ("description = 'open", "4:", "expected `'`"),
    ] {
        error_in(body)
            .says(&format!("toy-1.0.toml:{place}"))
            .says(fix);
    }
}

#[test]
fn misspelt_names_get_the_nearest_match() {
    let site = Site::new();
    site.recipe("toy/1.0", "configuremake", "");
    site.rbuild("toy-1.0.toml")
        .exits(2)
        .says("toy-1.0.toml:3:13")
        .says("did you mean `ConfigureMake`?");
    site.rbuild("openmpi-5.0.10.toml")
        .exits(2)
        .says("did you mean `OpenMPI-5.0.10.toml`?");
    site.rbuild("OpenMPI-5.0.10.toml --variant rcom")
        .exits(2)
        .says("did you mean `rocm`?");
    site.rbuild("zlib-1.3.toml hwloc.toml")
        .exits(2)
        .says("`zlib-1.3.1.toml`")
        .says("no recipe `hwloc.toml`");
}

#[test]
fn a_file_saved_on_windows_is_the_same_recipe() {
    let site = Site::new();
    let sum = "ab".repeat(32);
    site.bundle(
        "toy/1.0",
        &format!("description = '''a\nb'''\n\n[[sources]]\nfile = 'x'\nsha256 = '{sum}'"),
    );
    let clean = site.rbuild("show --json toy-1.0.toml").ok().json();
    let typed = site
        .read("toy-1.0.toml")
        .replace('\n', "\r\n")
        .replace(&sum, &sum.to_uppercase());
    site.write("toy-1.0.toml", format!("\u{feff}\r\n{typed}"));
    assert_eq!(site.rbuild("show --json toy-1.0.toml").ok().json(), clean);

    site.write("toy-1.0.toml", b"\xff\xfen\0a\0");
    site.rbuild("toy-1.0.toml")
        .exits(2)
        .says("save the file as UTF-8");
}

#[test]
fn limits_are_refused_by_name() {
    error_in(&"# padding\n".repeat(110_000)).says("limit of 1 MiB");
    error_in(&format!(
        "options.build = {}{}",
        "[".repeat(5000),
        "]".repeat(5000)
    ))
    .says("recurs");
}

#[test]
fn a_variant_is_laid_over_the_recipe() {
    let site = Site::new();
    site.bundle("lib/1.0", "[variants.fast]");
    site.bundle("lib/2.0", "[variants.fast]");
    site.recipe(
        "toy/1.2.3",
        "ConfigureMake",
        "dependencies.lib = '1.0'
         options.configure = ['{{ version_major_minor }}{{ versionsuffix }}', '${#x}']
         [variants.gpu]
         versionsuffix = '-GPU'
         dependencies.lib = { features = ['fast'] }
         options.configure = ['{{ variant }} in {{ installdir }}']",
    );
    let shown = site
        .rbuild("show toy-1.2.3.toml --variant gpu --json")
        .ok()
        .json();
    assert_eq!(shown["module"], "toy/1.2.3-GPU");
    assert_eq!(shown["dependencies"], json!(["lib/1.0-fast"]));
    assert_eq!(
        shown["options"]["configure"],
        json!(["1.2-GPU", "${#x}", "gpu in <installdir>"])
    );
    assert_eq!(
        shown["toolchain"],
        json!({ "name": "system", "version": "system" })
    );
    site.rbuild("show toy-1.2.3.toml")
        .ok()
        .says("lib/1.0\n")
        .says(r#"configure = ["1.2","${#x}"]"#);
}

#[test]
fn lookup_goes_beside_then_here_then_robot_then_built_in() {
    let site = Site::new();
    site.bundle("app/1", "dependencies.zlib = '1.3.1'");
    site.shell("mkdir -p near robot/z/zlib && mv app-1.toml near")
        .ok();
    let zlib_from = || {
        site.rbuild("near/app-1.toml -D --json -r=robot")
            .ok()
            .package("zlib/1.3.1")["recipe"]
            .clone()
    };
    assert_eq!(zlib_from(), "zlib-1.3.1.toml (built in)");
    site.bundle("zlib/1.3.1", "");
    site.shell("mv zlib-1.3.1.toml robot/z/zlib").ok();
    assert_eq!(zlib_from(), site.text("robot/z/zlib/zlib-1.3.1.toml"));
    site.bundle("zlib/1.3.1", "");
    assert_eq!(zlib_from(), "zlib-1.3.1.toml");
    site.shell("cp zlib-1.3.1.toml near/any-name.toml").ok();
    assert_eq!(zlib_from(), "near/any-name.toml");
}

/// The catalog finds the built-in recipe of a module by that.
#[test]
fn each_built_in_recipe_is_named_for_its_module() {
    let files = glob::glob(&format!("{CHECKOUT}/easyconfigs/*.toml")).unwrap();
    let site = Site::new();
    let shown = Ran::of(site.rbuild_command("show --json").args(files.flatten())).ok();
    assert!(shown.stdout.lines().count() > 50);
    for line in shown.stdout.lines() {
        let recipe: Value = serde_json::from_str(line).unwrap();
        let [file, name, version, module] =
            ["file", "name", "version", "module"].map(|key| recipe[key].as_str().unwrap());
        assert_eq!(file, format!("{name}-{version}.toml"));
        assert!(module.starts_with(&format!("{name}/{version}")), "{file}");
    }
}

#[test]
fn a_broken_recipe_matters_only_when_it_is_needed() {
    let site = Site::new();
    site.write("Cargo.toml", "[package]\nname = 'x'");
    site.bundle("lib/1.0", "");
    site.bundle("lib/2.0", "oops");
    site.bundle("app/1", "dependencies.lib = '1.0'");
    site.bundle("app/2", "dependencies.lib = '2.0'");
    assert_eq!(site.plan("app-1.toml"), ["lib/1.0", "app/1"]);
    site.rbuild("app-2.toml -D")
        .exits(2)
        .says("lib-2.0.toml:4:");
    site.rbuild("-S ^(lib-1|cargo)")
        .ok()
        .says("lib-1.0.toml")
        .never_says("Cargo");
}

#[test]
fn the_published_schema_is_current_and_judges_recipes() {
    let schema = Site::new().rbuild("schema").ok();
    let published = std::fs::read_to_string(format!("{CHECKOUT}/docs/recipe.schema.json")).unwrap();
    assert!(
        schema.stdout == published,
        "run: rbuild schema > docs/recipe.schema.json"
    );

    let validator = jsonschema::validator_for(&schema.json()).unwrap();
    let recipes: Vec<_> = glob::glob(&format!("{CHECKOUT}/easyconfigs/*.toml"))
        .unwrap()
        .flatten()
        .collect();
    assert!(recipes.len() > 10);
    for path in recipes {
        let mut recipe: Value = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        validator
            .validate(&recipe)
            .unwrap_or_else(|cause| panic!("{path:?}: {cause}"));
        // Only the file that names the block tells which options there are.
        if recipe.get("easyblock").is_none() {
            continue;
        }
        recipe["options"] = json!({ "configur": [] });
        assert!(
            !validator.is_valid(&recipe),
            "{path:?} takes a misspelt option"
        );
    }
}

#[test]
fn the_custom_easyblock_example_builds_its_recipe() {
    // `cargo test` builds the examples beside the program.
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_rbuild"))
        .with_file_name("examples/custom-easyblock");
    let site = Site::new();
    let recipe = format!("{CHECKOUT}/examples/custom-easyblock/greet-1.0.toml");
    Ran::of(site.command(example).arg(&recipe)).ok();
    assert_eq!(
        site.lmod("module load greet && greet").ok().stdout,
        "Hello from greet 1.0\n"
    );
    site.rbuild(&recipe)
        .exits(2)
        .says("there is no easyblock `Scripts`");
}
