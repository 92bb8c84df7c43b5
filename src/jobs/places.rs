//! Where jobs can run: a host group, as far as the profile and the scheduler know it.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use rbuild_model::error::{Error, Result};
use rbuild_model::spec::Name;
use rbuild_plan::settings::{HostGroup, SchedulerKind, SchedulerSettings, Settings};
use rbuild_plan::toolchain::Cpu;

use super::scheduler::{self, Scheduler};

pub struct Cluster<'a> {
    pub(super) kind: SchedulerKind,
    pub(super) scheduler: Box<dyn Scheduler>,
    settings: &'a Settings,
    of_scheduler: SchedulerSettings,
    /// A dry run goes by the profile where the scheduler cannot be asked.
    is_dry: bool,
    known: HashMap<Option<Name>, Option<Rc<Place>>>,
    pub warnings: BTreeSet<String>,
}

pub struct Place {
    pub name: Option<Name>,
    pub group: HostGroup,
    pub excluded: Vec<String>,
    /// The most that one job can get.
    pub nodes: usize,
    /// The cores of its smallest node.
    pub cores: usize,
    /// False in a dry run where neither the profile nor the scheduler tells.
    pub knows_cores: bool,
    /// In seconds.
    pub time_limit: Option<u64>,
    pub options: Vec<String>,
}

impl<'a> Cluster<'a> {
    pub fn new(settings: &'a Settings, is_dry: bool) -> Result<Self> {
        let scheduler_settings = settings.scheduler.clone();
        let kind = scheduler_settings
            .kind
            .or_else(scheduler::detect)
            .ok_or_else(|| {
                Error::request("neither Slurm's nor Grid Engine's commands are on PATH")
                    .help("run this on a host that can submit jobs")
            })?;
        let scheduler = scheduler::of_kind(kind, &scheduler_settings);
        let known = HashMap::new();
        let warnings = BTreeSet::new();
        Ok(Self {
            kind,
            scheduler,
            settings,
            of_scheduler: scheduler_settings,
            is_dry,
            known,
            warnings,
        })
    }

    /// Why the group's tree cannot be worked on, if it cannot.
    pub fn lack_of_hosts(&mut self, name: Option<&Name>) -> Result<Option<String>> {
        let Some(place) = self.find(name)? else {
            return Ok(Some("none of its hosts is there and up".into()));
        };
        let Some(builder) = &place.group.build_on else {
            return Ok(None);
        };
        let is_lacking = self.find(Some(builder))?.is_none();
        Ok(is_lacking.then(|| format!("it is built on {builder}, which has no host that is up")))
    }

    pub(super) fn place(&mut self, name: Option<&Name>) -> Result<Rc<Place>> {
        self.find(name)?
            .ok_or_else(|| Error::failure("the scheduler has no host that is up"))
    }

    fn find(&mut self, name: Option<&Name>) -> Result<Option<Rc<Place>>> {
        if let Some(known) = self.known.get(&name.cloned()) {
            return Ok(known.clone());
        }
        let group = name.and_then(|name| self.settings.host_groups.get(name));
        let group = group.cloned().unwrap_or_default();
        let cpu = group.cpu();
        if let Some(name) = name.filter(|_| cpu.family() != Cpu::of_host().family()) {
            let message = format!(
                "the {} hosts of {name} cannot run this rbuild",
                cpu.family()
            );
            return Err(Error::request(message).help(
                "submit from a host of that kind, and leave the group out here with --host-group",
            ));
        }
        let max_nodes = group.max_nodes.filter(|_| self.scheduler.can_span_nodes());
        let allowed = max_nodes.map_or(1, |most| most.get());
        let mut time_to_ask = None;
        let (hosts, cores) = match self.scheduler.nodes_of(&group) {
            _ if group.hosts.as_ref().is_some_and(Vec::is_empty) => (0, None),
            Ok(nodes) => {
                let up = || nodes.iter().filter(|node| node.is_up);
                time_to_ask = up().filter_map(|node| node.time_to_ask).min();
                let names: BTreeSet<_> = up().map(|node| &node.name).collect();
                (names.len(), up().map(|node| node.cores).min())
            }
            Err(error) if self.is_dry => {
                self.warnings
                    .insert(format!("the hosts are taken on trust: {}", error.message));
                (allowed, None)
            }
            Err(error) => return Err(error),
        };
        let cores = group
            .cores
            .map(|cores| cores.get())
            .into_iter()
            .chain(cores)
            .min();
        let excluded = match self.scheduler.hosts_outside(&group) {
            Err(error) if hosts > 0 && !self.is_dry => return Err(error),
            found => Vec::from_iter(found.unwrap_or_default()),
        };
        let place = (hosts > 0).then(|| Place {
            excluded,
            name: name.cloned(),
            nodes: hosts.min(allowed),
            cores: cores.unwrap_or(1).max(1),
            knows_cores: cores.is_some(),
            time_limit: (group.time_limit.or(self.of_scheduler.time_limit))
                .map(|limit| limit.0.get().into())
                .or(time_to_ask.filter(|_| std::env::var_os("SBATCH_TIMELIMIT").is_none())),
            options: [&self.of_scheduler.options[..], &group.options].concat(),
            group,
        });
        Ok(self
            .known
            .entry(name.cloned())
            .or_insert(place.map(Rc::new))
            .clone())
    }
}
