use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Actions, Context, Easyblock, Jobs, Run};

/// The recipe gives the shell commands of each step.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Commands {
    configure: Vec<String>,
    /// A `make` in these draws from the jobserver.
    build: Vec<String>,
    test: Vec<String>,
    /// These put the files in `{{ installdir }}`. `DESTDIR` is empty.
    install: Vec<String>,
}

fn each(commands: &[String], prepare: impl Fn(Run) -> Run) -> Actions {
    Ok(commands
        .iter()
        .map(|command| prepare(Run::shell(command)).into())
        .collect())
}

impl Easyblock for Commands {
    fn configure(&self, _: &Context) -> Actions {
        each(&self.configure, |run| run)
    }

    fn build(&self, _: &Context) -> Actions {
        each(&self.build, |run| run.jobs(Jobs::Jobserver))
    }

    fn test(&self, _: &Context) -> Actions {
        each(&self.test, |run| run)
    }

    fn install(&self, cx: &Context) -> Actions {
        if self.install.is_empty() {
            return Err(r#"nothing to install; add `install = ["COMMAND"]` to [options]"#.into());
        }
        each(&self.install, |run| run.env("DESTDIR", &cx.destdir))
    }
}
