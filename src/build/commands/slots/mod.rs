//! How the job slots of a run reach its commands.
//!
//! make and cargo draw from the [`Jobserver`]. Any other program is told a number, and holds a
//! `share` of that size. `on_demand` gives one to each tool that a command starts, and `ninja`
//! changes a running ninja's.

mod jobserver;
mod ninja;
mod on_demand;
mod share;

pub use jobserver::{Jobserver, Slot};

use std::path::Path;
use std::process::Command;

use rbuild_easyblocks::Jobs;
use rbuild_model::environment::Environment;
use rbuild_model::error::Result;

use jobserver::Drawing;
use on_demand::OnDemand;
use share::Share;

/// What a command holds of the pool, until this is dropped.
#[allow(dead_code, reason = "each is only held")]
pub enum Grant<'a> {
    Nothing,
    Drawing(Drawing<'a>),
    Fixed(Share<'a>),
    OnDemand(OnDemand),
}

pub struct Request<'a> {
    pub jobs: Jobs,
    /// The most jobs that the build can bear.
    pub most: usize,
    pub environment: &'a Environment,
    pub build_folder: &'a Path,
}

impl Request<'_> {
    /// Where to find `program` in place of the build's own.
    pub fn stand_in_for(&self, program: &str) -> Option<std::path::PathBuf> {
        let is_served = self.jobs == Jobs::OnDemand && on_demand::TOOLS.contains(&program);
        is_served.then(|| on_demand::folder(self.build_folder).join(program))
    }
}

impl Jobserver {
    /// Tells `command` how many jobs it may run.
    pub fn grant(&self, command: &mut Command, request: &Request) -> Result<Grant<'_>> {
        let may_draw = request.most >= self.size();
        match request.jobs {
            Jobs::Jobserver if may_draw => command.env("MAKEFLAGS", self.makeflags()),
            Jobs::MakeVariable if may_draw => command.env("RBUILD_JOBS", self.make_argument()),
            Jobs::Cargo if may_draw => command.env("CARGO_MAKEFLAGS", self.makeflags()),
            Jobs::OnDemand => return OnDemand::serve(self, command, request).map(Grant::OnDemand),
            Jobs::One => return Ok(Grant::Nothing),
            _ => return Ok(Grant::Fixed(self.grant_number(command, request))),
        };
        Ok(Grant::Drawing(self.draw()))
    }

    fn grant_number(&self, command: &mut Command, request: &Request) -> Share<'_> {
        let share = Share::for_good(self, request.most);
        let flag = format!("-j{}", share.jobs());
        match request.jobs {
            Jobs::Flag => command.arg(flag),
            Jobs::Jobserver => command.env("MAKEFLAGS", flag),
            Jobs::Cargo => command.env("CARGO_BUILD_JOBS", share.jobs().to_string()),
            _ => command.env("RBUILD_JOBS", flag),
        };
        share
    }
}
