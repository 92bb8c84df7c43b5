//! Lmod's cache of all the modules in the tree, which makes `module avail` and `spider` fast.

use std::path::{Path, PathBuf};

use rbuild_model::error::{Error, OnPath, Result};
use rbuild_model::files;
use rbuild_model::layout::Folder;
use rbuild_plan::host;
use rbuild_plan::naming::CORE;
use rbuild_plan::settings::Settings;
use rbuild_plan::tree::Tree;

use super::Lock;

fn spider_cache(tree: &Tree) -> PathBuf {
    Folder::SpiderCache.under(&tree.modules)
}

/// Once there is a cache, it follows every change. Returns the file for `LMOD_RC` when it is new.
pub fn keep_spider_cache(
    tree: &Tree,
    settings: &Settings,
    has_changed: bool,
) -> Result<Option<PathBuf>> {
    let is_first = !super::spider::spider_cache(tree)
        .join("lmodrc.lua")
        .exists();
    if !(settings.update_modules_tool_cache || (has_changed && !is_first)) {
        return Ok(None);
    }
    // Or a slower writer could put an older view over a newer one.
    let _lock = Lock::in_folder(tree, &spider_cache(tree), &|_| Ok(()))?;
    super::spider::refresh_spider_cache(tree, settings).map(|rc| is_first.then_some(rc))
}

fn refresh_spider_cache(tree: &Tree, settings: &Settings) -> Result<PathBuf> {
    let folder = super::spider::spider_cache(tree);
    let all = tree.modules();
    let start = Some(all.join(CORE))
        .filter(|core| core.is_dir())
        .unwrap_or(all);
    let spider = host::lmod().with_file_name("spider");
    let output = settings
        .clean_environment()
        .command(&spider)
        .args(["-o", "spiderT"])
        .arg(start)
        .output();
    let output = output
        .on("run", &spider)
        .map_err(|error| error.help("the spider cache needs Lmod; set LMOD_CMD"))?;
    if !output.status.success() {
        return Err(Error::failure("Lmod's spider failed")
            .details([String::from_utf8_lossy(&output.stderr).into()]));
    }
    let write = |path: &Path, text: &str| {
        files::commit(super::modules::draft_module(tree, path, text)?, path)
    };
    let stamp = folder.join("timestamp");
    let rc = folder.join("lmodrc.lua");
    // Lmod trusts a cache that is no older than its time stamp.
    write(&stamp, "")?;
    write(
        &folder.join("spiderT.lua"),
        &String::from_utf8_lossy(&output.stdout),
    )?;
    write(
        &rc,
        &format!("scDescriptT = {{{{ dir = {folder:?}, timestamp = {stamp:?} }}}}\n"),
    )
    .map(|()| rc)
}
