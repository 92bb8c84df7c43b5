//! Blocks for packages that have no installer.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::steps::Given::Words;
use crate::steps::make;
use crate::{Action, Actions, Check, Context, Easyblock};

/// `make`, then a list of files to copy.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MakeCp {
    /// Arguments for `make`.
    build: Vec<String>,
    /// Arguments for the `make` that runs the tests, such as `check`. None: no tests.
    test: Vec<String>,
    /// For each folder of the install, the patterns of the files to copy there.
    copy: BTreeMap<String, Vec<String>>,
}

/// Installs the unpacked sources as they are.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tarball {
    /// The folder of the install to copy into, if it is not the top.
    into: String,
}

/// Installs nothing: a module that loads its dependencies.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bundle {}

fn copy(cx: &Context, pattern: &str, folder: &str) -> Result<Action, String> {
    if folder.starts_with('/') || folder.split('/').any(|part| part == "..") {
        return Err(format!(
            "`{folder}` is outside the install; name a folder such as `bin`"
        ));
    }
    Ok(Action::Copy {
        pattern: pattern.into(),
        into: format!("{}/{folder}", cx.prefix),
    })
}

impl Easyblock for MakeCp {
    fn build(&self, _: &Context) -> Actions {
        Ok(vec![make::build(Words(&self.build), &[]).run().into()])
    }

    fn test(&self, _: &Context) -> Actions {
        Ok(Vec::from_iter(
            make::test(Words(&self.test), &[]).map(Action::Run),
        ))
    }

    fn install(&self, cx: &Context) -> Actions {
        if self.copy.is_empty() {
            return Err(
                r#"nothing to install; add `copy = { bin = ["NAME"] }` to [options]"#.into(),
            );
        }
        self.copy
            .iter()
            .flat_map(|(folder, patterns)| patterns.iter().map(|pattern| copy(cx, pattern, folder)))
            .collect()
    }
}

impl Easyblock for Tarball {
    fn install(&self, cx: &Context) -> Actions {
        Ok(vec![copy(cx, "*", &self.into)?])
    }
}

impl Easyblock for Bundle {
    fn install(&self, _: &Context) -> Actions {
        Ok(Vec::new())
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        Vec::new()
    }
}
