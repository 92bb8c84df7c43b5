//! Help that fits one screen: each command with its own options and an example.
//!
//! Every command also takes the settings and the other global flags. Those have pages of their own.

use std::ffi::OsString;

use clap::builder::Resettable::Reset;
use clap::{Arg, Command, CommandFactory};

use super::args::Args;

/// Each command with the global flags that matter to it, and with its examples.
const PAGES: &[(&str, &str, &str)] = &[
    ("show", "variant json", "show OpenMPI@5.0.10 --variant rocm"),
    (
        "new",
        "dry-run",
        "new https://zlib.net/fossils/zlib-1.3.tar.gz\nnew https://github.com/fmtlib/fmt\nnew mpi4py",
    ),
    (
        "bump",
        "dry-run try-toolchain try-update-deps",
        "bump hwloc 2.12.2\nbump lz4-1.9.4-GCCcore-13.3.0.eb 1.10.0",
    ),
    ("lint", "json", "lint solver-1.0.toml\nlint recipes/"),
    (
        "patch",
        "dry-run variant",
        "patch solver-1.0.toml --name missing-include",
    ),
    (
        "develop",
        "variant parallel",
        "develop solver\ndevelop HDF5 --source ~/src/hdf5",
    ),
    ("env", "variant", "env solver\nenv solver -- make -C build"),
    (
        "container",
        "dry-run variant",
        "container HDF5 --format docker -o hdf5-image",
    ),
    (
        "dependents",
        "json",
        "dependents zlib/1.3.1\ndependents libssl.so.3",
    ),
    (
        "convert",
        "robot-paths",
        "convert lz4-1.9.4-GCCcore-13.3.0.eb -o recipes",
    ),
    ("coverage", "robot-paths json", "coverage ~/easyconfigs"),
    (
        "config",
        "json",
        "config\nconfig --import-easybuild --write",
    ),
    (
        "verify",
        "require-gpu ranks hosts launcher",
        "verify OpenMPI/5.0.10-ROCm --require-gpu\nverify --mpi /opt/mpi --gpu cuda",
    ),
    ("why", "variant json", "why hwloc OpenMPI"),
    (
        "graph",
        "variant json",
        "graph OpenMPI --dot | dot -Tsvg > graph.svg",
    ),
    (
        "list",
        "host-group json",
        "list\nlist --format html > software.html",
    ),
    (
        "uninstall",
        "dry-run host-group",
        "uninstall zlib/1.3.1\nuninstall '*-GCCcore-12.3.0*' --dependents -D",
    ),
    ("rollback", "host-group", "rollback zlib/1.3.1"),
    ("clean", "dry-run host-group", "clean --all -D"),
    ("log", "host-group", "log OpenMPI --follow"),
    ("shell", "host-group", "shell solver/1.0"),
    ("job", "host-group", "job status"),
    ("job status", "host-group json", "job status"),
    ("job wait", "host-group", "job wait"),
    ("job log", "host-group", "job log OpenMPI --follow"),
    ("job cancel", "host-group", "job cancel OpenMPI"),
    ("job clean", "dry-run", "job clean"),
    (
        "lock",
        "dry-run profile",
        "lock site.toml\nlock site.toml --update zlib",
    ),
    (
        "sync",
        "dry-run job host-group json",
        "sync site.toml -D\nsync site.toml --prune",
    ),
    ("outdated", "host-group json", "outdated"),
    (
        "bench",
        "variant job host-group",
        "bench solver --commit v1.0,main\nbench MPI --ranks 8",
    ),
    (
        "bench list",
        "only variant host-group json",
        "bench list\nbench list --format csv > results.csv",
    ),
    (
        "bench compare",
        "only variant host-group json",
        "bench compare v1.0 main\nbench compare milan genoa\nbench compare 3fa91c 7be204",
    ),
    ("cache", "binary-caches", "cache push --to /shared/cache"),
    (
        "cache keygen",
        "",
        "cache keygen ~/.config/rbuild/signing.key",
    ),
    (
        "cache push",
        "signing-key stack",
        "cache push OpenMPI --to /shared/cache --signing-key site.key",
    ),
    (
        "cache restore",
        "trusted-keys variant stack",
        "cache restore OpenMPI --from https://example.org/cache",
    ),
    ("report", "stack host-group", "report -o report.html"),
    ("schema", "", "schema > recipe.schema.json"),
    (
        "completions",
        "",
        "completions bash > ~/.local/share/bash-completion/completions/rbuild",
    ),
    ("manual", "", "manual ~/.local/share/man/man1"),
];

const USUAL_FLAGS: &str =
    "dry-run search variant rebuild keep-going fetch job stack prefix robot-paths parallel json";

const COMMANDS: &str = "\
Commands:
  Recipes     new, bump, lint, patch, show, why, graph, schema
  Developing  develop, env, shell, log, bench
  The tree    list, outdated, dependents, verify, rollback, uninstall, clean, report
  Clusters    config, job, lock, sync, cache, container
  EasyBuild   convert, coverage
  Set-up      completions, manual

Examples:
  rbuild zlib                                build a built-in recipe
  rbuild OpenMPI@5.0.10 --variant rocm -D    show what a ROCm stack needs

`rbuild COMMAND --help` explains a command. `rbuild help build` lists all flags of a build, and
`rbuild help settings` the settings, which every command takes.
Exit status: 0 all done; 1 a build, download or check failed; 2 the request is wrong.";

fn is_among(flag: &Arg, names: &str) -> bool {
    flag.get_long()
        .is_some_and(|name| super::given::is_among(name, names))
}

/// Hiding a flag would still leave its heading, so the page is a new command with only those that are shown.
fn page(command: &Command, is_shown: impl Fn(&Arg) -> bool, is_plain: bool) -> Command {
    let copy = |argument: &Arg| {
        let flag = argument
            .clone()
            .global(false)
            .env(None)
            .conflicts_with(Reset)
            .requires(Reset)
            .overrides_with(Reset)
            .required_unless_present(Reset);
        if is_plain {
            flag.help_heading(None)
        } else {
            flag
        }
    };
    let shown = command
        .get_arguments()
        .filter(|argument| {
            !is_among(argument, "help version") || argument.get_action().takes_values()
        })
        .filter(|argument| is_shown(argument));
    let page = Command::new("rbuild")
        .about(command.get_about().cloned().unwrap_or_default())
        .disable_help_flag(true)
        .disable_help_subcommand(true);
    let usage = command.clone().render_usage().to_string();
    page.max_term_width(100)
        .args(shown.map(copy))
        .override_usage(usage.trim_start_matches("Usage: ").to_owned())
}

/// For `rbuild help build` and `rbuild help settings`.
pub fn topic(words: &[OsString]) -> Option<String> {
    let [_, first, topic] = words else {
        return None;
    };
    let is_settings = topic == "settings";
    let mut top = (first == "help" && (is_settings || topic == "build")).then(Args::command)?;
    top.build();
    let page = page(&top, |flag| flag.get_env().is_some() == is_settings, false);
    let note = "Each is also a key of config.toml, and a variable such as RBUILD_ROBOT_PATHS. `rbuild config` shows their values.";
    Some(
        page.after_help(if is_settings {
            note
        } else {
            "Example:\n  rbuild zlib --rebuild --dependents"
        })
        .render_help()
        .to_string(),
    )
}

/// The help of the command that is among these words.
pub fn of_command(words: &[OsString]) -> String {
    let mut top = Args::command();
    top.build();
    let mut command = &top;
    let mut path = Vec::new();
    for word in words.iter().skip(1).filter(|word| *word != "help") {
        if let Some(inner) = command.find_subcommand(word) {
            command = inner;
            path.push(inner.get_name());
        }
    }
    let Some((_, globals, examples)) = PAGES.iter().find(|(name, ..)| *name == path.join(" "))
    else {
        return page(
            &top,
            |flag| flag.is_positional() || is_among(flag, USUAL_FLAGS),
            true,
        )
        .after_help(COMMANDS)
        .render_help()
        .to_string();
    };
    let inner = command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set() && subcommand.get_name() != "help");
    let inner = inner.map(|subcommand| {
        Command::new(subcommand.get_name().to_owned())
            .about(subcommand.get_about().cloned().unwrap_or_default())
    });
    let is_own =
        |flag: &Arg| !flag.is_global_set() || (path == ["bench"] && is_among(flag, "only"));
    let examples: String = examples
        .lines()
        .map(|line| format!("\n  rbuild {line}"))
        .collect();
    let page = page(
        command,
        |flag| is_own(flag) || is_among(flag, globals),
        true,
    )
    .subcommands(inner);
    page.after_help(format!("Example:{examples}"))
        .render_help()
        .to_string()
}
