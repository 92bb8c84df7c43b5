//! Finding recipes by name, and the commands that write them.

use crate::server::{Reply, Server};
use crate::site::{Ran, Site};

const HELLO: &str = "#include <stdio.h>\nint main(void) {\n  puts(\"hello\");\n}\n";
const GIT: &str = "git -c user.name=t -c user.email=t@example.org";

/// Serves the site's folder `www`.
fn serve(site: &Site) -> Server {
    let top = site.text("www");
    Server::start(move |path, _| {
        let file = format!(
            "{top}{path}{}",
            if path.ends_with('/') {
                "index.html"
            } else {
                ""
            }
        );
        std::fs::read(file).map_or(Reply::Status(404), Reply::Body)
    })
}

/// An archive in `www` with `hello.c`, which prints the archive's top folder.
fn publish(site: &Site, top: &str, archive: &str, files: &[(&str, &str)]) {
    for (name, text) in files
        .iter()
        .chain(&[("hello.c", &*HELLO.replace("hello", top))])
    {
        site.write(&format!("src/{top}/{name}"), text);
    }
    site.shell(&format!(
        "mkdir -p $(dirname www/{archive}) && tar -C src -caf www/{archive} {top}"
    ))
    .ok();
}

const MAKEFILE: (&str, &str) = (
    "Makefile",
    "PREFIX = /usr\nhello:\ninstall:\n\tinstall -D hello $(PREFIX)/bin/hello\n",
);

#[test]
fn a_name_finds_its_recipe() {
    let site = Site::new();
    for asked in ["zlib", "zlib@1.3.1", "ZLIB/1.3.1", "zlib-1.3.1"] {
        assert_eq!(site.plan(asked), ["zlib/1.3.1"]);
    }
    site.bundle("my-lib/1.9", "");
    site.bundle("my-lib/1.10", "");
    site.write("my-lib", "a program that was built here");
    assert_eq!(
        [site.plan("my-lib"), site.plan("my-lib-1.9")],
        [["my-lib/1.10"], ["my-lib/1.9"]]
    );
    site.write("site/stack.toml", "recipes = ['my-lib']");
    site.shell("cp my-lib-1.9.toml site").ok();
    assert_eq!(site.plan("--stack site/stack.toml"), ["my-lib/1.9"]);
    site.rbuild("zlib@9")
        .exits(2)
        .says("there are recipes for 1.3.1; `rbuild bump zlib 9`");
    site.rbuild("zlbi")
        .exits(2)
        .says("there is no recipe `zlbi`")
        .says("did you mean `zlib`");
    for toolchain in ["a", "b"] {
        site.bundle(&format!("{toolchain}/1"), "");
        site.write(
            &format!("x-1-{toolchain}.toml"),
            format!("name = 'x'\nversion = '1'\neasyblock = 'Bundle'\ntoolchain = '{toolchain}/1'"),
        );
    }
    site.rbuild("x").exits(2).says("could be 2 recipes");
    assert_eq!(
        [site.plan("x@1-b-1"), site.plan("x --toolchain b/1")],
        [["b/1", "x/1-b-1"]; 2]
    );
}

#[test]
fn a_new_recipe_builds_unchanged_with_each_build_system() {
    let site = Site::new();
    let server = serve(&site);
    let automake = [
        (
            "configure.ac",
            "AC_INIT([x],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
        ),
        ("Makefile.am", "bin_PROGRAMS = hello\n"),
    ];
    let cmake = "cmake_minimum_required(VERSION 3.10)\nproject(x DESCRIPTION \"Says {{ hello }}\" LANGUAGES C)\n\
                 add_executable(hello ../hello.c)\ninstall(TARGETS hello)\n";
    let meson = "project('x', 'c')\nexecutable('hello', 'hello.c', install: true)\n";
    let cases: [(_, _, _, &[_]); 5] = [
        (
            "bare-5.0",
            "bare-5.0.tar",
            "Commands",
            &[("makefile", "hello:\ninstall:\n\tcp hello /usr/bin\n")],
        ),
        (
            "auto-1.0",
            "auto_1.0+dfsg.orig.tar.xz",
            "ConfigureMake",
            &automake,
        ),
        (
            "cm-2.1",
            "owner/cm/archive/refs/tags/v2.1.tar.gz",
            "CMakeMake",
            &[("cmake/CMakeLists.txt", cmake)],
        ),
        (
            "mes-0.3",
            "mes-0.3.tar.bz2",
            "MesonNinja",
            &[("meson.build", meson)],
        ),
        ("plain-4.0", "plain-4.0.tgz", "Commands", &[MAKEFILE]),
    ];
    for (top, archive, easyblock, files) in cases {
        publish(&site, top, archive, files);
        site.rbuild(&format!("new {}/{archive}", server.url))
            .ok()
            .says(&format!("wrote {top}.toml"))
            .says(easyblock);
        assert!(
            site.read(&format!("{top}.toml"))
                .contains(&site.sha256(&format!("www/{archive}")))
        );
        site.rbuild(top).ok();
        site.lmod(&format!("module load {} && hello", top.replace('-', "/")))
            .ok()
            .says(top);
    }
    assert_eq!(server.requests().len(), 5);
    site.rbuild("show cm").ok().says("Says {{ hello }}");
    site.rbuild("new www/plain-4.0.tgz")
        .exits(2)
        .says("plain-4.0.toml exists");
    site.rbuild(&format!("new {}/absent-1.0.tgz", server.url))
        .exits(1)
        .says("404");
}

#[test]
fn a_repository_gives_its_newest_release_and_a_bump_finds_another_tag() {
    let site = Site::new();
    publish(&site, "tool", "unused.tar", &[MAKEFILE]);
    let release = |tag: &str| {
        format!(
            "sed -i 's/\"tool[^\"]*/\"tool {tag}/' hello.c; git add .; {GIT} commit -qm x; {GIT} tag -am x {tag}; "
        )
    };
    site.shell(&format!(
        "cd src/tool; git init -q; {}",
        ["v1.9", "v1.10", "v2.0rc1"].map(release).concat()
    ))
    .ok();
    site.rbuild(&format!("new file://{}", site.text("src/tool")))
        .ok()
        .says("wrote tool-1.10.toml");
    site.rbuild("bump tool 1.9").ok();
    site.rbuild("bump tool 3")
        .exits(2)
        .says("has none of the tags v3");
    site.rbuild("tool@1.9 tool@1.10 --offline").ok();
    site.lmod("module load tool/1.9; hello; module load tool/1.10; hello")
        .ok()
        .says("tool v1.9\ntool v1.10");
    site.rbuild("new src/tool").ok().says("wrote tool-dev.toml");
}

#[test]
fn a_name_on_pypi_gives_its_newest_source_release() {
    let site = Site::new();
    let server = serve(&site);
    publish(
        &site,
        "my_pkg-1.2",
        "files/ab/my_pkg-1.2.tar.gz",
        &[("setup.py", ""), ("my_pkg.py", ""), ("CMakeLists.txt", "")],
    );
    let link = |file: &str, more: &str| {
        format!("<a href=\"../../files/ab/{file}#sha256=0\" {more}>{file}</a>\n")
    };
    let files = [
        ("my_pkg-1.1-py3-none-any.whl", ""),
        ("my_pkg-1.2.tar.gz", ""),
        ("my_pkg-1.3.tar.gz", "data-yanked=\"\""),
        ("my_pkg-2.0b1.tar.gz", ""),
    ];
    site.write(
        "www/simple/my-pkg/index.html",
        files.map(|(file, more)| link(file, more)).concat(),
    );
    let index = format!("{}/simple", server.url);
    let new = |asked: &str| {
        Ran::of(
            site.rbuild_command(&format!("new {asked}"))
                .env("PIP_INDEX_URL", &index),
        )
    };
    new("my-pkg").ok().says("wrote my-pkg-1.2.toml").says("Pip");
    assert!(
        site.read("my-pkg-1.2.toml")
            .contains("imports = [\"my_pkg\"]")
    );
    site.shell("rm -r prefix/sources").ok();
    site.rbuild("my-pkg-1.2.toml --inject-checksums")
        .ok()
        .says(&site.sha256("www/files/ab/my_pkg-1.2.tar.gz"));
    new("my-pkg==1.1").ok().says("only wheels");
    new("absent").exits(2).says("has no such release");
}

/// Two releases in `www`, and the URL of their folder.
fn site_with_releases() -> (Site, Server) {
    let site = Site::new();
    for version in ["1.0", "1.1"] {
        publish(
            &site,
            &format!("toy-{version}"),
            &format!("{version}/toy-{version}.tar.gz"),
            &[MAKEFILE],
        );
        publish(
            &site,
            &format!("data-{version}"),
            &format!("{version}/data.tar.gz"),
            &[],
        );
    }
    site.write(
        "recipes/toy-1.0_note.patch",
        "--- a/Makefile\n+++ b/Makefile\n@@ -1,2 +1,3 @@\n+# patched\n PREFIX = /usr\n hello:\n",
    );
    let server = serve(&site);
    let toml = "# Our toy.\nname = 'toy'\nversion = '1.0' # the stable one\neasyblock = 'Commands'\npatches = ['toy-{{ version }}_note.patch']\n\
        options = { build = ['make'], install = ['make install PREFIX={{ installdir }}'] }\n\n\
        [[sources]]\n# The code.\nurl = 'URL/1.0/toy-{{ version }}.tar.gz'\n\n\
        [variants.big]\nsources = [{ url = 'URL/{{ version }}/data.tar.gz', into = 'data' }]\n";
    let eb = "# Our toy.\neasyblock = 'ConfigureMake'\nname = 'toy'\nversion = '1.0'  # the stable one\nversionsuffix = '-eb'\n\
        homepage = description = 'none'\ntoolchain = SYSTEM\nsource_urls = ['URL/1.0']\nsources = [SOURCE_TAR_GZ]\n\
        patches = ['toy-%(version)s_note.patch']\nskipsteps = ['configure']\ninstallopts = 'PREFIX=%(installdir)s'\n\
        sanity_check_paths = {'files': ['bin/hello'], 'dirs': []}\n";
    for (file, text) in [("toy-1.0.toml", toml), ("toy-1.0-eb.eb", eb)] {
        site.write(&format!("recipes/{file}"), text.replace("URL", &server.url));
        site.rbuild(&format!("recipes/{file} --inject-checksums"))
            .ok();
    }
    (site, server)
}

#[test]
fn a_bump_has_fresh_checksums_and_keeps_the_comments() {
    let (site, _server) = site_with_releases();
    for (old, new, module) in [
        ("toy-1.0.toml", "toy-1.1.toml", "toy/1.1"),
        ("toy-1.0-eb.eb", "toy-1.1-eb.eb", "toy/1.1-eb"),
    ] {
        site.rbuild(&format!("bump recipes/{old} 1.1"))
            .ok()
            .says(&format!("wrote recipes/{new}"));
        let text = site.read(&format!("recipes/{new}"));
        assert!(
            text.starts_with("# Our toy.\n")
                && text.contains("# the stable one")
                && !text.contains("1.0"),
            "{text}"
        );
        site.rbuild(&format!(
            "recipes/{new} --enforce-checksums={}",
            new.ends_with("eb")
        ))
        .ok();
        site.lmod(&format!("module load {module} && hello"))
            .ok()
            .says("toy-1.1");
        site.rbuild(&format!("bump recipes/{old} 1.1"))
            .exits(2)
            .says("--force");
        site.rbuild(&format!("bump recipes/{old} 7"))
            .exits(1)
            .says("404");
    }
    assert!(
        site.read("recipes/toy-1.1.toml")
            .contains(&site.sha256("www/1.1/data.tar.gz"))
    );
    site.rbuild("recipes/toy-1.1.toml --variant big").ok();
    assert_eq!(site.shell("ls recipes | grep -c 7[-._]").stdout, "0\n");
}

#[test]
fn a_try_saves_a_recipe_that_gives_the_same_module() {
    let (site, _server) = site_with_releases();
    site.shell("cd recipes; sed -i 's,/1.0,/%(version)s,; s/%(version)s_note/1.0_note/' *.eb")
        .ok();
    site.shell(
        "cd recipes; sed -i 's,/1.0,/{{ version }},; s/{{ version }}_note/1.0_note/' *.toml",
    )
    .ok();
    for (old, saved) in [
        ("toy-1.0.toml", "1.1/.rbuild/toy-1.1.toml"),
        ("toy-1.0-eb.eb", "1.1-eb/.rbuild/toy-1.1-eb.eb"),
    ] {
        let saved = format!("prefix/software/toy/{saved}");
        site.rbuild(&format!("recipes/{old} --try-software-version 1.1"))
            .ok()
            .says(&format!("saved as {}", site.text(&saved)));
        assert!(
            site.read(&saved)
                .contains(&site.sha256("www/1.1/toy-1.1.tar.gz"))
        );
        site.rbuild(&format!("{saved} --prefix other"))
            .ok()
            .says("toy/1.1")
            .never_says("warning");
    }
}

#[test]
fn checksums_reach_the_extensions_and_components_of_a_toml_recipe() {
    let site = Site::new();
    let part = |name: &str| {
        format!(
            "name = '{name}'\nversion = '1'\neasyblock = 'eb.Tarball'\nsources = [{{ file = '{name}' }}] # kept\n"
        )
    };
    site.recipe(
        "all/1",
        "eb.Bundle",
        &format!(
            "[[components]]\n{}[[extensions]]\n{}",
            part("one"),
            part("two")
        ),
    );
    site.shell("echo 1 > one; echo 2 > two").ok();
    site.rbuild("all-1.toml --inject-checksums").ok();
    for name in ["one", "two"] {
        let line = format!(
            "[{{ file = '{name}', sha256 = \"{}\" }}] # kept",
            site.sha256(name)
        );
        assert!(
            site.read("all-1.toml").contains(&line),
            "{}",
            site.read("all-1.toml")
        );
    }
}

#[test]
fn edits_in_the_shell_become_a_patch_of_either_kind_of_recipe() {
    let (site, _server) = site_with_releases();
    for (recipe, module) in [
        ("recipes/toy-1.0.toml", "toy/1.0"),
        ("recipes/toy-1.0-eb.eb", "toy/1.0-eb"),
    ] {
        site.rbuild(&format!("patch {recipe}"))
            .exits(2)
            .says("has no unfinished build");
        let check = if recipe.ends_with("eb") {
            "sanity_check_commands = ['hello | grep mended']"
        } else {
            "sanity.commands = ['hello | grep mended']"
        };
        site.edit(recipe, "# Our toy.", check);
        site.rbuild(recipe).exits(1);
        site.rbuild(&format!("patch {recipe}"))
            .exits(2)
            .says("has an edit that the recipe lacks");
        let edits = r#"echo '#define WORD "mended"' > word.h; sed -i 's/"toy-1.0"/WORD/; 1i #include "word.h"' hello.c; make; echo x > junk.txt; echo x > NEWS"#;
        site.write("edits", edits);
        site.shell(&format!(
            "{} shell {module} < edits",
            env!("CARGO_BIN_EXE_rbuild")
        ))
        .ok();
        // The edits outlast a build that they have mended.
        site.rbuild(recipe)
            .ok()
            .says("`rbuild patch RECIPE` can save");
        site.rbuild(&format!("patch {recipe} --add NEWS"))
            .ok()
            .says("word.h")
            .says("NEWS")
            .never_says("junk")
            .never_says("Makefile");
        site.rbuild(&format!("{recipe} --prefix other"))
            .ok()
            .never_says("warning");
    }
}

#[test]
fn why_tells_what_each_other_candidate_lost_by() {
    let site = Site::new();
    ["lib/1", "lib/2", "lib/3"]
        .iter()
        .for_each(|module| site.bundle(module, ""));
    site.bundle("lib/2.5", "dependencies.low = '1'");
    ["low/1", "low/2"]
        .iter()
        .for_each(|module| site.bundle(module, ""));
    site.bundle("fork/1", "provides = ['lib']");
    site.bundle("app/1", "dependencies = { lib = '<3', low = '2' }");
    let told = site.rbuild("why lib app").ok().stdout;
    let expected = "lib/2\n  app/1 needs lib <3\n  not lib/2.5: what it needs or provides clashes with the rest of the graph\n  \
                    not lib/1: its version is lower\n  not fork/1: it only provides that name\n  not lib/3: app/1 needs lib <3\n";
    let sorted = |text: &str| std::collections::BTreeSet::from_iter(text.lines().map(String::from));
    assert_eq!(sorted(&told), sorted(expected));
    site.rbuild("lib@1").ok();
    site.rbuild("why lib app")
        .ok()
        .says("not lib/2.5, lib/2: it would have to be built");
}
