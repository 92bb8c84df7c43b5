//! Recipes that say each thing once: `extends`, `[[when]]`, and what a recipe declares of itself.

use crate::site::{CHECKOUT, Site};

const FIX: &str = "--- a/says\n+++ b/says\n@@ -1 +1 @@\n-plain\n+patched\n";

/// `base/toy-1.toml`, with a patch and a check's program beside it, and the sources of two releases.
fn site_with_base() -> Site {
    let site = Site::new();
    site.shell("mkdir base; for v in 1 2; do mkdir toy-$v; echo plain > toy-$v/says; echo $v > toy-$v/release; tar czf toy-$v.tar.gz toy-$v; done").ok();
    site.write("base/fix.patch", FIX);
    site.write(
        "base/check.sh",
        "grep patched \"$EBROOTTOY/says\" # {{ no template }}\n",
    );
    site.write(
        "base/toy-1.toml",
        format!(
            "name = 'toy'\nversion = '1'\neasyblock = 'Tarball'\npatches = ['fix.patch']\n\
             sanity.programs = [{{ file = 'check.sh' }}]\nmodule.env.A = 'base'\nmodule.env.B = 'base'\n\
             [[sources]]\nurl = 'file://{}/toy-{{{{ version }}}}.tar.gz'\nsha256 = '{}'\n",
            site.text(""),
            site.sha256("toy-1.tar.gz")
        ),
    );
    site
}

fn write_release(site: &Site, rest: &str) {
    let sum = site.sha256("toy-2.tar.gz");
    let text = format!(
        "extends = '../base/toy-1.toml'\nversion = '2'\n{rest}\n[[sources]]\nsha256 = '{sum}'"
    );
    site.write("site/toy-2.toml", text);
}

#[test]
fn a_release_is_its_version_and_checksum_and_its_install_needs_neither_file() {
    let site = site_with_base();
    write_release(&site, "module.env.B = 'own'");
    site.rbuild("toy@2 --robot-paths site -v")
        .ok()
        .says("command.check.sh");
    let says = || {
        site.lmod("module load toy/2; cat $EBROOTTOY/{says,release}; echo $A $B")
            .ok()
            .stdout
    };
    assert_eq!(says(), "patched\n2\nbase own\n");
    site.rbuild("show site/toy-2.toml")
        .ok()
        .says("easyblock = \"Tarball\"")
        .says("base/toy-1.toml");

    site.edit("base/fix.patch", "patched", "patched again");
    site.rbuild("site/toy-2.toml").ok().says("stale");
    site.bundle("under/1", "");
    write_release(&site, "module.env.B = 'own'\ndependencies.under = '1'");
    site.rbuild("site/toy-2.toml --rebuild").ok();
    site.shell("rm -r base site").ok();
    site.rbuild("under-1.toml --rebuild --dependents")
        .ok()
        .says("copy of its recipe");
    assert_eq!(says(), "patched again\n2\nbase own\n");
}

#[test]
fn a_new_version_does_not_inherit_the_old_checksum() {
    let site = site_with_base();
    site.write("base/toy-2.toml", "extends = 'toy-1.toml'\nversion = '2'\n");
    site.rbuild("base/toy-2.toml")
        .exits(2)
        .says("needs its `sha256`");
    site.rbuild("base/toy-2.toml --inject-checksums").ok();
    site.rbuild("base/toy-2.toml").ok();
}

#[test]
fn a_lock_file_pins_what_a_recipe_extends() {
    let site = site_with_base();
    write_release(&site, "");
    site.write("stack.toml", "recipes = ['site/toy-2.toml']");
    site.rbuild("lock stack.toml").ok();
    site.rbuild("--stack stack.toml --locked -D").ok();
    site.edit("base/toy-1.toml", "A = 'base'", "A = 'changed'");
    site.rbuild("--stack stack.toml --locked -D").exits(2);
}

#[test]
fn a_bump_of_a_bump_extends_the_first_recipe() {
    let site = site_with_base();
    site.shell("cp toy-1.tar.gz toy-3.tar.gz").ok();
    site.rbuild("bump base/toy-1.toml 2").ok();
    site.rbuild("bump base/toy-2.toml 3").ok();
    let sum = site.sha256("toy-3.tar.gz");
    assert_eq!(
        site.read("base/toy-3.toml"),
        format!("extends = \"toy-1.toml\"\nversion = \"3\"\n\n[[sources]]\nsha256 = \"{sum}\"\n")
    );
    site.rbuild("bump toy@1 2 --robot-paths base").ok();
    site.rbuild("toy-2.toml base/toy-3.toml").ok();
}

#[test]
fn an_error_points_into_the_file_that_has_the_fault() {
    let site = site_with_base();
    write_release(&site, "patches = [7]");
    site.rbuild("site/toy-2.toml -D")
        .exits(2)
        .says("site/toy-2.toml:3");
    write_release(
        &site,
        "patches = ['fix.patch']\nremove = ['patches.other.patch']",
    );
    site.rbuild("site/toy-2.toml -D")
        .exits(2)
        .says("site/toy-2.toml:4");
    write_release(&site, "module.env.C = 'fine'");
    site.edit("base/toy-1.toml", "module.env.B", "module.envy.B");
    site.rbuild("site/toy-2.toml -D")
        .exits(2)
        .says("base/toy-1.toml:7");
}

#[test]
fn circles_and_long_chains_are_refused() {
    let site = Site::new();
    site.write("a.toml", "extends = 'b.toml'");
    site.write("b.toml", "extends = './a.toml'");
    site.rbuild("a.toml").exits(2).says("circle");
    site.write("a.toml", "extends = 'absent.toml'");
    site.rbuild("a.toml")
        .exits(2)
        .says("no recipe `absent.toml`");
    site.bundle("toy/0", "");
    for version in 1..=17 {
        site.write(
            &format!("toy-{version}.toml"),
            format!(
                "extends = 'toy-{}.toml'\nversion = '{version}'",
                version - 1
            ),
        );
    }
    site.rbuild("toy-16.toml -D").ok();
    site.rbuild("toy-17.toml -D").exits(2).says("up to 16");
}

#[test]
fn a_sites_file_extends_its_built_in_namesake_and_gets_its_patches() {
    let site = Site::new();
    site.write("UCX-1.18.1.toml", "extends = 'UCX-1.18.1.toml'\nremove = ['patches.UCX-1.13.1-fifo-room.patch']\noptions.configure = ['--enable-mt']");
    site.rbuild("./UCX-1.18.1.toml -x")
        .ok()
        .says("--enable-mt")
        .says("flush-pending")
        .never_says("fifo-room");
}

const CONDITIONS: &str = "module.env.WITH = 'none'\n[variants.a]\nmodule.env.WITH = 'a'\n[variants.b]\n\
    [[when]]\nversion = '>=2'\nmodule.env.NEW = '{{ toolchain_name }}'\n\
    [[when]]\nvariants = ['a', 'b']\nmodule.env.WITH = 'both {{ version_of.under }}'\ndependencies.under = '*'\n\
    [[when]]\nvariants = ['b']\nwithout = ['a']\nversion = '<2'\nconflict = 'b needs a before release 2'\n\
    [[when]]\ncompiler = 'llvm'\nmodule.env.NEW = 'clang'\n\
    [[when]]\narch = 'riscv64'\nconflict = 'it has no port'";

#[test]
fn a_part_holds_for_a_version_for_variants_together_or_for_a_compiler() {
    let site = Site::new();
    site.bundle("under/7", "");
    site.bundle("toy/1", CONDITIONS);
    site.write("toy-2.toml", "extends = 'toy-1.toml'\nversion = '2'");
    site.bundle("Clang/14", "toolchain = 'system'\nmodule.env.CC = 'gcc'");
    site.bundle("ours/1", "toolchain = 'system'\ndependencies.Clang = '14'");
    for (request, module, expected) in [
        ("toy@1", "1", "none:"),
        ("toy@2", "2", "none:system"),
        ("toy@1 --variant a", "1-a", "a:"),
        ("toy@1 --variant b,a", "1-a-b", "both 7:"),
        ("toy@2 --toolchain ours/1", "2-ours-1", "none:clang"),
    ] {
        site.rbuild(request).ok();
        let said = site
            .lmod(&format!("module load toy/{module}; echo $WITH:$NEW"))
            .ok();
        assert_eq!(said.stdout.trim(), expected, "{request}");
    }
}

#[test]
fn a_conflict_is_refused_with_its_reason_or_passed_over_for_another_release() {
    let site = Site::new();
    site.bundle("toy/1", CONDITIONS);
    site.bundle("app/1", "dependencies.toy = { features = ['b'] }");
    for request in ["toy --variant b", "app"] {
        site.rbuild(request)
            .exits(2)
            .says("b needs a before release 2");
    }
    site.bundle("toy/0.9", "[variants.b]");
    assert_eq!(site.plan("app"), ["toy/0.9-b", "app/1"]);
}

#[test]
fn a_fault_in_a_condition_shows_also_where_it_does_not_hold() {
    let site = Site::new();
    for (entry, message) in [
        ("version = '9'\npatchs = []", "did you mean `patches`"),
        ("variants = ['absent']", "no variant `absent`"),
        ("compiler = 'borland'", "the families are"),
        ("arch = 'amd64'", "x86_64"),
        ("versionsuffix = '-x'", "make this a variant"),
    ] {
        site.bundle("toy/1", &format!("[[when]]\n{entry}"));
        site.rbuild("toy-1.toml")
            .exits(2)
            .says(message)
            .says("toy-1.toml:");
    }
}

#[test]
fn a_provided_name_has_a_version_of_its_own() {
    let site = Site::new();
    site.bundle("app/1", "dependencies.MPI = '>=4'");
    assert!(
        site.plan("app")
            .iter()
            .any(|module| module.starts_with("MPICH/"))
    );
    site.bundle("app/1", "dependencies.MPI = '>=3'");
    assert!(
        site.plan("app")
            .iter()
            .any(|module| module.starts_with("OpenMPI/"))
    );
}

#[test]
fn a_deprecated_release_is_taken_last_and_says_why() {
    let site = Site::new();
    site.bundle("toy/2", "deprecated = 'it loses data'");
    site.write("toy-1.toml", "extends = 'toy-2.toml'\nversion = '1'");
    site.bundle("app/1", "dependencies.toy = '*'");
    assert_eq!(site.plan("toy"), ["toy/1"]);
    assert_eq!(site.plan("app"), ["toy/1", "app/1"]);
    site.rbuild("toy@2")
        .ok()
        .says("toy/2 is deprecated: it loses data");
}

#[test]
fn a_program_beside_the_recipe_decides_its_check() {
    let site = Site::new();
    site.write(
        "checks/answer.c",
        "int main(int count, char **words) { return *words[1] - '0' - ANSWER; } /* it's */",
    );
    let recipe = |argument: &str, more: &str| {
        let program = format!(
            "{{ file = 'checks/answer.c', flags = ['-DANSWER=4'], arguments = ['{argument}'] {more} }}"
        );
        site.bundle("toy/1", &format!("sanity.programs = [{program}]"));
        site.rbuild("toy-1.toml --rebuild")
    };
    recipe("5; true", "").exits(1).says("command.answer.c");
    recipe("4", ", mpi = true").exits(1).says("needs MPI among");
    recipe("4", ", device = true").ok().says("1 not run");
    recipe("4", "").ok();
    site.shell("rm -r checks").ok();
    recipe("4", "").exits(2).says("no file checks/answer.c");
    site.shell("rm toy-1.toml").ok();
    site.rbuild("verify toy").ok().says("command.answer.c");
}

#[test]
fn a_release_that_can_never_be_built_is_not_chosen_or_recommended() {
    let site = Site::new();
    site.bundle("app/1", "[[when]]\nversion = '>=2'\nconflict = 'too new'");
    site.write("app-2.toml", "extends = 'app-1.toml'\nversion = '2'");
    site.rbuild("app").ok().says("app/1");
    site.rbuild("outdated --robot-paths .")
        .says("no install has a newer recipe");
    site.rbuild("lint app-2.toml")
        .exits(1)
        .says("never be built here: too new");
}

#[test]
fn lint_finds_what_a_reviewer_would() {
    let site = Site::new();
    site.recipe("toy/1", "ConfigureMake", "patches = ['absent.patch']\nsources = [{ url = 'https://example.org/toy.tar.gz' }]\nsanity.system-libraries = ['*']");
    site.recipe(
        "other/1",
        "Bundle",
        "description = 'a toy'\nlicence = 'BSD 3'",
    );
    site.write("toy-1-old.patch", FIX);
    let rules = |subject: &str| {
        let found = site
            .rbuild(&format!("lint {subject} --json"))
            .exits(1)
            .json();
        let all = found["findings"].as_array().unwrap().iter();
        Vec::from_iter(all.map(|finding| finding["rule"].as_str().unwrap())).join(" ")
    };
    assert_eq!(
        rules("toy-1.toml"),
        "unused-patch checksum licence check missing-patch host-library description"
    );
    assert_eq!(rules("other-1.toml"), "licence");
    site.write("ranks.c", "");
    let keys = "description = 'a toy'\nlicence = 'MIT'\nsanity.programs = [{ file = 'ranks.c', mpi = true }]";
    site.recipe("alone/1", "Bundle", keys);
    assert_eq!(rules("alone-1.toml"), "check");
    site.write("more/broken.toml", "extends = 'absent.toml'");
    site.write("more/later.toml", "extends = '../other-1.toml'\nlicence = 'MIT'\n[[when]]\nversion = '2'\npatches = ['absent.patch']");
    assert_eq!(rules("more"), "load missing-patch");
    site.rbuild(&format!("lint {CHECKOUT}/easyconfigs")).ok();
}

#[test]
fn a_saved_edit_is_applied_after_the_patches_of_conditions() {
    let site = site_with_base();
    site.write(
        "site/again.patch",
        FIX.replace("patched", "twice").replace("plain", "patched"),
    );
    write_release(&site, "[[when]]\nversion = '2'\npatches = ['again.patch']");
    site.rbuild("site/toy-2.toml").exits(1);
    site.shell("echo twice patched | tee $(find prefix/build -name says)")
        .ok();
    site.rbuild("patch site/toy-2.toml").ok();
    site.rbuild("site/toy-2.toml").ok();
    assert_eq!(site.read("prefix/software/toy/2/says"), "twice patched\n");
}
