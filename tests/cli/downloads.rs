use std::process::Stdio;

use crate::server::{Reply, Server};
use crate::site::{Ran, Site};

const CACHED: &str = "prefix/sources/t/toy/data.txt";

fn right() -> Reply {
    Reply::Body(b"right".to_vec())
}

/// A site whose package `toy` downloads `url`, which should hold "right".
fn site_for(url: &str) -> Site {
    let site = Site::new();
    site.write("sum", "right");
    site.recipe(
        "toy/1",
        "Tarball",
        &format!(
            "[[sources]]\nurl = '{url}/data.txt'\nsha256 = '{}'",
            site.sha256("sum")
        ),
    );
    site
}

#[test]
fn passing_faults_are_retried_and_redirects_followed() {
    let server = Server::start(|path, earlier| match earlier {
        0 => Reply::Status(503),
        1 => Reply::Truncated,
        2 => Reply::Status(429),
        _ if path == "/data.txt" => Reply::Redirect("/moved".into()),
        _ => right(),
    });
    let site = site_for(&server.url);
    site.rbuild("toy-1.toml").ok();
    assert_eq!(site.read("prefix/software/toy/1/data.txt"), "right");
    assert_eq!(server.requests().len(), 5);
}

#[test]
fn a_download_that_fails_leaves_nothing_in_the_cache() {
    type Answer = fn() -> Reply;
    let faults: [(Answer, &str, usize); 4] = [
        (|| Reply::Status(404), "HTTP 404", 1),
        (|| Reply::Truncated, "cut off", 2),
        (|| Reply::Stalled, "timeout", 2),
        (
            || Reply::Redirect("/again".into()),
            "too many redirects",
            11,
        ),
    ];
    for (reply, message, requests) in faults {
        let server = Server::start(move |_, _| reply());
        let site = site_for(&server.url.replace("//", "//user:secret@"));
        site.rbuild("toy-1.toml --download-timeout 2 --download-retries 1")
            .exits(1)
            .says(message)
            .never_says("secret");
        assert_eq!(
            site.shell("find prefix -type f").stdout,
            "prefix/failures/toy@1.json\n"
        );
        assert!(!site.read("prefix/failures/toy@1.json").contains("secret"));
        assert_eq!(server.requests().len(), requests, "{message}");
    }
}

#[test]
fn a_signal_ends_a_stalled_download_and_leaves_no_part() {
    let meeting = std::sync::Arc::new(Site::new());
    let server = Server::start({
        let meeting = meeting.clone();
        move |_, _| {
            meeting.write("requested", "");
            Reply::Stalled
        }
    });
    let site = site_for(&server.url);
    let mut run = site
        .rbuild_command("toy-1.toml -q --download-timeout 3600")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    meeting.wait_for("requested");
    site.shell(&format!("kill {}", run.id())).ok();
    assert_eq!(run.wait().unwrap().code(), Some(143));
    assert_eq!(
        site.shell("find prefix -type f").stdout,
        "prefix/failures/toy@1.json\n"
    );
}

#[test]
fn a_wrong_checksum_shows_both_sums_and_keeps_the_file_aside() {
    let server = Server::start(|_, earlier| {
        if earlier == 0 {
            Reply::Body(b"wrong".to_vec())
        } else {
            right()
        }
    });
    let site = site_for(&server.url);
    site.write("other", "wrong");
    let aside = format!("{CACHED}.rejected-{}", &site.sha256("other")[..8]);
    site.rbuild("toy-1.toml")
        .exits(1)
        .says(&site.sha256("sum"))
        .says(&site.sha256("other"))
        .says(&aside);
    assert_eq!((site.has(CACHED), &*site.read(&aside)), (false, "wrong"));

    site.write(CACHED, "rotten");
    site.rbuild("toy-1.toml --offline")
        .exits(1)
        .says(&site.sha256(CACHED));
    site.rbuild("toy-1.toml").ok();
    assert_eq!(
        site.shell("cat prefix/sources/t/toy/* | wc -c")
            .stdout
            .trim(),
        "16"
    );
}

#[test]
fn fetch_then_offline_needs_the_network_once() {
    let server = Server::start(|_, _| right());
    let site = site_for(&server.url);
    site.rbuild("toy-1.toml --offline").exits(1).says("--fetch");
    site.rbuild("toy-1.toml --fetch").ok().says("sources ready");
    assert!(!site.has("prefix/software"));
    site.rbuild("toy-1.toml --offline").ok();
    assert_eq!(server.requests(), ["/data.txt"]);
}

#[test]
fn the_sites_mirrors_come_first_and_the_recipes_last() {
    let server = Server::start(|path, _| {
        if path.starts_with("/second") {
            right()
        } else {
            Reply::Status(404)
        }
    });
    let site = site_for(&server.url);
    site.edit(
        "toy-1.toml",
        "sha256",
        &format!("mirrors = ['{}/second/data.txt']\nsha256", server.url),
    );
    site.rbuild(&format!("toy-1.toml --mirrors {}/site/", server.url))
        .ok();
    assert_eq!(
        server.requests(),
        [
            "/site/t/toy/data.txt",
            "/site/data.txt",
            "/data.txt",
            "/second/data.txt"
        ]
    );
}

#[test]
fn a_proxy_is_used_unless_no_proxy_says_otherwise() {
    let origin = Server::start(|_, _| right());
    let proxy = Server::start(|_, _| right());
    let fetch = |no_proxy: &str| {
        let site = site_for(&origin.url);
        Ran::of(
            site.rbuild_command("toy-1.toml --fetch")
                .env("http_proxy", &proxy.url)
                .env("no_proxy", no_proxy),
        )
        .ok();
        (origin.requests().len(), proxy.requests().is_empty())
    };
    assert_eq!(fetch("127.0.0.1"), (1, true));
    assert_eq!(fetch("localhost"), (1, false));
    // Most proxies would refuse a tunnel to this port.
    assert_eq!(proxy.requests(), [format!("{}/data.txt", origin.url)]);
}

#[test]
fn https_trusts_only_the_systems_certificates() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let site = site_for(&format!("https://127.0.0.1:{port}/www"));
    site.write("www/data.txt", "right");
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    site.shell(&format!(
        "{new} -subj /CN=ca -keyout ca.key -out ca.pem && {new} -subj /CN=leaf -keyout key -out cert \
         -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ))
    .ok();
    let serve = format!("120 openssl s_server -WWW -accept 127.0.0.1:{port} -cert cert -key key");
    let mut server = site
        .command("timeout")
        .args(serve.split(' '))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let untrusted = site.rbuild("toy-1.toml --fetch --download-retries 6");
    let trusted = Ran::of(
        site.rbuild_command("toy-1.toml --fetch")
            .env("SSL_CERT_FILE", site.path("ca.pem")),
    );
    site.shell(&format!("kill {}", server.id()));
    server.wait().unwrap();
    untrusted.exits(1).says("certificate");
    trusted.ok();
}

#[test]
fn a_download_overlaps_with_the_build_of_a_dependency() {
    let meeting = std::sync::Arc::new(Site::new());
    let gate = meeting.gate("requested");
    let server = Server::start({
        let meeting = meeting.clone();
        move |_, _| {
            meeting.write("requested", "");
            meeting.wait_for("building");
            right()
        }
    });
    let site = site_for(&server.url);
    site.scripted(
        "lib/1",
        &format!("touch {}; {gate}; true", meeting.text("building")),
        "",
    );
    site.edit(
        "toy-1.toml",
        "[[sources]]",
        "dependencies.lib = '1'\n[[sources]]",
    );
    site.rbuild("toy-1.toml --parallel 1").ok();
}

#[test]
fn a_git_commit_is_fetched_once_and_then_builds_offline() {
    let site = Site::new();
    let commit = "git add . && git -c user.name=t -c user.email=t@example.org commit -qm x";
    let script = format!(
        "git init -q repo && cd repo && echo first > f && {commit} && git rev-parse HEAD && echo second > f && {commit}"
    );
    let first = site.shell(&script).ok().stdout;
    let recipe = |commit: &str| {
        site.recipe(
            "toy/1",
            "Tarball",
            &format!(
                "[[sources]]\ngit = '{}'\ncommit = '{commit}'",
                site.text("repo")
            ),
        );
    };
    recipe(&"1".repeat(40));
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("cannot get commit 1111");
    recipe(first.trim());
    site.rbuild("toy-1.toml --fetch").ok();
    site.shell("rm -rf repo").ok();
    site.rbuild("toy-1.toml --offline").ok();
    assert_eq!(
        site.shell("cd prefix/software/toy/1; ls -A; cat f").stdout,
        ".rbuild\nf\nfirst\n"
    );
}

#[test]
fn a_download_without_a_checksum_is_named_and_kept_only_if_it_is_whole() {
    for (file, cut_at) in [("toy.tar", 2048), ("toy.tar.gz", 100), ("toy.zip", 200)] {
        let site = Site::new();
        let pack = "mkdir d; for f in a b c; do seq 130 > d/$f; done; tar -cf toy.tar d/*; gzip -k toy.tar; zip -q toy.zip d/*";
        site.shell(&format!("mkdir www; cd www; {pack}")).ok();
        let whole = std::fs::read(site.path(&format!("www/{file}"))).unwrap();
        let server = Server::start(move |_, earlier| {
            Reply::Body(whole[..if earlier == 0 { cut_at } else { whole.len() }].into())
        });
        let head = "easyblock = 'Tarball'\nname = 'toy'\nversion = '1'\ntoolchain = SYSTEM";
        let rest = "sanity_check_paths = {'files': ['a'], 'dirs': []}";
        site.write(
            "toy-1.eb",
            format!(
                "{head}\nsource_urls = ['{}']\nsources = ['{file}']\n{rest}",
                server.url
            ),
        );
        site.rbuild("toy-1.eb").exits(1).says("is cut off");
        site.rbuild("toy-1.eb -q")
            .ok()
            .says("has no checksum")
            .says(&site.sha256(&format!("www/{file}")));
        assert!(site.has("prefix/software/toy/1/c"));
    }
}

#[test]
fn a_sign_in_page_is_no_source() {
    let page = b"\xef\xbb\xbf\n<!-- portal -->\n<!DOCTYPE HTML><title>Sign in</title>";
    let server = Server::start(|_, _| Reply::Body(page.into()));
    let site = Site::new();
    for (file, status) in [("install.sh", 1), ("manual.html", 0)] {
        site.write("toy-1.eb", format!(
            "easyblock = 'Binary'\nname = 'toy'\nversion = '1'\nhomepage = 'x'\ndescription = 'x'\ntoolchain = SYSTEM\nsource_urls = ['{}']\nsources = ['{file}']",
            server.url
        ));
        let ran = site.rbuild("toy-1.eb --fetch").exits(status);
        assert_eq!(ran.stderr.contains("sign in"), status == 1);
    }
}

#[test]
fn a_redirect_may_have_a_space() {
    let server = Server::start(|path, _| match path {
        "/new%20place/data.txt" => right(),
        _ => Reply::Redirect("new place/data.txt".into()),
    });
    site_for(&server.url).rbuild("toy-1.toml --fetch").ok();
}

#[test]
fn git_is_not_asked_offline() {
    let server = Server::start(|_, _| Reply::Status(404));
    Site::new()
        .rbuild(&format!("new {}/toy.git --offline", server.url))
        .exits(2)
        .says("offline");
    assert!(server.requests().is_empty());
}
