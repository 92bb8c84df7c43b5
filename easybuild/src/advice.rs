//! What to use in place of each of EasyBuild's options that rbuild does not have.

use rbuild_plan::settings::HOOKS_ADVICE;

/// Names, of which one that ends in `*` is a start, and the advice for them.
const ADVICE: &[(&str, &str)] = &[
    (
        "show-config show-full-config show-default-configfiles confighelp avail-cfgfile-constants",
        "use `rbuild config`",
    ),
    (
        "configfiles ignoreconfigfiles",
        "use `rbuild config --import-easybuild FILE`, and name the result in RBUILD_SITE_CONFIG",
    ),
    ("dep-graph", "use `rbuild graph --dot RECIPE`"),
    ("check-conflicts", "use -D: every plan is checked for conflicts"),
    ("show-ec copy-ec", "use `rbuild show RECIPE`, or `rbuild convert RECIPE`"),
    (
        "last-log logtostdout logfile-format tmp-logdir zip-logs failed-install-*",
        "use `rbuild log MODULE`, with -f to follow; a failed build's folder stays",
    ),
    ("debug info trace devel debug-* show-progress-bar output-style color", "use -v or -q"),
    ("dump-test-report", "use `rbuild report`"),
    ("terse output-format", "use --json"),
    ("list-installed-software", "use `rbuild list`"),
    ("list-software search-paths", "use -S PATTERN, with --robot-paths"),
    (
        "list-easyblocks list-toolchains avail-*",
        "use `rbuild schema`, and `rbuild coverage FOLDER`",
    ),
    (
        "include-easyblocks*",
        "write the steps in the recipe or in an override, with the easyblock `Commands`",
    ),
    ("hooks", HOOKS_ADVICE),
    (
        "easyblock amend try-amend banned-linked-shared-libs required-linked-shared-libs modules-header modules-footer default-opt-level keep-debug-symbols extra-modules minimal-build-env software-commit",
        "use [[overrides]] in the settings",
    ),
    (
        "try-toolchain-name try-toolchain-version toolchain-name toolchain-version map-toolchains",
        "use --try-toolchain NAME,VERSION",
    ),
    (
        "software* try-software try-software-name try-update-deps try-ignore-versionsuffixes",
        "name the recipe's file, perhaps with --try-software-version",
    ),
    (
        "stop",
        "use --fetch for the sources, or --dump-env-script; after a failure, `rbuild shell MODULE`",
    ),
    ("parallel-extensions-install", "extensions are always installed in parallel"),
    ("skip-extensions", r#"put `remove = ["extensions"]` in an override"#),
    ("skip-sanity-check skip-test-cases", r#"set `build.skip = ["check"]` in an override"#),
    (
        "ignore-checksums enforce-checksums checksum-priority inject-checksums-to-json",
        "a checksum is always checked; --inject-checksums --force renews it",
    ),
    ("force-download fetch-all", "use --fetch, after removing the file from the source path"),
    ("extra-source-urls", "use --mirrors"),
    (
        "insecure-download http-header-fields-urlpat",
        "put the file on the source path, or on a mirror",
    ),
    (
        "ignore-locks locks-dir wait-on-lock*",
        "rbuild waits for a live holder and takes over from a dead one; see --lock-timeout",
    ),
    (
        "backup-modules remove-ghost-install-dirs cleanup-*",
        "use `rbuild rollback` and `rbuild clean`",
    ),
    ("max-parallel", "use --parallel"),
    ("tmpdir", "set TMPDIR"),
    ("subdir-software", "use --installpath-software"),
    ("subdir-modules suffix-modules-path", "use --installpath-modules"),
    ("module-naming-scheme include-module-naming-schemes", "the schemes are flat and hierarchical"),
    (
        "modules-tool* allow-modules-tool-mismatch",
        "rbuild uses the shell's own, by LMOD_CMD or MODULES_CMD; see --module-syntax",
    ),
    ("hide-toolchains", "use --hide-deps"),
    (
        "filter-deps",
        "rbuild filters by name alone; for some versions, `remove` the dependency in an override",
    ),
    (
        "external-modules-metadata allow-system-deps",
        "declare them under [externals] in the settings",
    ),
    (
        "group-writable-installdir set-gid-bit sticky-bit read-only-installdir",
        "use --group and --umask",
    ),
    (
        "rpath* strict-rpath-sanity-check filter-rpath-sanity-libs",
        "libraries are always bound with DT_RPATH, unless the toolchain option `rpath` is off",
    ),
    (
        "allow-loaded-modules detect-loaded-modules check-ebroot-env-vars filter-env-vars",
        "leave it out: a build starts from an empty environment; see --keep-env",
    ),
    (
        "bwrap*",
        "leave it out: a rebuild leaves the old install in place until the new one is ready; see also --sandbox",
    ),
    (
        "use-existing-modules minimal-toolchains add-system-to-minimal-toolchains",
        "a dependency is sought from its parent's toolchain down; pin another in an override",
    ),
    ("consider-archived-easyconfigs ignore-dirs", "name the folders in --robot-paths"),
    ("pretend", "use --installpath"),
    ("mpi-cmd-template mpi-tests", "use --launcher, or --skip-test-step"),
    (
        "job-*",
        "give the scheduler and its options in a profile; `rbuild config --draft-profile` starts one",
    ),
    (
        "allow-use-as-root-and-accept-consequences experimental deprecated silence-* strict *index* generate-devel-module fixed-installdir-naming-scheme module-depends-on recursive-module-unload lib-lib64-symlink lib64-* local-var-naming-check extended-dry-run-ignore-errors pre-create-installdir verify-easyconfig-filenames repository* moduleclasses",
        "leave it out: rbuild has no need of it",
    ),
    (
        "from-pr from-commit *-pr *-prs *-pr-* pr-* *github* check-contrib check-style upload-test-report test-report-env-filter cleanup-easyconfigs fix-deprecated-easyconfigs git-working-dirs-path sync-*",
        "use `eb` for that; its --copy-ec gives files that rbuild builds",
    ),
    ("use-ccache", "use `--compiler-cache ccache`; CCACHE_DIR names its folder"),
    (
        "container* package* *regtest* unit* testoutput only-blocks use-entrypoints dump-autopep8 fail-on-mod-files-gcccore ignore-pip-* max-fail-ratio-* sysroot use-f90cache accept-eula-for cuda-cache-* env-for-shebang subdir-user-modules envvars-user-modules module-search-path-headers search-path-* prefer-python-search-path module-extensions module-cache-suffix *-data include-toolchains include-job-backends allow-unresolved-templates backup-patched-files filter-ecs show-system-info show-default-moduleclasses install-latest-eb-release check-eb-deps sequential",
        "rbuild has nothing for that; use `eb` where you need it, and rbuild builds on its modules",
    ),
];

/// `option` has no dashes in front.
pub fn advice_for(option: &str) -> Option<&'static str> {
    let option = option.strip_prefix("disable-").unwrap_or(option);
    let fits =
        |pattern: &str| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(option));
    ADVICE.iter().find(|(names, _)| names.split(' ').any(fits)).map(|(_, advice)| *advice)
}
