//! The binary cache.

use serde_json::Value;

use crate::cluster::{Cluster, profile};
use crate::server::{Reply, Server};
use crate::site::Site;

const LONG: &str = "a/much/longer/path/than/the/first";

/// `app/1` on `lib/1`, built in `prefix` with `tool/1`, and pushed to `cache`.
fn filled(rest_of_app: &str) -> Site {
    let site = Site::new();
    let key = site.rbuild("cache keygen key").ok().stdout;
    site.configure(&format!(
        "signing-key = '{}'\ntrusted-keys = ['{}']",
        site.text("key"),
        key.trim()
    ));
    site.bundle("tool/1", "");
    site.library("lib/1", "low", "lib", "");
    let extras = "build.post-install = ['echo {{ root.lib }} > {{ stagedir }}/text', 'ln -s {{ installdir }}/text {{ stagedir }}/link']";
    site.program("app/1", "low", "$(LDFLAGS)", &format!("dependencies.lib = '1'\nbuild-dependencies.tool = '1'\nsanity.commands = ['app']\n{extras}\n{rest_of_app}"));
    site.rbuild("app-1.toml").ok();
    site.rbuild("cache push app --to cache")
        .ok()
        .says("lib/1: pushed")
        .never_says("tool");
    site
}

/// The files of app's entry: the signed one, and its archive.
fn entry_of_app(site: &Site) -> (String, String) {
    let file = site
        .shell("grep -l app-1.tar.gz cache/*.json")
        .ok()
        .stdout
        .trim()
        .to_owned();
    let envelope: Value = serde_json::from_str(&site.read(&file)).unwrap();
    let entry: Value = serde_json::from_str(envelope["entry"].as_str().unwrap()).unwrap();
    (
        file,
        format!("cache/{}.tar.zst", entry["archive"].as_str().unwrap()),
    )
}

#[test]
fn a_restore_works_in_any_tree_with_the_first_one_gone() {
    let site = filled("");
    site.rbuild("cache push --to cache")
        .ok()
        .says("app/1: already there");
    site.shell("rm -r prefix *.tar.gz").ok();
    let folder = site.path("cache");
    let server = Server::start(move |path, _| {
        std::fs::read(folder.join(&path[1..])).map_or(Reply::Status(404), Reply::Body)
    });
    for (tree, cache) in [("p", &*server.url), (LONG, "cache"), ("prefix", "cache")] {
        let restored = site
            .rbuild(&format!(
                "app-1.toml --prefix {tree} --binary-caches {cache} --json"
            ))
            .ok();
        assert_eq!(restored.column("action"), ["restore", "restore"]);
        assert!(
            restored
                .checks("app/1", "pass")
                .contains(&"command.app".into())
        );
        let used = site
            .shell(&format!(
                "{tree}/software/app/1/bin/app && cat {tree}/software/app/1/link"
            ))
            .ok();
        assert_eq!(
            used.stdout,
            format!("lib/1\n{}\n", site.text(&format!("{tree}/software/lib/1")))
        );
        site.rbuild(&format!("app-1.toml --prefix {tree} --sanity-check-only"))
            .ok()
            .never_says("stale");
        site.shell(&format!("rm -r {tree}")).ok();
    }
}

#[test]
fn a_path_in_a_binary_is_padded_or_vouched_for_or_built_anew() {
    let site = filled("");
    let source = "#include <stdio.h>\n#include <stdlib.h>\nint main() { char *to = getenv(\"HOME_OF_TOY\"); puts(realpath(to ? to : HERE, 0)); }";
    let toy = |rest: &str| {
        site.made(
            "toy/1",
            &[("toy.c", source)],
            "$(CC) -g -DHERE='\"$(PREFIX)\"' toy.c -o toy",
            "install -D -t $(D)/bin toy",
            rest,
        )
    };
    toy("");
    site.rbuild("toy-1.toml").ok();
    site.rbuild("cache push toy --to cache").ok();
    site.shell("rm -r prefix").ok();
    let works_in = |tree: &str| {
        site.lmod(&format!(
            "module use {tree}/modules/all; module load toy && toy"
        ))
        .ok()
        .says(&site.text(&format!("{tree}/software/toy/1\n")))
    };

    site.rbuild("cache restore toy-1.toml --from cache --prefix p")
        .ok();
    works_in("p");
    site.rbuild(&format!(
        "cache restore toy-1.toml --from cache --prefix {LONG}"
    ))
    .exits(1)
    .says("cannot be written into these binary files\n  bin/toy");
    assert_eq!(
        site.rbuild(&format!(
            "toy-1.toml --binary-caches cache --prefix {LONG} --json"
        ))
        .ok()
        .column("action"),
        ["build"]
    );
    works_in(LONG);

    site.edit(
        "toy-1.toml",
        "sources",
        "relocation = { harmless = ['bin/*'], prefix-variables = ['HOME_OF_TOY'] }\nsources",
    );
    site.rbuild(&format!(
        "cache restore toy-1.toml --from cache --prefix {LONG}2"
    ))
    .ok();
    site.rbuild(&format!("toy-1.toml --module-only --prefix {LONG}2"))
        .ok();
    works_in(&format!("{LONG}2"));
}

#[test]
fn an_unsigned_altered_or_foreign_entry_is_refused_and_built() {
    let site = filled("");
    let (entry, archive) = entry_of_app(&site);
    let other = site
        .shell(&format!("ls cache/*.json | grep -v {entry}"))
        .ok()
        .stdout;
    let rbuild = env!("CARGO_BIN_EXE_rbuild");
    let push = format!("{rbuild} cache push app --to cache --force");
    site.shell("cp -r cache whole").ok();
    for (damage, message) in [
        (format!("sed -i /signature/d {entry}"), "it is not signed"),
        (
            format!("sed -i s/app-1.tar.gz/app-2.tar.gz/ {entry}"),
            "altered after it was signed",
        ),
        (
            format!("cp {} {entry}", other.trim()),
            "that of another build, of lib/1",
        ),
        (format!("echo '<html>' > {entry}"), "it is damaged"),
        (
            format!(
                "printf x | dd of={archive} bs=1 seek=99 conv=notrunc; printf y | dd of={archive} bs=1 seek=100 conv=notrunc"
            ),
            "is not unpacked",
        ),
        (format!("echo more >> {archive}"), "more than the"),
        (format!("rm {archive}"), "the cache has lost"),
        (
            format!(
                "{rbuild} cache keygen other; {rbuild} cache push app --to foreign --signing-key other; cp foreign/$(basename {entry}) cache"
            ),
            "not in `trusted-keys`",
        ),
        (
            format!(
                r#"sed -i 's/^  "cpu": .*/  "cpu": "power10le",/' prefix/software/app/1/.rbuild/receipt.json; {push}"#
            ),
            "built for power10le",
        ),
    ] {
        site.shell(&format!("rm -rf cache new; cp -r whole cache; {damage}"))
            .ok();
        site.rbuild("cache restore app-1.toml --from cache --prefix new")
            .exits(1)
            .says(message);
        assert!(!site.has("new/software/app/1"));
        site.shell("rm -rf new").ok();
        let built = site
            .rbuild("app-1.toml --binary-caches cache --prefix new --json")
            .ok()
            .says(message);
        assert_eq!(
            ["lib/1", "tool/1", "app/1"].map(|module| built.package(module)["action"].clone()),
            ["restore", "build", "build"],
            "{damage}"
        );
    }
}

#[test]
fn a_changed_install_is_not_pushed_and_a_failed_check_is_not_published() {
    let site = filled("");
    site.write("prefix/software/app/1/text", "changed");
    site.rbuild("cache push app --to cache --force")
        .exits(1)
        .says("changed: text");
    site.rbuild("cache keygen key").exits(1).says("exists");

    site.edit("app-1.toml", "['app']", "['false']");
    site.rbuild("cache restore app-1.toml --from cache --prefix new")
        .exits(1)
        .says("command.false");
    assert!(
        site.has("new/modules/all/lib/1.lua")
            && !site.has("new/modules/all/app")
            && !site.has("new/software/app/1")
    );
    site.rbuild("lib-1.toml --binary-caches absent --prefix other")
        .ok()
        .says("no such folder");
}

#[test]
fn what_cannot_be_restored_is_built_in_jobs() {
    let site = filled("");
    let keys = site.read("home/.config/rbuild/config.toml");
    let cluster = Cluster::start(site, "slurm");
    cluster.configure(&format!("{keys}\n{}", profile(&cluster, "slurm", "")));
    cluster
        .rbuild("app-1.toml --host-group cpu --prefix first")
        .ok();
    cluster
        .rbuild("cache push --host-group cpu --prefix first --to login/cache")
        .ok();
    // Only a build of its own passes this.
    cluster.edit(
        "app-1.toml",
        "['app']",
        "['grep -q /scratch/ $EBROOTAPP/.rbuild/build.log']",
    );
    cluster
        .login(
            "rbuild app-1.toml --host-group cpu --job --binary-caches login/cache; rbuild job wait",
        )
        .ok();
    cluster.login("rbuild job log lib").ok().says("restored in");
    cluster
        .login("rbuild job log app")
        .ok()
        .says("cannot be restored, and is built instead");
}

#[test]
fn an_entry_from_other_bytes_of_a_source_without_a_checksum_is_not_restored() {
    let site = filled("");
    let head =
        "easyblock = 'Binary'\nname = 'toy'\nversion = '1'\ntoolchain = SYSTEM\nsources = ['data']";
    site.write(
        "toy-1.eb",
        format!("{head}\nsanity_check_paths = {{'files': ['data'], 'dirs': []}}"),
    );
    site.write("data", "old");
    site.rbuild("toy-1.eb").ok();
    site.rbuild("cache push toy --to cache").ok();
    let action = || {
        site.rbuild("toy-1.eb --prefix other --binary-caches cache -D --json")
            .ok()
            .column("action")
    };
    assert_eq!(action(), ["restore"]);
    site.write("data", "fixed");
    assert_eq!(action(), ["build"]);
}

#[test]
fn a_restore_keeps_hard_links_and_never_rewrites_a_file_with_checksums_of_its_own() {
    let site = filled("");
    let note = "cd {{ stagedir }}; echo {{ installdir }}/ > one";
    site.scripted("linked/1", &format!("{note}; ln one two"), "");
    site.scripted("zipped/1", &format!("{note}; zip -0 data.zip one"), "");
    site.rbuild("linked-1.toml zipped-1.toml").ok();
    site.rbuild("cache push --to cache").ok();
    let restored = site
        .rbuild("linked-1.toml zipped-1.toml --prefix p --binary-caches cache --json")
        .ok();
    assert_eq!(
        restored.says("data.zip").column("action"),
        ["restore", "build"]
    );
    site.shell("cd p/software; test linked/1/one -ef linked/1/two && unzip -t zipped/1/data.zip")
        .ok();
    assert_eq!(
        site.read("p/software/linked/1/two"),
        site.text("p/software/linked/1") + "/\n"
    );
}

#[test]
fn rebuilds_and_what_names_their_paths_are_restored_in_another_tree() {
    let site = filled("");
    site.scripted(
        "base/1",
        "cd {{ installdir }}; echo found > word; echo $PWD > path",
        "",
    );
    let script =
        "cd {{ installdir }}; ln -s $(cat $EBROOTBASE/path)/word theirs; ln -s $PWD/theirs own";
    site.scripted(
        "top/1",
        script,
        "dependencies.base = '1'\nsanity.commands = ['cat $EBROOTTOP/own']",
    );
    for args in [
        "top-1.toml",
        "base-1.toml --rebuild",
        "top-1.toml --rebuild",
        "cache push top --to cache",
    ] {
        site.rbuild(args).ok();
    }
    site.shell("rm -r prefix").ok();
    let restored = site
        .rbuild("top-1.toml --prefix p --binary-caches cache --json")
        .ok();
    assert_eq!(restored.column("action"), ["restore", "restore"]);
    site.shell("readlink p/software/top/1/{own,theirs} | grep -c .rb-")
        .ok()
        .says("2");
    assert_eq!(site.read("p/software/top/1/own"), "found\n");
}
