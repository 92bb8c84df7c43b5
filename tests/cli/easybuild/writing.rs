//! Easyconfigs, archives and Makefiles as sites really write them.

use crate::site::{Ran, Site};

#[test]
fn os_and_string_methods_give_what_python_gives() {
    let site = Site::new();
    let values = [
        "os.getenv('HERE'), os.getenv('ABSENT'), os.getenv('ABSENT', default='d'), os.environ['HERE']",
        "os.environ.get('ABSENT', 'd'), 'HERE' in os.environ, getenv('HERE'), os.sep",
        "join('a', 'b/', 'c'), join('a', '/b'), p.basename('/a/b.c'), p.dirname('/a'), p.dirname('a//b')",
        "p.split('a/b/'), p.splitext('a.b/.c.tar.gz'), p.splitext('.c'), p.normpath('/../a/./b/../c//'), p.normpath('a/../..')",
        "p.exists('/usr'), p.isfile('/usr'), p.isabs('a'), p.expanduser('~/a'), p.expandvars('$HERE/${HERE}$ABSENT'), p.abspath('a')",
        "'ab cD-e1f'.title(), '-7'.zfill(4), 'a'.ljust(3, '.'), 'a'.rjust(3), 'a.b.c'.count('.'), '12'.isdigit(), ''.isalpha()",
        "'a.b.c'.partition('.'), 'a.b.c'.rpartition('.'), 'a'.rpartition('.'), 'äb.c'.find('.'), 'a'.rfind('.'), 'a.b.'.rindex('.')",
        "max(1, 3), min(['b', 'a']), local_l.pop(), local_l.remove('a'), local_l.index('b'), local_l",
    ];
    let head = "import os\nimport os.path as p\nfrom os import getenv\nfrom os.path import join\nlocal_l = ['a', 'b', 'c']";
    let text = format!("{head}\ndescription = str([{}])\ndel p", values.join(", "));
    site.easyconfig("toy-1", "Bundle", &text);
    site.write("peer.py", text + "\nprint(description)");
    let ours = Ran::of(
        site.rbuild_command("show toy-1.eb --json")
            .env("HERE", "site"),
    )
    .ok()
    .json();
    assert_eq!(
        ours["description"],
        site.shell("HERE=site /usr/bin/python3 peer.py")
            .ok()
            .stdout
            .trim()
    );

    site.easyconfig("toy-1", "Bundle", "import os\nos.system('touch ran')");
    site.rbuild("toy-1.eb").exits(2).says("`system`");
    site.easyconfig("toy-1", "Bundle", "import os\nos.environ['A'] = 'b'");
    site.rbuild("toy-1.eb").exits(2).says("cannot be changed");
    assert!(!site.has("ran"));
}

#[test]
fn values_of_looser_types_and_patches_in_other_folders_are_taken() {
    let site = Site::with_toys();
    site.shell("mkdir recipes common && mv says.patch readme.patch common")
        .ok();
    let rest = format!(
        "sources = {{'filename': '../toy-1.0.tar.gz'}}\npatches = ['../common/says.patch', ('{}', 'doc')]\n\
         docpaths = {{'doc': 'the manual'}}\nsite_contacts = 7\nkeepsymlinks = 1\nreq_py_majver = '3'\n\
         sanity_check_paths = {{'files': ['Makefile'], 'dirs': []}}",
        site.text("common/readme.patch")
    );
    site.easyconfig("recipes/toy-1.0", "Tarball", &rest);
    site.rbuild("recipes/toy-1.0.eb").ok();
    for file in ["src/toy.c", "doc/README"] {
        assert_ne!(
            site.read(&format!("prefix/software/toy/1.0/{file}")),
            site.read(&format!("toy-1.0/{file}"))
        );
    }
}

#[test]
fn rounds_can_build_inside_the_install() {
    let site = Site::with_toys();
    let rest = "sources = ['toy-1.0.tar.gz']\nbuildininstalldir = True\nconfigopts = ['--name=one', '--name=two']\n\
        sanity_check_paths = {'files': ['bin/one', 'bin/two'], 'dirs': []}";
    site.easyconfig("inside-1", "ConfigureMake", rest);
    site.rbuild("inside-1.eb").ok();
    site.lmod("module load inside && one && two").ok();
}

#[test]
fn archives_are_taken_as_tar_takes_them() {
    let site = Site::new();
    let make = r#"mkdir -p d/sub && echo text > d/file && ln d/file d/sub/link && touch "d/$(printf 'caf\351')" "d/$(printf '\351').jar"
        tar czf packed.tar d; tar cJf other.tar.gz d; tar cf plain.tgz d; tar czf twice.tar.gz d d/file d/sub/link
        tar czf padded.tar.gz d; head -c 999 /dev/zero >> padded.tar.gz
        tar czPf absolute.tar.gz --transform 's,^,/,' d; tar czf dotted.tar.gz ./d; zip -qr zipped.zip d/file d/sub"#;
    site.shell(make).ok();
    for archive in "packed.tar other.tar.gz plain.tgz twice.tar.gz padded.tar.gz absolute.tar.gz dotted.tar.gz zipped.zip".split(' ') {
        let rest = format!("source_urls = ['file://{}']\nsources = [{{'filename': 'a-{archive}', 'download_filename': '{archive}'}}]\n\
            sanity_check_paths = {{'files': ['file', 'sub/link'], 'dirs': []}}", site.text(""));
        site.easyconfig("toy-1", "Tarball", &rest);
        site.rbuild("toy-1.eb --rebuild").ok();
        if archive != "zipped.zip" {
            site.shell("diff -r -x .rbuild d prefix/software/toy/1/").ok();
        }
        site.rbuild("toy-1.eb --sanity-check-only").ok();
    }
}

#[test]
fn a_program_is_bound_although_its_makefile_has_a_run_path_of_its_own() {
    let site = Site::new();
    site.library("dep/1", "dep", "lib", "");
    for (version, linker) in [("1", ""), ("2", "-fuse-ld=gold")] {
        let flags = format!("{linker} -Wl,-rpath,/absent");
        let ending = "dependencies.dep = '1'\nbuild.post-install = ['gcc -print-prog-name=ld > {{ installdir }}/linker']";
        site.program(&format!("app/{version}"), "dep", &flags, ending);
        site.rbuild(&format!("app-{version}.toml")).ok();
        assert_eq!(
            site.shell(&format!("prefix/software/app/{version}/bin/app"))
                .ok()
                .stdout,
            "dep/1\n"
        );
        assert_eq!(
            site.read(&format!("prefix/software/app/{version}/linker")),
            "/usr/bin/ld\n"
        );
    }
}

#[test]
fn builds_get_a_temporary_folder_and_unless_offline_the_way_to_the_network() {
    let site = Site::new();
    site.shell_easyconfig(
        "toy-1",
        "test -d \"$TMPDIR\" && echo $HTTPS_PROXY,$no_proxy,$SSL_CERT_DIR > $D/seen",
        "",
    );
    for (flags, seen) in [
        ("", "http://me:secret@127.0.0.1:9,here,/certs\n"),
        ("--offline", ",,\n"),
    ] {
        let mut command = site.rbuild_command(&format!("toy-1.eb --rebuild {flags}"));
        command.envs([
            ("HTTPS_PROXY", "http://me:secret@127.0.0.1:9"),
            ("no_proxy", "here"),
            ("SSL_CERT_DIR", "/certs"),
        ]);
        Ran::of(&mut command).ok();
        assert_eq!(site.read("prefix/software/toy/1/seen"), seen);
        site.shell("grep -r secret prefix/software/toy/1/.rbuild")
            .exits(1);
    }
}

#[test]
fn the_lists_of_several_modules_add_up() {
    let site = Site::new();
    for name in ["a", "b"] {
        site.stand_in("prefix", &format!("{name}/1"), &format!("prepend_path('OURS', '/{name}')\nprepend_path('SPACED', '/{name}:1', ' ')\nprepend_path('SPACED', '/{name}', ' ')"));
    }
    site.shell_easyconfig(
        "toy-1",
        "echo $OURS $SPACED > $D/seen",
        "dependencies = [('a', '1'), ('b', '1')]",
    );
    site.rbuild("toy-1.eb").ok();
    assert_eq!(
        site.read("prefix/software/toy/1/seen"),
        site.lmod("module load a b; echo $OURS $SPACED").ok().stdout
    );
}

#[test]
fn what_the_checks_write_is_no_damage_and_a_module_needs_no_writable_install() {
    let site = Site::new();
    site.shell_easyconfig(
        "toy-1",
        "touch $D/file",
        "sanity_check_commands = ['date +%N > %(installdir)s/out']",
    );
    site.rbuild("toy-1.eb").ok();
    (0..2).for_each(|_| drop(site.rbuild("toy-1.eb --sanity-check-only --rebuild").ok()));
    site.rbuild("uninstall toy").ok().never_says("warning");

    site.shell_easyconfig("toy-1", "touch $D/file", "");
    site.rbuild("toy-1.eb --robot . --read-only-installdir")
        .ok();
    site.as_user(
        "prefix",
        "! touch prefix/software/toy/1/new && chmod a-w prefix/software/toy",
    )
    .ok();
    site.as_user(
        "prefix",
        "rbuild toy-1.eb --module-only --force --installpath-modules mine",
    )
    .ok();
    site.as_user(
        "prefix",
        "module use mine/all; module load toy; test -f $EBROOTTOY/file",
    )
    .ok();
}

#[test]
fn an_override_that_removes_nothing_from_its_package_is_reported() {
    let site = Site::new();
    site.easyconfig("toy-1", "Bundle", "");
    site.configure("[[overrides]]\nname = 'toy'\nremove = ['patches.a']\n[[overrides]]\nname = '*'\nremove = ['patches.b']");
    site.rbuild("toy-1.eb -D")
        .ok()
        .says("finds no `patches.a`")
        .never_says("patches.b");
}

#[test]
fn an_external_module_without_metadata_tells_its_software_by_its_variables() {
    let site = Site::new();
    site.write(
        "vendor/cray-python/1.lua",
        "setenv('CRAY_PYTHON_PREFIX', '/usr')\nsetenv('CRAY_PYTHON_VERSION', '3.11.7')",
    );
    let rest = "dependencies = [('cray-python', EXTERNAL_MODULE)]";
    site.shell_easyconfig(
        "toy-1",
        "echo %(pyshortver)s $EBROOTPYTHON $EBVERSIONPYTHON > $D/seen",
        rest,
    );
    site.as_user("prefix", "rbuild toy-1.eb --hand-over=false")
        .ok();
    assert_eq!(
        site.read("prefix/software/toy/1/seen"),
        "3.11 /usr 3.11.7\n"
    );
}
