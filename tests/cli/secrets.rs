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
    site.shell("grep -r HIDDEN prefix").exits(1);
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
