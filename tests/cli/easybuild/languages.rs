//! The blocks for Python, Perl and Rust packages, and the host's OpenSSL.

use super::PYTHON;
use crate::server::{Reply, Server};
use crate::site::{Site, rust_bin};

#[test]
fn python_installs_equal_easybuilds() {
    let site = Site::with_language_toys();
    let tests = "runtest = 'cd / && eel'\ntestinstall = True";
    site.easyconfig(
        "eel-1",
        "PythonPackage",
        &format!("{PYTHON}\nsources = [SOURCE_TAR_GZ]\n{tests}"),
    );
    let with_path_file = "{'postinstallcmds': ['touch %(installdir)s/lib/python%(pyshortver)s/site-packages/a.pth']}";
    let listed = format!("exts_list = [('eel', '1', {with_path_file}), ('Cat_Fish', '1')]");
    site.easyconfig("zoo-1", "PythonBundle", &format!("{PYTHON}\n{listed}"));
    site.rbuild("eel-1.eb zoo-1.eb").ok();
    site.eb(&format!("eel-1.eb zoo-1.eb --prefix {}", site.text("peer")))
        .ok();
    ["eel/1", "zoo/1"]
        .iter()
        .for_each(|module| site.assert_same_install(module));
    assert!(
        site.read("prefix/software/zoo/1/bin/eel")
            .starts_with("#!/usr/bin/env python\n")
    );
}

#[test]
fn the_hosts_python_installs_where_a_modules_would() {
    let site = Site::with_language_toys();
    let rest =
        "sources = [SOURCE_TAR_GZ]\nsanity_pip_check = False\nreq_py_majver = 3\nreq_py_minver";
    site.easyconfig("eel-1", "PythonPackage", &format!("{rest} = 99"));
    site.rbuild("eel-1.eb")
        .exits(1)
        .says("rules out the Python of this host");
    site.edit("eel-1.eb", "= 99", "= 6");
    site.rbuild("eel-1.eb").ok();
    site.lmod("module load eel && python3 -c 'import eel; print(eel.__file__)'")
        .says("/site-packages/eel.py");
}

#[test]
fn pypis_index_finds_a_file_under_another_spelling() {
    let site = Site::with_language_toys();
    let file = std::fs::read(site.path("Cat_Fish-1.tar.gz")).unwrap();
    let page = r#"<a href="../../ab/cat_fish-1.1.tar.gz">x</a><a href="../../cd/cat_fish-1.tar.gz#sha256=0">y</a>"#;
    let server = Server::start(move |path, _| match path {
        "/simple/cat-fish/" => Reply::Body(page.into()),
        "/cd/cat_fish-1.tar.gz" => Reply::Body(file.clone()),
        _ => Reply::Status(404),
    });
    let url = &server.url;
    let sum = site.sha256("Cat_Fish-1.tar.gz");
    let source = format!(
        "source_urls = ['{url}/packages/source/C/Cat-Fish']\nsources = ['Cat-Fish-1.tar.gz']"
    );
    site.easyconfig(
        "fish-1",
        "PythonPackage",
        &format!("{source}\nchecksums = ['{sum}']"),
    );
    site.rbuild("fish-1.eb --fetch").ok();
    assert_eq!(site.sha256("prefix/sources/f/fish/Cat-Fish-1.tar.gz"), sum);
}

#[test]
fn perl_modules_are_tested_installed_and_found() {
    let site = Site::with_language_toys();
    let listed = "exts_list = [('Toy::Made', '1', {'source_tmpl': 'Toy-Made-%(version)s.tar.gz'})]";
    site.easyconfig("toys-1", "PerlBundle", listed);
    site.rbuild("toys-1.eb").ok();
    assert!(
        site.read("prefix/software/toys/1/.rbuild/build.log")
            .contains("Result: PASS")
    );
    site.lmod(
        "module load toys && perl -MToy::Made -e 'print Toy::Made::answer' && echo $EBEXTSLISTTOYS",
    )
    .says("42Toy::Made-1");
    let converted = site
        .rbuild("convert toys-1.eb")
        .ok()
        .says("known-as = \"Toy::Made\"")
        .stdout;
    site.write("toys-1.toml", converted);
    site.rbuild("toys-1.toml").ok().never_says("stale");
}

#[test]
fn cargo_builds_offline_from_the_listed_crates() {
    let site = Site::with_language_toys();
    site.stand_in(
        "prefix",
        "Rust/1",
        &format!("prepend_path('PATH', '{}')", rust_bin()),
    );
    let rest = "builddependencies = [('Rust', '1')]\nsanity_check_paths = {'files': ['bin/whole'], 'dirs': []}";
    site.easyconfig(
        "whole-1",
        "Cargo",
        &format!("{rest}\ncrates = [('whole', '1.0.0')]"),
    );
    site.rbuild("whole-1.eb --offline")
        .exits(1)
        .says("no matching package");
    site.edit("whole-1.eb", "'1.0.0')", "'1.0.0'), ('half', '1.0.0')");
    site.rbuild("whole-1.eb --offline").ok();
    site.lmod("module load whole && whole").says("42");
}

#[test]
fn cargo_takes_a_member_of_a_git_workspace_from_its_listed_commit() {
    let site = Site::with_language_toys();
    let bin = rust_bin();
    site.stand_in(
        "prefix",
        "Rust/1",
        &format!("prepend_path('PATH', '{bin}')"),
    );
    site.write(
        "parts.git/Cargo.toml",
        "[workspace]\nmembers = ['inner']\n[workspace.package]\nversion = '1.0.0'\n",
    );
    site.write(
        "parts.git/inner/Cargo.toml",
        "[package]\nname = 'half'\nversion.workspace = true\n",
    );
    site.write("parts.git/inner/src/lib.rs", "pub const HALF: u8 = 4;");
    let commit = "git init -q -b main && git add . && git -c user.name=t -c user.email=t@t commit -qm t && git rev-parse HEAD";
    let commit = site.shell(&format!("cd parts.git && {commit}")).ok().stdout;
    let url = format!("file://{}", site.text("parts.git"));
    site.shell("tar xzf whole-1.0.0.tar.gz").ok();
    site.edit(
        "whole-1.0.0/Cargo.toml",
        "half = \"1\"",
        &format!("half = {{ git = '{url}', branch = 'main' }}"),
    );
    let lock =
        format!("(cd whole-1.0.0 && PATH={bin}:$PATH CARGO_HOME=../cargo cargo generate-lockfile)");
    site.shell(&format!("{lock} && tar czf whole-1.0.0.tar.gz whole-1.0.0"))
        .ok();

    let rest = "builddependencies = [('Rust', '1')]\nsanity_check_paths = {'files': ['bin/whole'], 'dirs': []}";
    let crates = format!(
        "crates = [('whole', '1.0.0'), ('half', '1.0.0', '{url}', '{}')]",
        commit.trim()
    );
    site.easyconfig("whole-1", "Cargo", &format!("{rest}\n{crates}"));
    site.rbuild("whole-1.eb --fetch").ok();
    site.shell("rm -rf parts.git").ok();
    site.rbuild("whole-1.eb --offline").ok();
    assert_eq!(site.lmod("module load whole && whole").stdout, "8\n");
}

#[test]
fn the_openssl_wrapper_builds_its_component_only_where_the_host_is_too_old() {
    let site = Site::new();
    let component =
        "components = [('absent', '1', {'easyblock': 'ConfigureMake', 'sources': ['absent.tgz']})]";
    site.easyconfig(
        "OpenSSL-3",
        "EB_OpenSSL_wrapper",
        &format!("{component}\nminimum_openssl_version = '3.999'"),
    );
    site.rbuild("OpenSSL-3.eb").exits(1).says("absent.tgz");
    site.edit("OpenSSL-3.eb", "3.999", "3.0");
    site.rbuild("OpenSSL-3.eb").ok();
    site.write(
        "a.c",
        "#include <openssl/ssl.h>\nint main() { return !TLS_method(); }",
    );
    let link = format!(
        "gcc {} $(pkg-config --cflags --libs openssl) -o {{{{ stagedir }}}}/a",
        site.text("a.c")
    );
    site.scripted("user/1", &link, "dependencies.OpenSSL = '3'");
    site.rbuild("user-1.toml --json")
        .ok()
        .says("from dependencies: OpenSSL/3");
    site.lmod("module load user && $EBROOTUSER/a && pkg-config --variable=libdir openssl")
        .ok()
        .says("software/OpenSSL/3/lib64");
}
