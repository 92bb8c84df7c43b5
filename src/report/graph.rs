//! The shape of a plan: as a tree, as DOT, and as the ways to one package.

use std::collections::{HashMap, HashSet, VecDeque};

use super::print;
use crate::plan::{Plan, Task};
use crate::solve::{Dependency, Need};

pub fn tree(plan: &Plan) {
    let mut expanded = HashSet::new();
    let roots = plan.items.iter().enumerate().filter(|(_, item)| item.requested);
    // Each entry: the item, how it is needed, the text before its name, and before its children's.
    let mut stack: Vec<_> =
        roots.rev().map(|(at, _)| (at, Need::Run, String::new(), String::new())).collect();
    while let Some((at, need, lead, indent)) = stack.pop() {
        let item = &plan.items[at];
        let is_repeat = !expanded.insert(at) && !item.dependencies.is_empty();
        let notes = [
            (need == Need::Build, " (build)"),
            (item.task == Task::External, " (external)"),
            (is_repeat, " ..."),
        ];
        let notes: String =
            notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect();
        print(format!("{lead}{}{notes}", item.package.label()));
        for (from_last, (dependency, child)) in
            item.dependencies.iter().rev().enumerate().filter(|_| !is_repeat)
        {
            let (branch, below) =
                if from_last == 0 { ("└── ", "    ") } else { ("├── ", "│   ") };
            stack.push((
                *child,
                dependency.need,
                format!("{indent}{branch}"),
                format!("{indent}{below}"),
            ));
        }
    }
}

/// Build dependencies are dashed, and externals are boxes.
pub fn dot(plan: &Plan) {
    let id = |at: usize| serde_json::json!(plan.items[at].package.label());
    print("digraph rbuild {");
    for (at, item) in plan.items.iter().enumerate() {
        print(format!(
            "    {}{};",
            id(at),
            if item.task == Task::External { " [shape=box]" } else { "" }
        ));
        for (dependency, child) in &item.dependencies {
            let style = if dependency.need == Need::Build { " [style=dashed]" } else { "" };
            print(format!("    {} -> {}{style};", id(at), id(*child)));
        }
    }
    print("}");
}

/// One asker of a package, with the shortest chain of modules from a request to that asker.
pub struct Reason<'a> {
    pub chain: Vec<String>,
    pub dependency: &'a Dependency,
}

pub fn reasons<'a>(plan: &'a Plan, target: usize) -> Vec<Reason<'a>> {
    let mut queue: VecDeque<usize> =
        (0..plan.items.len()).filter(|&at| plan.items[at].requested).collect();
    let mut reached_from: HashMap<usize, Option<usize>> =
        queue.iter().map(|&at| (at, None)).collect();
    let mut reasons = Vec::new();
    while let Some(asker) = queue.pop_front() {
        for (dependency, at) in &plan.items[asker].dependencies {
            if *at == target {
                let way_back = std::iter::successors(Some(asker), |step| reached_from[step]);
                let mut chain: Vec<String> =
                    way_back.map(|step| plan.items[step].package.label()).collect();
                chain.reverse();
                reasons.push(Reason { chain, dependency });
            }
            reached_from.entry(*at).or_insert_with(|| {
                queue.push_back(*at);
                Some(asker)
            });
        }
    }
    reasons
}
