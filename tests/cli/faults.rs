//! The fault harness. After each fault, real Lmod has to give the whole old install or the whole
//! new one, and the same command has to finish with no help.
//!
//! CI runs a seeded part. `FAULTS=all cargo test --test cli faults:: -- --nocapture` runs it all.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::site::{CHECKOUT, Ran, Site};

/// What a user sees: the module's variable, and the words of two programs from separate files.
#[derive(Debug, Clone, Copy)]
struct Scenario {
    command: &'static str,
    install_to: &'static str,
    can_exchange: bool,
    /// The words of the installs that are built first, in order.
    history: &'static [&'static str],
    before: &'static str,
    after: &'static str,
}

const NO_MODULE: &str = "none";

fn scenarios() -> Vec<Scenario> {
    let changes = |install_to| {
        [
            Scenario {
                command: "toy-1.toml",
                install_to,
                can_exchange: true,
                history: &[],
                before: NO_MODULE,
                after: "new new new",
            },
            Scenario {
                command: "toy-1.toml --rebuild",
                install_to,
                can_exchange: true,
                history: &["older", "old"],
                before: "old old old",
                after: "new new new",
            },
        ]
    };
    let install_to = "$(D)";
    let others = [
        Scenario {
            command: "toy-1.toml --module-only",
            install_to,
            can_exchange: true,
            history: &["old"],
            before: "old old old",
            after: "new old old",
        },
        Scenario {
            command: "uninstall toy/1",
            install_to,
            can_exchange: true,
            history: &["older", "old"],
            before: "old old old",
            after: NO_MODULE,
        },
        Scenario {
            command: "rollback toy/1",
            install_to,
            can_exchange: true,
            history: &["older", "old"],
            before: "old old old",
            after: "older older older",
        },
    ];
    let as_on_nfs =
        [changes("$(D)")[1], others[2]].map(|own| Scenario { can_exchange: false, ..own });
    [&changes("$(D)")[..], &changes("$(PREFIX)"), &others, &as_on_nfs].concat()
}

fn runs_all() -> bool {
    std::env::var("FAULTS").is_ok_and(|value| value == "all")
}

fn next_random(seed: &mut u64) -> u64 {
    *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    *seed >> 33
}

struct Bench {
    site: Site,
    scenario: Scenario,
}

impl Bench {
    fn new(scenario: Scenario) -> Self {
        let site = Site::new();
        let recipe = |word: &str| {
            let source = format!("#include <stdio.h>\nint main() {{ puts(\"{word}\"); }}");
            let files = [("one.c", &*source), ("two", &format!("#!/bin/sh\necho {word}"))];
            let install =
                format!("install -D -t {0}/bin one\n\tinstall -t {0}/bin two", scenario.install_to);
            let rest = format!(
                "module.env.WORD = '{word}'\nmoduleclass = '{word}'\nsanity.commands = ['one']"
            );
            site.made("toy/1", &files, "$(CC) one.c -o one", &install, &rest);
        };
        for word in scenario.history {
            recipe(word);
            site.rbuild("toy-1.toml --rebuild").ok();
        }
        recipe("new");
        site.shell(&format!("mkdir -p prefix; cp -a prefix start; gcc -shared -fPIC {CHECKOUT}/tests/fixtures/fault_injector.c -o inject.so")).ok();
        Self { site, scenario }
    }

    fn reset(&self) {
        self.site.shell("rm -rf prefix calls; cp -a start prefix").ok();
    }

    fn injected(&self, variables: &[(&str, &str)]) -> Ran {
        let mut command = self.site.rbuild_command(self.scenario.command);
        command.env("EXCHANGE", self.scenario.can_exchange.to_string());
        Ran::of(
            command.env("LD_PRELOAD", self.site.path("inject.so")).envs(variables.iter().copied()),
        )
    }

    fn seen(&self) -> String {
        let script = "if module load toy/1 2>/dev/null; then echo $WORD $(one 2>&1) $(two 2>&1); else echo none; fi";
        self.site.lmod(script).ok().stdout.trim().into()
    }

    /// Returns whether the fault fell in one of the windows that the manual states.
    fn judge(&self, fault: &str, was_killed: bool) -> bool {
        let (Scenario { before, after, command, install_to, .. }, seen) =
            (self.scenario, self.seen());
        let context = format!("{command} into {install_to}, {fault}");
        let is_whole = seen == before || seen == after;
        if !is_whole {
            let work = "prefix/software/toy/.1.work";
            assert!(
                was_killed && self.site.has(&format!("{work}/journal.json")),
                "{context}: {seen}"
            );
            // The new files are whole, and their module is one rename behind.
            let lags = before.split(' ').next() == seen.split(' ').next()
                && after.split_once(' ').map(|a| a.1) == seen.split_once(' ').map(|s| s.1);
            let is_between_renames =
                !self.scenario.can_exchange && !self.site.has("prefix/software/toy/1");
            let is_set_aside = self.site.has(&format!("{work}/old"))
                && (is_between_renames || install_to == "$(PREFIX)");
            assert!(lags || is_set_aside, "{context}: {seen}");
        }

        // A rollback that has taken effect would be undone by a second one.
        let needs_settling = command.starts_with("rollback") || command.starts_with("uninstall");
        if needs_settling {
            self.site.rbuild("clean").ok();
        }
        if !needs_settling || self.seen() != after {
            let again = self.site.rbuild(command);
            assert_eq!(again.code, 0, "{context}: {again:?}");
        }
        assert_eq!(self.seen(), after, "{context}");
        if after != NO_MODULE {
            let verified = self.site.rbuild("verify toy/1");
            assert_eq!(verified.code, 0, "{context}: {verified:?}");
        }
        let left = self.site.shell(&format!("{} clean -q; find prefix/software -mindepth 2 -maxdepth 2 -name '.*' ! -name .1.previous", env!("CARGO_BIN_EXE_rbuild")));
        assert_eq!(left.ok().stdout, "", "{context}");
        !is_whole
    }
}

fn at_every_point(fault: &str) {
    let (mut points, mut in_window, mut seed) = (0, 0, 1);
    for scenario in scenarios() {
        let bench = Bench::new(scenario);
        bench.injected(&[("FAULT_LOG", "calls")]).ok();
        for (index, call) in bench.site.read("calls").lines().enumerate() {
            // A kill just before a rename in the tree is the sharpest test, so CI has them all.
            let is_sharp =
                fault == "kill" && call.starts_with("rename") && !call.contains("/build/");
            if runs_all() || is_sharp || next_random(&mut seed).is_multiple_of(16) {
                bench.reset();
                let ran =
                    bench.injected(&[("FAULT", fault), ("FAULT_AT", &(index + 1).to_string())]);
                let expected: &[i32] = match fault {
                    "kill" => &[-1, 0],
                    "term" => &[143, -1, 0],
                    _ => &[1, 0],
                };
                assert!(expected.contains(&ran.code), "{scenario:?} at {call}: {ran:?}");
                in_window += usize::from(
                    bench.judge(&format!("{fault} at call {}, {call}", index + 1), fault == "kill"),
                );
                points += 1;
            }
        }
    }
    assert!(points > 10);
    println!("{fault}: {points} points, {in_window} in a stated window");
}

#[test]
fn a_kill_at_any_point_of_any_transaction() {
    at_every_point("kill");
}

#[test]
fn a_signal_at_any_point_of_any_transaction() {
    at_every_point("term");
}

#[test]
fn a_full_disk_at_any_point_of_any_transaction() {
    at_every_point("full");
}

#[test]
fn a_kill_at_random_moments_of_real_builds() {
    let (moments, mut in_window, mut seed) = (if runs_all() { 250 } else { 5 }, 0, 2);
    for scenario in &scenarios()[..4] {
        let bench = Bench::new(*scenario);
        let started = Instant::now();
        bench.site.rbuild(scenario.command).ok();
        let mut span = started.elapsed();
        let mut killed = 0;
        while killed < moments {
            bench.reset();
            let delay = Duration::from_micros(next_random(&mut seed) % span.as_micros() as u64);
            let mut run = bench
                .site
                .rbuild_command(scenario.command)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(delay);
            run.kill().unwrap();
            // A run that had ended already was no fault, and shows that the span is too long.
            if run.wait().unwrap().success() {
                span = (span + delay) / 2;
                continue;
            }
            in_window += usize::from(bench.judge(&format!("kill after {delay:?}"), true));
            killed += 1;
        }
    }
    println!("random kills: {} moments, {in_window} in a stated window", 4 * moments);
}

#[test]
fn the_prefix_is_renamed_into_only_where_it_cannot_be_exchanged() {
    for can_exchange in [true, false] {
        let bench = Bench::new(Scenario { can_exchange, ..scenarios()[1] });
        bench.injected(&[("FAULT_LOG", "calls")]).ok();
        let refill = format!("rename {}\n", bench.site.text("prefix/software/toy/1"));
        assert_eq!(bench.site.read("calls").contains(&refill), !can_exchange);
        assert_eq!(bench.seen(), "new new new");
    }
}

#[test]
fn each_rename_that_commits_comes_between_two_syncs() {
    let bench = Bench::new(scenarios()[1]);
    bench.injected(&[("FAULT_LOG", "calls")]).ok();
    let calls = bench.site.read("calls");
    let calls: Vec<&str> = calls.lines().collect();
    for ending in ["journal.json", "receipt.json", "all/toy/1.lua"] {
        let at = calls
            .iter()
            .position(|call| call.starts_with("rename") && call.ends_with(ending))
            .unwrap();
        assert!(
            calls[at + 1].starts_with("fsync") && calls[at - 1].starts_with("fsync"),
            "{ending}: {:?}",
            &calls[at - 1..=at + 1]
        );
    }
}
