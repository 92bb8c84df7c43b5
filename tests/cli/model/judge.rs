//! The model, and what has to be true of the tree after each step.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

use super::actions::{Effect, Ending, Step};
use super::world::{LICENSED, PACKAGES, SECRET, World};

type Verdict<T = ()> = Result<T, String>;
/// For each package that users have, the step at which it was built.
type Builds = BTreeMap<&'static str, String>;

/// What the last replacement has changed, for a rollback to change back.
#[derive(Clone)]
struct Earlier {
    build: String,
    /// The step that published it together with others.
    step: usize,
}

#[derive(Default)]
pub struct Model {
    live: Builds,
    earlier: BTreeMap<&'static str, Earlier>,
    sites_texts: Vec<String>,
    /// The module files as they were last loaded, and the shell code that Lmod gave for them.
    loaded: (Vec<Vec<u8>>, String),
    /// The folder that `low`'s module put on `PYTHONPATH` for each build.
    python_paths: BTreeMap<String, String>,
    mids_data: Option<String>,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Model {
    pub fn has(&self, package: &str) -> bool {
        self.live.contains_key(package)
    }

    /// The package and the installs above it. `paid` only has `low` built in.
    pub fn with_all_above(
        &self,
        package: &'static str,
        counts_built_in: bool,
    ) -> BTreeSet<&'static str> {
        let above: &[&str] = match package {
            "low" if counts_built_in => &["mid", "top", "seen", "dev", "paid"],
            "low" => &["mid", "top", "seen", "dev"],
            "mid" => &["top", "seen"],
            _ => &[],
        };
        above
            .iter()
            .copied()
            .filter(|name| self.has(name))
            .chain([package])
            .collect()
    }

    pub fn check(&mut self, world: &World, step: &Step) -> Verdict {
        require(
            !(step.must_succeed && step.ending == Ending::Refused),
            || "the command had no reason to fail".into(),
        )?;
        let mut now = self.load_and_run(world)?;
        now.extend(Self::run_through_view(world, &now)?.map(|build| ("seen", build)));
        self.follow(world.history.len(), step, now)?;
        if matches!(step.effect, Effect::Syncs(_)) && step.ending == Ending::Done {
            let again = crate::site::Ran::of(
                &mut world.command(Some(0), "./rbuild sync stack.toml --prune --check"),
            );
            let edition = world.site.read("prefix/software/low/1/share/edition");
            require(
                again.code == 0 && edition.trim() == world.edition.to_string(),
                || format!("sync has left work: {again:?}"),
            )?;
        }
        self.check_requests(world)?;
        self.check_running_jobs(world)?;
        self.sites_texts.extend(step.sites_text.clone());
        self.check_files(world)?;
        self.check_list(world)
    }

    /// Every module loads and runs, and all parts of one install are of one build.
    fn load_and_run(&mut self, world: &World) -> Verdict<Builds> {
        let module = |name: &str| {
            fs::read(world.site.path(&format!("prefix/modules/all/{name}/1.lua"))).ok()
        };
        let names = Vec::from_iter(
            PACKAGES
                .into_iter()
                .filter(|name| *name != "seen" && module(name).is_some()),
        );
        if names.is_empty() {
            return Ok(Builds::new());
        }
        let texts = Vec::from_iter(names.iter().filter_map(|name| module(name)));
        if texts != self.loaded.0 {
            let words = format!(
                "/usr/share/lmod/lmod/libexec/lmod bash load {}",
                names.join("/1 ") + "/1"
            );
            let ran =
                crate::site::Ran::of(world.command(Some(0), &words).env("LMOD_IGNORE_CACHE", "1"));
            require(ran.code == 0, || {
                format!("the modules do not load: {}", ran.stderr)
            })?;
            self.loaded = (texts, ran.stdout);
        }
        let low = "echo ${PYTHONPATH:-none} $(sed 's/.* //' $PYTHONPATH/low_?.py) $LOW_EDITION $(cat $EBROOTLOW/share/edition)";
        let low = if names.contains(&"low") { low } else { "" };
        let ran = world.site.shell(&format!(
            "{}\nset -e; {}\n{low}",
            self.loaded.1,
            names.join("; ")
        ));
        require(ran.code == 0, || {
            format!("a program does not run: {}{}", ran.stdout, ran.stderr)
        })?;

        let mut lines = ran
            .stdout
            .lines()
            .map(|line| Vec::from_iter(line.split(' ')));
        let mut builds = Builds::new();
        for (name, words) in names.iter().zip(&mut lines) {
            require(words == [name, words[1], words[1]], || {
                format!("a program and its data are of two builds: {words:?}")
            })?;
            builds.insert(name, words[1].into());
        }
        if let Some(words) = lines.next() {
            let is_whole = words.len() == 4 && words[1] == builds["low"] && words[2] == words[3];
            require(is_whole, || {
                format!("low's module, program and Python code are of two builds: {words:?}")
            })?;
            self.python_paths.insert(words[1].into(), words[0].into());
        }
        Ok(builds)
    }

    /// The view has the files and the variables of the builds that are live, and no others. Returns the build of `seen`.
    fn run_through_view(world: &World, builds: &Builds) -> Verdict<Option<String>> {
        if !world.site.has_module("seen/1") {
            return Ok(None);
        }
        let words = "/usr/share/lmod/lmod/libexec/lmod bash load seen/1";
        let loaded =
            crate::site::Ran::of(world.command(Some(0), words).env("LMOD_IGNORE_CACHE", "1"));
        let ran = world.site.shell(&format!(
            "{}\nset -e; view=${{PATH%%/bin:*}}; n=$(cat $EBROOTLOW/share/interface); test $LOW_EDITION = $(cat $view/share/edition)
             test $LOADEDMODULES = seen/1; test -z \"$(find $view/ -xtype l)\"; test -e $view/lib/liblow.so.$n; low-$n
             low; mid; python3 -SBc \"import low_$n; print(low_$n.BUILD)\"; seen",
            loaded.stdout
        ));
        let [low, mid] = ["low", "mid"].map(|name| builds.get(name).cloned().unwrap_or_default());
        let own = ran.stdout.split_whitespace().last().unwrap_or_default();
        let expected = format!("low {low} {low}\nmid {mid} {mid}\n{low}\nseen {own} {own}\n");
        require(ran.code == 0 && ran.stdout == expected, || {
            format!(
                "the view does not give {builds:?}: {}{}{}",
                loaded.stderr, ran.stdout, ran.stderr
            )
        })?;
        Ok(Some(own.into()))
    }

    /// A step changes all that it was asked to or nothing, and it has succeeded only with all.
    fn follow(&mut self, number: usize, step: &Step, now: Builds) -> Verdict {
        let before = std::mem::replace(&mut self.live, now.clone());
        let is_replaced = |name: &&str| now.get(name).is_some_and(|build| *build != before[name]);
        let replaced = BTreeSet::from_iter(before.keys().copied().filter(is_replaced));
        let removed = BTreeSet::from_iter(
            before
                .keys()
                .copied()
                .filter(|name| !now.contains_key(name)),
        );
        let has_come = now.keys().any(|name| !before.contains_key(name));
        let is_done = step.ending == Ending::Done;
        let has_all_above = |name: &&'static str| {
            let above = self.with_all_above(name, true);
            above
                .iter()
                .all(|above| replaced.contains(above) || !before.contains_key(above))
        };
        let is_right = match &step.effect {
            Effect::None => now == before,
            Effect::Installs(name) => {
                replaced.is_empty() && removed.is_empty() && (!is_done || now.contains_key(name))
            }
            Effect::Removes(all) => {
                replaced.is_empty()
                    && !has_come
                    && removed.is_subset(all)
                    && (!is_done || all.iter().all(|name| !now.contains_key(name)))
            }
            Effect::Replaces(all) => {
                let installed = BTreeSet::from_iter(
                    all.iter().copied().filter(|name| before.contains_key(name)),
                );
                removed.is_empty() && (replaced == installed || (replaced.is_empty() && !is_done))
            }
            Effect::ReplacesStale => removed.is_empty() && replaced.iter().all(has_all_above),
            Effect::Syncs(name) => {
                let may_go = |gone: &&str| {
                    (*name, *gone) == ("low", "mid")
                        && !now.contains_key("top")
                        && !now.contains_key("seen")
                };
                removed.iter().all(may_go)
                    && replaced.iter().all(has_all_above)
                    && (!is_done || now.contains_key(name))
            }
            Effect::RollsBack(name) => {
                let step_of = |name: &str| self.earlier.get(name).map(|earlier| earlier.step);
                let group = BTreeSet::from_iter(
                    before
                        .keys()
                        .copied()
                        .filter(|other| step_of(other) == step_of(name)),
                );
                let is_back = |name: &&str| {
                    self.earlier
                        .get(name)
                        .is_some_and(|earlier| earlier.build == now[name])
                };
                let is_whole = replaced.contains(name)
                    && replaced.is_subset(&group)
                    && replaced.iter().all(is_back);
                (is_whole && self.is_all_of_a_group(&replaced, &group, step))
                    || (now == before && !is_done)
            }
        };
        require(is_right, || {
            format!("users had {before:?}, and have {now:?}")
        })?;

        let is_rollback = matches!(step.effect, Effect::RollsBack(_));
        for name in replaced {
            let step = self
                .earlier
                .get(name)
                .filter(|_| is_rollback)
                .map_or(number, |earlier| earlier.step);
            self.earlier.insert(
                name,
                Earlier {
                    build: before[name].clone(),
                    step,
                },
            );
        }
        self.earlier.retain(|name, _| now.contains_key(name));
        Ok(())
    }

    /// One `--stale` may have published several groups, and only one that has `low` has all.
    fn is_all_of_a_group(
        &self,
        replaced: &BTreeSet<&str>,
        of_step: &BTreeSet<&str>,
        step: &Step,
    ) -> bool {
        let stand_together = of_step.contains("low") && step.ending != Ending::Refused;
        !stand_together
            || replaced.contains("theirs")
            || of_step
                .iter()
                .all(|name| *name == "theirs" || replaced.contains(name))
    }

    /// No rebuild has lost a flag, or taken stars for a password.
    fn check_requests(&mut self, world: &World) -> Verdict {
        if self.has("top") {
            let flags = world.site.read("prefix/software/top/1/share/flags");
            require(flags.contains("-DTUNED"), || {
                format!("top was compiled with {flags}")
            })?;
        }
        if self.has("mid") {
            let data = world.site.read("prefix/software/mid/1/share/data");
            require(*self.mids_data.get_or_insert(data.clone()) == data, || {
                "mid was built with another URL".into()
            })?;
        }
        Ok(())
    }

    /// A job that has loaded the previous install of `low` still finds that.
    fn check_running_jobs(&self, world: &World) -> Verdict {
        let Ok(build) = fs::read_to_string(
            world
                .site
                .path("prefix/software/low/.1.previous/share/build"),
        ) else {
            return Ok(());
        };
        let is_last = self
            .earlier
            .get("low")
            .is_some_and(|earlier| earlier.build == build.trim());
        let Some(path) = self.python_paths.get(build.trim()).filter(|_| is_last) else {
            return Ok(());
        };
        let found =
            fs::read_to_string(Path::new(path).with_file_name("share/build")).unwrap_or_default();
        // A killed `clean` has let go of the previous install before it has moved it.
        let is_being_cleaned = world.site.has("prefix/software/low/.1.lock")
            || world
                .history
                .iter()
                .any(|line| line.contains("--generations") && line.contains("Struck"));
        require(found == build || is_being_cleaned, || {
            format!("{path} has build {found} in place of {build}")
        })
    }

    /// No file of the site's is gone, and no outsider can read a secret or licensed text.
    fn check_files(&self, world: &World) -> Verdict {
        let mut lost = BTreeSet::from_iter(&self.sites_texts);
        let mut closed_above = None;
        let tops =
            ["prefix", "cache", "scratch", "notes"].map(|top| WalkDir::new(world.site.path(top)));
        for entry in tops.into_iter().flatten().flatten() {
            let Ok(found) = entry.path().symlink_metadata() else {
                continue;
            };
            closed_above = closed_above.filter(|depth| *depth < entry.depth());
            let is_open = closed_above.is_none() && found.mode() & 0o004 != 0;
            closed_above = closed_above
                .or((found.is_dir() && found.mode() & 0o001 == 0).then_some(entry.depth()));
            if !found.is_file() || entry.file_name() == "rbuild" {
                continue;
            }
            let mut bytes = fs::read(entry.path()).unwrap_or_default();
            if entry
                .path()
                .extension()
                .is_some_and(|ending| ending == "zst")
            {
                bytes = zstd::decode_all(&bytes[..]).unwrap_or_default();
            }
            let has = |text: &str| memchr::memmem::find(&bytes, text.as_bytes()).is_some();
            lost.retain(|text| !has(text));
            let leaks = is_open && (has(SECRET) || (world.has_users && has(LICENSED)));
            require(!leaks, || {
                format!("anyone can read {}", entry.path().display())
            })?;
        }
        require(lost.is_empty(), || format!("the site has lost {lost:?}"))
    }

    /// `list` calls exactly those installs usable that are, and none `ok` whose recipe has changed.
    fn check_list(&self, world: &World) -> Verdict {
        let listed = world.list();
        require(listed.code == 0, || {
            format!("list fails: {}", listed.stderr)
        })?;
        let listed = listed.json();
        let state_of = |name: &str| {
            let mut all = listed["installs"].as_array().unwrap().iter();
            all.find(|install| install["module"] == format!("{name}/1"))
                .map(|install| install["state"].as_str().unwrap())
        };
        for name in PACKAGES {
            let is_true = match state_of(name) {
                Some("ok" | "stale" | "unchecked") => self.has(name),
                Some("interrupted") => world.site.has(&format!("prefix/software/{name}/.1.work")),
                // An uninstall that was killed has taken the receipt, and not yet the module.
                None => {
                    !self.has(name) || world.site.has(&format!("prefix/software/{name}/.1.work"))
                }
                Some(_) => false,
            };
            require(is_true, || {
                format!("list calls {name} {:?}", state_of(name))
            })?;
        }
        if let Some(state @ ("ok" | "stale")) = state_of("low") {
            let is_current = world
                .site
                .read("prefix/software/low/1/share/edition")
                .trim()
                == world.edition.to_string();
            require((state == "ok") == is_current, || {
                format!("list calls low {state}")
            })?;
        }
        Ok(())
    }
}
