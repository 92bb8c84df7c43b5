//! `rbuild graph` and `rbuild why`: the shape of a plan, and the ways to one package in it.

use std::collections::{HashMap, HashSet, VecDeque};

use indexmap::IndexMap;
use rbuild_model::error::first_few;
use rbuild_model::error::{Error, Result};
use rbuild_plan::plan::{Goal, Plan, Task};
use rbuild_plan::solve::Need;
use rbuild_plan::solve::{Loser, LostDependencies};
use serde::Serialize;

use super::Workspace;
use crate::output::{Answer, Listing, PlanView, Verbosity, print};

/// For each reason.
const SHOWN_LOSERS: usize = 3;

#[derive(Default)]
struct Node {
    names: Vec<String>,
    is_requested: bool,
    is_external: bool,
    edges: Vec<Edge>,
}

struct Edge {
    to: String,
    need: Need,
    requirement: String,
}

/// By their modules' names.
type Nodes = IndexMap<String, Node>;

/// A plan ends at another tool's module, and this goes on with what that loads.
fn nodes(plan: &Plan) -> Nodes {
    let mut nodes = Nodes::new();
    for item in &plan.items {
        let edges = item.dependencies.iter().map(|(dependency, at)| Edge {
            to: plan.items[*at].package.label(),
            need: dependency.need,
            requirement: dependency.requirement.to_string(),
        });
        let names = item
            .package
            .names()
            .iter()
            .map(ToString::to_string)
            .collect();
        let node = Node {
            names,
            is_requested: item.requested,
            is_external: matches!(item.task, Task::External),
            edges: edges.collect(),
        };
        nodes.insert(item.package.label(), node);
    }
    let adopted = plan.items.iter().filter_map(|item| item.package.adopted());
    for (module, linked) in adopted.flat_map(|adopted| plan.tree.behind(adopted)) {
        let is_external = !linked.text.file.starts_with(plan.tree.modules());
        let new = || Node {
            names: vec![module.name.to_string()],
            is_external,
            ..Node::default()
        };
        let node = nodes.entry(module.to_string()).or_insert_with(new);
        if node.edges.is_empty() {
            let edge = |needed: String| Edge {
                requirement: needed.clone(),
                to: needed,
                need: Need::Run,
            };
            node.edges = linked
                .needs
                .iter()
                .map(ToString::to_string)
                .map(edge)
                .collect();
        }
    }
    nodes
}

#[derive(Serialize)]
pub struct Graph {
    #[serde(flatten)]
    listing: Listing,
    /// What each module loads, also those that are only behind another tool's.
    loads: IndexMap<String, Vec<String>>,
    #[serde(skip)]
    nodes: Nodes,
    #[serde(skip)]
    as_dot: bool,
}

impl Answer for Graph {
    fn print_text(&self, _: Verbosity) {
        if self.as_dot {
            dot(&self.nodes)
        } else {
            tree(&self.nodes)
        }
    }
}

pub fn graph(ws: &Workspace, as_dot: bool) -> Result<Graph> {
    let plan = ws.plan(Goal::Install)?;
    let nodes = nodes(&plan);
    let loaded = |node: &Node| {
        node.edges
            .iter()
            .filter(|edge| edge.need == Need::Run)
            .map(|edge| edge.to.clone())
            .collect()
    };
    let loads = nodes
        .iter()
        .map(|(module, node)| (module.clone(), loaded(node)))
        .collect();
    Ok(Graph {
        listing: Listing::planned(&plan, PlanView::default())?,
        loads,
        nodes,
        as_dot,
    })
}

fn tree(nodes: &Nodes) {
    let mut expanded = HashSet::new();
    let roots = nodes.iter().filter(|(_, node)| node.is_requested);
    // Each entry: the module, how it is needed, the text before its name, and before its children's.
    let mut stack: Vec<_> = roots
        .rev()
        .map(|(module, _)| (module, Need::Run, String::new(), String::new()))
        .collect();
    while let Some((module, need, lead, indent)) = stack.pop() {
        let Some(node) = nodes.get(module) else {
            continue;
        };
        let is_repeat = !expanded.insert(module) && !node.edges.is_empty();
        let notes = [
            (need == Need::Build, " (build)"),
            (node.is_external, " (external)"),
            (is_repeat, " ..."),
        ];
        let notes: String = notes
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, note)| note)
            .collect();
        print(format!("{lead}{module}{notes}"));
        for (from_last, edge) in node.edges.iter().rev().enumerate().filter(|_| !is_repeat) {
            let (branch, below) = if from_last == 0 {
                ("└── ", "    ")
            } else {
                ("├── ", "│   ")
            };
            stack.push((
                &edge.to,
                edge.need,
                format!("{indent}{branch}"),
                format!("{indent}{below}"),
            ));
        }
    }
}

/// Build dependencies are dashed, and externals are boxes.
fn dot(nodes: &Nodes) {
    let id = |module: &str| serde_json::json!(module);
    print("digraph rbuild {");
    for (module, node) in nodes {
        print(format!(
            "    {}{};",
            id(module),
            if node.is_external { " [shape=box]" } else { "" }
        ));
        for edge in &node.edges {
            let style = if edge.need == Need::Build {
                " [style=dashed]"
            } else {
                ""
            };
            print(format!("    {} -> {}{style};", id(module), id(&edge.to)));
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
    /// The other candidates.
    losers: Vec<Loser>,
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
        for Wanted {
            module,
            requested,
            askers,
            losers,
        } in &self.why
        {
            print(format!(
                "{module}{}",
                if *requested { " was requested" } else { "" }
            ));
            for Asker {
                chain,
                requirement,
                build,
            } in askers
            {
                let when = if *build { " to build" } else { "" };
                print(format!(
                    "  {} needs {requirement}{when}",
                    chain.join(" -> ")
                ));
            }
            let mut by_reason = IndexMap::<&str, Vec<String>>::new();
            losers.iter().for_each(|loser| {
                by_reason
                    .entry(&loser.reason)
                    .or_default()
                    .push(loser.module.clone())
            });
            for (reason, modules) in by_reason {
                print(format!(
                    "  not {}: {reason}",
                    first_few(&modules, SHOWN_LOSERS).join(", ")
                ));
            }
        }
    }
}

pub fn why(ws: &Workspace, name: &str) -> Result<Reasons> {
    let plan = ws.plan(Goal::Install)?;
    let nodes = nodes(&plan);
    let mut why = Vec::new();
    for (module, node) in &nodes {
        if module == name
            || node
                .names
                .iter()
                .any(|name_of_node| name_of_node.eq_ignore_ascii_case(name))
        {
            why.push(Wanted {
                module: module.clone(),
                requested: node.is_requested,
                askers: askers(&nodes, module),
                losers: losers(ws, &plan, module)?,
            });
        }
    }
    if why.is_empty() {
        let known = nodes
            .values()
            .flat_map(|node| &node.names)
            .map(String::as_str);
        let error = Error::request(format!("`{name}` is not in this graph"));
        return Err(error
            .help("`rbuild graph` lists it all")
            .suggest(name, known));
    }
    Ok(Reasons { why })
}

fn losers(ws: &Workspace, plan: &Plan, module: &str) -> Result<Vec<Loser>> {
    let Some(id) = plan.items.position(|item| item.package.label() == module) else {
        return Ok(Vec::new());
    };
    let asked = plan.items.iter().rev().flat_map(|item| {
        let edges = item.dependencies.iter().filter(|(_, at)| *at == id);
        edges.map(|(edge, _)| (&item.package, &edge.requirement))
    });
    ws.with_chosen(
        &ws.asked.recipes,
        LostDependencies::Rebuild.into(),
        |mut solver, _| solver.losers(&plan.items[id].package, &Vec::from_iter(asked)),
    )
}

fn askers(nodes: &Nodes, target: &str) -> Vec<Asker> {
    let mut queue = VecDeque::from_iter(
        nodes
            .iter()
            .filter(|(_, node)| node.is_requested)
            .map(|(module, _)| module),
    );
    let mut reached_from: HashMap<&String, Option<&String>> =
        queue.iter().map(|&requested| (requested, None)).collect();
    let mut reasons = Vec::new();
    while let Some(asker) = queue.pop_front() {
        for Edge {
            to,
            need,
            requirement,
        } in nodes.get(asker).into_iter().flat_map(|node| &node.edges)
        {
            if to == target {
                let way_back = std::iter::successors(Some(asker), |step| reached_from[step]);
                let mut chain: Vec<String> = way_back.cloned().collect();
                chain.reverse();
                reasons.push(Asker {
                    chain,
                    requirement: requirement.clone(),
                    build: *need == Need::Build,
                });
            }
            reached_from.entry(to).or_insert_with(|| {
                queue.push_back(to);
                Some(asker)
            });
        }
    }
    reasons
}
