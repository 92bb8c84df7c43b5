//! Installs name their libraries by path, and all that worked by name still works.

use crate::site::Site;

const LENGTH: usize = 6;

/// Libraries `c0` to `c5`, each of which calls the one before and `libm`, and a program on top.
fn chain(site: &Site, flags: &str) {
    for link in 0..LENGTH {
        let (call, library, needs) = match link.checked_sub(1) {
            Some(below) => (
                format!("int c{below}(void); return one + c{below}();"),
                format!("-lc{below}"),
                format!("dependencies.c{below} = '1'"),
            ),
            None => ("return one;".into(), String::new(), String::new()),
        };
        let script = format!(
            "cd {{{{ installdir }}}}; mkdir lib; echo 'V{link} {{ global: c{link}; }};' > map
echo 'double cos(double); volatile double zero; int c{link}(void) {{ int one = cos(zero); {call} }}' |
$CC -xc - -shared -fPIC $LDFLAGS {flags} -Wl,--version-script=map,-soname,libc{link}.so.1 {library} -lm -o lib/libc{link}.so.1
ln -s libc{link}.so.1 lib/libc{link}.so"
        );
        site.scripted(&format!("c{link}/1"), &script, &needs);
    }
    let script = format!(
        r#"cd {{{{ installdir }}}}; mkdir bin
echo 'int c5(void), printf(const char *, ...); char big[1 << 28]; int main() {{ printf("%d\n", c5() + big[7]); }}' > app.c
$CC app.c $LDFLAGS {flags} -lc5 -o bin/app; $CC app.c -no-pie $LDFLAGS {flags} -lc5 -o bin/fixed; ln bin/app bin/twin; chmod 555 bin/*"#
    );
    site.scripted("app/1", &script, "dependencies.c5 = '1'");
}

/// How often `command` looks for a library in vain, with the module loaded.
fn failed_lookups(site: &Site, command: &str) -> usize {
    let script = format!("module load app/1; strace -qq -Z -e trace=%file -o trace {command}");
    assert_eq!(site.lmod(&script).ok().stdout, "6\n");
    let trace = site.read("trace");
    trace
        .lines()
        .filter(|line| !line.contains("ld.so.preload"))
        .count()
}

/// A CPU or a glibc without `glibc-hwcaps` tries a few other folders, once.
const TRIES_FOR_GLIBC: usize = if cfg!(target_arch = "x86_64") { 0 } else { 16 };

#[test]
fn a_program_opens_each_library_at_the_first_try() {
    for linker in ["-fuse-ld=bfd", "-fuse-ld=gold -Wl,--hash-style=both"] {
        let site = Site::new();
        chain(&site, linker);
        site.rbuild("app-1.toml").ok();
        for program in ["app", "fixed", "twin"] {
            assert_eq!(
                failed_lookups(&site, program).saturating_sub(TRIES_FOR_GLIBC),
                0
            );
        }
        site.rbuild("verify app").ok();

        // binutils finds nothing wrong with the files, and can strip them and link to them.
        let ran = site.shell(
            "set -e; cd prefix/software; readelf -aW app/1/bin/* c3/1/lib/libc3.so > /dev/null
             readelf -n app/1/bin/app | grep -q 'Build ID'
             patchelf --set-rpath /$(printf %0999d) --output moved app/1/bin/fixed; ./moved > /dev/null
             strip app/1/bin/app app/1/bin/fixed c*/1/lib/*.so.1; app/1/bin/app; app/1/bin/fixed
             gcc app/1/app.c -Lc5/1/lib -Wl,-rpath,$PWD/c5/1/lib -lc5 -o mine; ./mine",
        );
        assert_eq!((&*ran.stdout, &*ran.stderr), ("6\n6\n6\n", ""));
    }
}

#[test]
fn dlopen_and_preloading_work_and_the_library_path_shadows_nothing() {
    let site = Site::new();
    chain(&site, "");
    let script = r#"cd {{ installdir }}; mkdir bin
echo 'void *dlopen(), *dlsym(); int printf(const char *, ...); int main() { printf("%d\n", ((int (*)()) dlsym(dlopen("libc2.so.1", 2), "c2"))()); }' |
$CC -xc - $LDFLAGS -o bin/opener"#;
    site.scripted("opener/1", script, "dependencies.c5 = '1'");
    site.rbuild("app-1.toml opener-1.toml").ok();
    let ran = site.shell(
        "mkdir other; echo 'int c0(void) { return 100; }' | gcc -xc - -shared -fPIC -Wl,-soname,libc0.so.1 -o other/libc0.so.1
         cd prefix/software; opener/1/bin/opener
         LD_PRELOAD=../../other/libc0.so.1 app/1/bin/app; LD_LIBRARY_PATH=../../other app/1/bin/app",
    );
    assert_eq!(ran.ok().stdout, "3\n105\n6\n");

    // As on a node whose C library lies elsewhere.
    let ran = site.shell(
        "cd prefix/software; find .glibc -type l -exec ln -sf /nowhere {} ';'; app/1/bin/app; rm -r .glibc; app/1/bin/app",
    );
    assert_eq!(ran.ok().stdout, "6\n6\n");
}

#[test]
fn a_compatible_rebuild_reaches_its_dependents_and_another_is_refused() {
    let site = Site::new();
    chain(&site, "");
    site.rbuild("app-1.toml").ok();
    site.edit("c0-1.toml", "return one;", "return one + 10;");
    site.rbuild("c0-1.toml --rebuild").ok();
    assert_eq!(site.shell("prefix/software/app/1/bin/app").stdout, "16\n");
    site.rbuild("dependents libc0.so").ok().says("c1/1");

    site.edit("c0-1.toml", "libc0.so.1", "libc0.so.2");
    (site.rbuild("c0-1.toml --rebuild").exits(1)).says("c1/1: lib/libc1.so.1 needs libc0.so.1");
    site.rbuild("c0-1.toml --rebuild --dependents").ok();
    assert_eq!(site.shell("prefix/software/app/1/bin/app").stdout, "16\n");
    site.rbuild("rollback c0").ok();
    assert_eq!(site.shell("prefix/software/app/1/bin/app").stdout, "16\n");
}

#[test]
fn a_cache_takes_the_paths_along_to_a_longer_and_a_shorter_prefix() {
    let site = Site::new();
    chain(&site, "");
    site.rbuild("app-1.toml --installpath first").ok();
    site.rbuild("c0-1.toml --rebuild --dependents --installpath first")
        .ok();
    let key = site.rbuild("cache keygen key").ok().stdout;
    (site.rbuild("cache push --to cache --signing-key key --installpath first")).ok();
    site.shell("rm -rf first").ok();
    let from_cache = format!("--binary-caches cache --trusted-keys {key}");
    site.rbuild(&format!("cache restore app-1.toml {from_cache}"))
        .ok();
    assert_eq!(
        failed_lookups(&site, "app").saturating_sub(TRIES_FOR_GLIBC),
        0
    );
    site.rbuild(&format!(
        "cache restore app-1.toml {from_cache} --installpath p"
    ))
    .ok();
    let ran = site.shell(
        "rm -rf prefix; p/software/app/1/bin/app; grep -rl $PWD/first p/software/*/1/{bin,lib}",
    );
    assert_eq!(ran.stdout, "6\n");
}

#[test]
fn externals_and_files_with_an_appendix_keep_their_plain_names() {
    let site = Site::new();
    site.shell("mkdir -p vendor/lib; echo 'char *v(void) { return \"v\"; }' | gcc -xc - -shared -fPIC -o vendor/lib/libv.so")
        .ok();
    site.configure(&format!(
        "[externals.v]\nversion = '1'\nprefix = '{}'",
        site.text("vendor")
    ));
    site.library("own/1", "own", "lib", "");
    let script = r#"cd {{ installdir }}; mkdir bin
echo 'char *v(), *own(); int main() { return !v() || !own(); }' | $CC -xc - $LDFLAGS -lv -lown -o bin/app
cp bin/app bin/packed; echo archive >> bin/packed"#;
    site.scripted("app/1", script, "dependencies = { v = '1', own = '1' }");
    site.rbuild("app-1.toml").ok();
    let own = site.text("prefix/software/own/1/lib/libown.so");
    let ran = site.shell("readelf -d prefix/software/app/1/bin/app");
    ran.says("[libv.so]").says(&format!("[{own}]"));
    let ran = site
        .shell("cd prefix/software/app/1/bin; ./packed && tail -c 8 packed && readelf -d packed");
    ran.ok().says("archive\n").says("[libown.so]");
}

/// With two paths to it, a job that outlasts a rebuild would get a second copy of a library.
#[test]
fn every_published_file_names_a_library_by_one_path() {
    let site = Site::new();
    chain(&site, "");
    site.edit("c0-1.toml", "ln -s libc0", "echo 'int c0(); int own() { return c0(); }' | $CC -xc - -shared -fPIC $LDFLAGS -Llib -l:libc0.so.1 -o lib/own.so; ln -s libc0");
    site.rbuild("app-1.toml").ok();
    let has_one_path_for_each = || {
        let ran =
            site.shell("readelf -d prefix/software/*/1/{bin,lib}/* 2>/dev/null | grep NEEDED");
        ran.says("c0/1/lib/libc0.so.1").never_says(".rb-");
        site.rbuild("verify app").ok();
    };
    site.rbuild("c0-1.toml --rebuild").ok();
    has_one_path_for_each();

    // The group fails to be published after its files have got those paths, and then its top is built anew.
    site.edit("c0-1.toml", "return one;", "return one + 10;");
    let rebuild = "c0-1.toml --rebuild --dependents";
    site.write("prefix/software/.publishing", "in the way");
    site.rbuild(rebuild).exits(1).says("not published");
    site.shell("rm prefix/software/.publishing").ok();
    site.edit("app-1.toml", "chmod 555", "test $(bin/app) = 16; chmod 555");
    site.rbuild(rebuild).ok().says("an earlier run has left");
    has_one_path_for_each();
    assert_eq!(site.shell("prefix/software/app/1/bin/app").stdout, "16\n");
}

#[test]
fn a_recipe_can_keep_plain_names_for_cmake_to_follow() {
    let site = Site::new();
    chain(&site, "");
    site.configure("overrides = [{ name = '*', set.build.library-paths = false }]");
    site.rbuild("app-1.toml").ok();
    site.write(
        "list.cmake",
        "file(GET_RUNTIME_DEPENDENCIES EXECUTABLES prefix/software/app/1/bin/app RESOLVED_DEPENDENCIES_VAR all)\nmessage(${all})",
    );
    site.shell("cmake -P list.cmake")
        .ok()
        .says("c0/1/lib/libc0.so.1");
}
