//! What must not reach other users.

use crate::server::{Reply, Server};
use crate::site::{Ran, Site};

#[test]
fn no_kept_secret_and_no_value_of_a_query_reaches_the_tree() {
    let site = Site::new();
    site.write("data.txt", "data");
    let sum = site.sha256("data.txt");
    let server = Server::start(|_, _| Reply::Body("data".into()));
    site.shell("rm data.txt").ok();
    let source = format!(
        "url = '{}/data.txt?a=HIDDEN1&flag&jwt=HIDDEN2', sha256 = '{sum}'",
        server.url
    );
    let rest = format!("sources = [{{ {source} }}]\nsanity.commands = ['echo $SITE_TOKEN']");
    site.scripted("toy/1", "env; touch {{ stagedir }}/file", &rest);
    let mut command = site.rbuild_command("toy-1.toml --keep-env SITE_TOKEN,SITE_NAME");
    Ran::of(
        command
            .env("SITE_TOKEN", "HIDDEN\"3\nHIDDEN4")
            .env("SITE_NAME", "harmless"),
    )
    .ok();
    // Only the exact request has the URL, and no file has the variable.
    assert_eq!(site.readable_by_all("HIDDEN"), "");
    site.shell("grep -r 'HIDDEN[34]' prefix").exits(1);
    site.rbuild("log toy")
        .ok()
        .says("SITE_NAME=harmless")
        .says("SITE_TOKEN=***");
}

#[test]
fn a_setuid_or_setgid_file_is_never_opened_to_more_users() {
    let site = Site::new();
    let script =
        "cd {{ stagedir }}; for mode in 4750 2711 700; do install -m $mode /bin/true $mode; done";
    site.scripted("toy/1", script, "");
    site.rbuild("toy-1.toml").ok();
    let modes = site.shell("cd prefix/software/toy/1; stat -c %a 4750 2711 700 | xargs");
    assert_eq!(modes.stdout, "4750 2711 755\n");
}

#[test]
fn a_secret_that_a_build_installs_gets_stars_or_fails_the_build() {
    let site = Site::new();
    let build = |script: &str| {
        site.scripted("toy/1", script, "");
        Ran::of(
            site.rbuild_command("toy --rebuild --keep-env API_TOKEN")
                .env("API_TOKEN", "HIDDEN-value"),
        )
    };
    build("echo built with $API_TOKEN > {{ installdir }}/info")
        .ok()
        .says("now have stars");
    assert_eq!(
        site.read("prefix/software/toy/1/info"),
        "built with ************\n"
    );
    build("printf '\\0%s' $API_TOKEN | tee dump > {{ installdir }}/binary")
        .exits(1)
        .says("binary holds a password");
    assert_eq!(site.readable_by_all("HIDDEN"), "");
}

#[test]
fn a_context_for_a_container_has_no_password_that_others_can_read() {
    let site = Site::new();
    site.package("toy/1", "Tarball", &[("file", "")], "");
    site.edit(
        "toy-1.toml",
        "file = '",
        "url = 'https://me:HIDDEN@example.org/",
    );
    site.rbuild("container toy --output prefix/one").ok();
    site.shell("grep -r HIDDEN prefix --exclude rbuild")
        .exits(1);
    site.edit(
        "toy-1.toml",
        "sources",
        "build.env.INDEX = 'https://me:HIDDEN@example.org/'\nsources",
    );
    site.rbuild("container toy --output prefix/two")
        .ok()
        .says("only you");
    assert_eq!(site.readable_by_all("me:HIDDEN"), "");
}
