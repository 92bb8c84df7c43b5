//! The folders of each crate use each other in one direction only.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use regex::Regex;
use walkdir::WalkDir;

/// Each module at the top of a crate, with each other one that it names.
fn uses(source: &Path) -> BTreeSet<(String, String)> {
    let path = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let word = Regex::new(r"\w+").unwrap();
    let mut uses = BTreeSet::new();
    for file in WalkDir::new(source)
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path)
    {
        if file.extension().is_none_or(|ending| ending != "rs") {
            continue;
        }
        let user = file
            .strip_prefix(source)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_string_lossy();
        let text = fs::read_to_string(&file).unwrap();
        let code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        for found in path.captures_iter(&code.collect::<String>()) {
            let used = word
                .find_iter(&found[1])
                .map(|name| name.as_str().to_owned());
            uses.extend(used.map(|name| (user.trim_end_matches(".rs").to_owned(), name)));
        }
    }
    uses
}

#[test]
fn no_folder_is_in_a_circle_with_another() {
    for source in ["src", "model/src", "plan/src", "easybuild/src"] {
        let uses = uses(&Path::new(env!("CARGO_MANIFEST_DIR")).join(source));
        assert!(!uses.is_empty(), "{source}");
        let graph = DiGraphMap::<_, ()>::from_edges(uses.iter().map(|(from, to)| (&**from, &**to)));
        let circles = Vec::from_iter(tarjan_scc(&graph).into_iter().filter(|all| all.len() > 1));
        assert!(circles.is_empty(), "{source}: {circles:?}");
    }
}
