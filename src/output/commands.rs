//! `-x`: the [`Procedure`] of a build, with the commands of each stage.

use std::path::Path;

use rbuild_easyblocks::{Action, Check, Evidence};
use rbuild_model::environment::Environment;
use rbuild_model::error::{Result, first_few};
use rbuild_model::spec::{PartId, Source};
use rbuild_plan::plan::{
    Instructions, ItemId, Method, Pass, PatchTarget, Plan, Procedure, Provided, Script, Stage,
    Step, Task, extension_inputs,
};
use serde::Serialize;

use super::environment_script::{export, exports};
use crate::build::{Skipped, Switches};

/// A longer file is a program, and would bury the commands.
const SHOWN_LINES: usize = 50;

#[derive(Serialize)]
pub struct StepCommands {
    pub step: String,
    pub commands: Vec<String>,
}

/// What `-x` has shown so far.
#[derive(Default)]
struct Transcript {
    sections: Vec<StepCommands>,
    /// The variables that the passes of this dependency set have set.
    set_by_passes: Environment,
    /// The actions of the pass that is being shown.
    script: Script,
}

/// Nothing for a package that is not built, or that cannot be.
pub fn steps(plan: &Plan, id: ItemId, switches: Switches) -> Result<Vec<StepCommands>> {
    let item = &plan.items[id];
    if !item.task.builds() || !plan.gaps(id).is_empty() {
        return Ok(Vec::new());
    }
    let mut transcript = Transcript::default();
    if let Task::Install(Method::Delegate) = item.task {
        let tools = item.spec().into_iter().flat_map(|spec| &spec.hand_over);
        transcript.add(
            Step::Build,
            tools.map(|by| {
                format!(
                    "# {} runs the easyblock {}; `eb -x` shows its commands",
                    by.tool, by.easyblock
                )
            }),
        );
        return Ok(transcript.sections);
    }

    if let Some(consultation) = item.spec().and_then(|spec| spec.consultation.as_ref()) {
        let assignments = consultation.amendments.lines();
        let mut notes = Vec::from_iter(assignments.map(|line| format!("# a hook sets {line}")));
        if consultation.writes_module {
            notes.push(format!("# {} writes the module", consultation.tool));
        }
        transcript.add("site", notes);
    }
    let expected = |dependency| Ok(Provided::expected(plan, dependency));
    let instructions = Instructions::with_prefix(plan, id, plan.prefix_of_build(id), &expected)?;
    let mut procedure = Procedure::of(&instructions);
    if switches.skip_tests {
        procedure.drop_tests();
    }
    if switches.extends_install
        && let Some(skipped) = Skipped::expected(&instructions)?
    {
        transcript.add(
            "old install",
            [format!(
                "copy {}",
                plan.tree.prefix(&instructions.module).display()
            )],
        );
        let inputs = extension_inputs(instructions.spec);
        procedure.drop_passes(|part| match part {
            PartId::Extension(number) => skipped.extensions.contains(&inputs[number]),
            PartId::Main | PartId::Component(_) => skipped.passes,
        });
    }
    let stages = Vec::from_iter(procedure.stages().map(|(_, stage)| stage));
    let is_same_pass = |one: &Stage, next: &Stage| {
        (one.set, one.part, one.round) == (next.set, next.part, next.round)
    };
    for of_pass in stages.chunk_by(is_same_pass) {
        let Stage {
            set, part, round, ..
        } = of_pass[0];
        let of_set = instructions.of_set(set);
        let pass = of_set.expected_pass(part, round)?;
        for &stage in of_pass {
            match stage.step {
                Step::Check => transcript.add_checks(&instructions),
                _ => transcript.add_stage(of_set, &pass, stage)?,
            }
        }
    }
    transcript
        .sections
        .retain(|section| !section.commands.is_empty());
    Ok(transcript.sections)
}

impl Transcript {
    fn add(&mut self, heading: impl ToString, commands: impl IntoIterator<Item = String>) {
        self.sections.push(StepCommands {
            step: heading.to_string(),
            commands: commands.into_iter().collect(),
        });
    }

    /// Goes on under the last heading if that is this one, and else starts a section.
    fn add_under(&mut self, step: Step, commands: impl IntoIterator<Item = String>) {
        match self
            .sections
            .last_mut()
            .filter(|last| last.step == step.to_string())
        {
            Some(last) => last.commands.extend(commands),
            None => self.add(step, commands),
        }
    }

    fn add_stage(&mut self, instructions: &Instructions, pass: &Pass, stage: Stage) -> Result<()> {
        match stage.step {
            Step::Environment => {
                self.set_by_passes = Environment::default();
                self.add(Step::Environment, environment(instructions));
            }
            Step::Unpack => {
                self.begin_pass(pass, stage.part)?;
                let sources = instructions.sources_to_unpack(stage.part);
                self.add(Step::Unpack, sources.into_iter().map(Source::file_name));
            }
            Step::Patch => self.add(
                Step::Patch,
                patches(instructions, pass, PatchTarget::Sources),
            ),
            step @ (Step::Configure | Step::Build | Step::Test | Step::Install) => {
                let commands = Vec::from_iter(self.script.of(step).iter().map(with_text));
                self.add(step, commands);
            }
            Step::PostInstall => {
                self.add_under(Step::Install, pass.post_install().iter().map(with_text));
                self.add_under(
                    Step::Install,
                    patches(instructions, pass, PatchTarget::Install),
                );
            }
            Step::Extensions | Step::Check => {}
        }
        Ok(())
    }

    /// Shows whose pass it is, and the variables that it sets.
    fn begin_pass(&mut self, pass: &Pass, part: PartId) -> Result<()> {
        let mut variables = pass.block.environment(&pass.context);
        let title = format!("# {} {}", pass.spec.true_name(), pass.spec.version);
        let start = format!("cd {}", pass.context.source_dir);
        if part.is_extension() {
            let exports = variables.into_iter().map(export);
            self.add(
                Step::Extensions,
                [title].into_iter().chain(exports).chain([start]),
            );
        } else {
            variables.retain(|(name, value)| self.set_by_passes.0.get(name) != Some(value));
            self.set_by_passes.0.extend(variables.clone());
            let exports = variables.into_iter().map(export);
            match part {
                PartId::Main => self.add_under(Step::Environment, exports),
                _ => self.add(
                    Step::Environment,
                    [title].into_iter().chain(exports).chain([start]),
                ),
            }
        }
        self.script = match pass.script() {
            Err(error) if pass.spec.conventions().may_have_gaps => {
                self.add(Step::Configure, [format!("# {}", error.message)]);
                Script::default()
            }
            script => script?,
        };
        Ok(())
    }

    fn add_checks(&mut self, instructions: &Instructions) {
        let defaults = instructions.block.run_time_defaults(&instructions.context);
        self.add(
            "run-time defaults",
            defaults
                .iter()
                .map(|(name, value)| format!("{name} = {value}")),
        );
        let of_every_install = ["link.needed", "link.runpath"].map(String::from);
        self.add(
            Step::Check,
            instructions
                .checks()
                .iter()
                .map(describe_check)
                .chain(of_every_install),
        );
    }
}

fn environment(instructions: &Instructions) -> impl Iterator<Item = String> {
    let loaded = instructions
        .dependencies
        .iter()
        .chain(&instructions.tools.direct);
    let loads = loaded.map(|provided| format!("load {}", provided.label));
    // EasyBuild's copies of the compiler variables would double the list.
    let exports = exports(instructions).filter(|line| !line.contains("EBVAR"));
    loads
        .chain(exports)
        .chain([format!("cd {}", instructions.context.source_dir)])
}

/// The action, followed by the text of the file that it writes.
fn with_text(action: &Action) -> String {
    let Action::Write { text, .. } = action else {
        return action.to_string();
    };
    let lines = Vec::from_iter(
        text.lines()
            .map(|line| format!("| {line}").trim_end().into()),
    );
    [vec![action.to_string()], first_few(&lines, SHOWN_LINES)]
        .concat()
        .join("\n")
}

fn patches(instructions: &Instructions, pass: &Pass, target: PatchTarget) -> Vec<String> {
    let commands = pass.patches(target).map(|patch| match &patch.copy_to {
        Some(place) => format!("copy {} to {}", patch.file, pass.bindings.text(place)),
        None => {
            // Without a stated level, only the unpacked sources can tell it.
            let strip = patch.strip.map_or("N".into(), |strip| strip.to_string());
            let copy = instructions.patch_folder().join(Path::new(&*patch.file));
            pass.patch_command(patch, &copy, strip).to_string()
        }
    });
    commands.collect()
}

fn describe_check(check: &Check) -> String {
    match &check.evidence {
        Evidence::Command { shell, prints } if !prints.is_empty() => {
            let command = shell.lines().last().unwrap_or_default();
            format!("{}: `{command}` prints `{}`", check.name, prints.trim())
        }
        _ => check.name.clone(),
    }
}
