//! What a tree remembers of the stacks that have built in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::layout::{Folder, Tag};
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use serde::{Deserialize, Serialize};

use super::Tree;

/// What tells one stack from another, although each administrator and CI job has a checkout of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StackIdentity {
    pub file: PathBuf,
    /// The entries of its `recipes`.
    pub entries: BTreeSet<PathBuf>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StackRecord {
    pub identity: StackIdentity,
    /// The installs that are there because of this stack, and that it may so remove.
    pub installed: BTreeSet<ModuleName>,
    /// All of its graph, which no other stack may remove.
    pub wanted: BTreeSet<ModuleName>,
    pub defaults: BTreeSet<ModuleName>,
    pub hidden: BTreeSet<ModuleName>,
    /// What each deprecated module, by its `NAME/VERSION`, says when it is loaded.
    pub notices: BTreeMap<String, String>,
}

impl StackIdentity {
    /// A stack that is taken for a new one removes nothing, so a doubt counts against.
    fn is_checkout_of(&self, earlier: &Self) -> bool {
        let shared = self.entries.intersection(&earlier.entries).count();
        self.file.file_name() == earlier.file.file_name()
            && 2 * shared >= earlier.entries.len().max(self.entries.len())
    }
}

impl Tree {
    pub fn stacks_folder(&self) -> PathBuf {
        Folder::Stacks.under(&self.software)
    }

    /// By their files.
    pub fn stack_records(&self) -> Result<BTreeMap<PathBuf, StackRecord>> {
        let is_record = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "json");
        let mut all = BTreeMap::new();
        for path in files::entries(&self.stacks_folder())
            .into_iter()
            .filter(is_record)
        {
            let read = stored::read(&path).map_err(|error| {
                error.help("if it is damaged, delete it; its stack then prunes nothing that is installed now")
            });
            all.extend(read?.map(|record| (path, record)));
        }
        Ok(all)
    }

    /// The stack's record with its file, or else an empty one with the file that it is to have.
    pub fn record_of_stack(&self, stack: &StackIdentity) -> Result<(PathBuf, StackRecord)> {
        let all = self.stack_records()?;
        let by_file = all
            .iter()
            .find(|(_, record)| record.identity.file == stack.file);
        let by_content = || {
            all.iter()
                .find(|(_, record)| stack.is_checkout_of(&record.identity))
        };
        if let Some((path, record)) = by_file.or_else(by_content) {
            return Ok((path.clone(), record.clone()));
        }
        let stem = stack
            .file
            .file_stem()
            .map_or(Path::new(""), Path::new)
            .display();
        let tag = Tag::of(&format!("{stack:?}"));
        Ok((
            self.stacks_folder().join(format!("{stem}-{tag}.json")),
            StackRecord::default(),
        ))
    }

    /// What the module has to say when it is loaded, if a stack has deprecated it.
    pub fn notice_of(&self, module: &ModuleName) -> Result<Option<String>> {
        let mut records = self.stack_records()?.into_values();
        Ok(records.find_map(|mut record| record.notices.remove(&module.to_string())))
    }
}
