//! What is done to an install for good: its permissions, and the record of its files.

use rbuild_model::error::Result;
use rbuild_model::receipt::RECORDS;
use rbuild_model::{files, sharing};

use super::changes::changed_since;
use super::package::Work;
use crate::publish::Manifest;

impl Work<'_> {
    pub(super) fn share_files(&self) -> Result<()> {
        self.plan.sharing(self.instructions.spec)?.apply_under(&self.instructions.prefix)
    }

    /// Returns their size.
    pub(super) fn record_files(&self) -> Result<u64> {
        let (manifest, bytes) = Manifest::of(&self.instructions.prefix)?;
        manifest.write(&self.instructions.prefix).map(|()| bytes)
    }

    /// After the checks, which an easyconfig may have write into the install.
    pub(super) fn seal(&self) -> Result<()> {
        let prefix = &self.instructions.prefix;
        if self.instructions.spec.conventions().checks.may_write {
            let touched = changed_since(prefix, Manifest::time(prefix)?, &["__pycache__"]);
            let touched = touched.into_iter().filter(|inner| !inner.starts_with(RECORDS));
            let touched = std::collections::BTreeSet::from_iter(touched);
            if !touched.is_empty() {
                self.share_files()?;
                Manifest::note_checks(prefix, &touched)?;
            }
        }
        if self.plan.settings.policy.is_read_only {
            sharing::make_read_only(prefix)?;
        }
        files::sync_file_system(prefix)
    }
}
