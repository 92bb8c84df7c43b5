//! Applying a pass's patches, to its sources or to the install.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_plan::plan::{Pass, PatchTarget, Step};
use rbuild_plan::sources::Locator;

use crate::build::commands::Shell;
use crate::fetch::unpack;

/// A copy of each patch stays in the build folder, and goes from there into the install's records.
pub fn apply(shell: &Shell, pass: &Pass, target: PatchTarget, top: &Path) -> Result<()> {
    let instructions = shell.instructions;
    let locator = Locator::new(
        instructions.plan.settings,
        instructions.spec,
        shell.work.recipe()?,
    );
    let place = |inner: &str| join_overlapping(top, &pass.bindings.text(inner));
    for patch in pass.patches(target) {
        let copy = instructions
            .patch_folder()
            .join(patch.as_archive().local_name());
        files::write_unsynced(&copy, &locator.patch(patch)?)?;

        if let Some(inner) = &patch.copy_to {
            let mut destination = place(inner);
            if destination.is_dir() || inner.ends_with('/') {
                destination.push(copy.file_name().unwrap_or_default());
            }
            shell.log.note(&format!(
                "$ copy {} to {}",
                patch.file,
                destination.display()
            ))?;
            files::create_folder(files::parent(&destination))?;
            let original = locator.copies(&patch.as_archive()).next().unwrap_or(copy);
            files::copy_content(&original, &destination, true)?;
            continue;
        }

        let file = unpack::decompress(&copy, files::parent(&copy))?.unwrap_or(copy);
        let folder = patch.folder.as_deref().map_or(top.into(), place);
        let strip = match patch.strip {
            Some(strip) => strip.into(),
            None => fitting_level(&file, &folder)?,
        };
        let command = pass.patch_command(patch, &file, strip);
        shell
            .executor(shell.deadline(Step::Patch))
            .perform(&command.into(), &folder)?;
    }
    Ok(())
}

/// Joins two paths, of which the second may repeat the end of the first.
fn join_overlapping(top: &Path, inner: &str) -> PathBuf {
    let inner = Path::new(inner);
    let shared = inner
        .ancestors()
        .find(|start| top.ends_with(start))
        .unwrap_or(Path::new(""));
    top.join(inner.strip_prefix(shared).unwrap_or(inner))
}

/// The fewest leading folders to drop, for the first file of the patch that can be found.
fn fitting_level(patch: &Path, folder: &Path) -> Result<usize> {
    let text = std::fs::read(patch).on("read", patch)?;
    let text = String::from_utf8_lossy(&text);
    let named = text.lines().filter_map(|line| {
        line.trim_start()
            .strip_prefix("+++ ")?
            .split_whitespace()
            .next()
    });
    let mut levels = named
        .filter(|name| *name != "/dev/null")
        .filter_map(|name| {
            let parts: Vec<&str> = name.split('/').collect();
            (0..parts.len()).find(|&level| {
                !parts[level].is_empty() && folder.join(parts[level..].join("/")).is_file()
            })
        });
    levels.next().ok_or_else(|| {
        let name = patch.file_name().unwrap_or_default().display();
        Error::failure(format!(
            "none of the files that {name} changes is in {}",
            folder.display()
        ))
        .help(format!("give its level, as in ('{name}', 1)"))
    })
}
