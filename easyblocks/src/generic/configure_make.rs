use schemars::JsonSchema;
use serde::Deserialize;

use crate::steps::Given::{self, Words};
use crate::steps::make;
use crate::{Action, Actions, Context, Easyblock, Run};

/// `./configure`, `make`, `make install`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ConfigureMake {
    /// Arguments for the configure script, after `--prefix`.
    configure: Vec<String>,
    /// The configure script, if it is not `./configure`.
    configure_script: Option<String>,
    /// Whether to generate the configure script first. By default, only when it is missing.
    autoreconf: Option<bool>,
    /// Arguments for `make`.
    build: Vec<String>,
    /// Arguments for the `make` that runs the tests, such as `check`. None: no tests.
    test: Vec<String>,
    /// Arguments for `make install`.
    install: Vec<String>,
}

/// The feature that a flag is about: `ucx` for `--with-ucx=DIR` and for `--without-ucx`.
fn subject(flag: &str) -> &str {
    let name = flag.split('=').next().unwrap_or(flag);
    let prefixes = ["--with-", "--without-", "--enable-", "--disable-"];
    prefixes
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

impl ConfigureMake {
    /// The configure step of a specific block. `generate` makes a missing configure script, and
    /// `derived` holds the block's flags; the recipe's own flag for a feature replaces them.
    pub fn configure_with(&self, cx: &Context, generate: Run, derived: Vec<String>) -> Vec<Action> {
        let script = self.configure_script.as_deref().unwrap_or("./configure");
        let generate = match self.autoreconf {
            Some(true) => Some(generate),
            Some(false) => None,
            None => Some(generate.unless_exists(script)),
        };
        let overridden = |flag: &str| self.configure.iter().any(|f| subject(f) == subject(flag));
        let configure = Run::new(script)
            .arg(format!("--prefix={}", cx.prefix))
            .args(derived.into_iter().filter(|flag| !overridden(flag)))
            .args(&self.configure);
        generate
            .into_iter()
            .chain([configure])
            .map(Action::Run)
            .collect()
    }
}

impl Easyblock for ConfigureMake {
    fn configure(&self, cx: &Context) -> Actions {
        Ok(self.configure_with(cx, Run::new("autoreconf").arg("-fi"), Vec::new()))
    }

    fn build(&self, _: &Context) -> Actions {
        Ok(vec![make::build(Words(&self.build), &[]).run().into()])
    }

    fn test(&self, _: &Context) -> Actions {
        Ok(Vec::from_iter(
            make::test(Words(&self.test), &[]).map(Action::Run),
        ))
    }

    fn install(&self, _: &Context) -> Actions {
        Ok(vec![make::install(Words(&self.install)).run().into()])
    }
}

impl make::Autotools for ConfigureMake {
    const FOLLOWS_EASYBUILD: bool = false;

    fn given_to_configure(&self, _: &Context) -> Given<'_> {
        Words(&self.configure)
    }

    fn configure_using(&self, cx: &Context, generate: Run, flags: Vec<String>) -> Actions {
        Ok(self.configure_with(cx, generate, flags))
    }
}
