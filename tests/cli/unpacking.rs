use crate::site::Site;

#[test]
fn every_format_unpacks_with_its_modes_links_and_times() {
    let site = Site::new();
    let prepare = "mkdir top; echo 'echo ran' > top/run; chmod +x top/run; ln -s run top/link
        touch -d '2001-02-03 12:00' top/run; tar cf a.tar top; zip -qry a.zip top; split -n2 a.tar part";
    site.shell(prepare).ok();
    // Two streams in one file, as parallel compressors write them.
    for (tool, ending) in [
        ("gzip", "tar.gz"),
        ("bzip2", "tar.bz2"),
        ("xz", "tar.xz"),
        ("zstd", "tar.zst"),
        ("gzip", "TGZ"),
    ] {
        site.shell(&format!(
            "{tool} -c partaa > a.{ending}; {tool} -c partab >> a.{ending}"
        ))
        .ok();
    }
    // As in many archives on PyPI, the plain header says 1970.
    let script = "import tarfile; t = tarfile.open('a.pax.tar', 'w'); t.add('top', filter=lambda m: (m.pax_headers.update(mtime=f'{m.mtime // 1 + .5}'), setattr(m, 'mtime', 0), m)[2]); t.close()";
    site.shell(&format!("python3 -c \"{script}\"")).ok();
    for ending in [
        "pax.tar", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "TGZ", "zip",
    ] {
        let script = "test -L link; test -x run; test $(date -r run +%F) = 2001-02-03";
        site.scripted(
            "toy/1",
            script,
            &format!("sources = [{{ file = 'a.{ending}' }}]"),
        );
        site.rbuild("toy-1.toml --rebuild").ok();
    }
    site.shell("head -c 60 a.tar.xz > a.txz").ok();
    site.bundle("toy/1", "sources = [{ file = 'a.txz' }]");
    site.rbuild("toy-1.toml --rebuild")
        .exits(1)
        .says("cannot unpack");
}

#[test]
fn no_member_lands_outside_the_build_folder() {
    let site = Site::new();
    let script = r#"
import io, os, tarfile, zipfile
out = os.path.abspath("outside")
os.mkdir(out)
open("secret", "w").write("kept")
def tar(name, *members):
    with tarfile.open(name, "w") as archive:
        for path, kind, target in members:
            info = tarfile.TarInfo(path)
            info.type, info.linkname = kind, target
            archive.addfile(info, io.BytesIO())
plain, soft, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
tar("dots.tar", ("../" * 20 + out[1:] + "/x", plain, ""))
tar("absolute.tar", (out + "/x", plain, ""))
tar("link.tar", ("door", soft, out), ("door/x", plain, ""))
tar("hard.tar", ("x", hard, os.path.abspath("secret")))
tar("beside.tar", ("door", soft, out), ("first", plain, ""), ("door/x", plain, ""))
tar("over.tar", ("x", soft, os.path.abspath("secret")), ("first", plain, ""), ("x", plain, ""))
tar("door.tar", ("door", soft, out))
tar("through.tar", ("door/x", plain, ""), ("other", plain, ""))
with zipfile.ZipFile("dots.zip", "w") as archive:
    archive.writestr("../" * 20 + out[1:] + "/x", "")
with zipfile.ZipFile("link.zip", "w") as archive:
    door = zipfile.ZipInfo("door")
    door.external_attr = 0o120777 << 16
    archive.writestr(door, out)
    archive.writestr("door/x", "")
"#;
    site.write("make.py", script);
    site.shell("python3 make.py").ok();
    for file in "dots.tar link.tar beside.tar hard.tar dots.zip link.zip".split(' ') {
        site.bundle("toy/1", &format!("sources = [{{ file = '{file}' }}]"));
        site.rbuild("toy-1.toml").exits(1).says("cannot unpack");
    }
    site.bundle(
        "toy/1",
        "sources = [{ file = 'door.tar' }, { file = 'through.tar', into = 'door' }]",
    );
    site.rbuild("toy-1.toml")
        .exits(1)
        .says("cannot unpack through the link");
    site.bundle(
        "toy/1",
        "sources = [{ file = 'door.tar' }, { file = 'through.tar' }]",
    );
    site.rbuild("toy-1.toml").ok();
    site.bundle("toy/2", "sources = [{ file = 'over.tar' }]");
    site.rbuild("toy-2.toml").ok();
    site.bundle("toy/3", "sources = [{ file = 'absolute.tar' }]");
    site.rbuild("toy-3.toml").ok();
    assert_eq!(site.shell("ls -A outside; cat secret").stdout, "kept");
}

#[test]
fn a_repack_on_the_source_path_stands_in_and_is_recorded() {
    let site = Site::new();
    site.shell(
        "mkdir -p top second/t/toy && echo x > top/renamed && tar czf second/t/toy/repack.tgz top",
    )
    .ok();
    let repack = site.sha256("second/t/toy/repack.tgz");
    let alternative = format!(
        "{{ file = 'repack.tgz', sha256 = '{repack}', prepare = ['mv renamed original'] }}"
    );
    let source = format!(
        "[[sources]]\nfile = 'release.tgz'\nsha256 = '{}'\nalternatives = [{alternative}]",
        "0".repeat(64)
    );
    site.recipe(
        "toy/1",
        "Tarball",
        &format!("sanity.files = ['original']\n{source}"),
    );
    site.rbuild("toy-1.toml --sourcepath first:second").ok();
    assert!(
        site.read("prefix/software/toy/1/.rbuild/receipt.json")
            .contains("\"file\": \"repack.tgz\"")
    );
}

#[test]
fn hidden_files_beside_the_top_folder_do_not_keep_it() {
    let site = Site::new();
    for (make, expected) in [
        (
            "mkdir -p top/in __MACOSX; touch ._top .DS_Store; zip -qr ../toy-1.zip .",
            "in",
        ),
        (
            "mkdir -p toy-1/in; touch .gitignore; zip -qr ../toy-1.zip .",
            ".gitignore in",
        ),
        (
            "mkdir -p src/in; touch .gitignore; zip -qr ../toy-1.zip .",
            ".gitignore src",
        ),
    ] {
        site.shell(&format!(
            "rm -rf made toy-1.zip; mkdir made; cd made; {make}"
        ))
        .ok();
        let script = format!("test \"$(echo $(ls -A))\" = '{expected}'");
        site.scripted("toy/1", &script, "sources = [{ file = 'toy-1.zip' }]");
        site.rbuild("toy-1.toml --rebuild").ok();
    }
}

#[test]
fn a_commit_comes_with_its_lfs_files_or_not_at_all() {
    let site = Site::new();
    let make = "git init -q toy.git; cd toy.git; git lfs install --local; git lfs track '*.dat'; echo one > table.dat
        git add .; git -c user.name=t -c user.email=t@example.org commit -qm one; git rev-parse HEAD > ../commit
        mkdir ../bare; ln -s /usr/bin/{git,sh} ../bare";
    site.shell(make).ok();
    let source = format!(
        "sources = [{{ git = 'file://{}', commit = '{}' }}]",
        site.text("toy.git"),
        site.read("commit").trim()
    );
    site.scripted("toy/1", "test $(cat table.dat) = one", &source);
    crate::site::Ran::of(
        site.rbuild_command("toy-1.toml")
            .env("PATH", site.path("bare")),
    )
    .exits(1)
    .says("install git-lfs");
    site.rbuild("toy-1.toml").ok();
}
