//! Running a command on the tree of each host group in turn.

use rbuild_model::error::{Error, Result};
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, print_aside};
use crate::process;

#[derive(Serialize)]
pub struct ByHostGroup<A> {
    host_groups: Vec<OfHostGroup<A>>,
}

#[derive(Serialize)]
struct OfHostGroup<A> {
    host_group: String,
    #[serde(flatten)]
    outcome: Outcome<A>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<A> {
    Answered(A),
    Refused { error: Error },
}

/// Their text was shown group by group.
impl<A: Answer> Answer for ByHostGroup<A> {
    fn exit_code(&self) -> u8 {
        let codes = self.host_groups.iter().map(|group| match &group.outcome {
            Outcome::Answered(answer) => answer.exit_code(),
            Outcome::Refused { error } => error.exit_code(),
        });
        codes.max().unwrap_or(0)
    }
}

/// An error in one tree does not keep the command from the others.
pub fn on_each<A: Answer>(
    all: Vec<Workspace>,
    operation: impl Fn(Workspace) -> Result<A>,
) -> Result<ByHostGroup<A>> {
    let mut host_groups = Vec::new();
    for ws in all {
        process::check_signal()?;
        ws.announce_cell();
        let (host_group, printer) = (ws.cell.to_string(), ws.asked.printer);
        let outcome = match operation(ws) {
            Ok(answer) => {
                printer.show(&answer);
                Outcome::Answered(answer)
            }
            Err(error) => {
                print_aside(&error);
                Outcome::Refused { error }
            }
        };
        host_groups.push(OfHostGroup {
            host_group,
            outcome,
        });
    }
    Ok(ByHostGroup { host_groups })
}
