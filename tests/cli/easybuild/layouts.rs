//! Tcl modules, hierarchies, default and hidden versions, and the spider cache.

use super::{CORE, PEERS};
use crate::site::{Ran, Site};

/// Runs `script` in a shell that has Environment Modules and the site's modules.
fn with_modules(site: &Site, script: &str) -> Ran {
    let tool = format!(
        "export LANG=C.UTF-8 MODULES_CMD={PEERS}/modules/modulecmd MODULEPATH={}",
        site.text("prefix/modules/all")
    );
    site.shell(&format!(
        "{tool}; module() {{ eval \"$($MODULES_CMD bash \"$@\")\"; }}; {script}"
    ))
}

#[test]
fn tcl_modules_load_under_environment_modules_and_under_lmod() {
    let site = Site::with_toys();
    let odd = r#"a "b" $c [exec touch ran] {d \e `touch ran` 'f' é ]]"#;
    site.write(
        "prefix/modules/all/GCCcore/12.3.0",
        "#%Module\nsetenv EBROOTGCCCORE /usr\nsetenv BY [info exists ModuleToolVersion]\n",
    );
    site.shell("rm prefix/modules/all/GCCcore/12.3.0.lua").ok();
    site.bundle("odd/1", &format!("provides = ['made']\ndescription = '''{odd}\n}}'''\nmodule.env = {{ ODD = '''{odd}''' }}"));
    let build = format!(
        "RBUILD_MODULE_SYNTAX=Tcl {} configured-1.0-GCCcore-12.3.0.eb odd-1.toml chained-1.0.eb",
        env!("CARGO_BIN_EXE_rbuild")
    );
    with_modules(&site, &build).ok();
    assert!(!site.has_module("made/1.0"));

    let used = "module load configured && first && echo \"$TOY_PEER|$TOY_LIST\" && module unload configured && echo \"<$EBROOTMADE$TOY_PEER>\" && \
        module load chained && toy && module purge && module load odd && echo \"$ODD\" && module help odd && module whatis odd";
    for ran in [with_modules(&site, used), site.lmod(used)] {
        let prefix = site.text("prefix/software/configured/1.0-GCCcore-12.3.0");
        ran.ok().says(&format!(
            "made/1.0/bin|{prefix}/lib {prefix}/bin\n<>\ntoy says plain\n{odd}\n"
        ));
    }
    for order in ["odd; module load made/1.0", "made/1.0; module load odd"] {
        let both = with_modules(
            &site,
            &format!("module load {order}; test -n \"$ODD\" && which toy"),
        );
        assert_ne!(both.code, 0, "{both:?}");
    }
    assert!(!site.has("ran"));
}

fn hierarchy() -> Site {
    let site = Site::new();
    let speak = "mkdir $D/bin; echo 'echo %(module_name)s' > $D/bin/%(name)s; chmod +x $D/bin/*";
    for (version, generation) in [("12.3.0", "2023a"), ("13.2.0", "2023b")] {
        let on = |name: &str, version: &str| {
            format!("toolchain = {{'name': '{name}', 'version': '{version}'}}\n")
        };
        site.easyconfig(
            &format!("GCCcore-{version}"),
            "Bundle",
            "moduleclass = 'compiler'",
        );
        site.easyconfig(
            &format!("GCC-{version}"),
            "Bundle",
            "moduleclass = 'compiler'\ndependencies = [('GCCcore', version)]",
        );
        site.shell_easyconfig(
            &format!("lib-1-GCCcore-{version}"),
            speak,
            &on("GCCcore", version),
        );
        site.shell_easyconfig(
            &format!("OpenMPI-4-GCC-{version}"),
            speak,
            &(on("GCC", version) + "moduleclass = 'mpi'"),
        );
        site.easyconfig(
            &format!("gompi-{generation}"),
            "Toolchain",
            &format!(
                "dependencies = [('GCC', '{version}'), ('OpenMPI', '4', '', ('GCC', '{version}'))]"
            ),
        );
        site.shell_easyconfig(
            &format!("app-1-gompi-{generation}"),
            speak,
            &(on("gompi", generation) + "dependencies = [('lib', '1')]"),
        );
    }
    site.configure("module-naming-scheme = 'hierarchical'");
    site
}

fn in_hierarchy(site: &Site, script: &str) -> Ran {
    site.lmod(&format!(
        "module unuse {0}; module use {0}/Core; {script}",
        site.text("prefix/modules/all")
    ))
}

#[test]
fn a_hierarchy_has_easybuilds_levels_and_follows_a_swap() {
    let site = hierarchy();
    let apps = "app-1-gompi-2023a.eb app-1-gompi-2023b.eb";
    site.rbuild(apps)
        .ok()
        .says("module load GCC/12.3.0 OpenMPI/4 app/1");
    site.eb(&format!(
        "{apps} --robot --module-naming-scheme HierarchicalMNS --prefix {}",
        site.text("peer")
    ))
    .ok();
    let listed = |tree: &str| {
        site.shell(&format!("cd {tree}/modules && find . ! -type d | sort"))
            .ok()
            .stdout
    };
    assert_eq!(listed("prefix"), listed("peer"));

    in_hierarchy(&site, "module load app").exits(1);
    in_hierarchy(&site, "module spider app/1")
        .ok()
        .says("GCC/12.3.0  OpenMPI/4")
        .says("GCC/13.2.0  OpenMPI/4");
    let swapped = in_hierarchy(&site, "module load GCC/12.3.0 OpenMPI app && app && lib && module swap GCC GCC/13.2.0 && app && lib").ok();
    assert_eq!(
        swapped.stdout,
        "app/1-gompi-2023a\nlib/1-GCCcore-12.3.0\napp/1-gompi-2023b\nlib/1-GCCcore-13.2.0\n"
    );

    site.rbuild("app-1-gompi-2023a.eb --module-naming-scheme flat")
        .ok()
        .says("module written");
    site.lmod("module load app/1-gompi-2023a && lib").ok();
    site.rbuild("uninstall app/1-gompi-2023a").ok();
    assert_eq!(listed("prefix").matches("/app/").count(), 1);
}

#[test]
fn a_hierarchy_of_easybuilds_is_adopted_without_its_recipes() {
    let site = hierarchy();
    site.eb(
        "gompi-2023a.eb lib-1-GCCcore-12.3.0.eb --robot --module-naming-scheme HierarchicalMNS",
    )
    .ok();
    site.shell("rm GCC* lib* OpenMPI* gompi*").ok();
    site.edit("app-1-gompi-2023a.eb", "mkdir", "lib && OpenMPI && mkdir");
    assert_eq!(
        site.rbuild("app-1-gompi-2023a.eb --json")
            .ok()
            .column("action"),
        ["keep", "keep", "build"]
    );
    in_hierarchy(&site, "module load gompi app && app && lib").ok();
}

#[test]
fn default_and_hidden_versions_hold_in_both_syntaxes() {
    for syntax in ["lua", "tcl"] {
        let site = Site::new();
        let shell = |script: &str| {
            if syntax == "lua" {
                site.lmod(script)
            } else {
                with_modules(&site, script)
            }
        };
        site.configure(&format!(
            "module-syntax = '{syntax}'\nhide-deps = ['listed']"
        ));
        ["listed-1", "marked-1", "app-2", "app-3"]
            .iter()
            .for_each(|file| site.easyconfig(file, "Bundle", ""));
        site.easyconfig("app-1", "Bundle", "dependencies = [('listed', '1'), ('marked', '1')]\nhiddendependencies = [('marked', '1')]");
        site.rbuild("app-1.eb --set-default-module").ok();
        site.rbuild("app-2.eb").ok();
        site.rbuild("app-3.eb --hidden")
            .ok()
            .says("module load app/.3");
        shell("module -t avail")
            .says("app/2")
            .never_says("listed")
            .never_says("marked")
            .never_says("app/.3");
        assert_eq!(
            shell("module load app && echo $EBVERSIONAPP $EBVERSIONLISTED $EBVERSIONMARKED")
                .ok()
                .stdout,
            "1 1 1\n"
        );

        site.rbuild("listed-1.eb").ok();
        site.rbuild("uninstall app/1").ok();
        assert_eq!(
            shell("module load app listed && echo $EBVERSIONAPP")
                .ok()
                .stdout,
            "2\n"
        );
    }
}

#[test]
fn the_spider_cache_follows_every_change() {
    let site = Site::new();
    site.stand_in("prefix", "GCCcore/12.3.0", "");
    site.easyconfig("first-1", "Bundle", "");
    site.easyconfig("second-1-GCCcore-12.3.0", "Bundle", CORE);
    site.rbuild("first-1.eb --update-modules-tool-cache")
        .ok()
        .says("LMOD_RC=");
    let avail = || {
        site.lmod(&format!(
            "export LMOD_RC={}; module avail",
            site.text("prefix/modules/.cache/lmodrc.lua")
        ))
        .ok()
    };
    site.stand_in("prefix", "uncached/1", "");
    avail().says("first/1").never_says("uncached");
    site.rbuild("second-1-GCCcore-12.3.0.eb").ok();
    site.rbuild("uninstall first").ok();
    avail().says("second/1").never_says("first/1");
}

#[test]
fn messages_aliases_and_footers_reach_the_user_and_the_dependents() {
    let site = Site::new();
    let rest = "modloadmsg = 'hello \"$x\" from %(installdir)s'\nmodunloadmsg = 'bye'\nmodaliases = {'greet': 'echo $EBVERSIONLOW'}\n\
        modluafooter = 'setenv(\"FOOT\", \"n\" .. 2 * 3)'\nusage = 'Call greet.'\npostinstallmsgs = ['mind the gap']";
    site.easyconfig("low-1", "Bundle", rest);
    site.shell_easyconfig(
        "top-1",
        "echo $FOOT > $D/seen",
        "dependencies = [('low', '1')]",
    );
    site.rbuild("top-1.eb").ok().says("low/1: mind the gap");
    assert_eq!(site.read("prefix/software/top/1/seen"), "n6\n");
    let ran = site
        .lmod("module load low && alias greet && module help low && module unload low")
        .ok();
    ran.says(&format!(
        "hello \"$x\" from {}",
        site.text("prefix/software/low/1")
    ))
    .says("echo $EBVERSIONLOW")
    .says("Call greet.")
    .says("bye");
}
