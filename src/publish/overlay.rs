//! overlayfs cannot rename a folder that lies in an earlier layer, so such a folder is first copied.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::{Sibling, Tag};
use rbuild_plan::tree::Journal;

use super::Transaction;
use super::presence::unique_name;

impl Transaction<'_> {
    /// Makes sure that the package's installs and builds can be renamed. Its work folder is not empty.
    pub(super) fn copy_out_of_earlier_layers(&self) -> Result<()> {
        let Self { tree, module, .. } = self;
        let work = tree.work(module);
        if !rustix::fs::statfs(&work).is_ok_and(|disk| disk.f_type == libc::OVERLAYFS_SUPER_MAGIC) {
            return Ok(());
        }
        // The kernel refuses this in any case, and only says why.
        let is_stuck = |folder: &Path| {
            fs::rename(folder, &work).is_err_and(|cause| cause.kind() == ErrorKind::CrossesDevices)
        };
        let folders = [self.prefix.clone(), tree.previous(module)]
            .into_iter()
            .chain(tree.build_paths(module));
        for folder in folders.filter(|folder| files::is_real_folder(folder) && is_stuck(folder)) {
            let copy = Sibling::Scrap(Tag::of(&unique_name()));
            // This keeps owners, hard links and attributes too.
            let copied = Command::new("cp")
                .arg("-a")
                .arg(&folder)
                .arg(self.at(&copy))
                .output();
            let copied = copied.on("run", Path::new("cp"))?;
            if !copied.status.success() {
                let said = String::from_utf8_lossy(&copied.stderr);
                return Err(Error::failure(format!(
                    "cannot copy {} out of an earlier layer",
                    folder.display()
                ))
                .details(said.lines().take(3).map(String::from)));
            }
            files::sync_file_system(&work)?;
            let name = folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            self.write_journal(&Journal::Copied {
                name: name.clone(),
                copy: copy.clone(),
            })?;
            self.put_copy_in_place(&name, &copy)?;
            self.write_journal(&Journal::Pause)?;
        }
        Ok(())
    }

    pub(super) fn put_copy_in_place(&self, name: &str, copy: &Sibling) -> Result<()> {
        let copy = self.at(copy);
        let folder = copy.with_file_name(name);
        if !files::must_exist(&copy)? {
            return Ok(());
        }
        files::remove(&folder).and_then(|()| files::rename(&copy, &folder))
    }
}
