//! A site's policy, kept by rbuild's own builds, by handing over, or by refusing.

use super::{CORE, PEERS, assert_same};
use crate::site::{Ran, Site};

impl Site {
    /// With EasyBuild on `PATH`, and no network.
    fn with_easybuild(&self, args: &str) -> Ran {
        self.as_user("prefix", &format!("rbuild {args}"))
    }

    fn import(&self, config: &str) -> Ran {
        self.write("config.cfg", config);
        self.shell("rm -f home/.config/rbuild/config.toml").ok();
        self.rbuild("config --import-easybuild config.cfg --write")
    }
}

#[test]
fn no_option_that_changes_an_install_is_left_out_of_the_import() {
    let site = Site::new();
    let listed = site.eb("--show-full-config").ok().stdout;
    let names = listed
        .lines()
        .filter(|line| line.contains(") = "))
        .filter_map(|line| line.split(' ').next());
    let mut left_out = Vec::new();
    let mut count = 0;
    for name in names {
        site.write("one.cfg", format!("[override]\n{name} = other\n"));
        let imported = site.rbuild("config --import-easybuild one.cfg");
        left_out.extend(
            imported
                .stdout
                .contains(&format!("# {name} = "))
                .then_some(name),
        );
        count += 1;
    }
    assert!(count > 250);
    // These are about logs, locks, jobs, scratch folders, and commands that rbuild does not have.
    let harmless = "backup-modules bwrap cleanup- color configfiles container debug devel dump- extended-dry-run- \
        failed-install- fetch-all git-working ignore-locks ignoreconfigfiles include-job- info job keep-going locks-dir \
        logtostdout map-toolchains max-parallel module-cache- output- package- packagepath parallel-extensions- pr- pre-create- \
        quiet regtest- remove-ghost- repository review-pr- search-paths sequential show-progress- terse test-report- tmp \
        trace use-ccache use-f90cache wait-on-";
    left_out.retain(|name| !harmless.split(' ').any(|start| name.starts_with(start)));
    assert!(left_out.is_empty(), "{left_out:?}");
}

#[test]
fn what_rbuild_cannot_keep_stops_a_build_or_hands_it_over() {
    let site = Site::new();
    site.shell_easyconfig("toy-1", "true", "");
    site.import("[override]\nrpath = True\ndisable-trace = 1\n")
        .ok()
        .never_says("easybuild-options");
    site.import("[override]\ndisable-rpath = True\n")
        .ok()
        .says("EasyBuild builds every easyconfig");
    site.rbuild("toy-1.eb")
        .exits(2)
        .says("EasyBuild's option disable-rpath")
        .says("`eb` on PATH");
    site.bundle("native/1", "");
    site.rbuild("native-1.toml").ok();
    site.with_easybuild("toy-1.eb").ok().says("by EasyBuild");

    site.import("[config]\npackage = True\n")
        .ok()
        .says("No easyconfig is built");
    site.with_easybuild("toy-1.eb --rebuild")
        .exits(2)
        .says("makes no packages");
    site.import("[basic]\nrobot-paths = %(absent)s\n")
        .exits(2)
        .says("%(absent)s");
    site.import("[basic]\na = %(b)s\nb = %(a)s\n")
        .exits(2)
        .says("circle");
    site.import("[config]\nprefix = /apps\nbuildpath = %(prefix)s/100%%\n")
        .ok()
        .says("\"/apps/100%\"");
}

#[test]
fn a_sites_block_takes_the_place_of_rbuilds_own() {
    let site = Site::new();
    site.shell_easyconfig("toy-1", "true", "");
    site.easyconfig("other-1", "Toolchain", "");
    let block =
        "from easybuild.framework.easyblock import EasyBlock\nclass EB_toy(EasyBlock):\n    pass\n";
    site.write("blocks/toy.py", block);
    site.rbuild("toy-1.eb --include-easyblocks blocks/*.py")
        .ok();
    site.write(
        "blocks/toolchain.py",
        "class Toolchain(Bundle):\n    pass\n",
    );
    site.rbuild("other-1.eb --include-easyblocks blocks/*.py")
        .exits(2)
        .says("the site's easyblock Toolchain");
}

#[test]
fn easybuild_reads_what_rbuild_cannot_and_takes_the_try_flags() {
    let site = Site::new();
    site.shell_easyconfig("base-1", "true", "");
    let rest = "def local_f(name):\n    return [(name, '1')]\ndependencies = local_f('base')";
    site.shell_easyconfig("toy-1", "echo $EBVERSIONBASE-%(version)s > $D/seen", rest);
    site.write(
        "toy-1.eb",
        format!("\u{feff}{}", site.read("toy-1.eb").replace('\n', "\r\n")),
    );
    site.rbuild("toy-1.eb").exits(2).says("`def`");
    site.with_easybuild("toy-1.eb --try-software-version 2 --try-amend versionsuffix=-x")
        .ok()
        .says("a way to read it");
    assert_eq!(site.read("prefix/software/toy/2-x/seen"), "1-2\n");
    site.rbuild("base-1.eb --try-amend versionsuffix=-y --try-amend postinstallcmds=,false")
        .exits(1)
        .says("base/1-y");
}

#[test]
fn easyconfigs_come_from_a_commit_through_easybuild() {
    let site = Site::new();
    site.shell_easyconfig("proposed/toy-1", "true", "");
    // A stand-in for GitHub, which the site's own code puts in the place of the download.
    let files = format!("['{}']", site.text("proposed/toy-1.eb"));
    let stand_in = format!(
        "import easybuild.framework.easyconfig.tools as t\nt.fetch_files_from_commit = t.fetch_easyconfigs_from_commit = lambda *a, **k: {files}\n"
    );
    site.write("github.py", stand_in);
    site.write(
        "stack.yml",
        "easyconfigs:\n  - toy-1.eb:\n      options:\n        from-commit: abc123\n",
    );
    site.configure(&format!(
        "easybuild-options = ['include-module-naming-schemes={}']",
        site.text("github.py")
    ));
    site.rbuild("--easystack stack.yml")
        .exits(1)
        .says("there is no `eb` on PATH");
    site.with_easybuild("--easystack stack.yml").ok();
    site.rbuild("--from-commit abc123 --offline --rebuild")
        .ok()
        .says("toy/1  installed");
    site.rbuild("--from-commit other --offline")
        .exits(2)
        .says("without --offline");
}

#[test]
fn checksums_can_be_enforced_and_injected_for_every_part() {
    let site = Site::with_toys();
    let parts = "default_easyblock = exts_defaultclass = 'Tarball'\nskipsteps = ['sanitycheck']\n\
        components = [('toy', '1.0', {'sources': ['toy-1.0.zip'], 'start_dir': 'toy-1.0'})]\n\
        exts_list = [\n    ('toy', '1.0'),  # kept\n    ('toy', '1.0', {'patches': ['says.patch'], 'checksums': []}),\n]";
    site.easyconfig("all-1", "Bundle", parts);
    site.configure("enforce-checksums = true\n[[overrides]]\nname = '*'\nset.module.help = 'ours'");
    site.rbuild("all-1.eb")
        .exits(2)
        .says("none for toy-1.0.zip, toy-1.0.tar.gz, toy-1.0.tar.gz, says.patch");
    site.rbuild("all-1.eb --inject-checksums sha256").ok();
    let text = site.read("all-1.eb");
    let count = |file: &str| text.matches(&site.sha256(file)).count();
    assert_eq!(
        ["toy-1.0.zip", "toy-1.0.tar.gz", "says.patch"].map(count),
        [1, 2, 1],
        "{text}"
    );
    assert!(text.contains("# kept"));
    site.rbuild("all-1.eb").ok();
}

#[test]
fn a_licence_group_closes_the_install_and_the_module_tells_outsiders() {
    let site = Site::new();
    let my_group = site.shell("id -gn").stdout.trim().to_owned();
    site.shell_easyconfig(
        "paid-1",
        "touch $D/file",
        &format!("group = ('{my_group}', 'Buy it')"),
    );
    site.shell_easyconfig("free-1", "touch $D/file", "");
    site.rbuild("paid-1.eb").ok();
    site.rbuild(&format!("free-1.eb --group {my_group} --umask 027"))
        .ok();
    let modes = "cd prefix; stat -c %a software/{paid,free}/1/file modules/all/{paid,free}/1.lua";
    assert_eq!(site.shell(modes).ok().stdout, "640\n640\n644\n644\n");
    site.lmod("module load paid free").ok();
    let outsider =
        "unshare --map-user=12345 --map-group=12345 /usr/share/lmod/lmod/libexec/lmod bash load";
    site.lmod(&format!("{outsider} paid")).says("Buy it");
    site.lmod(&format!("{outsider} free"))
        .says("Only members of the group");
    site.shell_easyconfig("odd-1", "true", "group = 'no-such-group'");
    site.rbuild("odd-1.eb")
        .exits(2)
        .says("there is no group `no-such-group`");
}

#[test]
fn modules_get_the_sites_header_and_footer_and_pushed_variables_come_back() {
    let site = Site::new();
    site.shell_easyconfig(
        "toy-1",
        "true",
        "modextravars = {'A': {'value': 'new', 'pushenv': True}}",
    );
    site.write("head", "local site = 'ours'\n");
    site.write("foot", "setenv('SITE', site\n");
    site.configure("modules-header = '~/../head'\nmodules-footer = '~/../foot'");
    site.rbuild("toy-1.eb").exits(1).says("does not load");
    site.write("foot", "\u{feff}setenv('SITE', site)\r\n");
    site.rbuild("toy-1.eb").ok();
    let script = "export A=old; module load toy; echo $A $SITE; module unload toy; echo $A";
    assert_eq!(site.lmod(script).ok().stdout, "new ours\nold\n");
    site.rbuild("toy-1.eb --hidden --module-only").ok();
    assert!(site.has_module("toy/.1") && !site.has_module("toy/1"));
}

#[test]
fn minimal_and_hidden_toolchains_give_the_plans_of_easybuild() {
    let site = Site::new();
    let on = |name: &str| format!("toolchain = {{'name': '{name}', 'version': '12.3.0'}}");
    site.easyconfig("low-1", "Bundle", "");
    site.easyconfig("low-1-GCCcore-12.3.0", "Bundle", CORE);
    site.easyconfig("low-1-GCC-12.3.0", "Bundle", &on("GCC"));
    site.easyconfig(
        "top-1-GCC-12.3.0",
        "Bundle",
        &format!("{}\ndependencies = [('low', '1')]", on("GCC")),
    );
    for flags in [
        "",
        "--minimal-toolchains",
        "--minimal-toolchains --add-system-to-minimal-toolchains",
    ] {
        site.assert_same_plan(&format!("top-1-GCC-12.3.0.eb {flags}"));
    }
    site.easyconfig("GCCcore-12.3.0", "Bundle", "");
    site.rbuild("low-1-GCCcore-12.3.0.eb --hide-toolchains GCCcore")
        .ok();
    assert!(site.has_module("GCCcore/.12.3.0"));
    site.lmod("module load low").ok();
}

/// Small modules stand in for Cray's, with its rule that a library shows only after a compiler.
#[test]
fn crays_toolchains_and_external_modules_give_the_variables_of_easybuild() {
    let site = Site::new();
    let vendor = site.text("vendor");
    site.write(
        "vendor/cray-libsci/1.lua",
        "setenv('CRAY_LIBSCI_PREFIX_DIR', '/opt/libsci')",
    );
    site.write(
        "vendor/craype-x86-milan.lua",
        "setenv('CRAY_CPU_TARGET', 'x86-milan')",
    );
    site.write(
        "vendor/cray-python/3.11.7.lua",
        "setenv(\"CRAY_PYTHON_PREFIX\", \"/usr\")\nsetenv(\"CRAY_PYTHON_VERSION\", \"3.11.7\")",
    );
    site.write(
        "inner/cray-fftw/3.3.lua",
        "setenv('FFTW_ROOT', '/opt/fftw')",
    );
    site.write("meta.cfg", "[cray-fftw]\nname = FFTW\nversion = 3.3.10\nprefix = FFTW_ROOT\n[cray-python]\nname = Python\nversion = 3.11.7\n");
    let wanted = "CC CXX FC MPICC CFLAGS FCFLAGS LIBBLAS CRAYPE_LINK_TYPE CRAY_CPU_TARGET EBROOTFFTW EBVERSIONFFTW EBROOTPYTHON";
    let record = format!(
        "for name in {wanted}; do echo $name=${{!name-unset}}; done > $D/seen; echo PY=%(pyshortver)s >> $D/seen"
    );
    for (name, environment) in [
        ("CrayGNU", "gnu"),
        ("CrayCCE", "cray"),
        ("CrayIntel", "intel"),
    ] {
        let text =
            format!("load('cray-libsci/1')\nprepend_path('MODULEPATH', '{vendor}/../inner')");
        site.write(&format!("vendor/PrgEnv-{environment}/8.lua"), text);
        for tree in ["prefix", "peer"] {
            site.stand_in(
                tree,
                &format!("{name}/23"),
                &format!("load(\"PrgEnv-{environment}/8\")"),
            );
        }
        let rest = format!(
            "toolchain = {{'name': '{name}', 'version': '23'}}\ntoolchainopts = {{'openmp': True, 'usempi': True}}\n\
             dependencies = [('cray-fftw/3.3', EXTERNAL_MODULE), ('cray-python/3.11.7', EXTERNAL_MODULE)]"
        );
        site.shell_easyconfig(&format!("toy-1-{name}-23"), &record, &rest);
        let asked = format!("toy-1-{name}-23.eb --external-modules-metadata=meta.cfg");
        site.with_easybuild(&format!("{asked} --hand-over=false"))
            .exits(2)
            .says("--optarch=x86-milan");
        site.with_easybuild(&format!("{asked} --hand-over=false --optarch=x86-milan"))
            .ok();
        site.as_user(
            "peer",
            &format!("{PEERS}/easybuild/bin/eb {asked} --optarch=x86-milan"),
        )
        .ok();
        let [ours, theirs] = ["prefix", "peer"].map(|tree| {
            let seen = site.read(&format!("{tree}/software/toy/1-{name}-23/seen"));
            seen.lines()
                .filter_map(|line| line.split_once('='))
                .map(|(a, b)| (a.into(), b.into()))
                .collect()
        });
        assert_same(&ours, &theirs, name);
    }
}
