//! What a step's commands run in: their environment, their limits, and what they may write to.

use std::path::Path;
use std::time::{Duration, Instant};

use rbuild_easyblocks::Context;
use rbuild_model::error::{Error, Result};
use rbuild_model::spec::Spec;
use rbuild_model::spec::conventions::Variables;
use rbuild_model::spec::late::Bindings;
use rbuild_plan::plan::{Instructions, Pass, Plan, Step};

use super::actions::Executor;
use super::steps::Steps;
use crate::process::Limits;
use crate::verify::capture_within;

/// Whether the host has what the package's components would build.
pub(super) fn host_serves(plan: &Plan, spec: &Spec) -> bool {
    let mut context = Context::default();
    (context.name, context.version) = (spec.name.to_string(), spec.version.to_string());
    let block =
        plan.abilities.easyblocks.create(&spec.block(), &Bindings::default().value(&spec.options));
    block.and_then(|block| block.ok()?.host_test(&context)).is_some_and(|test| {
        let mut command = plan.settings.clean_environment().command(&test.program);
        command.args(&test.args).envs(test.env);
        capture_within(&mut command, Limits::default()).ended.is_ok()
    })
}

impl Steps<'_> {
    pub(super) fn deadline(&self, step: Step) -> Option<(Instant, Duration)> {
        let limits = &self.instructions.spec.build.time_limits;
        let own = match step {
            Step::Configure => limits.configure,
            Step::Build => limits.build,
            Step::Test => limits.test,
            Step::Install => limits.install,
            _ => None,
        };
        let limit = own.map(|seconds| Duration::from_secs(seconds.get().into())).or(self
            .run
            .plan
            .settings
            .step_timeout);
        limit.map(|limit| (Instant::now(), limit))
    }

    pub(super) fn executor(&self, deadline: Option<(Instant, Duration)>) -> Executor<'_> {
        Executor {
            run: self.run,
            index: self.index,
            environment: &self.environment,
            log: &self.log,
            deadline,
            max_jobs: self.max_jobs,
            drops_failed_targets: self.state.step == Step::Build.to_string(),
            confinement: Some(self.confinement),
            prefix: &self.instructions.prefix,
            build_folder: &self.instructions.folder,
        }
    }

    pub(super) fn add_environment_of(&mut self, pass: &Pass) -> Result<()> {
        for (name, value) in pass.block.environment(&pass.context) {
            self.log.note(&format!("{name}={value}"))?;
            self.state.environment.insert(name.clone(), value.clone());
            self.environment.set(&name, value);
        }
        Ok(())
    }

    pub(super) fn prepare_environment(&mut self) -> Result<()> {
        let Instructions { spec, dependencies, folder, prefix, compilers, .. } = self.instructions;
        let (settings, environment) = (self.run.plan.settings, &mut self.environment);
        environment.set("HOME", folder.join("home").to_string_lossy());
        environment.hide_repositories_above(&[folder, prefix]);
        let callers = std::env::var("TMPDIR").ok().filter(|dir| Path::new(dir).is_dir());
        let needs_own = settings.sandbox || !self.confinement.allows_temporary_folder();
        // The host's own is short enough for sockets, and cleared by the host.
        let usual = callers.unwrap_or("/tmp".into());
        environment.set(
            "TMPDIR",
            if needs_own { folder.join("tmp").display().to_string() } else { usual },
        );
        self.instructions.prepare(environment);

        // A module named after a toolchain must not come from whichever compiler the host has.
        // What a site's own module means by that name is the site's affair.
        let plan = self.run.plan;
        let is_adopted = plan
            .run_closure(self.index)
            .into_iter()
            .any(|at| plan.items[at].package.adopted().is_some());
        if let Some(toolchain) = spec
            .toolchain
            .as_ref()
            .filter(|_| !is_adopted && spec.conventions().variables == Variables::Defaults)
            && environment.0.get("CC").is_some_and(|name| name == compilers.commands[0])
            && let Some(compiler) = environment.which(compilers.commands[0])
            && dependencies
                .iter()
                .all(|part| part.root.as_ref().is_some_and(|root| !compiler.starts_with(root)))
        {
            let message =
                format!("the toolchain {toolchain} brings no `{}`", compilers.commands[0]);
            return Err(Error::failure(message)
                .help("add a compiler to its dependencies, or set CC in its module"));
        }
        self.wrap_compilers()?;
        self.wrap_linkers()?;
        self.state.environment = settings.without_kept(&self.environment);
        let lines = self.state.environment.iter().map(|(name, value)| format!("{name}={value}"));
        self.log.note(&Vec::from_iter(lines).join("\n"))?;
        for (name, value) in settings.network_variables() {
            if !spec.build.unset.iter().any(|own| **own == *name) {
                self.environment.0.entry(name).or_insert(value);
            }
        }
        Ok(())
    }
}
