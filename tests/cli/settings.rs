use crate::site::{Ran, Site};

#[test]
fn flags_beat_variables_beat_the_user_beats_the_site() {
    let site = Site::new();
    site.bundle("toy/1", "");
    site.write("etc/site.toml", "prefix = 'of-site'");
    let prefix = |args: &str, variables: &[(&str, &str)]| {
        let mut command = site.rbuild_command(&format!("toy-1.toml -D --json {args}"));
        Ran::of(
            command
                .env_remove("RBUILD_PREFIX")
                .envs(variables.iter().copied()),
        )
        .ok()
        .column("prefix")
    };
    let under = |folder: &str| [site.text(&format!("{folder}/software/toy/1"))];
    let all = [
        ("RBUILD_SITE_CONFIG", "etc/site.toml"),
        ("RBUILD_PREFIX", "of-variable"),
    ];

    assert_eq!(prefix("", &[]), under("home/.local/share/rbuild"));
    assert_eq!(prefix("", &all[..1]), under("etc/of-site"));
    site.configure("\u{feff}prefix = '~/of-user'\r\n");
    assert_eq!(prefix("", &all[..1]), under("home/of-user"));
    assert_eq!(prefix("", &all), under("of-variable"));
    assert_eq!(prefix("--prefix a/../of-flag/", &all), under("of-flag"));
    assert_eq!(
        prefix("--prefix of-flag --installpath own", &all),
        under("own")
    );
}

#[test]
fn wrong_settings_end_with_status_2_and_one_json_document() {
    let site = Site::new();
    site.bundle("toy/1", "");
    for args in [
        "--parallel 0",
        "--no-such-flag",
        "--robot-paths toy-1.toml",
        "--prefix a,b",
    ] {
        let ran = site.rbuild(&format!("toy-1.toml --json {args}")).exits(2);
        assert_eq!(ran.json()["format"], 1);
        assert!(ran.json()["error"]["message"].is_string());
    }
    assert!(!site.has("prefix") && !site.has("a,b"));
    site.configure("\nparalel = 2");
    let ran = site
        .rbuild("toy-1.toml --json")
        .exits(2)
        .says("did you mean `parallel`?");
    assert_eq!(ran.json()["error"]["location"]["line"], 2);
}

#[test]
fn an_external_by_prefix_is_linked_against_and_never_built() {
    let site = Site::new();
    site.shell("mkdir -p opt/lib; echo 'char *net() { return \"vendor\"; }' | gcc -shared -fPIC -xc - -o opt/lib/libnet.so").ok();
    site.configure(&format!(
        "[externals.vendor]\nversion = '8'\nprovides = ['net']\nprefix = '{}'",
        site.text("opt")
    ));
    site.library("net/9", "net", "lib", "");
    site.program("app/1", "net", "$(LDFLAGS)", "dependencies.net = '>=8'");
    assert_eq!(
        site.rbuild("app-1.toml --json").ok().column("action"),
        ["external", "build"]
    );
    assert_eq!(
        site.shell("prefix/software/app/1/bin/app").ok().stdout,
        "vendor\n"
    );

    site.configure("");
    site.rbuild("app-1.toml --sanity-check-only").ok();
}

#[test]
fn a_sites_module_is_loaded_for_the_build_and_by_the_module() {
    let site = Site::new();
    site.shell("mkdir -p opt/lib; echo 'char *net() { return \"site\"; }' | gcc -shared -fPIC -xc - -o opt/lib/libnet.so").ok();
    let module = format!(
        "prepend_path('LD_LIBRARY_PATH', '{}')\nsetenv('NET_MODE', 'fast')",
        site.text("opt/lib")
    );
    site.write("site/net/8.1.lua", module);
    site.configure("[externals.net]\nmodule = 'net/8.1'");
    site.program(
        "app/1",
        "net",
        "$(LDFLAGS)",
        "dependencies.net = '8.1'\nsanity.commands = ['test $NET_MODE = fast']",
    );

    site.rbuild("app-1.toml")
        .exits(1)
        .says("cannot load the site's module net/8.1");
    Ran::of(
        site.rbuild_command("app-1.toml")
            .env("MODULEPATH", site.path("site")),
    )
    .ok();
    assert_eq!(
        site.lmod("module use site; module load app && app && echo $NET_MODE")
            .ok()
            .stdout,
        "site\nfast\n"
    );
}
