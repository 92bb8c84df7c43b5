//! Lmod's cache of all the modules in the tree, which makes `module avail` and `spider` fast.

use std::path::{Path, PathBuf};

use super::layout::CORE;
use super::{Lock, Tree};
use crate::environment::Environment;
use crate::error::{Error, OnPath, Result};
use crate::settings::Settings;
use crate::{files, host};

impl Tree {
    fn spider_cache(&self) -> PathBuf {
        self.modules.join(".cache")
    }

    /// Once there is a cache, it follows every change. Returns the file for `LMOD_RC` when it is new.
    pub fn keep_spider_cache(
        &self,
        settings: &Settings,
        has_changed: bool,
    ) -> Result<Option<PathBuf>> {
        let is_first = !self.spider_cache().join("lmodrc.lua").exists();
        if !(settings.makes_spider_cache || (has_changed && !is_first)) {
            return Ok(None);
        }
        // Or a slower writer could put an older view over a newer one.
        let _lock = Lock::in_folder(self, &self.spider_cache(), &|_| Ok(()))?;
        self.refresh_spider_cache(settings).map(|rc| is_first.then_some(rc))
    }

    fn refresh_spider_cache(&self, settings: &Settings) -> Result<PathBuf> {
        let (folder, all) = (self.spider_cache(), self.modules());
        let start = Some(all.join(CORE)).filter(|core| core.is_dir()).unwrap_or(all);
        let spider = host::lmod().with_file_name("spider");
        let output = Environment::clean(settings)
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
        let write = |path: &Path, text: &str| files::commit(self.draft_module(path, text)?, path);
        let (stamp, rc) = (folder.join("timestamp"), folder.join("lmodrc.lua"));
        // Lmod trusts a cache that is no older than its time stamp.
        write(&stamp, "")?;
        write(&folder.join("spiderT.lua"), &String::from_utf8_lossy(&output.stdout))?;
        write(&rc, &format!("scDescriptT = {{{{ dir = {folder:?}, timestamp = {stamp:?} }}}}\n"))
            .map(|()| rc)
    }
}
