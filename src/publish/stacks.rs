//! Keeping a tree's records of its stacks.

use std::path::Path;

use rbuild_model::error::Result;
use rbuild_model::spec::ModuleName;
use rbuild_model::stored;
use rbuild_plan::tree::{StackIdentity, StackRecord, Tree};

use super::Lock;

pub(super) fn lock(tree: &Tree) -> Result<Lock> {
    tree.sharing.create_folder(&tree.stacks_folder())?;
    Lock::in_folder(tree, &tree.stacks_folder(), &|_| Ok(()))
}

fn write(tree: &Tree, path: &Path, record: &StackRecord) -> Result<()> {
    stored::write_shared(path, record, tree.sharing)
}

/// It writes nothing unless `change` makes a difference.
pub fn change_stack_record(
    tree: &Tree,
    stack: &StackIdentity,
    change: impl Fn(&mut StackRecord),
) -> Result<()> {
    let changed = || -> Result<_> {
        let (path, old) = tree.record_of_stack(stack)?;
        let mut new = old.clone();
        new.identity.name.clone_from(&stack.name);
        change(&mut new);
        let is_changed = new != old;
        new.identity = stack.clone();
        Ok(is_changed.then_some((path, new)))
    };
    if changed()?.is_none() {
        return Ok(());
    }
    let _lock = lock(tree)?;
    changed()?.map_or(Ok(()), |(path, record)| write(tree, &path, &record))
}

/// No stack may remove these any more.
pub fn disown(tree: &Tree, modules: &[ModuleName]) -> Result<()> {
    let owns = |record: &StackRecord| {
        modules
            .iter()
            .any(|module| record.installed.contains(module))
    };
    if !tree.stack_records()?.values().any(owns) {
        return Ok(());
    }
    let _lock = lock(tree)?;
    for (path, mut record) in tree
        .stack_records()?
        .into_iter()
        .filter(|(_, record)| owns(record))
    {
        record.installed.retain(|module| !modules.contains(module));
        write(tree, &path, &record)?;
    }
    Ok(())
}
