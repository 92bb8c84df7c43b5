//! What an install's records tell about how and where it was made.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rbuild_model::environment::Edit;
use rbuild_model::error::Result;
use rbuild_model::receipt::{ExactRequest, Receipt, Request};

use super::Tree;
use crate::settings::group_name;

impl Tree {
    /// The request that made a published install, without stars in place of its secrets.
    pub fn request_of(&self, installed: &Receipt) -> Result<Request> {
        let prefix = self.prefix(&installed.spec.module_name());
        let Some(public) = &installed.request else {
            return Ok(request_of_format_1(installed, &prefix));
        };
        let has_stars = public.words().iter().any(|word| word.contains('*'));
        let exact = has_stars
            .then(|| ExactRequest::read(&prefix))
            .transpose()?
            .flatten();
        Ok(exact.map_or(public.clone(), |exact| exact.request))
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

/// The first receipts have no request. Their licence group must not be lost, and the files tell it.
fn request_of_format_1(installed: &Receipt, prefix: &Path) -> Request {
    let circumstances = installed.circumstances.as_ref();
    let is_licensed = circumstances.is_some_and(|all| all.0.contains_key("licence group"));
    let group = is_licensed.then(|| group_name(&prefix.metadata().ok()?.gid().to_string()));
    let flags = group
        .flatten()
        .map(|name| ("licence-group".into(), name.into()));
    Request {
        flags: flags.into_iter().collect(),
        ..Request::default()
    }
}
