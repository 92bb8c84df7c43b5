//! The fault harness. During and after each fault, real Lmod has to give the whole old install or the
//! whole new one, with no later run. The same command then has to finish with no help.
//!
//! CI runs a seeded part. `FAULTS=all cargo test --test cli faults:: -- --nocapture` runs it all.

mod readers;
mod scenarios;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::site::{Ran, Site};
use scenarios::{NO_MODULE, REBUILD, Scenario};

pub fn runs_all() -> bool {
    std::env::var("FAULTS").is_ok_and(|value| value == "all")
}

fn next_random(seed: &mut u64) -> u64 {
    *seed = seed
        .wrapping_mul(6364136223846793005)
        .wrapping_add(1442695040888963407);
    *seed >> 33
}

/// The last two are for the scenarios in which a folder has to make way for a link.
#[derive(Debug, Default)]
struct Tally {
    faults: usize,
    good_runs: usize,
    runs_over_a_folder: usize,
    failed_over_a_folder: usize,
}

struct Bench {
    site: Site,
    scenario: Scenario,
    /// Shell text that gives the environment of a user who loaded the module before the change.
    loaded: String,
}

impl Bench {
    fn new(scenario: Scenario) -> Self {
        let site = scenario.site();
        let loaded = site
            .lmod("module load toy/1; declare -p PATH LD_LIBRARY_PATH")
            .stdout;
        Self {
            site,
            scenario,
            loaded,
        }
    }

    fn reset(&self) {
        self.site
            .shell("chmod -R u+w prefix; rm -rf prefix calls; cp -a start prefix")
            .ok();
    }

    fn command(&self) -> Command {
        self.site
            .rbuild_on(self.scenario.lacks, self.scenario.command)
    }

    fn calls(&self) -> String {
        Ran::of(self.command().env("FAULT_LOG", "calls")).exits(self.scenario.exit_code());
        self.site.read("calls")
    }

    fn seen(&self) -> String {
        self.site
            .lmod(readers::LOAD_AND_RUN)
            .ok()
            .stdout
            .trim()
            .into()
    }

    /// `strike` runs the command, and says whether the fault came in time.
    fn judge(&self, fault: &str, tally: &mut Tally, strike: impl FnOnce() -> bool) -> bool {
        let Scenario {
            before,
            after,
            command,
            lacks,
            ..
        } = self.scenario;
        let site = &self.site;
        let context = format!("{:?}, {fault}", self.scenario);
        self.reset();
        let (has_struck, runs) = readers::during(site, &self.scenario, &self.loaded, strike);
        if self.scenario.moves_a_folder() {
            let is_absence = |printed: &String| {
                printed.contains("not found")
                    || printed.contains("No such file")
                    || printed == NO_MODULE
            };
            assert!(runs.bad.iter().all(is_absence), "{context}: {:?}", runs.bad);
            // The process that stands by for a kill takes a moment.
            let stand_by = site.text("prefix/software/to[y]/1 ");
            site.shell(&format!("while pgrep -f '{stand_by}'; do sleep 0.01; done"))
                .ok();
            tally.runs_over_a_folder += runs.count;
            tally.failed_over_a_folder += runs.bad.len();
        } else {
            assert_eq!(runs.bad, [""; 0], "{context}");
            tally.good_runs += runs.count;
        }
        let seen = self.seen();
        assert!(seen == before || seen == after, "{context}: {seen}");
        if before != NO_MODULE && after != NO_MODULE {
            let dependent = site.shell("prefix/software/app/1/bin/app").stdout;
            assert_eq!(Some(dependent.trim()), seen.split(' ').nth(2), "{context}");
        }

        let run = |args| Ran::of(&mut site.rbuild_on(lacks, args));
        // A rollback that has taken effect would be undone by a second one.
        let needs_settling = command.starts_with("rollback") || command.starts_with("uninstall");
        if needs_settling {
            run("clean").ok();
        }
        if !needs_settling || self.seen() != after {
            let again = run(command);
            assert_eq!(
                again.code,
                self.scenario.exit_code(),
                "{context}: {again:?}"
            );
        }
        run("clean").ok();
        assert_eq!(self.seen(), after, "{context}");
        if after != NO_MODULE {
            let verified = run("verify toy/1");
            assert_eq!(verified.code, 0, "{context}: {verified:?}");
        }
        // Only the previous install, another tool's files and the paths of builds stay, and each of those leads to the live one.
        let kept = if self.scenario.history == ["eb"] {
            "! -name '.1.kept-*'"
        } else {
            ""
        };
        let left = site.shell(&format!(
            "cd prefix/software; find . -mindepth 2 -maxdepth 2 -name '.*' ! -name .1.previous {kept} | \
             while read -r path; do test $path -ef ${{path%/*}}/1 -o \"$(readlink $path)\" = 1 || echo $path; done; find ../modules/all -type l ! -name '.*'"
        ));
        assert_eq!(left.stdout, "", "{context}");
        tally.faults += usize::from(has_struck);
        has_struck
    }
}

fn at_every_point(fault: &str) {
    let mut tally = Tally::default();
    let mut seed = fault.bytes().map(u64::from).sum();
    for scenario in Scenario::all() {
        let bench = Bench::new(scenario);
        for (index, call) in bench.calls().lines().enumerate() {
            // A kill at a rename or a link that users can see is the sharpest test, so CI has more of them.
            let is_visible = ["/toy/1", "/toy/1.lua", ".previous"]
                .iter()
                .any(|end| call.ends_with(end));
            let one_in = if fault == "kill" && is_visible { 2 } else { 80 };
            if runs_all() || next_random(&mut seed).is_multiple_of(one_in) {
                bench.judge(
                    &format!("{fault} at call {}, {call}", index + 1),
                    &mut tally,
                    || {
                        let ran = Ran::of(
                            bench
                                .command()
                                .env("FAULT", fault)
                                .env("FAULT_AT", (index + 1).to_string()),
                        );
                        let expected = match fault {
                            "kill" => [-1, -1],
                            "term" => [143, -1],
                            _ => [1, 2],
                        };
                        assert!(
                            expected.contains(&ran.code) || ran.code == scenario.exit_code(),
                            "{scenario:?} at {call}: {ran:?}"
                        );
                        true
                    },
                );
            }
        }
    }
    assert!(tally.faults > 10);
    println!("{fault}: {tally:?}");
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
    let moments = if runs_all() { 125 } else { 2 };
    let mut tally = Tally::default();
    let mut seed = 2;
    let builds = |scenario: &Scenario| {
        scenario.command.starts_with("toy")
            && !scenario.command.ends_with("only")
            && scenario.history != ["eb"]
    };
    for scenario in Scenario::all().into_iter().filter(builds) {
        let bench = Bench::new(scenario);
        let started = Instant::now();
        readers::during(&bench.site, &scenario, &bench.loaded, || {
            Ran::of(&mut bench.command())
        });
        let mut span = started.elapsed();
        let enough = tally.faults + moments;
        while tally.faults < enough {
            let delay = Duration::from_micros(next_random(&mut seed) % span.as_micros() as u64);
            let has_struck = bench.judge(&format!("kill after {delay:?}"), &mut tally, || {
                let mut run = bench
                    .command()
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                std::thread::sleep(delay);
                run.kill().unwrap();
                run.wait().unwrap().code().is_none()
            });
            // A run that had ended already shows that the span is too long.
            if !has_struck {
                span = (span + delay) / 2;
            }
        }
    }
    println!("random kills: {tally:?}");
}

#[test]
fn only_one_call_touches_the_installs_path_on_any_host() {
    for (scenario, expected) in [(REBUILD, 0), (REBUILD.on_bare_host(), 1)] {
        let bench = Bench::new(scenario);
        // The injector does not see an exchange.
        let path = bench.site.text("prefix/software/toy/1");
        assert_eq!(
            bench
                .calls()
                .lines()
                .filter(|call| call.ends_with(&path))
                .count(),
            expected
        );
        assert_eq!(
            bench.site.path("prefix/software/toy/1").is_symlink(),
            expected == 1
        );
        assert_eq!(bench.seen(), "new new new new");
    }
}

#[test]
fn each_rename_that_commits_is_synced() {
    let calls = Bench::new(REBUILD.on_bare_host()).calls();
    let calls: Vec<&str> = calls.lines().collect();
    for (ending, before) in [
        ("journal.json", "fsync"),
        ("receipt.json", "fsync"),
        ("software/toy/1", "symlink"),
    ] {
        let at = calls
            .iter()
            .position(|call| call.starts_with("rename") && call.ends_with(ending))
            .unwrap();
        assert!(
            calls[at + 1].starts_with("fsync") && calls[at - 1].starts_with(before),
            "{ending}: {:?}",
            &calls[at - 1..=at + 1]
        );
    }
}
