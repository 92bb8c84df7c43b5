//! Running the commands of a build.
//!
//! A [`Shell`] holds what they run in, and gives an `executor` for each action. That keeps them
//! within their `confinement` and their share of the job `slots`, and writes their `log`.

mod confinement;
mod damage;
mod executor;
mod file_actions;
mod flaky;
mod hooks;
mod log;
mod shell;
mod slots;

pub use confinement::Confinement;
pub use hooks::Moment;
pub use log::{Log, lines as log_lines};
pub use shell::Shell;
pub use slots::{Jobserver, Slot};
