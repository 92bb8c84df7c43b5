//! rbuild with one more easyblock, for packages that are a few shell scripts.
//!
//! ```sh
//! cargo run --example custom-easyblock -- examples/custom-easyblock/greet-1.0.toml
//! ```

use std::process::ExitCode;

use rbuild::easyblocks::{Action, Actions, Check, Context, Easyblock, Registry, Run};
use schemars::JsonSchema;
use serde::Deserialize;

/// Installs shell scripts as commands. The fields are the recipe's `[options]`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Scripts {
    /// Each `NAME` is installed from `NAME.sh`.
    commands: Vec<String>,
}

impl Easyblock for Scripts {
    fn test(&self, _: &Context) -> Actions {
        let syntax_check = |name| Run::new("sh").arg("-n").arg(format!("{name}.sh")).into();
        Ok(self.commands.iter().map(syntax_check).collect())
    }

    fn install(&self, cx: &Context) -> Actions {
        let prefix = &cx.prefix;
        let mut actions = vec![Action::Write {
            path: format!("{prefix}/VERSION"),
            text: cx.version.clone(),
        }];
        for name in &self.commands {
            let script = format!("{name}.sh");
            actions.push(Run::new("chmod").args(["+x", &script]).into());
            actions.push(Action::Link {
                path: format!("{prefix}/bin/{name}"),
                target: format!("../libexec/{script}"),
            });
            actions.push(Action::Copy {
                pattern: script,
                into: format!("{prefix}/libexec"),
            });
        }
        Ok(actions)
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        self.commands
            .iter()
            .map(|name| Check::file(&format!("bin/{name}")))
            .collect()
    }
}

fn main() -> ExitCode {
    rbuild::run(Registry::builtin().with::<Scripts>("Scripts"))
}
