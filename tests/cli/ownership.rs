//! rbuild deletes only what it has written, and keeps its trees fit for all who share them.

use std::process::Stdio;

use crate::mpi_site::RBUILD;
use crate::site::{Ran, Site};

fn kept_texts(site: &Site) -> String {
    site.shell("grep -rho 'MY-[a-z]*' prefix | sort | xargs")
        .stdout
        .trim()
        .into()
}

#[test]
fn a_sites_files_of_any_name_outlive_the_install() {
    let site = Site::new();
    site.scripted("toy/1", "echo > {{ installdir }}/code.py", "");
    site.rbuild("toy").ok();
    site.shell(
        "cd prefix/software/toy; mkdir .1.rb-backup 1/__pycache__; echo MY-folder > .1.rb-backup/file; cd 1
         echo MY-model > model.pyc; echo MY-notes > .nfs-notes; echo MY-record > .rbuild/notes; echo '# MY-recipe' >> .rbuild/toy-1.toml
         echo > __pycache__/code.cpython-311.pyc",
    )
    .ok();
    site.rbuild("uninstall toy").ok().says(".1.kept-");
    site.rbuild("clean --all").ok();
    assert_eq!(
        kept_texts(&site),
        "MY-folder MY-model MY-notes MY-recipe MY-record"
    );
    site.shell("find prefix -name 'code.*' | grep .").exits(1);
}

#[test]
fn what_was_added_after_a_kill_is_set_aside_and_what_the_build_wrote_goes() {
    let site = Site::new();
    let script = format!(
        "echo built > {{{{ installdir }}}}/half; echo built > half; touch {}; sleep 100",
        site.text("there")
    );
    site.scripted("toy/1", &script, "");
    let mut run = site
        .rbuild_command("toy")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    site.wait_for("there");
    run.kill().and_then(|()| run.wait()).unwrap();
    site.wait_for("prefix/software/toy/.1.work/killed");
    site.shell("sleep 0.1; echo MY-licence > prefix/software/toy/1/licence; echo MY-edit > $(dirname $(find prefix/build -name half))/edit").ok();
    site.rbuild("clean").ok().says(".1.kept-");
    assert_eq!(kept_texts(&site), "MY-edit MY-licence");
    site.shell("find prefix -name half | grep .").exits(1);
}

#[test]
fn edits_in_a_failed_build_outlive_a_new_recipe_and_fresh() {
    for again in ["toy --fresh", "toy --optarch=-DOTHER", "clean"] {
        let site = Site::new();
        site.made("toy/1", &[("main.c", "")], "false", "true", "");
        site.rbuild("toy").exits(1);
        site.shell("sleep 0.05; echo MY-edit > $(find prefix/build -name main.c)")
            .ok();
        site.rbuild(again).says(".kept-");
        assert_eq!(kept_texts(&site), "MY-edit", "{again}");
    }
}

#[test]
fn a_lock_of_easybuilds_stops_every_change() {
    let site = Site::new();
    site.bundle("toy/1", "");
    site.rbuild("toy").ok();
    let lock = format!(
        "prefix/software/.locks/{}.lock",
        site.text("prefix/software/toy/1").replace('/', "_")
    );
    site.shell(&format!("mkdir {lock}")).ok();
    for command in ["toy --rebuild", "uninstall toy"] {
        site.rbuild(command)
            .exits(1)
            .says("EasyBuild has locked toy/1");
    }
    site.shell(&format!("rmdir {lock}")).ok();
    // EasyBuild asks only whether something is there.
    site.scripted("toy/1", &format!("test -e {}", site.text(&lock)), "");
    site.rbuild("toy --rebuild").ok();
    assert!(!site.path(&lock).is_symlink());
}

#[test]
fn an_inherited_access_list_survives_and_opens_no_secret() {
    let site = Site::new();
    site.shell("mkdir prefix; setfacl -m d:u:2001:rwx,d:u:2002:rx prefix")
        .ok();
    let script = "install -D -m 755 /bin/true {{ installdir }}/bin/toy; echo > text; mv text {{ installdir }}";
    site.scripted(
        "toy/1",
        script,
        "build.env.DATA = 'https://me:hunter2@example.org/'",
    );
    site.rbuild("toy").ok();
    let granted = |inner: &str| {
        site.shell(&format!(
            "getfacl -cne prefix/{inner} | grep -E '^user:200' | sed 's/.*://' | xargs"
        ))
        .stdout
    };
    for folder in [
        "software",
        "software/toy/1/bin",
        "software/toy/1/bin/toy",
        "modules/all/toy",
    ] {
        assert_eq!(granted(folder), "rwx r-x\n", "{folder}");
    }
    assert_eq!(granted("software/toy/1/text"), "rw- r--\n");
    assert_eq!(
        granted("software/toy/1/.rbuild/exact-request.json"),
        "rw- ---\n"
    );
}

#[test]
fn a_rebuild_and_an_uninstall_work_in_a_later_layer_of_an_overlay() {
    let site = Site::new();
    site.scripted("low/1", "echo old > {{ installdir }}/word", "");
    site.bundle("app/1", "dependencies.low = '1'");
    site.bundle("other/1", "");
    site.rbuild("app other").ok();
    site.rbuild("low --rebuild").ok();
    site.edit("low-1.toml", "old", "new");
    let script = format!(
        "mount -t tmpfs none layer; mkdir layer/upper layer/work
         mount -t overlay -o lowerdir=lower,upperdir=layer/upper,workdir=layer/work,userxattr none prefix
         {RBUILD} low --rebuild --dependents; grep new prefix/software/low/1/word; {RBUILD} rollback low; {RBUILD} verify app
         grep old prefix/software/low/1/word; {RBUILD} uninstall other; test ! -e prefix/software/other/1"
    );
    site.shell("mv prefix lower; mkdir prefix layer").ok();
    Ran::of(site.command("unshare").args(["-rm", "sh", "-ec", &script]))
        .ok()
        .never_says("kept-");
}

#[test]
fn a_moved_tree_says_so_and_nothing_is_built_on_it() {
    let site = Site::new();
    site.bundle("low/1", "");
    site.bundle("app/1", "dependencies.low = '1'");
    site.rbuild("low").ok();
    site.shell("ln -s prefix alias; cp -a prefix copy").ok();
    site.rbuild("list --prefix alias").ok().never_says("moved");
    site.rbuild("list --prefix copy")
        .ok()
        .says("broken")
        .says("moved");
    site.rbuild("verify low --prefix copy")
        .exits(1)
        .says("files.place");
    site.rbuild("low --prefix copy")
        .ok()
        .says("warning: the tree has been moved");
    site.rbuild("app --prefix copy")
        .exits(2)
        .says("low/1 was made for");
    site.rbuild("low app --rebuild --prefix copy").ok();
    site.rbuild("verify app --prefix copy").ok();
}
