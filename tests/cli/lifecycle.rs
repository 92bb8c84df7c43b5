use serde_json::json;

use crate::server::{Reply, Server};
use crate::site::Site;

fn stack() -> Site {
    let site = Site::new();
    site.library("net/1", "net", "lib", "");
    site.bundle("tool/1", "");
    site.program(
        "app/1",
        "net",
        "$(LDFLAGS)",
        "dependencies.net = '1'\nbuild-dependencies.tool = '1'",
    );
    site.bundle("top/1", "dependencies.app = '1'");
    site.rbuild("top-1.toml").ok();
    site
}

fn states(site: &Site) -> String {
    let installs = site.rbuild("list --json").ok().json()["installs"]
        .as_array()
        .unwrap()
        .clone();
    installs
        .iter()
        .map(|row| format!("{}:{}", row["module"], row["state"]).replace('"', ""))
        .collect::<Vec<_>>()
        .join(" ")
}

fn snapshot(site: &Site) -> String {
    site.shell("find prefix -printf '%p %s %T@\\n' | sort")
        .ok()
        .stdout
}

#[test]
fn list_and_the_warnings_say_what_is_stale_and_what_depends_on_it() {
    let site = stack();
    assert_eq!(states(&site), "app/1:ok net/1:ok tool/1:ok top/1:ok");
    let size = std::fs::metadata(site.path("prefix/software/app/1/bin/app"))
        .unwrap()
        .len();
    assert_eq!(
        site.rbuild("list APP --json").ok().json()["installs"][0]["bytes"],
        size
    );

    site.edit("net-1.toml", "sources", "build.env.CFLAGS = '-O3'\nsources");
    site.rbuild("top-1.toml")
        .ok()
        .says("changed since it was installed: build settings")
        .says("these depend on net/1: app/1, top/1");
    assert_eq!(states(&site), "app/1:ok net/1:stale tool/1:ok top/1:ok");
    site.rbuild("net-1.toml --rebuild")
        .ok()
        .says("these depend on net/1");
    site.shell("rm *.toml").ok();
    site.rbuild("list")
        .ok()
        .says("stale        changed: dependency net");

    site.shell("mkdir other; printf '#!/bin/sh\\necho 99.1' > other/gcc; chmod +x other/gcc")
        .ok();
    site.rbuild("list tool --system-path other")
        .ok()
        .says("changed: compiler");

    site.shell("rm -r prefix/software/net; echo '{' > prefix/software/tool/1/.rbuild/receipt.json")
        .ok();
    assert_eq!(
        states(&site),
        "app/1:broken tool/1:unreadable top/1:unknown"
    );
    site.rbuild("verify app")
        .exits(1)
        .says("files.dependencies: net/1 is gone");
}

#[test]
fn checks_notice_changed_missing_and_added_files_and_not_normal_use() {
    let site = Site::new();
    let files = [
        ("lib/a.py", "x = 1"),
        ("edited", ""),
        ("lost", ""),
        ("program", ""),
        ("var/state", ""),
    ];
    site.package("toy/1", "Tarball", &files, "sanity.volatile = ['var/*']");
    site.rbuild("toy-1.toml").ok();
    site.shell("cd prefix/software/toy/1; echo x > var/state; touch var/new lost; cd lib; python3 -c 'import a'; ls __pycache__").ok();
    site.rbuild("verify toy").ok();
    site.shell(
        "cd prefix/software/toy/1; echo x > edited; rm lost; chmod -x program; touch lib/b.py",
    )
    .ok();
    let detail = site
        .rbuild("toy-1.toml --sanity-check-only --json")
        .exits(1)
        .detail("files.manifest");
    assert_eq!(
        detail,
        "changed: edited\nmissing: lost\nchanged: program\nadded: lib/b.py"
    );
}

#[test]
fn uninstall_names_dependents_and_spares_other_peoples_files() {
    let site = stack();
    site.write("prefix/software/app/1/bin/licence", "mine");
    site.write("prefix/software/alien/1/file", "theirs");
    let before = snapshot(&site);
    site.rbuild("uninstall net")
        .exits(2)
        .says("net/1 is needed by app/1, top/1");
    site.rbuild("uninstall alien/1")
        .exits(2)
        .says("alien/1 has no receipt and no module");
    let planned = site.rbuild("uninstall net --dependents -D").ok();
    assert_eq!(
        planned.stdout,
        "would uninstall top/1\nwould uninstall app/1\nwould uninstall net/1\n"
    );
    assert_eq!(snapshot(&site), before);

    site.rbuild("uninstall net --dependents")
        .ok()
        .says("has files that rbuild did not install");
    site.rbuild("clean --all").ok();
    assert_eq!(
        site.shell("find prefix -type f -o -type l | sort | xargs cat")
            .stdout,
        "theirsmine"
    );
    site.rbuild("top-1.toml").ok();
}

#[test]
fn rollback_goes_back_and_forth_and_a_running_program_keeps_running() {
    let site = Site::new();
    let toy = |word: &str| {
        let script = format!(
            "#!/bin/sh\ntest -z \"$1\" || {{ touch running; {}; }}\necho {word}",
            site.gate("go")
        );
        site.package(
            "toy/1",
            "Tarball",
            &[("bin/word", &script)],
            &format!("module.env.WORD = '{word}'"),
        );
        site.rbuild("toy-1.toml --rebuild").ok();
    };
    let seen = || site.lmod("module load toy; echo $WORD $(word)").ok().stdout;
    toy("old");
    site.rbuild("rollback toy")
        .exits(2)
        .says("no previous install");
    let job = site
        .command(site.path("prefix/software/toy/1/bin/word"))
        .arg("wait")
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    site.wait_for("running");
    toy("new");
    site.rbuild("rollback toy -D")
        .ok()
        .says("would rollback toy/1 to the install of");
    assert_eq!(seen(), "new new\n");
    site.rbuild("rollback toy").ok();
    assert_eq!(seen(), "old old\n");
    site.rbuild("rollback toy").ok();
    assert_eq!(seen(), "new new\n");

    site.shell("chmod -x prefix/software/toy/.1.previous/bin/word")
        .ok();
    site.rbuild("rollback toy")
        .exits(1)
        .says("changed: bin/word");
    site.rbuild("clean --generations")
        .ok()
        .says("removed generation toy/1");
    site.write("go", "");
    assert_eq!(job.wait_with_output().unwrap().stdout, b"old\n");
}

#[test]
fn files_that_cannot_be_removed_yet_are_left_for_clean() {
    let site = Site::new();
    site.package("toy/1", "Tarball", &[("busy", "x")], "");
    site.rbuild("toy-1.toml").ok();
    // A mount point cannot be unlinked, much like a file that an NFS client has open.
    let script = format!(
        "mount --bind src/toy-1/busy prefix/software/toy/1/busy; {} uninstall toy",
        crate::mpi_site::RBUILD
    );
    site.shell(&format!("unshare -rm sh -c '{script}'"))
        .ok()
        .says("still in use");
    assert!(!site.has_module("toy/1") && !site.has("prefix/software/toy/1"));
    site.rbuild("clean").ok().says("removed leftovers toy/1");
    assert_eq!(site.shell("ls -A prefix/software/toy").stdout, "");
}

#[test]
fn clean_takes_only_what_was_selected_and_only_what_rbuild_made() {
    let site = stack();
    let server = Server::start(|_, _| Reply::Body(b"data".to_vec()));
    site.write("prefix/sources/b/bad/mine.txt", "data");
    site.write("prefix/build/bad/notes/mine.txt", "");
    let source = format!(
        "[[sources]]\nurl = '{}/got.txt'\nsha256 = '{}'",
        server.url,
        site.sha256("prefix/sources/b/bad/mine.txt")
    );
    site.scripted("bad/1", "false", &source);
    site.rbuild("bad-1.toml").exits(1);
    site.rbuild("app-1.toml --rebuild").ok();
    site.rbuild("uninstall top").ok();

    let cleaned = |args: &str| {
        let changes = site.rbuild(&format!("clean --json {args}")).ok().json()["changes"]
            .as_array()
            .unwrap()
            .clone();
        json!(
            changes
                .iter()
                .map(|change| [change["kind"].clone(), change["name"].clone()])
                .collect::<Vec<_>>()
        )
    };
    let before = snapshot(&site);
    assert_eq!(cleaned("--all -D").as_array().unwrap().len(), 4);
    assert_eq!(snapshot(&site), before);
    assert_eq!(cleaned(""), json!([["build", "bad/1"]]));
    assert_eq!(
        cleaned("--generations --unused"),
        json!([["generation", "app/1"], ["unused", "tool/1"]])
    );
    assert_eq!(
        cleaned("--downloads"),
        json!([["download", site.text("prefix/sources/b/bad/got.txt")]])
    );
    assert!(
        site.has("prefix/sources/b/bad/mine.txt") && site.has("prefix/build/bad/notes/mine.txt")
    );
    site.rbuild("verify app").ok();
}
