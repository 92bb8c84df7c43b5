//! What a tree remembers of the stacks that have built in it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rbuild_model::error::Result;
use rbuild_model::layout::{Folder, Tag};
use rbuild_model::spec::ModuleName;
use rbuild_model::{files, stored};
use serde::{Deserialize, Serialize};

use super::Tree;

/// What tells one stack from another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StackIdentity {
    /// With one, it is the same stack in each administrator's and CI job's checkout.
    pub name: Option<String>,
    pub file: PathBuf,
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
    /// Its name, or else its path.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or(self.file.display().to_string())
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
        let labelled = |label: String| {
            all.iter()
                .find(|(_, record)| record.identity.label() == label)
        };
        // A stack keeps its record when it first gets a name.
        let nameless = || labelled(stack.file.display().to_string());
        if let Some((path, record)) = labelled(stack.label()).or_else(nameless) {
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

    /// What each module that a stack has deprecated has to say when it is loaded, by its `NAME/VERSION`.
    pub fn notices(&self) -> Result<BTreeMap<String, String>> {
        // Of two stacks, the first counts.
        let records = self.stack_records()?.into_values().rev();
        Ok(records.flat_map(|record| record.notices).collect())
    }

    pub fn notice_of(&self, module: &ModuleName) -> Result<Option<String>> {
        Ok(self.notices()?.remove(&module.to_string()))
    }
}
