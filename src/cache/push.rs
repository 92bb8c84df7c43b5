//! An install into a cache's folder.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rbuild_model::cache_entry::Entry;
use rbuild_model::error::{Error, OnPath, Result, first_few};
use rbuild_model::layout::{Folder, Record};
use rbuild_model::sharing::Sharing;
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::Tree;
use walkdir::WalkDir;

use super::{Envelope, INSTALL, PROBES, PrivateKey, entry_name};
use crate::process;
use crate::publish::{self, Manifest};

/// Returns the archive's size, or `None` if the cache has the install and is not to replace it.
pub fn push(
    module: &ModuleName,
    folder: &Path,
    key: &PrivateKey,
    replaces: bool,
    tree: &Tree,
    settings: &Settings,
) -> Result<Option<u64>> {
    // A tree that this user cannot write to takes no hold. A change is then noticed afterwards.
    let held = Some(module.clone()).filter(|module| tree.is_writable(module));
    let _held = publish::use_all(tree, held.as_slice(), &|_| Ok(()))?;
    let receipt = tree
        .receipt(module)?
        .ok_or_else(|| Error::failure("it is no longer installed"))?;
    let prefix = tree.folder(module)?;
    let entry_path = folder.join(entry_name(&receipt.inputs));
    if entry_path.exists() && !replaces {
        return Ok(None);
    }
    if !receipt.edited_sources.is_empty() {
        let error = Error::failure("it was built from sources that were edited by hand");
        return Err(error
            .details(first_few(&Vec::from_iter(receipt.edited_sources), 10))
            .help("make the edits a patch of the recipe, and build it again with --rebuild"));
    }
    let drift = Manifest::drift(&prefix, &receipt.spec.sanity.volatile)?;
    if !drift.is_empty() {
        let error = Error::failure("its files have changed since it was installed")
            .details(drift.iter().take(10).map(ToString::to_string));
        return Err(error.help("build it again with --rebuild"));
    }

    tree.sharing.create_folder(folder)?;
    let draft = files::private_draft(&entry_path)?;
    // With an MPI go the probes, so that a host without a Rust toolchain can prove it.
    let probes = Some(Folder::Probes.under(&settings.installpath))
        .filter(|probes| receipt.ladder.is_some() && probes.is_dir());
    let parts = [(INSTALL, &prefix)]
        .into_iter()
        .chain(probes.iter().map(|probes| (PROBES, probes)));
    pack(
        draft.as_file(),
        parts,
        &[Record::Receipt, Record::ExactRequest].map(|record| record.of(&prefix)),
    )?;
    if tree
        .receipt(module)?
        .is_none_or(|now| now.run != receipt.run)
    {
        return Err(
            Error::failure("it was replaced while it was packed").help("run this command again")
        );
    }
    sharing_of_install(&prefix, tree)?.apply(draft.path())?;

    let entry = Entry {
        archive: files::sha256_of_file(draft.path())?
            .parse()
            .map_err(Error::failure)?,
        bytes: files::size(draft.path()),
        roots: super::names_of(&settings.software),
        receipt,
    };
    files::commit(draft, &folder.join(entry.archive_name()))?;
    let text = serde_json::to_string(&entry).on("write", &entry_path)?;
    stored::write(
        &entry_path,
        &Envelope {
            key: Some(key.public()),
            signature: Some(key.sign(&text)),
            entry: text,
        },
    )?;
    Ok(Some(entry.bytes))
}

/// An archive has no more readers than the install in it.
fn sharing_of_install(install: &Path, tree: &Tree) -> Result<Sharing> {
    let found = install.metadata().on("read", install)?;
    Ok(match found.mode() & 0o044 {
        0 => Sharing {
            umask: 0o077,
            ..tree.sharing.for_administrators()
        },
        0o040 => tree.sharing.only_for(found.gid()),
        _ => tree.sharing,
    })
}

/// The receipt has to stay out, because its presence in a prefix commits an install.
fn pack<'a>(
    file: &File,
    parts: impl Iterator<Item = (&'a str, &'a PathBuf)>,
    left_out: &[PathBuf],
) -> Result<()> {
    let subject = Path::new("the archive");
    let mut archive = tar::Builder::new(
        zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL).on("write", subject)?,
    );
    archive.follow_symlinks(false);
    let mut first_names = HashMap::new();
    for (name, top) in parts {
        for entry in WalkDir::new(top).sort_by_file_name() {
            process::check_signal()?;
            let path = entry.on("read", top)?.into_path();
            if !left_out.contains(&path) && !files::is_draft(&path) {
                let inner = Path::new(name).join(path.strip_prefix(top).on("read", &path)?);
                let found = path.symlink_metadata().on("read", &path)?;
                let is_shared = found.is_file() && found.nlink() > 1;
                let first = is_shared.then(|| {
                    first_names
                        .entry((found.dev(), found.ino()))
                        .or_insert(inner.clone())
                });
                match first.filter(|first| **first != inner) {
                    None => archive.append_path_with_name(&path, inner),
                    Some(first) => {
                        let mut header = tar::Header::new_gnu();
                        header.set_metadata(&found);
                        header.set_entry_type(tar::EntryType::Link);
                        header.set_size(0);
                        archive.append_link(&mut header, inner, first)
                    }
                }
                .on("pack", &path)?;
            }
        }
    }
    archive
        .into_inner()
        .and_then(zstd::Encoder::finish)
        .map(drop)
        .on("write", subject)
}
