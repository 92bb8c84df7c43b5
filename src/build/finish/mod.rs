//! What every new install goes through, however it got its files.

mod developed;
mod glibc;
mod libraries;
mod secrets;
mod shebangs;
mod times;

pub use shebangs::fix_shebangs;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use rbuild_model::error::{OnPath, Result};
use rbuild_model::layout::{RECORDS, Record};
use rbuild_model::receipt::Receipt;
use rbuild_model::{files, sharing};
use rbuild_plan::plan::Instructions;

use super::changes::changed_since;
use super::make::{BuildRecords, Made};
use super::records::recipe_as_used;
use super::work::Work;
use crate::publish::Manifest;

/// Makes the files what they will be for good, and records them. The checks come after this.
pub fn finish(work: &Work, made: Made) -> Result<Receipt> {
    let Instructions {
        prefix,
        dependencies,
        ..
    } = &work.instructions;
    let Made {
        receipt,
        records,
        run_paths,
    } = made;
    files::grant_owner(prefix, 0o700)?;
    let recipe_text = match &records {
        Some(records) => records.recipe_text.clone(),
        None => recipe_as_used(work.plan, work.recipe()?)?.1,
    };
    if let Some(records) = records {
        add_records(&work.instructions, records)?;
    }
    secrets::hide_secrets(work)?;
    work.instructions.sharing()?.apply_under(prefix)?;
    secrets::keep_exact_request(work, recipe_text)?;

    let of_dependencies = dependencies
        .iter()
        .flat_map(|provided| &provided.environment);
    shebangs::shorten_shebangs(prefix, of_dependencies.chain(&receipt.environment))?;
    let loaded = work.subject(&receipt).environment();
    work.warn_of_files(
        "these scripts start only where their interpreter is, and it is not on this host; make it a dependency",
        &shebangs::mend_shebangs(prefix, &loaded)?,
    );
    libraries::bind(&work.instructions, &loaded, &run_paths)?;

    let (manifest, bytes) = Manifest::of(prefix)?;
    if work.is_rebuild() {
        times::set_changed_files_apart(&work.install_path(), prefix, &manifest)?;
    }
    manifest.write(prefix)?;
    Ok(Receipt { bytes, ..receipt })
}

/// Comes after the checks, which an easyconfig may have write into the install.
pub fn seal(work: &Work) -> Result<()> {
    let Instructions {
        spec,
        prefix,
        plan,
        module,
        ..
    } = &work.instructions;
    let mut touched = BTreeSet::new();
    if spec.conventions().checks.may_write {
        touched = changed_since(prefix, Manifest::time(prefix)?, &["__pycache__"]);
        touched.retain(|inner| !inner.starts_with(RECORDS));
        if !touched.is_empty() {
            // The records have their permissions, and one of them is not for all to read.
            let sharing = work.instructions.sharing()?;
            let others = files::entries(prefix)
                .into_iter()
                .filter(|entry| !entry.ends_with(RECORDS));
            others
                .filter(|entry| !entry.is_symlink())
                .try_for_each(|entry| sharing.apply_under(&entry))?;
            sharing.apply(prefix)?;
        }
    }
    let is_developed = *prefix == plan.tree.develop_prefix(module);
    let has_new_path = is_developed && developed::name_published_path(&work.instructions)?;
    if has_new_path || !touched.is_empty() {
        Manifest::note_checks(prefix, &touched)?;
    }
    if work.instructions.settings().read_only_installdir {
        sharing::make_read_only(prefix)?;
    }
    files::sync_file_system(prefix)
}

/// Makes `lib` and `lib64` lead to each other, where the install has only one of them.
pub fn link_library_folders(prefix: &Path) -> Result<()> {
    for (present, alias) in [("lib", "lib64"), ("lib64", "lib")] {
        if prefix.join(present).is_dir() && !files::is_present(&prefix.join(alias)) {
            files::link(&prefix.join(alias), Path::new(present))?;
        }
    }
    Ok(())
}

/// Keeps the log, and the recipe and patches from which the install can be built again.
fn add_records(instructions: &Instructions, records: BuildRecords) -> Result<()> {
    let folder = instructions.prefix.join(RECORDS);
    files::remove(&folder)?;
    files::create_folder(&folder)?;
    let patches = instructions.patch_folder();
    if patches.exists() {
        files::copy(&patches, &folder)?;
    }
    let recipe = folder.join(records.recipe_name);
    fs::write(
        &recipe,
        crate::secrets::hide(&records.recipe_text).as_bytes(),
    )
    .on("write", &recipe)?;
    records.log.hide_secrets()?;
    files::copy(
        &records.log.path,
        &Record::BuildLog.of(&instructions.prefix),
    )
}
