//! The same easyconfigs, built by both tools.

use std::collections::BTreeMap;

use super::{PEERS, assert_same, corpus};
use crate::site::{CHECKOUT, Ran, Site};

const HOST_TOOLS: &str = "--filter-deps binutils,CMake,Ninja,pkgconf,Autotools";

#[test]
fn each_generic_block_installs_what_easybuild_installs() {
    let site = Site::with_toys();
    for tree in ["prefix", "peer"] {
        ["GCCcore/12.3.0", "Meson/1.0", "Ninja/1.0"]
            .iter()
            .for_each(|module| site.stand_in(tree, module, ""));
    }
    let plain = [
        "made",
        "ninjaed",
        "cmakecopied",
        "mesoned",
        "tarred",
        "inplace",
        "binary",
        "packed",
    ]
    .map(|name| format!("{name}/1.0"));
    let on_core = ["configured", "cmaked", "commanded", "bundled"]
        .map(|name| format!("{name}/1.0-GCCcore-12.3.0"));
    let built = [&plain[..], &on_core].concat();
    let wrappers = ["made/1", "chained/1.0", "GCCcore/system", "OpenMPI/system"].map(String::from);
    let files: Vec<String> = built
        .iter()
        .chain(&wrappers)
        .map(|module| module.replace('/', "-") + ".eb")
        .collect();
    site.rbuild(&files.join(" ")).ok();
    site.eb(&format!(
        "{} --prefix {} --sourcepath {}",
        files.join(" "),
        site.text("peer"),
        site.text("")
    ))
    .ok();

    built
        .iter()
        .for_each(|module| site.assert_same_install(module));
    for module in &wrappers {
        let mut theirs = site.variables_of("peer", module);
        // In front of a search path, the system's own folder would shadow other modules.
        theirs.retain(|_, value| value != "/usr/lib64");
        assert_same(&site.variables_of("prefix", module), &theirs, module);
    }
    let text_files = "grep -rI --exclude-dir=easybuild --exclude-dir=.rbuild '' configured cmaked bundled tarred | sort";
    let [ours, theirs] = ["prefix", "peer"].map(|tree| {
        site.shell(&format!("cd {tree}/software && {text_files}"))
            .ok()
    });
    // EasyBuild publishes a script whose interpreter is not there.
    let mended = theirs.stdout.replace(
        "bin/helper.pl:#!/usr/local/bin/perl",
        "bin/helper.pl:#!/usr/bin/env -S perl",
    );
    assert_eq!(ours.stdout, mended);
    ours.says("gcc -O3 -march=native -fno-math-errno -fPIC -std=c11 -DEXTRA")
        .says("heard:patched toy");
}

/// Small modules over the host's gcc stand in for the toolchains.
fn compare_real_builds(count: usize) {
    let site = Site::new();
    let robot = format!("--robot-paths {}", corpus());
    let listed = std::fs::read_to_string(format!(
        "{CHECKOUT}/tests/fixtures/easyconfigs/built-for-real.txt"
    ))
    .unwrap();
    let files = listed.lines().take(count).collect::<Vec<_>>().join(" ");
    let mut modules = Vec::new();
    for line in site
        .rbuild(&format!("show --json {robot} {files}"))
        .ok()
        .stdout
        .lines()
    {
        let shown: serde_json::Value = serde_json::from_str(line).unwrap();
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        for (file, sum) in shown["sha256"].as_object().unwrap() {
            let source = std::fs::read(format!("{PEERS}/sources/by-checksum/{}", text(sum)))
                .expect("scripts/test downloads it");
            site.write(&format!("sources/{}/{file}", text(&shown["name"])), source);
        }
        let version = text(&shown["toolchain"]["version"]);
        for tree in ["prefix", "peer"] {
            site.stand_in(tree, &format!("GCCcore/{version}"), "");
            site.stand_in(
                tree,
                &format!("GCC/{version}"),
                &format!("load(\"GCCcore/{version}\")"),
            );
        }
        modules.push(text(&shown["module"]));
    }
    let both = format!("{files} {HOST_TOOLS} --sourcepath {}", site.text("sources"));
    site.rbuild(&format!("{both} {robot} --offline")).ok();
    site.eb(&format!(
        "{both} --prefix {} --parallel 2",
        site.text("peer")
    ))
    .ok();
    modules
        .iter()
        .for_each(|module| site.assert_same_install(module));
}

#[test]
fn a_real_easyconfig_installs_what_easybuild_installs() {
    compare_real_builds(1);
}

#[test]
#[ignore = "builds twenty packages twice: scripts/test --full"]
fn twenty_real_easyconfigs_install_what_easybuild_installs() {
    compare_real_builds(20);
}

/// EasyBuild keeps some `-W` flags in a set, so their order changes from run to run.
fn with_warnings_sorted(flags: &str) -> String {
    let mut words: Vec<&str> = flags.split(' ').collect();
    words.sort_by_key(|&word| word.strip_prefix("-W"));
    words.join(" ")
}

#[test]
fn toolchains_set_the_variables_that_easybuild_sets() {
    let site = Site::new();
    let foss = [
        "GCC/12.3.0",
        "OpenMPI/4.1.5-GCC-12.3.0",
        "FlexiBLAS/3.3.1-GCC-12.3.0",
        "FFTW/3.3.10-GCC-12.3.0",
        "FFTW.MPI/3.3.10-gompi-2023a",
        "ScaLAPACK/2.2.0-gompi-2023a-fb",
    ];
    let cases: [(&str, &[&str], &str); 5] = [
        (
            "GCC/12.3.0",
            &["GCCcore/12.3.0", "binutils/2.40-GCCcore-12.3.0"],
            "'strict': True, 'lowopt': True, 'vectorize': True, 'optarch': False, 'r8': True",
        ),
        (
            "foss/2023a",
            &foss,
            "'usempi': True, 'openmp': True, 'pic': True, 'cstd': 'c++17', 'unroll': True, 'i8': True, 'extra_fflags': '-w'",
        ),
        (
            "gfbf/2023a",
            &[foss[0], foss[2], foss[3]],
            "'vectorize': False, 'debug': True, 'optarch': '-mavx2'",
        ),
        (
            "iimpi/2024a",
            &[
                "intel-compilers/2024.2.0",
                "impi/2021.13.0-intel-compilers-2024.2.0",
            ],
            "'openmp': True, 'precise': True",
        ),
        (
            "llvm-compilers/20.1.8",
            &[
                "GCCcore/14.3.0",
                "binutils/2.44-GCCcore-14.3.0",
                "LLVM/20.1.8-GCCcore-14.3.0",
            ],
            "'pic': True",
        ),
    ];
    for (toolchain, parts, options) in cases {
        parts
            .iter()
            .filter(|part| !site.has_module(part))
            .for_each(|part| site.stand_in("prefix", part, ""));
        site.stand_in(
            "prefix",
            toolchain,
            &parts
                .iter()
                .map(|part| format!("load(\"{part}\")\n"))
                .collect::<String>(),
        );
        let (name, version) = toolchain.split_once('/').unwrap();
        let file = format!("t-1-{name}-{version}");
        site.easyconfig(&file, "ConfigureMake", &format!("toolchain = {{'name': '{name}', 'version': '{version}'}}\ntoolchainopts = {{{options}}}"));
        let sourced = |_: Ran| -> BTreeMap<String, String> {
            let all = site
                .lmod(&format!("source {file}.env && rm {file}.env && env -0"))
                .ok()
                .stdout;
            // Their folders depend on what the stand-ins hold.
            let is_compared = |name: &str| {
                !["EBVAR", "_", "LD", "CPPFLAGS", "MPI_LIB_S"]
                    .iter()
                    .any(|start| name.starts_with(start))
                    && !name.ends_with("_DIR")
            };
            all.split('\0')
                .filter_map(|entry| entry.split_once('='))
                .filter(|(name, _)| is_compared(name))
                .map(|(name, value)| (name.into(), with_warnings_sorted(value)))
                .collect()
        };
        let ours = sourced(site.rbuild(&format!("{file}.eb --dump-env-script")).ok());
        let theirs = sourced(
            site.eb(&format!("{file}.eb --dump-env-script --disable-rpath"))
                .ok(),
        );
        assert!(ours.contains_key("CFLAGS"));
        assert_same(&ours, &theirs, toolchain);
    }
}

#[test]
fn a_git_source_is_packed_to_the_checksum_that_easybuild_gets() {
    let site = Site::new();
    let long = "long-name-".repeat(12);
    let fill = format!(
        "mkdir -p a a-b/{long} && echo x > a/f && echo y > a-b/{long}/g && chmod +x a/f && ln -s a-b/{long}/g link && touch .hidden"
    );
    site.shell(&format!("git init -q repo.git && cd repo.git && {fill} && git add . && git -c user.name=t -c user.email=t@t commit -qm t && git tag v1")).ok();
    let source = format!(
        "{{'filename': SOURCE_TAR_XZ, 'git_config': {{'url': 'file://{}', 'repo_name': 'repo', 'tag': 'v%(version)s'}}}}",
        site.text("")
    );
    site.easyconfig(
        "cloned-1",
        "Tarball",
        &format!("sources = [{source}]\nsanity_check_paths = {{'files': ['link'], 'dirs': []}}"),
    );
    site.eb(&format!(
        "cloned-1.eb --inject-checksums --prefix {}",
        site.text("peer")
    ))
    .ok();
    assert!(
        site.read("cloned-1.eb")
            .contains(&site.sha256("peer/sources/c/cloned/cloned-1.tar.xz"))
    );
    site.rbuild("cloned-1.eb").ok();

    site.shell("cd repo.git && echo z > a/f && git -c user.name=t -c user.email=t@t commit -qam moved && git tag -f v1 && rm -r ../prefix/sources").ok();
    site.rbuild("cloned-1.eb --force")
        .exits(1)
        .says("wrong checksum");
}

#[test]
fn each_form_of_checksum_is_checked() {
    let site = Site::with_toys();
    let python = "from easybuild.tools.filetools import CHECKSUM_FUNCTIONS as F; print([(kind, f('toy.c')) for kind, f in F.items()])";
    let all = Ran::of(site.peer("python").args(["-c", python]))
        .ok()
        .says("adler32")
        .says("md5")
        .stdout;
    let right = format!("'{}'", site.sha256("toy.c"));
    let wrong = format!("'{}'", "0".repeat(64));
    let forms = [
        (all.trim().to_owned(), 0),
        (format!("({wrong}, {right})"), 0),
        (
            format!(
                "{{'toy.c': ({wrong}, [{right}, ('size', {})])}}",
                site.read("toy.c").len()
            ),
            0,
        ),
        ("None".into(), 0),
        (format!("[{right}, ('size', 1)]"), 1),
        (format!("'{}'", "0".repeat(32)), 1),
        (format!("{{'toy.c': {wrong}}}"), 1),
        (format!("{{'other.c': {right}}}"), 2),
    ];
    for (form, code) in forms {
        site.easyconfig(
            "summed-1",
            "Binary",
            &format!("sources = ['toy.c']\nchecksums = [{form}]\nskipsteps = ['sanitycheck']"),
        );
        site.rbuild("summed-1.eb --force").exits(code);
    }
    site.edit("summed-1.eb", &format!("{{'other.c': {right}}}"), "");
    site.write(
        "checksums.json",
        format!("{{\"toy.c\": \"{}\"}}", "0".repeat(64)),
    );
    site.rbuild("summed-1.eb --force")
        .exits(1)
        .says("wrong checksum");
}

#[test]
fn what_rbuild_lacks_is_all_told_before_the_first_build() {
    let site = Site::with_toys();
    site.easyconfig("wheel-1", "RubyGem", "");
    site.easyconfig(
        "zlib-9",
        "Bundle",
        "default_easyblock = 'ConfigureMake'\ncomponents = [('Bazel', '1', {'sources': ['toy.c']})]",
    );
    site.write(
        "own-1.eb",
        "name = 'own'\nversion = '1'\ntoolchain = SYSTEM",
    );
    let wishes = "sources = ['%(platform)s.tgz']\nexts_list = [('a', '1')]\nfrobnicate = True\nconfigoptz = '-x'\nosdependencies = [('no-such-package', 'nor-this'), 'make']\n\
        buildopts = '%(cuda_cc_cmake)s'\ntoolchainopts = {'warp': True}\nshort = '1'\n";
    let needs = "dependencies = [(name, version, '', SYSTEM) for name, version in [('made', '1.0'), ('wheel', short), ('zlib', '9'), ('own', '1')]]";
    site.easyconfig(
        "app-1-GCCcore-12.3.0",
        "ConfigureMake",
        &format!("{}\n{wishes}{needs}", super::CORE),
    );
    assert_eq!(site.plan("app-1-GCCcore-12.3.0.eb").len(), 6);
    site.rbuild("app-1-GCCcore-12.3.0.eb -x")
        .ok()
        .says("rbuild lacks the easyblock RubyGem")
        .says("make $RBUILD_JOBS");

    let ran = site
        .rbuild("app-1-GCCcore-12.3.0.eb")
        .exits(2)
        .says("4 packages cannot be built")
        .never_says("`short`");
    let reasons = [
        "RubyGem",
        "EB_Bazel",
        "EB_own",
        "%(platform)s",
        "`exts_list`",
        "`frobnicate`",
        "did you mean `configopts`",
        "no-such-package or nor-this",
        "--cuda-compute-capabilities",
        "`warp`",
    ];
    reasons.iter().fold(ran, |ran, reason| ran.says(reason));
    assert!(!site.has("prefix/software"));
}

#[test]
fn an_option_that_configure_does_not_know_fails_the_build() {
    let site = Site::with_toys();
    site.easyconfig(
        "strict-1",
        "ConfigureMake",
        "sources = ['toy-1.0.tar.gz']\nconfigopts = '--with-typo'",
    );
    site.rbuild("strict-1.eb")
        .exits(1)
        .says("unrecognized options: --with-typo");
    site.edit(
        "strict-1.eb",
        "configopts",
        "unrecognized_configure_options = 'ignore'\nconfigopts",
    );
    site.rbuild("strict-1.eb").ok();
}

#[test]
fn make_draws_from_the_jobserver_up_to_maxparallel() {
    let site = Site::new();
    let meet = |mine, other| {
        format!(
            "{mine}:\n\ttouch {mine}; timeout $(WAIT) sh -c 'until test -e {other}; do sleep 0.02; done'\n"
        )
    };
    site.write(
        "Makefile",
        format!("all: a b\n{}{}", meet("a", "b"), meet("b", "a")),
    );
    let rest = "sources = [{'filename': 'Makefile', 'extract_cmd': 'cp %s .'}]\nfiles_to_copy = ['a']\nskipsteps = ['sanitycheck']";
    site.easyconfig(
        "wide-1",
        "MakeCp",
        &format!("{rest}\nbuildopts = 'WAIT=100'"),
    );
    site.rbuild("wide-1.eb").ok();
    site.easyconfig(
        "narrow-1",
        "MakeCp",
        &format!("{rest}\nbuildopts = 'WAIT=1'\nmaxparallel = 1"),
    );
    site.rbuild("narrow-1.eb").exits(1).says("Error 124");
}

#[test]
fn a_failed_build_resumes_in_its_own_folder() {
    let site = Site::with_toys();
    let rest = format!(
        "preconfigopts = 'echo x >> {0}/configured && '\nprebuildopts = 'test -e {0}/go && '",
        site.text("")
    );
    site.easyconfig(
        "halting-1",
        "CMakeMake",
        &format!("sources = ['toy-1.0.tar.gz']\n{rest}"),
    );
    site.rbuild("halting-1.eb").exits(1);
    site.write("go", "");
    site.rbuild("halting-1.eb")
        .ok()
        .says("resuming an earlier build at its build step");
    assert_eq!(site.read("configured"), "x\n");
}

#[test]
fn the_old_install_serves_while_an_easyconfig_is_rebuilt_into_its_prefix() {
    let site = Site::new();
    site.shell_easyconfig("live-1", "echo old > $D/word", "");
    site.rbuild("live-1.eb").ok();
    let waits = format!(
        "test ! -e $D/word && echo new > $D/word && touch {} && {}",
        site.text("written"),
        site.gate("go")
    );
    site.shell_easyconfig(
        "live-1",
        &waits,
        "sanity_check_commands = ['grep new $EBROOTLIVE/word']",
    );
    let rebuild = site.rbuild_command("live-1.eb --force -q").spawn().unwrap();
    site.wait_for("written");
    assert_eq!(site.read("prefix/software/live/1/word"), "old\n");
    site.write("go", "");
    Ran::from(rebuild.wait_with_output().unwrap()).ok();

    site.shell_easyconfig("live-1", "echo broken > $D/word; false", "");
    site.rbuild("live-1.eb --force --sandbox")
        .exits(1)
        .never_says("denied");
    assert_eq!(site.read("prefix/software/live/1/word"), "new\n");
    site.rbuild("rollback live/1").ok();
    assert_eq!(site.read("prefix/software/live/1/word"), "old\n");
}

#[test]
fn a_later_round_resumes_with_what_the_earlier_ones_have_installed() {
    let site = Site::with_toys();
    let runs = site.text("runs");
    let go = site.text("go");
    let rest = format!(
        "sources = ['toy-1.0.tar.gz']\nprebuildopts = ['echo 1 >> {runs} && ', 'echo 2 >> {runs} && test -e {go} && ']\n\
         installopts = ['&& touch %(installdir)s/first', '&& test -e %(installdir)s/first']"
    );
    site.easyconfig("twice-1", "ConfigureMake", &rest);
    site.rbuild("twice-1.eb").exits(1);
    site.write("go", "");
    site.rbuild("twice-1.eb")
        .ok()
        .says("resuming an earlier build at round 2");
    assert_eq!(site.read("runs"), "1\n2\n2\n");
}

/// libffi asks GCC for its library folder, and leaves its pkg-config file in `lib`.
#[test]
fn a_checked_path_may_be_in_the_other_library_folder() {
    let site = Site::with_toys();
    let fill =
        "cd %(installdir)s && mkdir -p lib/pkgconfig lib64/own && touch lib/one lib64/own/two";
    for (name, paths, status) in [
        (
            "swapped",
            "'files': ['lib64/one', ('lib/none', 'lib/own/two')], 'dirs': ['lib/own']",
            0,
        ),
        ("empty", "'files': [], 'dirs': ['lib64/pkgconfig']", 1),
        ("elsewhere", "'files': ['libexec/one'], 'dirs': []", 1),
    ] {
        let rest = format!(
            "sources = ['toy-1.0.tar.gz']\ninstall_cmd = '{fill}'\nsanity_check_paths = {{{paths}}}"
        );
        site.easyconfig(&format!("{name}-1"), "ConfigureMake", &rest);
        site.rbuild(&format!("{name}-1.eb")).exits(status);
    }
}

/// Run as root, this shows that a container's build needs no setting for it.
#[test]
fn tests_and_sanity_commands_can_start_ranks() {
    let site = Site::with_toys();
    let ranks = "mpirun.openmpi -n 1 true";
    let rest = format!(
        "sources = ['toy-1.0.tar.gz']\npreinstallopts = '{ranks} && '\nsanity_check_commands = ['{ranks}']"
    );
    site.easyconfig("parallel-1", "ConfigureMake", &rest);
    site.rbuild("parallel-1.eb").ok();
}

/// Run as root, this shows that the archive's owner gets none of the files.
#[test]
fn a_command_of_its_own_unpacks_files_that_belong_to_the_builder() {
    let site = Site::with_toys();
    let repack = "tar xf %s && tar cf theirs.tar --owner=4321 toy-1.0 && rm -r toy-1.0";
    let rest = format!(
        "sources = [{{'filename': 'toy-1.0.tar.gz', 'extract_cmd': '{repack} && tar xf theirs.tar && rm theirs.tar'}}]\n\
         preconfigopts = 'test -O configure && '"
    );
    site.easyconfig("foreign-1", "ConfigureMake", &rest);
    site.rbuild("foreign-1.eb").ok();
}

/// EasyBuild's block for UCX's plug-ins installs them in `ucx`, and a plain configure in `lib/ucx`.
#[test]
fn a_plug_in_of_ucx_is_checked_in_the_folder_that_its_other_checks_name() {
    let site = Site::new();
    for (version, folder, driver, status) in [
        (1, "ucx", "-lcuda", 0),
        (2, "lib/ucx", "-lcuda", 0),
        (3, "ucx", "", 1),
    ] {
        let plug_in = format!("{folder}/libuct_cuda.so");
        let empty = "gcc -shared -x c /dev/null";
        let text = format!(
            "easyblock = 'Bundle'\nname = 'UCX-CUDA'\nversion = '{version}'\n\
             homepage = description = 'none'\ntoolchain = SYSTEM\n\
             postinstallcmds = ['cd %(builddir)s && {empty} -Wl,-soname,libcuda.so.1 -o libcuda.so && \
             {empty} -L. -Wl,--no-as-needed {driver} -o made && install -D made %(installdir)s/{plug_in}']\n\
             sanity_check_paths = {{'files': ['{plug_in}'], 'dirs': []}}\n"
        );
        site.write(&format!("UCX-CUDA-{version}.eb"), text);
        let ran = site.rbuild(&format!(
            "UCX-CUDA-{version}.eb -v --skip-checks command.cuda.loads"
        ));
        ran.exits(status).says(&format!("link.cuda.uct: {plug_in}"));
    }
}
