//! How a site changes builds without forking recipes.

use super::CORE;
use crate::site::Site;

#[test]
fn overrides_change_the_recipes_that_they_select_and_their_identity() {
    let site = Site::with_toys();
    site.easyconfig("app-1.0-GCCcore-12.3.0", "ConfigureMake", &format!("{CORE}\nsources = ['toy-1.0.tar.gz']\npatches = ['says.patch']\nconfigopts = '--name=own'\ndependencies = [('absent', '1')]"));
    site.bundle("native/2", "module.env.WHOSE = 'upstream'");
    let overrides = "[[overrides]]\nname = 'app'\nversion = '>=1, <2'\ntoolchain = 'GCCcore'\nremove = ['dependencies.absent', 'patches.says.patch']\n\
        append.options.configopts = '--name={{ name }}-of-site'\nset.dependencies.native = { version = '2', toolchain = 'system' }\n\
        [[overrides]]\nname = 'nat*'\nset.module.env.WHOSE = 'site'\n\
        [[overrides]]\nname = '*'\ntoolchain = 'foss/*'\nappend.build.post-install = ['false']\n";
    site.configure(overrides);
    site.rbuild("app-1.0-GCCcore-12.3.0.eb").ok();
    assert_eq!(
        site.lmod("module load app && app-of-site && echo $WHOSE")
            .ok()
            .stdout,
        "toy says plain\nsite\n"
    );

    site.configure("");
    site.rbuild("native-2.toml")
        .ok()
        .says("has new module settings")
        .never_says("stale");
    site.configure("[[overrides]]\nname = 'app'\nset.sanity.fils = []");
    site.rbuild("app-1.0-GCCcore-12.3.0.eb")
        .exits(2)
        .says("did you mean `files`")
        .says("after the override for `app`");
    site.configure("[[overrides]]\nname = 'app'\nset.version = '3'");
    site.rbuild("native-2.toml")
        .exits(2)
        .says("config.toml:3")
        .says("cannot change `version`");
}

#[test]
fn hooks_hear_each_step_and_count_in_the_identity() {
    let site = Site::with_toys();
    let hook = format!(
        "#!/bin/sh\ncat >> {}\ntest \"$*\" != 'after install' || touch {}/by-hook\n",
        site.text("events"),
        site.text("prefix/software/made/1.0")
    );
    site.write("hook", hook);
    site.rbuild("made-1.0.eb --hooks hook")
        .exits(2)
        .says("no executable file");
    site.shell("chmod +x hook").ok();
    site.rbuild("made-1.0.eb --hooks hook").ok();
    let events: Vec<serde_json::Value> = site
        .read("events")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let heard: Vec<String> = events
        .iter()
        .map(|event| format!("{} {}", event["when"], event["step"]).replace('"', ""))
        .collect();
    let steps = [
        "unpack",
        "patch",
        "configure",
        "build",
        "test",
        "install",
        "check",
    ];
    assert_eq!(
        heard,
        steps
            .map(|step| [format!("before {step}"), format!("after {step}")])
            .concat()
    );
    assert_eq!(
        (&events[6]["module"], &events[6]["easyblock"]),
        (&"made/1.0".into(), &"eb.MakeCp".into())
    );
    assert!(
        events[6]["folder"].as_str().unwrap().ends_with("toy-1.0")
            && site.has("prefix/software/made/1.0/by-hook")
    );
    site.rbuild("made-1.0.eb --hooks hook --sanity-check-only")
        .ok()
        .never_says("stale");

    site.write(
        "hook",
        "#!/bin/sh\ntest \"$*\" != 'after check' || { echo vetoed; exit 3; }\n",
    );
    site.rbuild("made-1.0.eb --hooks hook")
        .ok()
        .says("changed since it was installed: hooks");
    site.rbuild("made-1.0.eb --hooks hook --rebuild")
        .exits(1)
        .says("the hook after the check step failed")
        .says("vetoed");
    assert!(site.has("prefix/software/made/1.0/by-hook"));
}

#[test]
fn a_site_writes_a_block_as_commands() {
    let site = Site::with_toys();
    let steps = "build = ['make NAME={{ name }}']\ntest = ['./{{ name }}']\ninstall = ['install -D -t {{ stagedir }}/bin {{ name }}']";
    site.recipe(
        "native/1",
        "Commands",
        &format!("sources = [{{ file = 'toy-1.0.tar.gz' }}]\n[options]\n{steps}"),
    );
    site.write("special-1.eb", "name = 'special'\nversion = '1'\ntoolchain = SYSTEM\nsources = ['toy-1.0.tar.gz']\nwith_magic = True");
    site.rbuild("special-1.eb")
        .exits(2)
        .says("the easyblock EB_special");
    site.configure(&format!("[[overrides]]\nname = 'special'\nremove = ['options']\nset.easyblock = 'eb.Commands'\n[overrides.set.options]\n{steps}"));
    site.rbuild("native-1.toml special-1.eb").ok();
    site.lmod("module load native special && native && special")
        .ok();
}
