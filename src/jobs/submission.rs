//! From plans to the jobs that are still needed, and from those to the queue.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use rbuild_easyblocks::Run;
use rbuild_model::error::{Error, Result, count};
use rbuild_model::files;
use rbuild_plan::plan::{Item, ItemId, PerItem, Plan};
use rbuild_plan::solve::Need;

use super::needs::{needs_install, size_of_trial, verification};
use super::places::{Cluster, Place};
use super::reach::Reach;
use super::{Flags, Job, Key, Ledger, Size, Work, freezing, scheduler};
use crate::bench::Trial;
use crate::process::{self, Identity};

/// Few builds can use more, and a smaller job starts sooner.
const USUAL_CORES: usize = 16;

/// What the command line adds to a plan.
#[derive(Default)]
pub struct Request {
    pub flags: Flags,
    /// Each with the position of its package.
    pub benchmarks: Vec<(ItemId, Trial)>,
}

/// The records of the jobs that have to succeed first.
type Gate = BTreeSet<PathBuf>;

/// Where the jobs of one plan run.
struct Places<'a> {
    of_group: &'a Rc<Place>,
    builder: &'a Rc<Place>,
    /// For each build.
    cores: usize,
}

fn gate_below(item: &Item, gates: &PerItem<Gate>) -> Gate {
    let needed = item
        .dependencies
        .iter()
        .filter(|(edge, _)| edge.need == Need::Run || item.task.installs());
    needed.flat_map(|&(_, at)| gates[at].clone()).collect()
}

pub struct Submission<'a> {
    cluster: Cluster<'a>,
    folder: PathBuf,
    plans: Vec<&'a Plan<'a>>,
    /// The jobs to submit, each after those that it waits for.
    pub new: Vec<(Job, Rc<Place>)>,
    /// The jobs in the queue that already do a part of the work.
    pub queued: Vec<Job>,
    /// Each job that is in the queue or will be.
    active: HashMap<Key, Job>,
    pub warnings: Vec<String>,
}

impl<'a> Submission<'a> {
    pub fn check_reach(plan: &Plan) -> Result<()> {
        Reach::new(plan.settings).check(plan)
    }

    /// `folder` does not exist yet.
    pub fn new(cluster: Cluster<'a>, ledger: &Ledger, folder: PathBuf) -> Self {
        let mut active = ledger.latest();
        active.retain(|(_, state)| state.stage.is_in_queue() && state.stage.is_promising());
        let active = active
            .into_iter()
            .map(|(job, _)| (job.key(), job.clone()))
            .collect();
        Self {
            warnings: cluster.warnings.iter().cloned().collect(),
            cluster,
            folder,
            plans: Vec::new(),
            new: Vec::new(),
            queued: Vec::new(),
            active,
        }
    }

    pub fn add(&mut self, plan: &'a Plan<'a>, request: &Request) -> Result<()> {
        self.plans.push(plan);
        let place_of_group = self.cluster.place(plan.settings.host_group.as_ref())?;
        let builder = self.cluster.place(
            place_of_group
                .group
                .build_on
                .as_ref()
                .or(place_of_group.name.as_ref()),
        )?;
        let cores = (if plan.settings.is_parallel_given {
            plan.settings.parallel
        } else {
            USUAL_CORES
        })
        .min(builder.cores);
        let places = Places {
            of_group: &place_of_group,
            builder: &builder,
            cores,
        };
        let gates = self.add_packages(plan, request, &places)?;
        for (id, trial) in &request.benchmarks {
            match size_of_trial(plan, trial, &place_of_group) {
                Ok(size) => {
                    let work = Work::Bench(trial.clone().into());
                    self.want(*id, work, &place_of_group, size, request.flags, &gates[*id])?
                }
                Err(why) => self
                    .warnings
                    .push(format!("the benchmark {} is skipped: {why}", trial.title())),
            }
        }
        Ok(())
    }

    /// Returns for each item the jobs after which its module can be loaded.
    fn add_packages(
        &mut self,
        plan: &Plan,
        request: &Request,
        places: &Places,
    ) -> Result<PerItem<Gate>> {
        let mut gates = PerItem::<Gate>::new();
        // An install that stays, and that loads a member of a group, gets its jobs once that is published.
        let mut is_above_group = PerItem::new();
        for (id, item) in plan.items.iter_enumerated() {
            let is_member = item.release.group().is_some();
            is_above_group.push(is_member || item.dependency_ids().any(|at| is_above_group[at]));
            let below = gate_below(item, &gates);
            let has_to_wait = is_above_group[id] && !is_member;
            gates.push(if has_to_wait {
                below
            } else {
                self.add_package(id, below, request, places)?
            });
        }
        for members in plan
            .groups()
            .into_iter()
            .map(|group| plan.members_of(group))
        {
            let built = members.iter().flat_map(|&id| gates[id].clone()).collect();
            let size = Size {
                nodes: 1,
                tasks: 1,
                cores_per_task: 1,
                gpus_per_node: None,
                is_exclusive: false,
            };
            self.want(
                members[0],
                Work::Publish,
                places.builder,
                size,
                request.flags,
                &built,
            )?;
            let published = Gate::from_iter(
                self.active_job(members[0], Work::Publish)
                    .map(|job| job.path.clone()),
            );
            members
                .iter()
                .for_each(|&id| gates[id].clone_from(&published));
        }
        for id in plan
            .ids()
            .filter(|&id| is_above_group[id] && plan.items[id].release.group().is_none())
        {
            gates[id] =
                self.add_package(id, gate_below(&plan.items[id], &gates), request, places)?;
        }
        Ok(gates)
    }

    /// Adds the jobs that build and check an item of the last plan, and returns those that others wait for.
    fn add_package(
        &mut self,
        id: ItemId,
        mut gate: Gate,
        request: &Request,
        places: &Places,
    ) -> Result<Gate> {
        let plan = self.last_plan();
        let check = verification(plan, id, places.of_group, request.flags.require_gpu)?;
        let holds_back = check.is_some() && plan.items[id].task.installs();
        if needs_install(plan, id, holds_back)? {
            let size = Size {
                nodes: 1,
                tasks: 1,
                cores_per_task: places.cores,
                gpus_per_node: None,
                is_exclusive: false,
            };
            let flags = Flags {
                require_gpu: false,
                holds_back,
                ..request.flags
            };
            self.want(id, Work::Install, places.builder, size, flags, &gate)?;
        }
        if let Some(job) = self.active_job(id, Work::Install) {
            gate = [job.path.clone()].into();
        }
        if let Some((size, require_gpu)) = check {
            let flags = Flags {
                require_gpu,
                ..request.flags
            };
            self.want(id, Work::Check, places.of_group, size, flags, &gate)?;
        }
        let is_held = holds_back
            || self
                .active_job(id, Work::Install)
                .is_some_and(|job| job.flags.holds_back);
        if let Some(job) = self.active_job(id, Work::Check).filter(|_| is_held) {
            gate = [job.path.clone()].into();
        }
        Ok(gate)
    }

    fn last_plan(&self) -> &'a Plan<'a> {
        self.plans[self.plans.len() - 1]
    }

    fn active_job(&self, id: ItemId, work: Work) -> Option<&Job> {
        let plan = self.last_plan();
        self.active.get(&(
            plan.settings.host_group.clone(),
            plan.items[id].package.label(),
            work.to_string(),
        ))
    }

    /// Adds a job for an item of the last plan, unless one is in the queue.
    fn want(
        &mut self,
        id: ItemId,
        work: Work,
        place: &Rc<Place>,
        size: Size,
        flags: Flags,
        after: &Gate,
    ) -> Result<()> {
        let plan = self.last_plan();
        let number = self.new.len() + 1;
        let item = &plan.items[id];
        let submitted_at = files::timestamp();
        let submitter = Identity::of_this_process();
        let folder = self.folder.display();
        let unique = files::sha256(format!("{submitter} {submitted_at} {folder} {number}"));
        let label = |at: ItemId| plan.items[at].package.label();
        let job = Job {
            module: label(id),
            dependencies: match (&work, item.release.group()) {
                (Work::Publish, Some(group)) => {
                    plan.members_of(group).into_iter().map(label).collect()
                }
                _ => item.dependency_ids().map(label).collect(),
            },
            work,
            host_group: plan.settings.host_group.clone(),
            runs_on: place.name.clone(),
            inputs: item.inputs.hash(),
            scheduler: self.cluster.kind,
            name: format!("rb.{}.{}", item.package.name(), &unique[..10]),
            id: None,
            user: rustix::process::getuid().as_raw(),
            after: after.iter().cloned().collect(),
            plan: self.plan_path(self.plans.len()),
            item: id,
            size,
            flags,
            submitted_at,
            ending: None,
            path: self.folder.join(format!("{number}.json")),
        };
        // A check that waits for no new install says nothing about that install.
        let serves = |other: &&Job| {
            matches!(job.work, Work::Install)
                || job.after.iter().all(|path| other.after.contains(path))
        };
        match self.active.get(&job.key()).filter(serves) {
            Some(other) if other.inputs != job.inputs => {
                let module = &job.module;
                let error = Error::request(format!(
                    "{module} is already in the queue or in this submission, with other inputs"
                ));
                return Err(error.help(format!(
                    "wait for that job, or run `rbuild job cancel {module}`"
                )));
            }
            Some(other)
                if other.id.is_none()
                    || self.queued.iter().any(|known| known.path == other.path) => {}
            Some(other) => self.queued.push(other.clone()),
            None => {
                self.active.insert(job.key(), job.clone());
                self.new.push((job, place.clone()));
            }
        }
        Ok(())
    }

    fn plan_path(&self, number: usize) -> PathBuf {
        self.folder.join(format!("plan-{number}/plan.json"))
    }

    /// The command that submits a new job. One that is not yet submitted goes by its name.
    pub fn command(&self, position: usize) -> Vec<String> {
        let (job, place) = &self.new[position];
        let known = || {
            self.new
                .iter()
                .map(|(job, _)| job)
                .chain(self.active.values())
        };
        let earlier = job
            .after
            .iter()
            .filter_map(|path| known().find(|other| other.path == *path));
        let after: Vec<String> = earlier
            .map(|other| other.id.clone().unwrap_or(other.name.clone()))
            .collect();
        let mut words = self.cluster.scheduler.submit_command(job, place, &after);
        words.push(job.script().display().to_string());
        words
    }

    /// The scheduler's options are arguments, so no text in here can become one.
    pub fn script(&self, position: usize) -> String {
        let (job, place) = &self.new[position];
        let exports = place.group.env.iter().map(|(name, value)| {
            format!("{}\n", Run::new("export").arg(format!("{name}={value}")))
        });
        let exports: String = exports.collect();
        let program = freezing::program_in(&self.folder);
        let run =
            Run::new(program.to_string_lossy()).args(["job", "run", &job.path.to_string_lossy()]);
        // A benchmark's parameter could end the comment.
        let subject = format!("{} {}", job.work, job.module).replace(char::is_control, " ");
        format!("#!/bin/bash\n# rbuild's job to {subject}\n{exports}exec {run}\n")
    }

    /// The jobs that got into the queue stay there when a later one is refused.
    pub fn send(&mut self, on_submitted: &dyn Fn(&Job)) -> Result<()> {
        if self.new.is_empty() {
            return Ok(());
        }
        let sent = self.freeze().and_then(|()| {
            (0..self.new.len()).try_for_each(|at| self.submit(at).map(on_submitted))
        });
        let submitted = self.new.iter().filter(|(job, _)| job.id.is_some()).count();
        let is_record = |path: &PathBuf| path.extension().is_some_and(|kind| kind == "json");
        if submitted == 0 && !files::entries(&self.folder).iter().any(is_record) {
            let _ = files::remove(&self.folder);
        }
        let sofar = format!(
            "{submitted} of {} got into the queue; run this again to submit the rest",
            count(self.new.len(), "job")
        );
        sent.map_err(|error| {
            if submitted > 0 {
                error.help(sofar)
            } else {
                error
            }
        })
    }

    fn freeze(&self) -> Result<()> {
        self.plans[0].tree.sharing.create_folder(&self.folder)?;
        freezing::copy_program(&self.folder)?;
        for (number, plan) in (1..).zip(&self.plans) {
            let path = self.plan_path(number);
            let jobs = self.new.iter().filter(|(job, _)| job.plan == path);
            let indexes: BTreeSet<ItemId> = jobs.map(|(job, _)| job.item).collect();
            if !indexes.is_empty() {
                freezing::freeze(plan, indexes.into_iter(), &path)?;
            }
        }
        files::sync_file_system(&self.folder)
    }

    /// The record comes first: after a kill, the job is then found in the queue by its name.
    fn submit(&mut self, position: usize) -> Result<&Job> {
        process::check_signal()?;
        let command = self.command(position);
        let script = self.script(position);
        let (job, _) = &mut self.new[position];
        files::write_atomically(&job.script(), script)?;
        job.save()?;
        let printed = scheduler::ask(&command).map_err(|error| {
            let _ = files::remove(&job.path);
            error.about(format!(
                "the job to {} {} was refused",
                job.work, job.module
            ))
        })?;
        let mut words = printed
            .lines()
            .rev()
            .filter_map(|line| line.trim().split(';').next());
        let Some(number) = words.find(|word| word.parse::<u64>().is_ok()) else {
            let error = Error::failure(format!("{} printed no job number", command[0]));
            return Err(error.details([printed]));
        };
        job.id = Some(number.into());
        job.save()?;
        Ok(job)
    }
}
