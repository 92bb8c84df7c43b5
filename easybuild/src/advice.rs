//! What to use in place of each of EasyBuild's options that rbuild does not have.

use crate::options::is_among;

/// Names, of which one that ends in `*` is a start, and the advice for them.
#[rustfmt::skip]
const ADVICE: &[(&str, &str)] = &[
    ("show-config show-full-config show-default-configfiles confighelp avail-cfgfile-constants",
        "use `rbuild config`"),
    ("configfiles ignoreconfigfiles",
        "use `rbuild config --import-easybuild FILE`, and name the result in RBUILD_SITE_CONFIG"),
    ("dep-graph", "use `rbuild graph --dot RECIPE`"),
    ("show-ec copy-ec", "use `rbuild show RECIPE`, or `rbuild convert RECIPE`"),
    ("last-log logtostdout logfile-format tmp-logdir zip-logs failed-install-*",
        "use `rbuild log MODULE`, with -f to follow; a failed build's folder stays"),
    ("debug info trace devel debug-* show-progress-bar output-style color", "use -v or -q"),
    ("dump-test-report", "use `rbuild report`"),
    ("terse output-format", "use --json"),
    ("list-installed-software", "use `rbuild list`"),
    ("list-software search-paths", "use -S PATTERN, with --robot-paths"),
    ("list-easyblocks list-toolchains avail-*",
        "use `rbuild schema`, and `rbuild coverage FOLDER`"),
    ("amend", "use --try-amend, or [[overrides]] in the settings"),
    ("try-toolchain-name try-toolchain-version toolchain-name toolchain-version map-toolchains",
        "use --try-toolchain NAME,VERSION"),
    ("software* try-software try-software-name try-ignore-versionsuffixes",
        "name the recipe's file, perhaps with --try-software-version"),
    ("stop",
        "use --fetch for the sources, or --dump-env-script; after a failure, `rbuild shell MODULE`"),
    ("parallel-extensions-install", "extensions are always installed in parallel"),
    ("fetch-all", "use --fetch --keep-going"),
    ("inject-checksums-to-json", "use --inject-checksums, which writes into the easyconfig"),
    ("extra-source-urls", "use --mirrors, which names folders that hold the files themselves"),
    ("ignore-locks locks-dir wait-on-lock*",
        "rbuild waits for a live holder and takes over from a dead one; see --lock-timeout"),
    ("backup-modules remove-ghost-install-dirs cleanup-*",
        "use `rbuild rollback` and `rbuild clean`"),
    ("max-parallel", "use --parallel"),
    ("tmpdir", "set TMPDIR, which builds get too"),
    ("subdir-software", "use --installpath-software"),
    ("subdir-modules", "use --installpath-modules"),
    ("modules-tool* allow-modules-tool-mismatch",
        "rbuild uses the shell's own, by LMOD_CMD or MODULES_CMD; see --module-syntax"),
    ("group-writable-installdir", "use --umask 002"),
    ("allow-loaded-modules detect-loaded-modules check-ebroot-env-vars",
        "leave it out: a build starts from an empty environment; see --keep-env"),
    ("bwrap*",
        "leave it out: a rebuild leaves the old install in place until the new one is ready; see also --sandbox"),
    ("consider-archived-easyconfigs ignore-dirs", "name the folders in --robot-paths"),
    ("pretend", "use --installpath"),
    ("mpi-cmd-template", "use --launcher, whose `{ranks}` stands for `%(nr_ranks)s` and which takes no `%(cmd)s`"),
    ("job-*",
        "give the scheduler and its options in a profile; `rbuild config --draft-profile` starts one"),
    ("allow-use-as-root-and-accept-consequences experimental deprecated silence-* strict *index* generate-devel-module lib64-fallback-sanity-check filter-rpath-sanity-libs local-var-naming-check extended-dry-run-ignore-errors pre-create-installdir verify-easyconfig-filenames repository moduleclasses",
        "leave it out, or put it in --easybuild-options if `eb` needs it for the packages that it gets"),
    ("*-pr *-prs *-pr-* pr-* *github* check-contrib check-style upload-test-report test-report-env-filter cleanup-easyconfigs fix-deprecated-easyconfigs git-working-dirs-path sync-*",
        "use `eb` for that"),
    ("use-ccache", "use `--compiler-cache ccache`; CCACHE_DIR names its folder"),
    ("container* package* *regtest* unit* testoutput only-blocks dump-autopep8 ignore-pip-* max-fail-ratio-* use-f90cache cuda-cache-* envvars-user-modules module-cache-suffix *-data include-job-backends allow-unresolved-templates filter-ecs show-system-info show-default-moduleclasses install-latest-eb-release check-eb-deps sequential",
     "rbuild has nothing for that; use `eb` where you need it, and rbuild builds on its modules"),
];

/// `option` has no dashes in front.
pub fn advice_for(option: &str) -> Option<&'static str> {
    let option = option.strip_prefix("disable-").unwrap_or(option);
    ADVICE
        .iter()
        .find(|(names, _)| is_among(names, option))
        .map(|(_, advice)| *advice)
}
