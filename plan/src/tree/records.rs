//! What an install's records tell about how and where it was made.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::receipt::{ExactRequest, Receipt, Request};

use super::Tree;

impl Tree {
    /// The request that made a published install, without stars in place of its secrets.
    pub fn request_of(&self, installed: &Receipt) -> Result<Request> {
        let mut request = installed.request.clone().unwrap_or_default();
        if request.words().iter().any(|word| word.contains('*'))
            && let Some(exact) = ExactRequest::read(&self.prefix(&installed.spec.module_name()))?
        {
            // `--module-only` may have changed other flags since.
            let has_stars = |name: &String| {
                request
                    .flags
                    .get(name)
                    .is_some_and(|value| value.to_string().contains('*'))
            };
            let hidden = Vec::from_iter(
                exact
                    .request
                    .flags
                    .into_iter()
                    .filter(|(name, _)| has_stars(name)),
            );
            request.flags.extend(hidden);
            request.amendments = exact.request.amendments;
        }
        Ok(request)
    }

    /// The path that the install's module leads to, if the tree has been moved or copied from there.
    pub fn moved_from(&self, installed: &Receipt) -> Option<PathBuf> {
        let module = installed.spec.module_name();
        let prefix = self.prefix(&module);
        let variable = format!("EBROOT{}", module.name.in_variable());
        let root = installed.environment.iter().find_map(|edit| match edit {
            Edit::Set { name, value } if *name == variable => Some(Path::new(value)),
            _ => None,
        })?;
        if root == prefix || !root.ends_with(module.to_string()) {
            return None;
        }
        let identity = |install: &Path| {
            let found = Receipt::path(install).metadata().ok()?;
            Some((found.dev(), found.ino()))
        };
        let is_elsewhere = match identity(root) {
            Some(other) => identity(&prefix).is_some_and(|here| here != other),
            // A module that stands for the host's own software leads to that.
            None => !root.exists(),
        };
        is_elsewhere.then(|| root.into())
    }
}
