//! `rbuild bump`: a recipe for another version, with fresh checksums. A TOML recipe extends the old one.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::spec::{Archive, Source, Spec, Version};
use rbuild_plan::recipe::{Catalog, FileSum, Origin, Recipe, Tweak, load_text, native};
use rbuild_plan::settings::Settings;
use rbuild_plan::solve::{LostDependencies, Package, Solver};
use rbuild_plan::sources::{ListedFile, listed_files};
use regex::{Captures, Regex};

use super::Workspace;
use super::checksums::{known_sum, sum_of, without_sums};
use super::editing::{
    Written, as_base, carry_patches, folder_for, for_editing, refuse_to_replace, save,
};
use crate::fetch;
use crate::output::print_aside;

/// All that tells where a source comes from.
fn addresses(spec: &Spec) -> Vec<String> {
    let each = spec.sources.iter().flat_map(|source| match source {
        Source::Archive(archive) => {
            let urls = archive.urls.iter().map(ToString::to_string);
            urls.chain(archive.checkout.iter().map(|git| git.revision.clone()))
                .chain([archive.file.to_string()])
                .collect()
        }
        Source::Git(git) => vec![git.commit.to_string()],
        Source::Folder(_) => Vec::new(),
    });
    each.collect()
}

/// Also changes the version where the recipe spells it out in a source's address.
fn with_new_addresses(
    text: &str,
    old: &Spec,
    version: &Version,
    settings: &Settings,
) -> Result<String> {
    let addresses = addresses(old);
    let then = &*old.version;
    let regex = |pattern: &str| Regex::new(pattern).on("match", Path::new(pattern));
    let whole = regex(&format!(
        r"(^|[^\d.]){}($|[^\d.]|\.\D)",
        regex::escape(then)
    ))?;
    // A version such as 1 is also a part of many words.
    let unless_within_word = |found: &Captures| {
        let is_letter = |side: usize| found[side].starts_with(char::is_alphabetic);
        match is_letter(1) && is_letter(2) && !then.contains('.') {
            true => found[0].to_owned(),
            false => format!("{}{version}{}", &found[1], &found[2]),
        }
    };
    let changed = regex(r#""([^"\n]*)"|'([^'\n]*)'"#)?.replace_all(text, |found: &Captures| {
        let inner = &found[0][1..found[0].len() - 1];
        match inner != then
            && (inner.contains("://") || addresses.iter().any(|address| address.contains(inner)))
        {
            true => whole
                .replace_all(&found[0], unless_within_word)
                .into_owned(),
            false => found[0].into(),
        }
    });
    let Some(Source::Git(git)) = old.sources.first() else {
        return Ok(changed.into());
    };
    fetch::check_reachable(&git.repository, settings)?;
    let tags = [
        format!("v{version}"),
        version.to_string(),
        format!("{}-{version}", old.name),
    ];
    let commit = tags
        .iter()
        .find_map(|tag| fetch::resolve_commit(&git.repository, tag).ok())
        .ok_or_else(|| {
            Error::request(format!(
                "{} has none of the tags {}",
                fetch::without_secrets(&git.repository),
                tags.join(", ")
            ))
            .help("copy the recipe, and change its `version` and `commit`")
        })?;
    Ok(changed.replace(&*git.commit, &commit))
}

/// A file that is the same as before keeps its sum, and any other is downloaded.
fn fresh_sum(file: &ListedFile, then: &[ListedFile]) -> Result<String> {
    let Archive { urls, checkout, .. } = &file.archive;
    let origin = |archive: &Archive| {
        (
            archive.urls.clone(),
            archive.checkout.as_ref().map(|git| git.revision.clone()),
        )
    };
    match then
        .iter()
        .find(|earlier| earlier.archive.local_name() == file.archive.local_name())
    {
        Some(same) if file.place.is_patch || origin(&same.archive) == origin(&file.archive) => {
            known_sum(same)
        }
        // The source path has the old version under this very name.
        Some(_) if !urls.is_empty() || checkout.is_some() => {
            let name = format!(
                "{}-{}",
                &files::sha256(format!("{:?}", origin(&file.archive)))[..8],
                file.archive.local_name()
            );
            let apart = Archive {
                file: name.parse().map_err(Error::request)?,
                ..without_sums(&file.archive)
            };
            sum_of(&file.locator, &apart)
        }
        _ => sum_of(&file.locator, &without_sums(&file.archive)),
    }
}

/// The new release as its differences from `old`, or from what `old` is itself only a release of.
fn short_form(new: &str, old: &Recipe, folder: &Path, catalog: &Catalog) -> Option<String> {
    let from = |base: &Recipe| {
        native::as_differences(
            new,
            &base.document.whole_text(),
            &as_base(&base.origin, folder),
        )
    };
    let base = old
        .bases
        .first()
        .and_then(|origin| catalog.load(origin, &Tweak::default()).ok());
    base.and_then(|base| from(&base)).or_else(|| from(old))
}

pub fn bump(ws: Workspace, version: &Version) -> Result<Written> {
    let ws = &for_editing(ws);
    let mut catalog = ws.catalog()?;
    catalog.site.needs_checksums = false;
    let old = catalog
        .open(&ws.asked.recipes, &Tweak::default())?
        .remove(0);
    let is_new_version = old.plain.version != *version;
    if !is_new_version && ws.asked.tweak.toolchain.is_none() {
        return Err(Error::request(format!(
            "{} has the version {version} already",
            old.origin
        )));
    }
    let tweaked = catalog.load(
        &old.origin,
        &Tweak {
            version: is_new_version.then(|| version.clone()),
            ..ws.asked.tweak.clone()
        },
    )?;
    let solver = &mut Solver::new(&catalog, &ws.tree, LostDependencies::Ignore);
    let tweaked = ws
        .with_updated_dependencies(solver, vec![tweaked])?
        .remove(0);
    let format = ws.asked.abilities.format_of(&old.origin);
    let folder = folder_for(ws, &old);
    let module = tweaked.plain.module_name();
    let has_toolchain_in_name = tweaked.tweak.toolchain.is_some()
        || old
            .origin
            .file_name()
            .contains(&*old.plain.module_name().version);
    let rest = if has_toolchain_in_name {
        module.version.to_string()
    } else {
        format!("{version}{}", tweaked.plain.versionsuffix)
    };
    let path = folder.join(format!("{}-{rest}.{}", module.name, format.extension()));
    refuse_to_replace(ws, &path)?;

    for (spec, moved) in solver.packages.iter().filter_map(Package::recipe) {
        if moved.tweak.toolchain.is_some() {
            print_aside(format!(
                "note: no recipe gives its dependency {} yet; the same flags on `rbuild bump {} {}` write one",
                spec.module_name(),
                moved.origin,
                spec.version
            ));
        }
    }
    if !is_new_version {
        let text = format.tweaked(&tweaked.standing_alone())?;
        let new = load_text(Origin::File(path.clone()), &text, &catalog.site)?;
        let copies = carry_patches(ws, &old, &new, &folder);
        return write(ws, path, &text, copies, &catalog);
    }

    let text = with_new_addresses(
        &format.tweaked(&tweaked.standing_alone())?,
        &old.plain,
        version,
        &ws.settings,
    )?;
    let new = load_text(Origin::File(path.clone()), &text, &catalog.site)?;
    if addresses(&new.plain) == addresses(&old.plain) && !addresses(&new.plain).is_empty() {
        let error = Error::request(format!(
            "the sources of {} do not depend on its version",
            old.origin
        ));
        return Err(error.help("copy the recipe, change its version and sources, and run `rbuild RECIPE --inject-checksums --force`"));
    }
    let then = listed_files(&old, &ws.settings);
    let copies = carry_patches(ws, &old, &new, &folder);
    let sum = |file: &ListedFile| -> Result<FileSum> {
        let copy = copies
            .iter()
            .find(|(path, _)| path.ends_with(file.archive.local_name()));
        Ok(file.with_sum(copy.map_or_else(
            || fresh_sum(file, &then),
            |(_, bytes)| Ok(files::sha256(bytes)),
        )?))
    };
    let sums = listed_files(&new, &ws.settings)
        .iter()
        .filter(|file| !file.is_own_patch())
        .map(sum)
        .collect::<Result<Vec<_>>>()?;
    let whole = format.with_checksums(&new, &sums)?;
    let text = short_form(&whole, &old, &folder, &catalog).unwrap_or(whole);
    if !new.plain.patches.is_empty() {
        print_aside("note: it has the old version's patches, which may no longer fit");
    }
    write(ws, path, &text, copies, &catalog)
}

/// The recipe, and those `copies` of patches that it cannot find otherwise.
fn write(
    ws: &Workspace,
    path: PathBuf,
    text: &str,
    mut copies: Vec<(PathBuf, Vec<u8>)>,
    catalog: &Catalog,
) -> Result<Written> {
    let written = load_text(Origin::File(path.clone()), text, &catalog.site)?;
    copies.retain(|(path, _)| {
        path.file_name()
            .is_none_or(|name| written.sibling(&name.to_string_lossy()).is_none())
    });
    copies
        .iter()
        .try_for_each(|(path, bytes)| save(ws, path, bytes))?;
    save(ws, &path, text)?;
    Ok(Written {
        recipe: path,
        patches: copies.into_iter().map(|(path, _)| path).collect(),
    })
}
