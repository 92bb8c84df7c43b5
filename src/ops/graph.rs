//! `rbuild graph` and `rbuild why`: the shape of a plan, and the ways to one package in it.

use std::collections::{HashMap, HashSet, VecDeque};

use rbuild_model::error::{Error, Result};
use rbuild_plan::plan::{Goal, Plan, Task};
use rbuild_plan::solve::Need;
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, Listing, PlanView, Verbosity, print};

#[derive(Serialize)]
pub struct Graph<'a> {
    #[serde(flatten)]
    listing: Listing,
    #[serde(skip)]
    plan: Plan<'a>,
    #[serde(skip)]
    as_dot: bool,
}

impl Answer for Graph<'_> {
    fn print_text(&self, _: Verbosity) {
        if self.as_dot { dot(&self.plan) } else { tree(&self.plan) }
    }
}

pub fn graph(ws: &Workspace, as_dot: bool) -> Result<Graph<'_>> {
    let plan = ws.plan(Goal::Install)?;
    Ok(Graph { listing: Listing::planned(&plan, PlanView::default())?, plan, as_dot })
}

fn tree(plan: &Plan) {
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
fn dot(plan: &Plan) {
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

#[derive(Serialize)]
pub struct Reasons {
    why: Vec<Wanted>,
}

#[derive(Serialize)]
struct Wanted {
    module: String,
    requested: bool,
    askers: Vec<Asker>,
}

#[derive(Serialize)]
struct Asker {
    /// The shortest one from a request to the asker.
    chain: Vec<String>,
    requirement: String,
    build: bool,
}

impl Answer for Reasons {
    fn print_text(&self, _: Verbosity) {
        for Wanted { module, requested, askers } in &self.why {
            print(format!("{module}{}", if *requested { " was requested" } else { "" }));
            for Asker { chain, requirement, build } in askers {
                let when = if *build { " to build" } else { "" };
                print(format!("  {} needs {requirement}{when}", chain.join(" -> ")));
            }
        }
    }
}

pub fn why(ws: &Workspace, name: &str) -> Result<Reasons> {
    let (plan, mut why) = (ws.plan(Goal::Install)?, Vec::new());
    for (at, item) in plan.items.iter().enumerate() {
        let module = item.package.label();
        if module == name || item.package.names().iter().any(|own| own.eq_ignore_ascii_case(name)) {
            why.push(Wanted { module, requested: item.requested, askers: askers(&plan, at) });
        }
    }
    if why.is_empty() {
        let known = plan.items.iter().flat_map(|item| item.package.names()).map(|own| &**own);
        let error = Error::request(format!("`{name}` is not in this graph"));
        return Err(error.help("`rbuild graph` lists it all").suggest(name, known));
    }
    Ok(Reasons { why })
}

fn askers(plan: &Plan, target: usize) -> Vec<Asker> {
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
                let requirement = dependency.requirement.to_string();
                reasons.push(Asker { chain, requirement, build: dependency.need == Need::Build });
            }
            reached_from.entry(*at).or_insert_with(|| {
                queue.push_back(*at);
                Some(asker)
            });
        }
    }
    reasons
}
