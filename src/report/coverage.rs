//! `rbuild coverage`.

use serde_json::{Value, json};

use super::print;
use crate::plan::Gap;
use crate::plan::coverage::Coverage;

/// Of each list, unless `-v` asks for all.
const SHOWN: usize = 20;

pub fn json(coverage: &Coverage) -> Value {
    let unreadable = coverage.unreadable.iter().map(
        |(origin, error)| json!({ "file": origin.to_string(), "error": super::json::error(error) }),
    );
    let unlocks = coverage.unlocks.iter().map(|unlock| {
        json!({
            "lacks": unlock.gap.to_string(),
            "easyblock": if let Gap::Easyblock(name) = &unlock.gap { Some(name) } else { None },
            "used_by": unlock.used_by,
            "holds_up": unlock.holds_up,
            "buildable_after": unlock.buildable_after,
        })
    });
    json!({
        "format": super::json::FORMAT,
        "files": coverage.files,
        "loaded": coverage.files - coverage.unreadable.len(),
        "supported": coverage.supported,
        "buildable": coverage.buildable.len(),
        "buildable_files": coverage.buildable.iter().map(|origin| origin.file_name()).collect::<Vec<_>>(),
        "unreadable": unreadable.collect::<Vec<_>>(),
        "unresolved": coverage.unresolved,
        "unlocks": unlocks.collect::<Vec<_>>(),
    })
}

pub fn text(coverage: &Coverage, shows_all: bool) {
    let most = if shows_all { usize::MAX } else { SHOWN };
    let list = |title: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            print(format!("\n{title}"));
            lines.iter().take(most).for_each(print);
        }
        if lines.len() > most {
            print(format!("and {} more; -v lists all", lines.len() - most));
        }
    };
    print(format!("{:>7}  recipes", coverage.files));
    print(format!("{:>7}  load", coverage.files - coverage.unreadable.len()));
    print(format!("{:>7}  use only easyblocks and parameters that rbuild has", coverage.supported));
    print(format!(
        "{:>7}  are buildable with their whole closure, given the modules that are there",
        coverage.buildable.len()
    ));
    print("         (that says nothing of whether they have been built)");

    let unreadable = coverage.unreadable.iter().map(|(origin, error)| {
        let line =
            error.location.as_ref().map(|at| format!(":{}", at.position().0)).unwrap_or_default();
        format!("  {origin}{line}: {}", error.message)
    });
    list("These do not load:", unreadable.collect());
    let mut unresolved = Vec::from_iter(&coverage.unresolved);
    unresolved.sort_by_key(|(_, recipes)| std::cmp::Reverse(**recipes));
    list(
        "holds up  no recipe or module for (see --robot-paths)",
        unresolved.iter().map(|(what, recipes)| format!("{recipes:>8}  {what}")).collect(),
    );
    let unlocks = coverage.unlocks.iter().map(|unlock| {
        format!(
            "{:>7}  {:>8}  {:>14}  {}",
            unlock.used_by, unlock.holds_up, unlock.buildable_after, unlock.gap
        )
    });
    list("used by  holds up  then buildable  rbuild lacks", unlocks.collect());
}
