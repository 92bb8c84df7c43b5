//! What happens to the tree: commands, each of which a kill or a full disk may strike, and the site's own edits.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::time::Duration;

use super::Dice;
use super::judge::Model;
use super::world::{PACKAGES, World, data_folder};
use crate::site::Ran;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Build,
    Rebuild,
    Dependents,
    Stale,
    Sync,
    InJobs,
    Develop,
    Push,
    Restore,
    HandOver,
    EasyBuild,
    Rollback,
    Uninstall,
    Clean,
    ChangeRecipe,
    BreakOrMendBuild,
    EditBySite,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Done,
    Refused,
    /// By a kill or a full disk.
    Struck,
}

/// Which installs a step may change.
pub enum Effect {
    None,
    /// Packages may come, and all others stay as they are.
    Installs(&'static str),
    /// All of these get a new build or none does.
    Replaces(BTreeSet<&'static str>),
    /// The same, for each group among the stale ones.
    ReplacesStale,
    /// The same, and the stack's one package comes. Only `mid` may be pruned.
    Syncs(&'static str),
    RollsBack(&'static str),
    Removes(BTreeSet<&'static str>),
}

pub struct Step {
    pub effect: Effect,
    pub ending: Ending,
    pub output: String,
    /// A text that the site has written, and that must never be lost.
    pub sites_text: Option<String>,
    /// Whether nothing but a fault gives it a reason to fail.
    pub must_succeed: bool,
}

const OWN_RECIPES: [&str; 5] = ["low", "mid", "top", "seen", "paid"];

impl Action {
    pub fn deck(has_easybuild: bool) -> Vec<Self> {
        use Action::*;
        let usual = [
            (Build, 12),
            (Rebuild, 4),
            (Dependents, 6),
            (Stale, 2),
            (Sync, 3),
            (InJobs, 2),
            (Develop, 3),
            (Push, 1),
            (Restore, 2),
            (Rollback, 6),
            (Uninstall, 2),
            (Clean, 3),
            (ChangeRecipe, 3),
            (BreakOrMendBuild, 1),
            (EditBySite, 5),
        ];
        let slow = [(HandOver, 2), (EasyBuild, 2)]
            .into_iter()
            .filter(|_| has_easybuild);
        usual
            .into_iter()
            .chain(slow)
            .flat_map(|(action, count)| vec![action; count])
            .collect()
    }

    pub fn perform(self, world: &mut World, dice: &mut Dice, model: &Model) -> Step {
        let number = world.history.len();
        world.site.write("step", format!("{number}\n"));
        let installed = Vec::from_iter(PACKAGES.into_iter().filter(|name| model.has(name)));
        let any = dice.pick(&PACKAGES);
        let existing = if installed.is_empty() {
            any
        } else {
            dice.pick(&installed)
        };
        let is_sound = !PACKAGES
            .iter()
            .any(|name| world.site.has(&format!("fail-{name}")));
        let again = |package| match (model.has(package), package) {
            (true, "theirs") | (false, _) => world.request(package),
            (true, _) => format!("{package}-1.toml"),
        };
        let mut must_succeed = false;
        let (words, effect) = match self {
            Self::Build => {
                must_succeed = is_sound;
                (world.request(any), Effect::Installs(any))
            }
            Self::Restore => {
                let package = dice.pick(&OWN_RECIPES);
                (
                    format!("{} {}", world.request(package), world.cache_flags()),
                    Effect::Installs(package),
                )
            }
            Self::Rebuild => (
                format!("{} --rebuild", again(existing)),
                Effect::Replaces([existing].into()),
            ),
            Self::Dependents | Self::InJobs => {
                let package = dice.pick(&["low", "low", "mid"]);
                must_succeed = is_sound;
                let job = if self == Self::InJobs { "--job" } else { "" };
                (
                    format!("{package}-1.toml --rebuild --dependents {job}"),
                    Effect::Replaces(model.with_all_above(package, true)),
                )
            }
            Self::Stale => {
                must_succeed = is_sound;
                ("--rebuild --stale".into(), Effect::ReplacesStale)
            }
            Self::Sync => {
                must_succeed = is_sound;
                let package = dice.pick(&["low", "mid", "mid"]);
                world
                    .site
                    .write("stack.toml", format!("recipes = ['{package}-1.toml']"));
                ("sync stack.toml --prune".into(), Effect::Syncs(package))
            }
            Self::Develop => {
                must_succeed = is_sound;
                world.site.write("checkout/version", number.to_string());
                (
                    "develop dev-1.toml".into(),
                    Effect::Replaces(["dev"].into()),
                )
            }
            Self::Push => (
                "cache push --to cache --signing-key key".into(),
                Effect::None,
            ),
            Self::Rollback => (format!("rollback {existing}"), Effect::RollsBack(existing)),
            Self::Uninstall => {
                must_succeed = model.has(existing);
                (
                    format!("uninstall {existing} --dependents"),
                    Effect::Removes(model.with_all_above(existing, false)),
                )
            }
            Self::Clean => {
                must_succeed = true;
                (
                    format!(
                        "clean {}",
                        dice.pick(&["", "", "--generations", "--downloads"])
                    ),
                    Effect::None,
                )
            }
            Self::HandOver => {
                let words = format!(
                    "./rbuild theirs-1.eb --rebuild --easybuild-options hooks={}",
                    world.site.text("hooks.py")
                );
                // A kill may strike `eb` itself, which rbuild reports as a plain failure.
                let fault = fault(dice, 150);
                let ran = run(world, None, &words, fault);
                return Step::after(ran, Effect::Replaces(["theirs"].into()), fault.is_none());
            }
            Self::EasyBuild => {
                let prefix = world.site.text("prefix");
                let words = format!(
                    "env -u API_TOKEN eb theirs-1.eb --installpath {prefix} --prefix {} --umask 002",
                    world.site.text("scratch/eb")
                );
                return Step::after(
                    run(world, None, &words, None),
                    Effect::Installs("theirs"),
                    false,
                );
            }
            Self::ChangeRecipe | Self::BreakOrMendBuild | Self::EditBySite => {
                return self.by_hand(world, dice, any);
            }
        };
        let administrator = Some(dice.below(2));
        let words = format!("./rbuild {words}");
        let calls = match self {
            Self::Dependents | Self::Stale | Self::Sync => 900,
            Self::Clean | Self::Push => 30,
            _ => 200,
        };
        let mut ran = run(
            world,
            administrator,
            &words,
            fault(dice, calls).filter(|_| self != Self::InJobs),
        );
        if self == Self::InJobs && ran.0 == Ending::Done {
            ran = run_jobs(world, dice, administrator);
        }
        Step::after(ran, effect, must_succeed)
    }

    fn by_hand(self, world: &mut World, dice: &mut Dice, package: &str) -> Step {
        let text = format!("SITE-{}.", world.history.len());
        let mut sites_text = None;
        let told = match self {
            Self::ChangeRecipe => {
                world.edition += 1;
                world.interface = 1 + dice.below(2);
                world.write_low();
                format!(
                    "low has edition {} and interface {}",
                    world.edition, world.interface
                )
            }
            Self::BreakOrMendBuild if world.site.shell("rm fail-*").code == 0 => {
                "all builds work".into()
            }
            Self::BreakOrMendBuild => {
                world.site.write(&format!("fail-{package}"), "");
                format!("the build of {package} fails")
            }
            _ => {
                let install = format!("prefix/software/{package}/1");
                let failed_build = world
                    .site
                    .shell(&format!(
                        "dirname prefix/build/{package}/1-????????/rbuild-state.json"
                    ))
                    .stdout;
                let names = [
                    format!("{}/settings", data_folder(package)),
                    "licence.dat".into(),
                    format!("{package}.pyc"),
                    format!(".nfs-{package}"),
                    ".rbuild/notes".into(),
                ];
                let mut files = Vec::from_iter(names.map(|name| format!("{install}/{name}")));
                files.push(format!("{}/build/edited.c", failed_build.trim()));
                let module = format!("prefix/modules/all/{package}/1.lua");
                files.extend(world.site.has(&module).then_some(module));
                files.retain(|file| world.site.path(file).parent().unwrap().is_dir());
                files.push("notes".into());
                let file = dice.pick(&files);
                // File times are as coarse as the kernel's clock tick.
                std::thread::sleep(Duration::from_millis(30));
                let mut opened = fs::File::options()
                    .create(true)
                    .append(true)
                    .open(world.site.path(&file))
                    .unwrap();
                writeln!(opened, "-- {text}").unwrap();
                sites_text = Some(text.clone());
                format!("the site adds {text} to {file}")
            }
        };
        world
            .history
            .push(format!("{}: {told}", world.history.len()));
        Step {
            effect: Effect::None,
            ending: Ending::Done,
            output: String::new(),
            sites_text,
            must_succeed: false,
        }
    }
}

impl Step {
    fn after((ending, output): (Ending, String), effect: Effect, must_succeed: bool) -> Self {
        Self {
            effect,
            ending,
            output,
            sites_text: None,
            must_succeed,
        }
    }
}

/// One command in three gets a fault, at one of about as many calls as it makes.
fn fault(dice: &mut Dice, calls: usize) -> Option<(&'static str, usize)> {
    let fault = (dice.pick(&["kill", "kill", "full"]), 1 + dice.below(calls));
    (dice.below(3) == 0).then_some(fault)
}

fn run(
    world: &mut World,
    administrator: Option<usize>,
    words: &str,
    fault: Option<(&str, usize)>,
) -> (Ending, String) {
    let mut command = world.command(administrator, words);
    if let Some((kind, at)) = fault {
        command.env("FAULT", kind).env("FAULT_AT", at.to_string());
    }
    let Ran {
        code,
        stdout,
        stderr,
    } = Ran::of(&mut command);
    let output = stdout + &stderr;
    let ending = match code {
        0 => Ending::Done,
        1 | 2 if fault.is_none_or(|(kind, _)| kind != "full") => Ending::Refused,
        _ => Ending::Struck,
    };
    assert!(
        ending != Ending::Struck || fault.is_some(),
        "{words}: {code}\n{output}"
    );
    if code == -1 {
        // The guardian and the process that stands by for a kill take a moment.
        let pattern = world.site.text("prefix/soft[w]are");
        world
            .site
            .shell(&format!(
                "sleep 0.03; while pgrep -f '{pattern}'; do sleep 0.01; done"
            ))
            .ok();
    }
    let first_error = output
        .lines()
        .find(|line| line.starts_with("error"))
        .unwrap_or_default();
    let number = world.history.len();
    world.history.push(format!(
        "{number}: {administrator:?} {words}, {fault:?}: {ending:?} {first_error}"
    ));
    (ending, output)
}

/// Runs what the stand-in for Slurm has been given. A fault may strike one of the jobs.
fn run_jobs(world: &mut World, dice: &mut Dice, administrator: Option<usize>) -> (Ending, String) {
    let queue = world.site.read("slurm/queue");
    world.site.write("slurm/queue", "");
    let scripts = Vec::from_iter(queue.lines());
    let fault = fault(dice, 300);
    let struck = [scripts.len() - 1, dice.below(scripts.len())][dice.below(2)];
    let mut first_failure = None;
    for (number, script) in scripts.into_iter().enumerate() {
        let ran = run(
            world,
            administrator,
            &format!("bash {script}"),
            fault.filter(|_| number == struck),
        );
        first_failure = first_failure.or((ran.0 != Ending::Done).then_some(ran));
    }
    first_failure.unwrap_or((Ending::Done, String::new()))
}
